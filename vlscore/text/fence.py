"""The Markdown fence that models are trained to put around JSON: allowed, and then taken off."""

from typing import Literal


def json_rules(name: str, value: str, fenced: bool) -> str:
    """Lark that defines `name` as the JSON of the rule `value`, as a model may open it."""
    layouts = rf'/[ \n]/? ({name}_value | /```(json)?\n/ {name}_value "\n```")'
    one_line = f'" "? {name}_value'
    return f"{name}: {layouts if fenced else one_line}\n{name}_value: {value}"


class Unfencer:
    """A filter that takes the Markdown fence off the tokens of a JSON answer."""

    def __init__(self) -> None:
        self._place: Literal["start", "opener", "inside", "closer", "bare"] = "start"
        self._last = b""

    def strip(self, piece: bytes) -> bytes:
        if self._place == "start" and piece.strip():
            self._place = "opener" if piece.lstrip().startswith(b"`") else "bare"
            piece = piece.lstrip() if self._place == "opener" else piece
        if self._place == "opener":
            _, line_end, piece = piece.partition(b"\n")
            self._place = "inside" if line_end else "opener"
        if self._place == "inside":
            # No string holds a raw line end, so this can only be the fence.
            if (at := (self._last + piece).find(b"\n`")) >= 0:
                self._place = "closer"
                return piece[: max(0, at - len(self._last))]
            self._last = piece[-1:] or self._last
        return b"" if self._place == "closer" else piece
