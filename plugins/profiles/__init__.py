"""Profiles of document fine-tunes: how `convert` prompts each one, and reads what it writes.

A fine-tune has its base's architecture, so only its name tells that it needs another prompt.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from processing.errors import StartupError

from ..transcription import Transcription
from .lighton import LightOnMarkdown
from .ovis import OvisMarkdown

NO_PROFILE = "none"


class Profile(NamedTuple):
    """One fine-tune's replacement for its family's `Transcription`."""

    name: str  # as VLSCORE_CONVERT_PROFILE gives it
    models: str | None  # a pattern of the model names that get it by default
    transcription: Transcription


_A4_AT_2048_PIXELS = 45 * 64  # in Qwen3.5's tokens of 32 x 32 pixels
_NO_THINKING = {"enable_thinking": False}
_LIGHTON = LightOnMarkdown(
    prompt="", budget=_A4_AT_2048_PIXELS, max_tokens=12_288, template_options=_NO_THINKING
)
_OVIS = OvisMarkdown(
    # The checkpoint's prompts/document_markdown.txt, letter for letter, as it was trained.
    prompt="Extract all readable content from the image in natural human reading order and output "
    "the result as a single Markdown document. For charts or images, represent them using an HTML "
    'image tag: <img src="images/bbox_{left}_{top}_{right}_{bottom}.jpg" />, where left, top, '
    "right, bottom are bounding box coordinates scaled to [0, 1000). Format formulas as LaTeX. "
    "Format tables as HTML: <table>...</table>. Transcribe all other text as standard Markdown. "
    "Preserve the original text without translation or paraphrasing.",
    budget=_A4_AT_2048_PIXELS,
    max_tokens=16_384,
    template_options=_NO_THINKING,
)
PROFILES = (
    Profile("lightonocr-3", r"lighton[-_ ]?ocr[-_ ]?3(?!\d)", _LIGHTON),
    Profile("lightonocr-3-grounding", None, replace(_LIGHTON, prompt="grounding")),
    Profile("ovisocr3", r"ovis[-_ ]?ocr[-_ ]?3(?!\d)", _OVIS),
)

_CARD_TITLE = re.compile(r"^# (.+)", re.M)
_CARD_BASE = re.compile(r"^base_model:\s*(?:- )?(.+)", re.M)


def named_profile(setting: str) -> Profile | None:
    """The profile that VLSCORE_CONVERT_PROFILE names. A model's own name will do."""
    wanted = setting.strip().lower()
    if wanted == NO_PROFILE:
        return None
    exact = next((profile for profile in PROFILES if profile.name == wanted), None)
    if profile := exact or _profile_of_model(wanted):
        return profile
    names = ", ".join(profile.name for profile in PROFILES)
    raise StartupError(
        f"VLSCORE_CONVERT_PROFILE is {setting!r}. It should be one of {names}, or {NO_PROFILE}."
    )


def choose_profile(setting: str | None, model_name: str, folder: Path) -> Profile | None:
    """The setting's profile, or else the one for the model's name or for a name in its files."""
    if setting:
        return named_profile(setting)
    if profile := _profile_of_model(model_name):
        return profile
    return next(filter(None, map(_profile_of_model, _names_in_files(folder))), None)


def _profile_of_model(name: str) -> Profile | None:
    matching = (p for p in PROFILES if p.models and re.search(p.models, name, re.IGNORECASE))
    return next(matching, None)


def _names_in_files(folder: Path) -> Iterator[str]:
    """What a checkpoint calls itself, and then what it says that it was tuned from.

    The rest of a model card is not searched, since it names the models that it is compared with.
    """
    if (file := folder / "README.md").is_file():
        card = file.read_text("utf-8-sig", errors="replace")
        for pattern in _CARD_TITLE, _CARD_BASE:
            if found := pattern.search(card):
                yield found[1]
    config = json.loads((folder / "config.json").read_bytes())
    yield Path(str(config.get("_name_or_path", ""))).name
