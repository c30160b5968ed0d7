"""Clips, sampled in whole pairs of frames and decoded from memory alone."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from PIL import Image
from qwen_vl_utils.vision_process import smart_nframes

from .errors import Notice, RequestError
from .picture import Picture, Size, check_pixels

# Playlists and concat scripts would have FFmpeg open other files, or connections.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif"
_SEEKABLE = ("mov", "matroska")
_MOST_FRAMES = 500_000


@contextmanager
def _opened(data: bytes, param: str, max_pixels: int) -> Iterator[tuple[Any, Any]]:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        with av.open(
            io.BytesIO(data),
            "r",
            container_options=options,
            options={"max_pixels": str(min(max_pixels, 2**31 - 1))},
            metadata_errors="ignore",
        ) as container:
            yield container, container.streams.video[0]
    except RequestError:
        raise
    except Exception:  # FFmpeg's errors map to many types
        message = (
            f"`{param}` is not a video that the service reads, or it is damaged or cut short. "
            "Send a whole MP4, MOV, WebM, MKV, AVI, MPEG, FLV, WMV, Ogg or GIF file."
        )
        raise RequestError("invalid_video", message, param) from None


@dataclass(frozen=True)
class Clip:
    data: bytes
    param: str
    max_pixels: int
    size: Size  # upright
    numbers: list[int]  # of the sampled frames
    times: list[float]  # of the sampled frames, in seconds from the first
    rate: float  # sampled frames a second
    stamps: list[int]  # every frame's timestamp, in the container's units
    keyframes: list[int]  # the frames from which decoding may start, if the container can seek

    def render(self, target: Size) -> Iterator[Image.Image]:
        """Each sampled frame, as `Picture.render` gives it."""
        with _opened(self.data, self.param, self.max_pixels) as (container, stream):
            frames, frame, reached = container.decode(stream), None, -1
            for number in self.numbers:
                passed = bisect_right(self.keyframes, number)
                if passed and self.keyframes[passed - 1] > reached + 1:
                    container.seek(self.stamps[self.keyframes[passed - 1]], stream=stream)
                    frames = container.decode(stream)
                while reached < number and (following := next(frames, None)) is not None:
                    frame = following
                    if self.keyframes and frame.pts is not None:
                        reached = bisect_right(self.stamps, frame.pts) - 1
                    else:
                        reached += 1
                # A decoder may withhold the last few frames; more than that is damage.
                if frame is None or reached < number - 4:
                    raise EOFError
                image = _upright(frame)
                picture = Picture(self.size, self.size, lambda _, seen=image: seen, 0)  # type: ignore[misc]
                yield picture.render(target)


def _upright(frame: Any) -> Image.Image:
    # FFmpeg assumes the colours of standard definition unless it is told the frame's own.
    rgb = frame.reformat(
        format="rgb24", src_colorspace=frame.colorspace, src_color_range=frame.color_range
    )
    image = Image.fromarray(rgb.to_ndarray())
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def open_clip(
    data: bytes, param: str, fps: float, max_frames: int, max_pixels: int
) -> tuple[Clip, list[Notice]]:
    with _opened(data, param, max_pixels) as (container, stream):
        check_pixels(Size(stream.width, stream.height), max_pixels, param)
        first = next(container.decode(stream))
        size = Size(first.width, first.height).scaled(float(stream.sample_aspect_ratio or 1), 1)
        if first.rotation % 180:
            size = Size(size.height, size.width)
    with _opened(data, param, max_pixels) as (container, stream):
        stamps, keyframes = _index(container, stream, param)
        seconds = [float((stamp - stamps[0]) * stream.time_base) for stamp in stamps]

    total, notices = len(stamps), []
    source_fps = (total - 1) / seconds[-1] if seconds[-1] > 0 else fps
    count = 2
    if total > 1:
        # The nudge keeps a whole number of frames from rounding down.
        count = smart_nframes(
            {"fps": min(fps * 1.001, source_fps), "max_frames": total}, total, source_fps
        )
    if count > max_frames:
        count = max_frames // 2 * 2
        message = f"At {fps:g} fps the clip has too many frames, so {count} were taken evenly."
        notices.append(Notice("frames_reduced", message))
    numbers = np.linspace(0, total - 1, count).round().astype(int).tolist()
    times, rate = [seconds[number] for number in numbers], count / total * source_fps
    return Clip(data, param, max_pixels, size, numbers, times, rate, stamps, keyframes), notices


def _index(container: Any, stream: Any, param: str) -> tuple[list[int], list[int]]:
    """Timestamps and keyframes from the packets, since headers often lack a count or a rate."""
    packets: list[tuple[int | None, bool]] = []
    for packet in container.demux(stream):
        if packet.size and not packet.is_discard:
            packets.append((packet.pts, packet.is_keyframe))
        if len(packets) > _MOST_FRAMES:
            message = f"`{param}` has over {_MOST_FRAMES:,} frames. Send a shorter clip."
            raise RequestError("too_large", message, param)
    stamped = sorted((stamp, key) for stamp, key in packets if stamp is not None)
    if len(stamped) < len(packets):
        step = 1 / (stream.guessed_rate * stream.time_base)
        return [round(number * step) for number in range(len(packets))], []
    seekable = container.format.name.startswith(_SEEKABLE)
    keyframes = [number for number, (_, key) in enumerate(stamped) if key and seekable]
    return [stamp for stamp, _ in stamped], keyframes
