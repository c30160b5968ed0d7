"""OvisOCR3's markup: Markdown with HTML tables, and a picture's box in the name of its file."""

import re
from dataclasses import dataclass

from ..parsers.markdown import parse_markdown
from ..transcription import ParsedPage, Transcription

_FILE = r"images/bbox_(\d+_\d+_\d+_\d+)\.jpg"
_PICTURE = re.compile(rf'<img src="{_FILE}" ?/?>|!\[[a-z]*\]\({_FILE}\)')


@dataclass(frozen=True)
class OvisMarkdown(Transcription):
    """Reads `<img src="images/bbox_10_20_300_400.jpg" />` as a picture with its box."""

    def without_positions(self, written: str) -> str:
        return _PICTURE.sub("<img>", written)

    def parse(self, written: str) -> ParsedPage:
        markdown = self.read(written).markdown
        boxed = _PICTURE.sub(lambda tag: f'<img data-box="{tag[1] or tag[2]}">', markdown)
        return ParsedPage(parse_markdown(boxed))
