"""granite-docling: SmolVLM's architecture, trained to write a page as DocTags."""

from pathlib import Path

from ..doctags import DocTags
from .smolvlm import SmolVLM


class GraniteDocling(SmolVLM):
    family = "granite-docling"
    end_of_turn = ("<|end_of_text|>", "<end_of_utterance>")
    writes_special_tokens = True
    transcription = DocTags(budget=1088)  # four tiles by four, and the whole page

    @classmethod
    def serves(cls, folder: Path) -> bool:
        """Its `config.json` is a SmolVLM's, and only its vocabulary tells them apart."""
        tokenizer = folder / "tokenizer.json"
        return tokenizer.is_file() and b'"<doctag>"' in tokenizer.read_bytes()
