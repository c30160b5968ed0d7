import random
import re

import numpy as np
import pytest
from PIL import Image
from transformers.video_utils import VideoMetadata

from processing.errors import RequestError
from processing.picture import Size
from processing.video import open_clip
from vlscore.service.drift import predictions
from vlscore.wire.scoring import read_scoring

from .support import oracle
from .support.pictures import b64, clip, mosaic, saved
from .test_files import damaged


def greys(count, size=(64, 48)):
    """Frame n has the level 2n, so that a decoded frame tells which it is."""
    return [Image.new("RGB", size, (2 * number,) * 3) for number in range(count)]


def opened(file, fps=2.0, max_frames=64):
    return open_clip(file, "video", fps, max_frames, 10**8)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("mp4", "libx264"),
        ("mov", "libx264"),
        ("matroska", "libx264"),
        ("webm", "libvpx"),
        ("avi", "mpeg4"),
        ("avi", "libx264"),
        ("mpegts", "libx264"),
        ("mpeg", "mpeg2video"),
        ("flv", "libx264"),
        ("asf", "wmv2"),
        ("ogg", "libvpx"),
    ],
)
def test_the_frames_that_are_sampled_are_the_frames_that_are_decoded(container, codec):
    video, notices = opened(
        clip(
            greys(100),
            25,
            container,
            codec,
            g="12",
            **({"qmax": "2"} if not codec.startswith("lib") else {}),
        )
    )
    assert (video.numbers, notices) == ([0, 14, 28, 42, 57, 71, 85, 99], [])
    assert np.allclose(video.times, np.array(video.numbers) / 25, atol=0.002)
    levels = [np.asarray(frame).mean() / 2 for frame in video.render(video.size)]
    assert np.allclose(levels, video.numbers, atol=1.3)


@pytest.mark.parametrize(("frames", "count"), [(1, 2), (3, 2), (5, 4), (120, 64)])
def test_whole_pairs_up_to_the_limit(frames, count):
    video, notices = opened(clip(greys(frames), 2))
    assert len(list(video.render(video.size))) == count
    assert [notice.code for notice in notices] == ["frames_reduced"] * (frames > 64)


def test_an_animated_gif_is_a_clip_too():
    first, *others = greys(8)
    video, _ = opened(saved(first, "GIF", save_all=True, append_images=others, duration=500))
    assert [frame.getpixel((0, 0))[0] for frame in video.render(video.size)] == [*range(0, 16, 2)]


def test_a_phones_clip_stands_upright():
    frame = mosaic(1, (96, 64))
    video, _ = opened(clip([frame] * 2, 2, rotation=-90, crf="5"))
    upright = np.asarray(frame.transpose(Image.Transpose.ROTATE_270), float)
    assert video.size == (64, 96)
    assert np.abs(np.asarray(next(video.render(video.size))) - upright).mean() < 8


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").write_bytes(clip(greys(4), 2))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RequestError, match="not a video"):
        opened(b"ffconcat version 1.0\nfile a.mp4\n")


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_a_damaged_clip_is_read_or_refused(container):
    file, draw, codes = clip(greys(12), 4, container), random.Random(0), set()
    for _ in range(100):
        try:
            video, _ = opened(damaged(file, draw))
            assert len(list(video.render(Size(64, 64)))) == len(video.numbers)
        except RequestError as error:
            codes.add(error.code)
    assert {"invalid_video"} <= codes <= {"invalid_video", "too_large"}


@pytest.mark.parametrize(
    "family", ["qwen3-vl", "qwen3-vl-moe", "qwen3.5", "qwen2-vl", "qwen2.5-vl"]
)
def test_a_clip_and_a_picture_equal_transformers(family, tiny, scorers):
    (_, model, processor), scorer = tiny(family), scorers(family, precision="float32")
    file, picture = clip([mosaic(number, (128, 96)) for number in range(30)], 10), mosaic(50)
    video, _ = opened(file)
    parts = [{"type": "video"}, {"type": "text", "text": "Or"}, {"type": "image"}]
    inputs = processor(
        text=processor.apply_chat_template(
            [{"role": "user", "content": parts}], add_generation_prompt=True
        ),
        images=[picture],
        videos=[np.stack(list(video.render(video.size)))],
        video_metadata=[VideoMetadata(30, fps=10, frames_indices=video.numbers)],
        do_sample_frames=False,
        return_tensors="pt",
    )
    tokens, expected = oracle.greedy(model, processor, inputs, 4)
    fields = {"video": b64(file), "image": b64(picture), "prompt": "<video>Or<image>"}
    request = read_scoring(fields, scorer.service.settings)
    [task] = scorer.service.planner(request)(1024).owners
    assert task.prompt.ids.tolist() == inputs["input_ids"][0].tolist()
    assert np.array_equal(task.prompt.positions, model.model.get_rope_index(**inputs)[0][:, 0])
    assert np.abs(predictions(scorer.service, request, tokens)[1] - expected).max() < 5e-3


def test_timestamps_of_eight_frames_at_two_a_second(score, tiny):
    request = read_scoring({"video": b64(clip(greys(8), 2))}, score.service.settings)
    [task] = score.service.planner(request)(1024).owners
    text = tiny()[2].tokenizer.decode(task.prompt.ids)
    assert re.findall(r"<([\d.]+) seconds>", text) == ["0.2", "1.2", "2.2", "3.2"]


def test_frames_share_four_pictures_budget(score):
    reply = score(video=b64(clip(greys(40, (640, 480)), 2)), max_image_tokens=60, max_new_tokens=1)
    assert reply["videos"] == [{"width": 640, "height": 480, "frames": 40, "tokens": 240}]


def test_refusals(score, scorers):
    video = b64(clip(greys(4), 2))
    assert scorers("smolvlm")(video=video)["error"]["code"] == "unsupported"
    assert score(video=video, prompt="<video><video>")["error"]["code"] == "invalid_request"
    assert score(video=b64(b"not a clip"))["error"]["code"] == "invalid_video"
    assert "`video`" in score(image=video)["error"]["message"]
