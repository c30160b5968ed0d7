"""The chat dialect's reply, whole or as a stream of server-sent events."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from ..contract.request import Answer, Logprob, Outcome, ToolCall
from ..service.service import AnyCall
from .chat import ChatRequest
from .scoring_reply import circumstances, only_answer

DONE = "data: [DONE]\n\n"
KEEP_ALIVE = ": waiting\n\n"  # a comment, so that proxies see life
KEEP_ALIVE_SECONDS = 10
_IMPOSSIBLE = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


def event(value: dict[str, Any]) -> str:
    return f"data: {json.dumps(value, allow_nan=False)}\n\n"


class ChatReply:
    """The writer of one chat's reply."""

    def __init__(self, request: ChatRequest, model: str) -> None:
        self._wants_logprobs = request.wants_logprobs
        self._wants_usage = request.stream_options.include_usage
        self._head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, outcome: Outcome) -> dict[str, Any]:
        answer = only_answer(outcome)
        message = {
            "role": "assistant",
            "content": answer.text or (None if answer.calls else ""),
            "refusal": None,
            **_reasoning(answer.reasoning),
            **({"tool_calls": [*map(_tool_call, answer.calls)]} if answer.calls else {}),
        }
        choice = {"index": 0, "message": message, "logprobs": self._logprobs(answer.logprobs)}
        return self._head | {
            "object": "chat.completion",
            "choices": [choice | _finish(answer)],
            "usage": _usage(answer),
            **circumstances(outcome, answer.notices),
        }

    def stream(self, call: AnyCall) -> Iterator[str]:
        """Every event but the last, `DONE`."""
        yield self._chunk({"role": "assistant", "content": ""})
        calls, last_sent = 0, time.monotonic()
        for delta in call.deltas():
            if delta.call:
                yield self._chunk({"tool_calls": [{"index": calls, **_tool_call(delta.call)}]})
                calls += 1
            elif delta.reasoning:
                yield self._chunk(_reasoning(delta.reasoning))
            elif delta.content or (delta.logprobs and self._wants_logprobs):
                yield self._chunk(
                    {"content": delta.content}, {"logprobs": self._logprobs(delta.logprobs)}
                )
            elif time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
                yield KEEP_ALIVE
            else:
                continue
            last_sent = time.monotonic()
        outcome = call.outcome()
        answer = only_answer(outcome)
        yield self._chunk({}, _finish(answer), circumstances(outcome, answer.notices))
        if self._wants_usage:
            yield self._chunk({}, top={"choices": [], "usage": _usage(answer)})

    def _chunk(self, delta: dict[str, Any], choice: Any = None, top: Any = None) -> str:
        own = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None} | (choice or {})
        return event(
            self._head | {"object": "chat.completion.chunk", "choices": [own]} | (top or {})
        )

    def _logprobs(self, tokens: Sequence[Logprob]) -> dict[str, Any] | None:
        if not self._wants_logprobs:
            return None
        content = [
            _token(piece, logprob) | {"top_logprobs": [_token(*other) for other in others]}
            for piece, logprob, others in tokens
        ]
        return {"content": content, "refusal": None}


def _token(piece: bytes, logprob: float) -> dict[str, Any]:
    text = piece.decode(errors="replace")
    return {"token": text, "logprob": max(_IMPOSSIBLE, logprob), "bytes": list(piece)}


def _reasoning(text: str) -> dict[str, str]:
    """The reasoning, under both of the names that clients know."""
    return {"reasoning": text, "reasoning_content": text} if text else {}


def _tool_call(call: ToolCall) -> dict[str, Any]:
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": call._asdict()}


def _finish(answer: Answer) -> dict[str, str]:
    """The finish reason, as one of OpenAI's: on any other, LangChain repairs cut-off JSON."""
    detail = answer.finish_reason
    if detail == "stop" and any(notice.code == "no_data" for notice in answer.notices):
        detail = "no_data"
    reason = "length" if detail != "stop" else "tool_calls" if answer.calls else "stop"
    return {"finish_reason": reason, "finish_detail": detail}


def _usage(answer: Answer) -> dict[str, Any]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "total_tokens": answer.prompt_tokens + answer.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        "draft_tokens_accepted": answer.draft_tokens_accepted,
    }
