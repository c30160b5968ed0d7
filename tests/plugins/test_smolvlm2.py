"""SmolVLM2's video, against transformers and on trained weights."""

import numpy as np
from transformers.video_utils import VideoMetadata

from vlscore.service.drift import predictions
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..processing.test_video import opened
from ..support import oracle
from ..support.pictures import b64, clip, disc, mosaic


def test_a_clip_equals_transformers(tiny, scorers):
    (_, model, processor), scorer = tiny("smolvlm2"), scorers("smolvlm2", precision="float32")
    file = clip([mosaic(number, (96, 64)) for number in range(50)], 10)
    video, _ = opened(file, 1, 64, scorer.engine.model.plugin.frame_rule)
    parts = [{"type": "video"}, {"type": "text", "text": "What happens?"}]
    inputs = processor(
        text=processor.apply_chat_template(
            [{"role": "user", "content": parts}], add_generation_prompt=True
        ),
        videos=[[np.stack(list(video.render(video.size)))]],
        video_metadata=[[VideoMetadata(50, fps=10, duration=5, frames_indices=video.numbers)]],
        do_sample_frames=False,
        return_tensors="pt",
    )
    tokens, expected = oracle.greedy(model, processor, inputs, 4)
    fields = {"video": b64(file), "prompt": "What happens?"}
    request = read_scoring(fields, scorer.service.settings)
    [inference] = scorer.service.planner(request)(1024).owners
    assert len(video.numbers) == 5
    assert inference.prompt.ids.tolist() == inputs["input_ids"][0].tolist()
    assert np.abs(predictions(scorer.service, request, tokens)[1] - expected).max() < 5e-3


def test_trained_weights_tell_what_happens_in_a_clip():
    video = b64(clip([disc("blue")] * 2 + [disc("red")] * 2, 1))
    with Scorer("HuggingFaceTB/SmolVLM2-500M-Video-Instruct") as scorer:
        reply = scorer(video=video, prompt="How does the color of the circle change?")
    assert "from blue to red" in reply["result"]
    assert (reply["videos"][0]["frames"], reply["videos"][0]["tokens"]) == (4, 256)
