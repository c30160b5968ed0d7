"""How models are asked for boxes, and how they write them."""

import json
import re
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from processing.picture import Size


class Found(NamedTuple):
    """A box that a model wrote, with its label."""

    label: str | None
    box: tuple[float, ...]  # left, top, right and bottom, as shares of the model's picture


@dataclass(frozen=True)
class BoxFormat:
    """A JSON list of `bbox_2d` and `label`."""

    in_pixels: bool = False  # of the resized picture; otherwise in thousandths of it

    schema: ClassVar[dict[str, Any] | None] = {
        "type": "array",
        "items": {
            "type": "object",
            "properties": {
                "bbox_2d": {
                    "type": "array",
                    "items": {"type": "integer", "minimum": 0, "maximum": 99_999},
                    "minItems": 4,
                    "maxItems": 4,
                },
                "label": {"type": "string", "maxLength": 100},
            },
            "required": ["bbox_2d", "label"],
        },
    }

    def request(self, target: str) -> str:
        """The wording of Qwen3-VL's own evaluation on ODinW."""
        return (
            f"Locate every instance that belongs to the following categories: '{target}'. "
            "Report bbox coordinates in JSON format."
        )

    def find(self, text: str, seen: Size) -> list[Found]:
        """Every whole box in `text`, even if the answer was cut short after it."""
        scale = (*seen, *seen) if self.in_pixels else (1000,) * 4
        return [
            Found(label, tuple(value / side for value, side in zip(box, scale, strict=True)))
            for label, box in self._written(text)
        ]

    def _written(self, text: str) -> list[tuple[str | None, list[int]]]:
        objects = re.findall(r'\{\s*"bbox_2d"(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}', text)
        return [(item["label"], item["bbox_2d"]) for item in map(json.loads, objects)]


class CornerBoxes(BoxFormat):
    """A name and then (x1,y1),(x2,y2)."""

    schema = None

    def request(self, target: str) -> str:
        return f"Detect the bounding box of {target}."

    def _written(self, text: str) -> list[tuple[str | None, list[int]]]:
        corner = r"\((\d{1,5}), ?(\d{1,5})\)"
        return [
            (label.strip(" ,.:;\n") or None, [*map(int, box)])
            for label, *box in re.findall(rf"([^()]*){corner}, ?{corner}", text)
        ]
