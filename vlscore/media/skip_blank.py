"""`skip_blank`: decoded pictures lose their blank and repeated cells."""

import hashlib

from plugins.base import Plugin
from processing.errors import RequestError
from processing.picture import Picture

from ..contract.request import Locate, Request
from ..engine.jobs import Frames, Visual
from .visuals import Fitted


def skips_blank(request: Request, plugin: Plugin, default: bool) -> bool:
    """A request that asks for it is refused where it cannot be had. The default gives way."""
    fault = None
    if not plugin.skips_blank:
        fault = f"is for Qwen2-VL, Qwen3-VL and Qwen3.5, and this is {plugin.family}"
    elif any(isinstance(question.task, Locate) for question in request.questions.values()):
        fault = "makes the boxes of `locate` worse"
    if fault and request.fields.skip_blank:
        raise RequestError("unsupported", f"`skip_blank` {fault}. Leave it out.", "skip_blank")
    return not fault and (
        default if request.fields.skip_blank is None else request.fields.skip_blank
    )


def without_blank(media: Fitted, frames: Frames, plugin: Plugin) -> tuple[Fitted, Frames]:
    """A picture that loses cells gets a new digest, so neither cache takes it for the whole."""
    visuals: dict[bytes, Visual] = {}
    kept: Frames = {}
    for item, (layout, whole) in zip(media.items, media.visuals, strict=True):
        if whole not in visuals:
            images = frames.pop(whole)
            if isinstance(item.source, Picture):
                images[0], layout = plugin.without_blank(images[0], layout)
            digest = hashlib.sha256(whole + b"skip_blank").digest() if layout.kept else whole
            visuals[whole], kept[digest] = Visual(layout, digest), images
    return media._replace(visuals=[visuals[visual.digest] for visual in media.visuals]), kept
