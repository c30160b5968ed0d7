"""A family's video processor, and what the deployment's processor options say about clips."""

import math
import warnings

from processing.loader import call_options, load_video_processor
from processing.video import FrameRule

from ..base import Source

_SIZE = {"size", "min_pixels", "max_pixels"}
_SAMPLING = {"fps", "num_frames", "min_frames", "max_frames"}
_PIXELS = {"resample", "do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"}


class VideoOptions:
    """The video processor, with the limits on a clip's frames and pixels."""

    def __init__(self, source: Source, rule: FrameRule) -> None:
        """`rule` is the family's own, which the options may change."""
        stock = load_video_processor(str(source.folder), trust_remote_code=source.trust_remote_code)
        nested = source.options.get("videos_kwargs", {})
        offered = call_options(stock, {**source.options, **nested})
        given = {name: offered[name] for name in offered.keys() & (_SIZE | _SAMPLING | _PIXELS)}
        if ignored := sorted((offered.keys() | nested.keys()) - given.keys()):
            warnings.warn(
                f"{', '.join(ignored)} in VLSCORE_PROCESSOR_KWARGS cannot apply to clips, which "
                "the service samples and scales by itself.",
                stacklevel=1,
            )
        self.processor = type(stock).from_dict(stock.to_dict() | given)
        self.frame_rule = FrameRule(
            rule.multiple,
            given.get("num_frames") or given.get("min_frames") or rule.fewest,
            given.get("num_frames") or given.get("max_frames") or rule.most,
            given.get("fps") or rule.fps,
        )
        # The checkpoint's own limits are for a GPU's context, so only the budget bounds a default.
        size = given.get("size") or {}
        self.min_pixels: float = given.get("min_pixels") or size.get("shortest_edge") or 0
        self.max_pixels: float = given.get("max_pixels") or size.get("longest_edge") or math.inf
