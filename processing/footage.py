"""Indexes a video's frames and decodes the chosen ones, with FFmpeg and in memory alone."""

import io
import re
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image, ImageOps

from .errors import RequestError
from .picture import Picture, Size, check_pixels
from .raster.hdr import to_sdr

_CONTAINER_OPTIONS = {
    # Playlists and concat scripts would have FFmpeg open other files, or connections.
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif",
    "protocol_whitelist": "none",
}
# A stream that is joined midway states its size only at its next keyframe.
_LOOK_FURTHER = {"analyzeduration": str(2**40), "probesize": str(2**30)}
_STAMPED_IN_DECODING_ORDER = ("avi", "asf")
_LARGEST_ANAMORPHIC = 1920 * 1088
_MOST_FRAMES = 500_000
_CLOCK_JUMP_SECONDS = 10  # as the ffmpeg command has it
_WITHHELD = 4  # a decoder may withhold the last few frames; more than that is damage
_WORTH_LOSING_COUNT = 300  # frames; with no timestamps, a jump may land a frame or two off
_LOG_LEVEL = threading.Lock()


class Footage(NamedTuple):
    """An index of a video's frames, which are numbered in the order in which they are shown."""

    size: Size  # upright
    stamps: list[int]  # every frame's timestamp, in ticks
    keyframes: list[int]  # the frames from which decoding may start
    tick: float = 1.0  # in seconds
    lead_in: int = 0  # packets before the first keyframe, which cannot be decoded
    counted: bool = False  # a decoded frame's own timestamp does not tell which frame it is


@contextmanager
def _opened(data: bytes, param: str, max_pixels: int) -> Iterator[tuple[Any, Any]]:
    def open_with(options: dict[str, str], decoding: dict[str, str]) -> Any:
        return av.open(
            io.BytesIO(data),
            "r",
            container_options=_CONTAINER_OPTIONS | options,
            options={"max_pixels": str(min(max_pixels, 2**31 - 1))} | decoding,
            metadata_errors="ignore",
        )

    try:
        # FFmpeg would otherwise decode some frames, to learn about the stream.
        container = open_with({}, {"skip_frame": "all"})
        if _only_a_decoder_can_size(container.streams.video[0]):
            container.close()
            container = open_with(_LOOK_FURTHER, {})
        with container:
            stream = container.streams.video[0]
            stream.codec_context.options.pop("skip_frame", None)
            yield container, stream
    except (RequestError, MemoryError):
        raise
    except Exception:  # FFmpeg's errors map to many types
        message = (
            f"`{param}` is not a video that the service reads, or it is damaged or cut short. "
            "Send a whole MP4, MOV, WebM, MKV, AVI, MPEG, FLV, WMV, Ogg or GIF file."
        )
        raise RequestError("invalid_video", message, param) from None


def _only_a_decoder_can_size(stream: Any) -> bool:
    """Whether a frame must be decoded to learn the size, as for a camcorder's H.264 or HEVC."""
    area = stream.width * stream.height
    unsaid = stream.codec_context.name in ("h264", "hevc") and not stream.sample_aspect_ratio
    return not area or (unsaid and area <= _LARGEST_ANAMORPHIC)


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


def index_clip(data: bytes, param: str, max_pixels: int) -> Footage:
    """Index the frames from the packets, since headers often lack a count or a rate."""
    with _opened(data, param, max_pixels) as (container, stream):
        size = _upright_size(container, stream, param, max_pixels)
        packets = [
            (packet.pts, packet.is_keyframe, packet.is_discard)
            for packet in islice(_packets(container, stream), _MOST_FRAMES + 1)
        ]
        if len(packets) > _MOST_FRAMES:
            message = f"`{param}` has over {_MOST_FRAMES:,} frames. Send a shorter clip."
            raise RequestError("too_large", message, param)
        lead_in = next((number for number, (_, key, _) in enumerate(packets) if key), 0)
        frames = [(stamp, key) for stamp, key, discard in packets[lead_in:] if not discard]
        tick = float(stream.time_base)
        counted = container.format.name in _STAMPED_IN_DECODING_ORDER
        if not _clock_is_sound([stamp for stamp, _ in frames], container, tick):
            frames = [(number, key) for number, (_, key) in enumerate(frames)]
            tick, counted = float(1 / stream.guessed_rate), True
        elif packets[lead_in][1]:  # frames shown before the first keyframe rest on lost ones
            frames = sorted(frame for frame in frames if frame[0] >= packets[lead_in][0])
        else:
            frames.sort()
        if not frames:
            raise EOFError
        keyframes = [number for number, (_, key) in enumerate(frames) if key]
        return Footage(size, [stamp for stamp, _ in frames], keyframes, tick, lead_in, counted)


def _upright_size(container: Any, stream: Any, param: str, max_pixels: int) -> Size:
    # PyAV gives the display matrix only with a decoded frame, and in FFmpeg's summary of the file.
    with _LOG_LEVEL:
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            summary = container.dumps_format()
        finally:
            av.logging.set_level(level)
    own = re.split(r"Stream #0:", summary)[1:][stream.index]
    check_pixels(stored := Size(stream.width, stream.height), max_pixels, param)
    if not stored.area:
        raise EOFError
    size = stored.scaled(float(stream.sample_aspect_ratio or 1), 1)
    turn = re.search(r"rotation of (-?[\d.]+) degrees", own)
    return Size(size.height, size.width) if turn and round(float(turn[1]) / 90) % 2 else size


def _clock_is_sound(stamps: list[Any], container: Any, tick: float) -> bool:
    """False if timestamps are missing, or start again where two broadcasts were joined."""
    if None in stamps:
        return False
    if not container.format.name.startswith("mpeg"):
        return True
    jumps = (abs(after - before) * tick for before, after in pairwise(stamps))
    return len(set(stamps)) == len(stamps) and max(jumps, default=0) <= _CLOCK_JUMP_SECONDS


class _Playhead:
    """Decodes forwards, and passes over the packets between one wanted frame and the next."""

    def __init__(self, container: Any, stream: Any, footage: Footage) -> None:
        self._packets = islice(_packets(container, stream), footage.lead_in, None)
        self._decoder, self._footage = stream.codec_context, footage
        self._decoded: list[Any] = []
        self._frame: Any = None
        self._read = self._furthest = self._shown = -1
        self._ended = False

    def frame(self, number: int) -> Any:
        footage = self._footage
        if passed := bisect_right(footage.keyframes, number):
            keyframe = footage.keyframes[passed - 1]
            if keyframe - self._furthest > (_WORTH_LOSING_COUNT if footage.counted else 1):
                self._jump_to(keyframe)
        while self._shown < number and (self._decoded or not self._ended):
            if not self._decoded:
                self._decode(self._next_packet()[0])
                continue
            self._frame = self._decoded.pop(0)
            self._shown = self._number(self._frame.pts, self._shown + 1)
        if self._frame is None or self._shown < number - _WITHHELD:
            raise EOFError
        return self._frame

    def _number(self, stamp: int | None, by_count: int) -> int:
        if self._footage.counted or stamp is None:
            return by_count
        return bisect_right(self._footage.stamps, stamp) - 1

    def _next_packet(self) -> tuple[Any, int]:
        if (packet := next(self._packets, None)) is None:
            return None, self._furthest
        self._read += 1
        number = self._number(packet.pts, self._read)
        self._furthest = max(self._furthest, number)
        return packet, number

    def _decode(self, packet: Any) -> None:
        self._decoded, self._ended = self._decoder.decode(packet), packet is None

    def _jump_to(self, keyframe: int) -> None:
        if self._read < 0:  # some streams give their parameters only with the first keyframe
            self._decode(self._next_packet()[0])
        packet, number = self._next_packet()
        while packet is not None and not (packet.is_keyframe and number >= keyframe):
            packet, number = self._next_packet()
        if packet is not None:
            self._decoder.flush_buffers()
            self._shown = number - 1
        self._decode(packet)


def render_frames(
    data: bytes, param: str, max_pixels: int, footage: Footage, numbers: Sequence[int], target: Size
) -> Iterator[Image.Image]:
    """Decode the frames of these ascending `numbers`, as `Picture.render` gives them."""
    with _opened(data, param, max_pixels) as (container, stream):
        playhead, size = _Playhead(container, stream, footage), footage.size
        for number in numbers:
            image = _as_played(playhead.frame(number), size)
            yield Picture(size, size, lambda _, seen=image: seen, 0).render(target)  # type: ignore[misc]


def _as_played(frame: Any, size: Size) -> Image.Image:
    # FFmpeg assumes the colours of standard definition unless it is told the frame's own.
    rgb = frame.reformat(
        format="rgb24", src_colorspace=frame.colorspace, src_color_range=frame.color_range
    )
    image = to_sdr(Image.fromarray(rgb.to_ndarray()), frame.color_trc, frame.color_primaries)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d, *_ = np.frombuffer(matrix, np.int32).tolist()
    if a * d < b * c:  # a mirror image, which the angle alone does not tell
        image = ImageOps.flip(image)
    image = image.rotate(frame.rotation, expand=True)
    if image.size[::-1] == size != image.size:  # turned by the codec, and not by the container
        image = ImageOps.pad(image, size)
    return image
