"""Reading scoring replies, and making one of those that each hold some of a document's pages."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

Reply = dict[str, Any]


def answers_in(reply: Reply) -> Iterator[Reply]:
    """Each page's answer to each question, or its error. For a plain reply, that reply."""
    for page in reply.get("pages", [reply]):
        yield from page["answers"].values() if "answers" in page else [page]


def remarks(answer: Reply) -> list[str]:
    """Why an answer may not be what was wanted, in sentences."""
    if "error" in answer:
        return [answer["error"]["message"]]
    said = [warning["message"] for warning in answer.get("warnings", ())]
    checks = answer.get("checks") or ()
    said += [f"A check failed. {check['message']}" for check in checks if not check["passed"]]
    is_said = any(warning["code"] == "page_incomplete" for warning in answer.get("warnings", ()))
    if (reason := answer.get("finish_reason", "stop")) != "stop" and not is_said:
        said.append(f"The answer was cut short ({reason}).")
    return said


def merged(replies: list[Reply], seconds: float) -> Reply:
    """As if one request had been answered in `seconds`."""
    first, usage = replies[0], Counter[str]()
    for reply in replies:
        usage.update(reply["usage"])
    pages = [page for reply in replies for page in reply["pages"]]
    whole = first | {"pages": pages, "next_pages": None}
    reasons = (answer.get("finish_reason", "stop") for answer in answers_in(whole))
    warnings = {w["message"]: w for page in pages for w in page.get("warnings", ())}
    if failed := sum("error" in page for page in pages):
        message = f"{failed} of {len(pages)} pages failed. Each has its `error` in `pages`."
        warnings[message] = {"code": "pages_failed", "message": message}
    if "result" in first:
        whole["result"] = "\n\n".join(reply["result"] for reply in replies if reply["result"])
    return whole | {
        "finish_reason": next((reason for reason in reasons if reason != "stop"), "stop"),
        "usage": dict(usage),
        "images": [image for reply in replies for image in reply["images"]],
        "warnings": list(warnings.values()),
        "timings": first["timings"] | {"total_ms": round(seconds * 1000)},
    }
