"""Chooses the frames of a video that the model sees, evenly in time."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .errors import Notice
from .footage import Footage
from .picture import Size


class FrameRule(NamedTuple):
    """How many frames a model takes."""

    multiple: int = 1
    fewest: int = 1  # if the clip has so many
    most: int = 2**31
    fps: float = 2.0  # for a request that gives none


class Clip(NamedTuple):
    """A video, and the frames of it that the model will see."""

    footage: Footage
    numbers: list[int]  # of the sampled frames
    times: list[float]  # when they are on screen, in seconds from the first
    rate: float  # sampled frames a second

    @property
    def size(self) -> Size:
        return self.footage.size


def sample_frames(
    footage: Footage, fps: float, max_frames: int, rule: FrameRule
) -> tuple[Clip, list[Notice]]:
    """Choose frames at about `fps`, in a number that `rule` and `max_frames` allow."""
    # Divided exactly, or a timestamp such as 0.35 would be rounded the other way in the prompt.
    tick = Fraction(footage.tick).limit_denominator(10**9)
    seconds = (
        (np.array(footage.stamps, float) - footage.stamps[0]) * tick.numerator / tick.denominator
    )
    length, total, gaps = float(seconds[-1]), len(seconds), np.diff(seconds)
    steady = not length or np.ptp(gaps) < 0.5 * gaps.mean()
    if not steady:  # count the frames of a steady clip that would show the same
        total = round(length / gaps[gaps > 0].min()) + 1
    source_fps, notices = (total - 1) / length if length else fps, []

    def whole(frames: float, rounded: Callable[[float], int] = math.floor) -> int:
        return max(1, rounded(frames / rule.multiple)) * rule.multiple

    # The nudge keeps a whole number of frames from rounding down.
    count = whole(min(max(total * fps * 1.001 / source_fps, whole(rule.fewest, math.ceil)), total))
    if source_fps * 1.01 < fps:  # every frame is due, an odd one included
        count = whole(total, math.ceil)
    if count > (most := whole(min(max_frames, rule.most))):
        count = most
        if not rule.fewest == rule.most <= max_frames:
            message = f"At {fps:g} fps the clip has too many frames, so {count} were taken evenly."
            notices.append(Notice("frames_reduced", message))

    if steady:
        numbers = np.linspace(0, total - 1, count).round().astype(int)
        times = seconds[numbers]
    else:
        times = np.linspace(0, length, count)
        numbers = np.searchsorted(seconds, times + 1e-9, side="right") - 1
    return Clip(footage, numbers.tolist(), times.tolist(), count / total * source_fps), notices
