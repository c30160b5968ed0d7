"""Faults that the public has reported in other servers of these models.

Those of transparency and orientation are in `test_files`, of data URIs in `test_bodies`, of
timestamps in `test_video`, of reasoning in `test_text`, and of the prefix cache in `test_families`.
"""

import pytest

from ..support.pictures import b64, mosaic

MARKER = "<|vision_start|><|image_pad|><|vision_end|>"


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
def test_a_marker_typed_or_replayed_in_any_message_is_not_a_picture(score, role):
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": b64(mosaic(1))}]}

    def length(text):
        reply = score(messages=[picture, {"role": role, "content": text}], max_tokens=1)
        assert len(reply["images"]) == 1
        return reply["usage"]["prompt_tokens"]

    assert length(MARKER) > length("a") + 15


def test_a_picture_past_the_context_is_refused_and_never_truncated(score):
    error = score(image=b64(mosaic(1, (4096, 4096))), max_image_tokens=20_000)["error"]
    assert error["code"] == "context_length_exceeded"
    assert "max_image_tokens" in error["message"]


@pytest.mark.parametrize(
    ("size", "budget", "tokens"),
    [
        ((305, 30), None, 78),  # a side under one cell is enlarged
        ((690, 15420), 16, 16),  # shrinking keeps each side at least one cell
        ((2010, 10), None, 109),  # past 200:1
        ((3300, 2600), None, 1008),  # a scan is capped by default
    ],
)
def test_awkward_sizes_are_answered_and_reported(score, size, budget, tokens):
    [row] = score(image=b64(mosaic(1, size)), max_image_tokens=budget, max_tokens=1)["images"]
    assert (row["width"], row["height"], row["tokens"]) == (*size, tokens)
