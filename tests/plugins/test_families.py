"""The contract that every plugin passes. Its oracle is transformers' own processor and model."""

import copy
import random
import re

import numpy as np
import pytest
import torch

from processing.picture import Size
from vlscore.kernels.matrix import Matrix
from vlscore.kernels.w8a16 import W8A16
from vlscore.service.drift import Drift, predictions
from vlscore.wire.scoring import read_scoring

from ..support import oracle
from ..support.checkpoints import FAMILIES
from ..support.pictures import b64, mosaic
from ..support.scripted import counting_work, together

pytestmark = pytest.mark.parametrize("family", FAMILIES)

TEXT = "What is the total, in full? \u00e9\u4e2d"
PICTURES = {
    "none": [],
    "one": [mosaic(1, (331, 250))],
    "several": [mosaic(2, (300, 260)), mosaic(3, (190, 333))],
}

STOCK_ENCODER = ("qwen2-vl", "qwen2.5-vl", "gemma4", "gemma4-bidirectional")
STOCK_DECODER = ("qwen3-vl-moe", "gemma4", "gemma4-bidirectional")


def request_for(scorer, pictures):
    return read_scoring({"images": [*map(b64, pictures)], "prompt": TEXT}, scorer.service.settings)


def test_each_part_gets_its_fast_path(family, scorers):
    assert scorers(family).engine.model.runners == {
        "vision encoder": "stock" if family in STOCK_ENCODER else "fused",
        "decoder": "stock" if family in STOCK_DECODER else "fused",
    }
    assert set(scorers(family, precision="float32").engine.model.runners.values()) == {"stock"}


@pytest.mark.parametrize("pictures", PICTURES.values(), ids=PICTURES)
def test_ids_and_positions_equal_transformers(family, pictures, tiny, scorers):
    _, model, processor = tiny(family)
    scorer = scorers(family)
    [task] = scorer.service.planner(request_for(scorer, pictures))(1024).owners
    inputs = oracle.inputs_for(processor, pictures, TEXT)
    assert task.prompt.ids.tolist() == inputs["input_ids"][0].tolist()
    expected = np.arange(len(task.prompt.ids))[None]
    if hasattr(model.model, "get_rope_index"):
        expected = model.model.get_rope_index(**inputs)[0][:, 0].numpy()
    assert np.array_equal(task.prompt.positions, expected)


@pytest.mark.parametrize("pictures", PICTURES.values(), ids=PICTURES)
def test_float32_equals_transformers_and_int8_is_near(family, pictures, tiny, scorers):
    _, model, processor = tiny(family)
    tokens, expected = oracle.greedy(
        model, processor, oracle.inputs_for(processor, pictures, TEXT), 10
    )
    exact, quick = scorers(family, precision="float32"), scorers(family)

    _, logprobs = predictions(exact.service, request_for(exact, pictures), tokens)
    assert np.abs(logprobs - expected).max() < 5e-3
    reply = exact(images=[*map(b64, pictures)], prompt=TEXT, max_new_tokens=10)
    text = processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    assert reply.get("reasoning", reply["result"]) == text

    # These weights are far rougher than trained ones, and Gemma's attention is unscaled. On weights
    # with no outliers, int8 has up to three times the error variance of w8a16.
    bound = 0.4 if "gemma" in family else 0.1
    for scorer, most in (scorers(family, precision="w8a16"), bound), (quick, 3 * bound):
        _, logprobs = predictions(scorer.service, request_for(scorer, pictures), tokens)
        assert 0 < Drift.between(expected, logprobs).mean_kl < most


def test_w8a16_differs_from_transformers_only_by_the_rounding_of_weights(family, tiny, scorers):
    _, model, processor = tiny(family)
    scorer, rounded = scorers(family, precision="w8a16"), copy.deepcopy(model)
    kept = scorer.engine.model.module.state_dict()
    for name, weights in rounded.named_parameters():
        is_packed = name not in kept or kept[name].is_meta
        if weights.ndim > 1 and is_packed and not re.search("conv1d|in_proj_[ab]", name):
            rows = weights.data.flatten(0, -2)
            matrix = Matrix(*rows.shape, W8A16)
            matrix.set_rows(0, rows.numpy())
            rows[:] = torch.from_numpy(matrix.rows(np.arange(len(rows))))
    pictures = PICTURES["several"]
    tokens, expected = oracle.greedy(
        rounded, processor, oracle.inputs_for(processor, pictures, TEXT), 10
    )
    _, logprobs = predictions(scorer.service, request_for(scorer, pictures), tokens)
    assert Drift.between(expected, logprobs).mean_kl < (0.02 if "gemma" in family else 5e-4)


def test_token_counts_equal_the_processors_at_any_size(family, tiny, scorers):
    processor, plugin = tiny(family)[2], scorers(family).service.text_processor.plugin
    draw = random.Random(0)
    for _ in range(12):
        size = Size(draw.randint(8, 700), draw.randint(8, 700))
        ids = oracle.inputs_for(processor, [mosaic(0, size)], "")["input_ids"]
        layout = plugin.fit(size, 10_000, alone=True)
        if family not in ("onevision", "r-4b") or layout.size == size:  # else we scale it first
            assert layout.tokens == (ids == processor.image_token_id).sum(), size


@pytest.mark.parametrize("size", [(1, 1), (305, 30), (2010, 10), (3, 4000), (1500, 1100)])
@pytest.mark.parametrize("budget", [1, 20, 100])
def test_the_budget_holds_or_the_reply_warns(family, size, budget, scorers):
    scorer = scorers(family)
    reply = scorer(image=b64(mosaic(4, size)), max_image_tokens=budget, max_new_tokens=1)
    [row] = reply["images"]
    warned = [warning["code"] for warning in reply["warnings"]] == ["image_budget_exceeded"]
    assert (row["width"], row["height"]) == size
    assert warned == (row["tokens"] > budget)
    assert not warned or (budget < 70 and "qwen" not in family)


def test_an_answer_is_the_same_alone_in_a_batch_and_from_the_caches(family, scorers):
    def ask(scorer, number):
        image = {"type": "image_url", "image_url": b64(mosaic(10 + number % 2))}
        messages = [{"role": "user", "content": [image, f"Question {number // 2}?"]}]
        reply = scorer(messages=messages, max_tokens=12, logprobs=True, thinking=False)
        return reply["choices"][0], reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    plain, cached = scorers(family, cache_mb=0), scorers(family)
    alone = [ask(plain, number) for number in range(4)]
    with counting_work(plain) as (_, calls):
        assert together(plain, lambda number: ask(plain, number), 4) == alone
    assert max(map(len, calls)) == (1 if family in STOCK_DECODER else 4), "the largest batch"
    warm = [ask(cached, number) for number in range(4)]
    assert [choice for choice, _ in warm] == [choice for choice, _ in alone]
    assert [count >= 64 for _, count in warm] == [False, False, True, True]
    assert not any(count for _, count in alone)
    assert alone[0] != alone[1], "two pictures of one size"


def test_control_tokens_in_a_prompt_stay_text(family, tiny, scorers):
    tokenizer, scorer = tiny(family)[2].tokenizer, scorers(family)
    typed = " ".join(tokenizer.get_added_vocab()).replace("<image>", "").replace("<video>", "")

    def prompt_ids(text):
        request = read_scoring(
            {"image": b64(mosaic(5)), "prompt": text, "system": text}, scorer.service.settings
        )
        return next(iter(scorer.service.planner(request)(1024).owners)).prompt.ids.tolist()

    def controls(ids):
        return [token for token in ids if token in tokenizer.added_tokens_decoder]

    assert controls(prompt_ids(typed)) == controls(prompt_ids("plain"))
    assert tokenizer.decode(prompt_ids(typed)).count(typed.strip()) == 2
