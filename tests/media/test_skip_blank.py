"""`skip_blank`. Its oracle is transformers on the whole grid, with the dropped rows masked out."""

from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from plugins.families.blank import unpredictable_cells
from vlscore.service.drift import predictions
from vlscore.wire.scoring import read_scoring

from ..support import oracle
from ..support.pictures import b64, mosaic
from ..support.scripted import counting_work

TEXT = "What is the total?"


def letter(cell=32):
    """Ten cells by eight, mostly paper, with a rule down one side and a blank last corner."""
    image = Image.new("RGB", (10 * cell, 8 * cell), "white")
    image.paste(mosaic(1, (3 * cell, cell + 9)), (2 * cell, cell))
    image.paste(mosaic(2, (cell, cell)), (6 * cell + 5, 5 * cell))
    ImageDraw.Draw(image).rectangle((cell + 4, 0, cell + 7, 8 * cell), "navy")
    return image


def noise():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 320, 3), np.uint8))


def kept_by_the_rule(cells):
    """The rule as it is stated, a cell at a time."""
    for y, x in np.ndindex(cells.shape[:2]):
        left, above, corner = cells[y, x - 1], cells[y - 1, x], cells[y - 1, x - 1]
        from_above = not x or (y and (corner == left).all() and (corner != above).any())
        if not (x or y) or (cells[y, x] != (above if from_above else left)).any():
            yield y * cells.shape[1] + x


@pytest.mark.parametrize("seed", range(20))
def test_the_kept_cells_follow_the_rule(seed):
    draw = np.random.default_rng(seed)
    kinds = np.zeros((3, 3, 4, 4), np.uint8)
    kinds[1, 2, 3, 3], kinds[2, 0, 0, 1] = 1, 1  # one step in one channel makes a cell differ
    cells = kinds[draw.choice(3, draw.integers(1, 9, 2), p=(0.6, 0.3, 0.1))]
    pixels = cells.transpose(2, 0, 3, 1, 4).reshape(3, 4 * len(cells), -1)
    assert np.flatnonzero(unpredictable_cells(pixels, 4)).tolist() == [*kept_by_the_rule(cells)]


@torch.no_grad()
def logprobs_of_kept_rows(model, inputs, kept_cells):
    """Rows are taken out as they enter the encoder's blocks, and the decoder keeps positions."""
    ids, visual = inputs["input_ids"], model.model.visual
    positions = model.model.get_rope_index(**inputs)[0]
    rows, is_picture = kept_cells.repeat_interleave(4), ids[0] == model.config.image_token_id

    def cut(block, arguments, options):
        hidden = arguments[0][rows] if block is visual.blocks[0] else arguments[0]
        options["position_embeddings"] = tuple(x[rows] for x in options["position_embeddings"])
        return (hidden,), options | {"cu_seqlens": torch.tensor([0, len(hidden)])}

    hooks = [block.register_forward_pre_hook(cut, with_kwargs=True) for block in visual.blocks]
    seen = visual(inputs["pixel_values"], grid_thw=inputs["image_grid_thw"], return_dict=True)
    for hook in hooks:
        hook.remove()
    stays = ~is_picture
    stays[is_picture] = kept_cells
    embeddings, more = model.get_input_embeddings()(ids[:, stays]), {}
    embeddings[0, is_picture[stays]] = seen.pooler_output
    if levels := seen.get("deepstack_features"):
        more = {"visual_pos_masks": is_picture[stays][None], "deepstack_visual_embeds": levels}
    out = model.model.language_model(
        inputs_embeds=embeddings, position_ids=positions[:, :, stays], **more
    )
    return model.lm_head(out.last_hidden_state[0, -1]).log_softmax(-1).numpy()


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen2-vl", "qwen3.5"])
def test_logits_equal_transformers_on_the_kept_rows(family, tiny, scorers):
    (_, model, processor), exact = tiny(family), scorers(family, precision="float32")
    cell = exact.service.text_processor.plugin.cell
    pictures = [letter(cell), letter(cell).rotate(180)]
    kept = torch.zeros(2, 80, dtype=torch.bool)
    for own, picture in zip(kept, pictures, strict=True):
        cells = np.array(picture).reshape(8, cell, 10, cell, 3).swapaxes(1, 2)
        own[[*kept_by_the_rule(cells)]] = True
    assert kept[0].sum() < 30 and not kept[0, -1]  # noqa: PT018

    for picture, own in zip(pictures, kept, strict=True):
        inputs = oracle.inputs_for(processor, [picture], TEXT)
        expected = logprobs_of_kept_rows(model, inputs, own)
        fields = {"image": b64(picture), "prompt": TEXT, "skip_blank": True}
        request = read_scoring(fields, exact.service.settings)
        assert np.abs(predictions(exact.service, request, 1)[1][0] - expected).max() < 2e-3
        near = predictions(scorers(family).service, request, 1)[1]
        assert oracle.mean_kl(expected[None], near) < 0.1
    reply = exact(images=[*map(b64, [*pictures, pictures[0]])], skip_blank=True, max_new_tokens=1)
    assert [row["tokens"] for row in reply["images"]] == kept.sum(1)[[0, 1, 0]].tolist()


def test_a_picture_with_no_repeated_cell_gives_the_same_bits(scorers):
    service = scorers(cache_mb=0).service
    fields = {"image": b64(noise().resize((333, 270))), "prompt": TEXT}
    whole, skipped = (
        predictions(service, read_scoring(fields | {"skip_blank": skip}, service.settings), 4)[1]
        for skip in (False, True)
    )
    assert np.array_equal(whole, skipped)


def test_neither_cache_takes_a_pruned_picture_for_the_whole(score, scorers):
    body = {"image": b64(letter().rotate(90)), "max_new_tokens": 12}
    with counting_work(score) as (encoded, _):
        replies = [score(**body, skip_blank=skip) for skip in (False, True, False, True)]
    assert [layout.tokens for layout in encoded] == [r["images"][0]["tokens"] for r in replies[:2]]
    assert replies[0]["result"] == replies[2]["result"] != replies[1]["result"]
    assert replies[3]["result"] == scorers(cache_mb=0)(**body, skip_blank=True)["result"]


def test_it_is_admitted_on_the_full_count_and_then_corrected(scorers):
    service, held = scorers(cache_mb=0).service, []
    for skip in False, True:
        fields = {"image": b64(letter()), "skip_blank": skip, "max_new_tokens": 1}
        with service.admission.enter() as ticket:
            service.start(read_scoring(fields, service.settings), ticket).outcome()
            held.append(ticket.memory)
    assert held[1] < held[0]


def test_it_is_refused_where_it_does_not_fit_and_the_default_gives_way(score, scorers):
    body = {"image": b64(letter()), "max_new_tokens": 2}
    for scorer, more in (score, {"locate": "the rule"}), (scorers("qwen2.5-vl"), {}):
        error = scorer(**body, **more, skip_blank=True)["error"]
        assert (error["code"], error["param"]) == ("unsupported", "skip_blank")
    by_default = score.service.settings.model_copy(update={"skip_blank": True})
    with mock.patch.object(score.service, "settings", by_default):
        cases = {}, {"skip_blank": False}, {"locate": "the rule"}
        tokens = [score(**body, **more)["images"][0]["tokens"] for more in cases]
    assert tokens[0] < tokens[1] == tokens[2] == 80
