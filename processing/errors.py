"""What can go wrong, in words that name the cause and the cure."""

from dataclasses import dataclass
from typing import Any, Literal

Code = Literal[
    "invalid_json",
    "invalid_request",
    "invalid_image",
    "invalid_video",
    "invalid_schema",
    "unsupported",
    "context_length_exceeded",
    "deadline_too_short",
    "too_large",
    "overloaded",
    "internal_error",
]


class VlscoreError(Exception):
    """The base of every error that vlscore raises for its callers."""


class RequestError(VlscoreError):
    """A request that gets no answer. Callers see the message, so it holds only our own words."""

    def __init__(
        self, code: Code, message: str, param: str | None = None, estimated_ms: int | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.param, self.estimated_ms = code, message, param, estimated_ms

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.param, self.estimated_ms)

    @classmethod
    def internal(cls) -> "RequestError":
        message = "The service failed while answering. Try again; its log has the cause."
        return cls("internal_error", message)

    def as_json(self) -> dict[str, Any]:
        retryable = self.code in ("overloaded", "internal_error")
        error = {"code": self.code, "message": self.message, "param": self.param}
        estimate = {} if self.estimated_ms is None else {"estimated_ms": self.estimated_ms}
        return {"error": {**error, "retryable": retryable, **estimate}}


class StartupError(VlscoreError):
    """A model or a setting that the service cannot start with."""


@dataclass(frozen=True)
class Notice:
    """A warning: something that we changed and the caller did not ask for."""

    code: str
    message: str
    pointer: str | None = None  # into `data`, if it concerns one value


def quoted(text: object, limit: int = 60) -> str:
    """A caller's own word for a message, cut short."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")
