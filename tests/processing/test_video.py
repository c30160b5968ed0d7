import io
import random
import re
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from qwen_vl_utils.vision_process import smart_nframes
from transformers.video_utils import VideoMetadata

from processing import footage
from processing.errors import RequestError
from processing.footage import Footage, index_clip, render_frames
from processing.picture import Size
from processing.video import FrameRule, sample_frames
from vlscore.service.drift import predictions
from vlscore.wire.scoring import read_scoring

from ..support import oracle
from ..support.pictures import b64, clip, mosaic, saved
from .test_files import damaged

PAIRS = FrameRule(multiple=2, fewest=4)


def greys(count, size=(64, 48)):
    """Frame n has the level 2n, so that a decoded frame tells which it is."""
    return [Image.new("RGB", size, (2 * number,) * 3) for number in range(count)]


def opened(file, fps=2.0, max_frames=64, rule=PAIRS):
    """The clip's fields and a `render` for its frames, as a worker gives them, and the notices."""
    video, notices = sample_frames(index_clip(file, "video", 10**8), fps, max_frames, rule)
    render = partial(render_frames, file, "video", 10**8, video.footage, video.numbers)
    return SimpleNamespace(**video._asdict(), size=video.size, render=render), notices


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


def test_a_steady_clip_gets_as_many_frames_as_qwens_own_code_takes():
    draw, rule = random.Random(0), FrameRule(multiple=2, fewest=4)
    for _ in range(300):
        total, rate, fps = draw.randint(2, 900), draw.choice([10, 24, 30]), draw.uniform(0.1, 5)
        footage = Footage(Size(1, 1), [*range(total)], [], 1 / rate)
        sample, _ = sample_frames(footage, fps, 768, rule)
        assert len(sample.numbers) == smart_nframes({"fps": fps * 1.001}, total, rate)


@pytest.mark.parametrize(
    ("rule", "count", "warns"),
    [(FrameRule(), 7, False), (FrameRule(1, 5, 5), 5, False), (FrameRule(2, 2, 5), 4, True)],
)
def test_a_models_own_rule_for_frames(rule, count, warns):
    sample, notices = sample_frames(Footage(Size(1, 1), [*range(35)], [], 0.1), 2, 64, rule)
    assert (len(sample.numbers), bool(notices)) == (count, warns)


def recording(frames, container="mp4", skip=0, matrix=None, tags=None, x264="bframes=0"):
    """H.264 of (seconds, picture), without its first `skip` packets."""
    file, packets = io.BytesIO(), []
    with av.open(file, "w", container) as out:
        options = {"crf": "5", "x264-params": f"keyint=20:min-keyint=20:scenecut=0:{x264}"}
        stream = out.add_stream("libx264", 30, options)
        stream.width, stream.height = frames[0][1].size
        stream.codec_context.time_base = Fraction(1, 600)
        for name, value in (tags or {}).items():
            setattr(stream.codec_context, name, value)
        if matrix:
            stream.set_display_rotation(*matrix)
        for seconds, picture in frames:
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(seconds * 600), Fraction(1, 600)
            packets += stream.encode(frame)
        out.mux((packets + stream.encode())[skip:])
    return file.getvalue()


def shown(video):
    """Which of `greys` each sampled frame is."""
    return np.array([np.asarray(frame).mean() / 2 for frame in video.render(video.size)])


@pytest.mark.parametrize("container", ["mp4", "matroska", "flv", "mpegts"])
@pytest.mark.parametrize("burst", [0, 120])
def test_every_slide_of_a_screen_recording_is_seen_at_its_time(container, burst):
    grey = greys(101)
    frames = [(number / 60, grey[0]) for number in range(burst)]
    frames += [(burst / 60 + 2 * slide, grey[20 + 20 * slide]) for slide in range(5)]
    video, _ = opened(recording(frames, container))
    slides = np.round(shown(video) / 20)
    assert set(slides) >= {1, 2, 3, 4, 5}
    assert slides.tolist() == [(time - burst / 60 + 1e-6) // 2 + 1 for time in video.times]


@pytest.mark.parametrize("container", ["mpegts", "matroska", "flv", "mp4"])
@pytest.mark.parametrize(("fps", "x264"), [(10, "bframes=0"), (1, "bframes=3:open-gop=1")])
def test_a_stream_that_is_joined_before_a_keyframe(container, fps, x264):
    frames = [(number / fps, grey) for number, grey in enumerate(greys(60))]
    video, _ = opened(recording(frames, container, skip=7, x264=x264), fps / 5)
    assert (video.numbers[0], video.numbers[-1]) == (0, 39)
    assert np.allclose(shown(video), np.add(video.numbers, 20), atol=1)


@pytest.mark.parametrize("container", ["mpegts", "matroska", "mp4"])
def test_oblong_pixels(container):
    file = recording(
        [(0, mosaic(1, (72, 54)))], container, tags={"sample_aspect_ratio": Fraction(4, 3)}
    )
    assert opened(file)[0].size == (96, 54)


def test_two_broadcast_streams_end_to_end():
    grey = greys(80)
    video, _ = opened(clip(grey[:40], 10, "mpegts") + clip(grey[40:], 10, "mpegts"))
    assert video.times[-1] == pytest.approx(7.9)
    assert np.allclose(shown(video), video.numbers, atol=1.3)


@pytest.mark.parametrize("container", ["flv", "mpegts", "avi", "mp4"])
def test_frames_far_from_the_sampled_ones_are_not_decoded(container, monkeypatch):
    decoded, decode = [], footage._Playhead._decode
    monkeypatch.setattr(footage._Playhead, "_decode", lambda *call: decoded.append(decode(*call)))
    frames = [grey for grey in greys(100, (16, 16)) for _ in range(20)]
    video, _ = opened(clip(frames, 25, container, g="20", crf="5"), fps=0.01)
    assert np.allclose(shown(video), np.array(video.numbers) // 20, atol=1)
    assert len(decoded) < 120


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phones_clip_is_turned_and_mirrored_as_a_player_does(container, degrees, mirrored):
    frame = mosaic(1, (96, 64))
    video, _ = opened(recording([(0, frame), (1, frame)], container, matrix=(degrees, mirrored)))
    expected = frame.rotate(degrees, expand=True)
    expected = np.asarray(expected, float)[:, :: -1 if mirrored else 1]
    assert video.size == expected.shape[1::-1]
    assert np.abs(np.asarray(next(video.render(video.size))) - expected).mean() < 8


@pytest.mark.parametrize(
    ("transfer", "white", "grey", "red"),
    [(16, 148, 97, (136, 83, 56)), (18, 191, 96, (167, 60, 29))],
    ids=["pq", "hlg"],
)
def test_hdr_is_shown_in_its_true_colours(transfer, white, grey, red):
    """The signals are BT.2408's for reference white and an 18% card, and sRGB's red in BT.2020."""
    tags = {"color_trc": transfer, "color_primaries": 9}
    for signal, colour in ((white,) * 3, (243,) * 3), ((grey,) * 3, (114,) * 3), (red, (243, 0, 0)):
        video, _ = opened(recording([(0, Image.new("RGB", (64, 48), signal))], tags=tags))
        assert np.allclose(next(video.render(video.size)).getpixel((9, 9)), colour, atol=22)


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
