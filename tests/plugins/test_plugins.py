"""The plugin seam: Qwen's size rule and the video options."""

import json
import random

import numpy as np
import pytest
from qwen_vl_utils import process_vision_info
from transformers.video_utils import VideoMetadata

from processing.picture import Size
from vlscore.service.drift import predictions
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..processing.test_video import clip, opened
from ..support import oracle
from ..support.pictures import b64, mosaic

CLIP = clip([mosaic(number, (256, 192)) for number in range(40)], 10)


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen2.5-vl"])
def test_a_pictures_size_is_the_one_that_qwen_vl_utils_gives(family, scorers):
    plugin, draw = scorers(family).engine.model.plugin, random.Random(0)
    limits = plugin.image_processor.size
    for _ in range(25):
        size, budget = (
            Size(draw.randint(100, 1500), draw.randint(100, 1500)),
            draw.randint(200, 900),
        )
        part = {
            "image": mosaic(0, size),
            "min_pixels": limits["shortest_edge"],
            "max_pixels": min(budget * plugin.cell**2, limits["longest_edge"]),
        }
        [theirs], _ = process_vision_info(
            [{"role": "user", "content": [part]}],
            image_patch_size=plugin.image_processor.patch_size,
        )
        assert plugin.fit(size, budget, alone=True).size == theirs.size


@pytest.mark.parametrize(("family", "longest"), [("qwen3-vl", 100_000), ("qwen2.5-vl", 20_000)])
def test_video_options_reach_the_model_as_they_do_in_transformers(family, longest, tiny):
    folder, model, processor = tiny(family)
    options = {
        "size": {"shortest_edge": 4096, "longest_edge": longest},
        "image_mean": [0.0, 0.2, 0.9],
    }
    video, _ = opened(CLIP)
    inputs = processor(
        text=processor.apply_chat_template(
            [{"role": "user", "content": [{"type": "video"}, {"type": "text", "text": "Eh?"}]}],
            add_generation_prompt=True,
        ),
        videos=[np.stack(list(video.render(video.size)))],
        video_metadata=[VideoMetadata(40, fps=10, frames_indices=video.numbers)],
        do_sample_frames=False,
        return_tensors="pt",
        **options,
    )
    tokens, expected = oracle.greedy(model, processor, inputs, 3)
    kwargs = json.dumps({"videos_kwargs": options})
    with Scorer(folder, precision="float32", processor_kwargs=kwargs) as scorer:
        request = read_scoring({"video": b64(CLIP), "prompt": "Eh?"}, scorer.service.settings)
        assert np.abs(predictions(scorer.service, request, tokens)[1] - expected).max() < 5e-3


def test_sampling_options_are_defaults_and_an_option_that_cannot_apply_is_named(tiny):
    kwargs = json.dumps({"fps": 3, "videos_kwargs": {"max_frames": 16, "do_center_crop": True}})
    with pytest.warns(UserWarning, match="^do_center_crop in"):
        scorer = Scorer(tiny()[0], processor_kwargs=kwargs)
    with scorer:
        replies = [scorer(video=b64(CLIP), max_tokens=1, fps=fps) for fps in (None, 2, 10)]
    assert [reply["videos"][0]["frames"] for reply in replies] == [12, 8, 16]
