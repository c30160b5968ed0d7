"""A long invoice, put together from one answer about its head and one about each page's lines.

It works on replies alone, so a client can add the pages that a deadline left unread.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import regex

from ..contract.reply import Reply, ReplyWarning, Source
from ..values.amounts import as_decimal
from ..values.text import fold
from .checks import run_checks
from .page_cues import CARRIED, SUBTOTAL

LINES = "line_items"
_NUMBERS = "quantity", "unit_price", "amount"
_QUALIFIER = (
    r"(?:grand|net|gross|balance|amount|sum|total|invoice|from|to|von|previous|next|page|seite)"
)
# The whole description of a row that sums up others. "Total care plan" is an article.
_SUM = regex.compile(
    rf"(?:{_QUALIFIER}\P{{L}}+)*(?:{CARRIED}|{SUBTOTAL}|tota+le?|summe|gesamt(?:summe|betrag))"
    rf"(?:\P{{L}}+{_QUALIFIER})*\P{{L}}*"
)
_FEWEST_SUMMED = 2  # lines, for a bare amount that equals their sum to be that sum
_NO_COINCIDENCE = 5  # lines, for the same of a row that the model gave a quantity or a price
_JOINED = 0.5  # the confidence of a description in two parts, since either may be a heading


class _Item(NamedTuple):
    """One line, with its evidence by the name of its column."""

    values: dict[str, Any]
    confidence: dict[str, float]
    sources: dict[str, Source]
    warnings: list[tuple[str, ReplyWarning]]

    @property
    def has_numbers(self) -> bool:
        """True too if its amount was not asked for, since nothing then says that it has none."""
        return "amount" not in self.values or any(self.values.get(k) is not None for k in _NUMBERS)


def with_lines(
    invoice: Reply, pages: Sequence[tuple[int, Reply]], unread: str | None = None
) -> Reply:
    """The invoice with these pages' lines after its own, and with the checks run on the whole.

    Each page comes with its number. `unread` spells the pages whose lines are still to come.
    """
    items = _items(invoice)
    warnings = [w for w in invoice.warnings if _is_of_the_head(w.pointer)]
    warnings = [w for w in warnings if w.code != "pages_unread"]
    reasons = [] if invoice.next_pages else [invoice.finish_reason]
    for number, page in pages:
        _add_page(items, _items(page))
        warnings += _page_warnings(number, page)
        reasons.append(page.finish_reason)
    if unread:
        message = (
            f"The deadline came before the lines on pages {unread} were read. Raise `deadline_ms`, "
            "or use `vlscore batch`, which asks for the rest."
        )
        warnings.append(ReplyWarning(code="pages_unread", message=message))
        reasons.insert(0, "deadline")

    whole = invoice.model_copy()
    whole.data = invoice.data | {LINES: [item.values for item in items]}
    whole.confidence = {at: s for at, s in invoice.confidence.items() if _is_of_the_head(at)}
    whole.sources = {at: s for at, s in invoice.sources.items() if _is_of_the_head(at)}
    for index, item in enumerate(items):
        line = f"/{LINES}/{index}/"
        whole.confidence |= {line + key: score for key, score in item.confidence.items()}
        whole.sources |= {line + key: source for key, source in item.sources.items()}
        warnings += [w.model_copy(update={"pointer": line + key}) for key, w in item.warnings]
    if not items:
        replies = invoice, *(page for _, page in pages)
        scores = (reply.confidence.get(f"/{LINES}", 1.0) for reply in replies)
        whole.confidence[f"/{LINES}"] = min(scores)
    whole.min_confidence = min(whole.confidence.values())
    whole.warnings = list({(w.code, w.message, w.pointer): w for w in warnings}.values())
    whole.finish_reason = next((reason for reason in reasons if reason != "stop"), "stop")
    whole.result, whole.next_pages = json.dumps(whole.data, ensure_ascii=False), unread
    # The check of the amount due looked at the pages, and no line bears on it.
    own = {check.name: check for check in invoice.checks if check.name == "amount_due"}
    is_credit = any(check.name == "total_sign" and check.passed for check in invoice.checks)
    checks = run_checks(whole.data, is_credit=is_credit)
    whole.checks = [own.get(check.name, check) for check in checks]
    return whole


def _is_of_the_head(pointer: str | None) -> bool:
    return not (pointer or "").startswith(f"/{LINES}")


def _items(reply: Reply) -> list[_Item]:
    warned: dict[str | None, list[ReplyWarning]] = {}
    for warning in reply.warnings:
        warned.setdefault(warning.pointer, []).append(warning)
    items = []
    for index, values in enumerate((reply.data or {}).get(LINES, ())):
        places = {key: f"/{LINES}/{index}/{key}" for key in values}.items()
        confidence = {key: reply.confidence[at] for key, at in places if at in reply.confidence}
        sources = {key: reply.sources[at] for key, at in places if at in reply.sources}
        warnings = [(key, warning) for key, at in places for warning in warned.get(at, ())]
        items.append(_Item(values, confidence, sources, warnings))
    return items


def _page_warnings(number: int, page: Reply) -> Iterator[ReplyWarning]:
    """Those that concern a whole page."""
    if page.error:
        message = f"Page {number} could not be read, so its lines are missing. {page.error.message}"
        yield ReplyWarning(code="lines_cut_short", message=message)
    for warning in page.warnings:
        if warning.code in ("no_data", "lines_cut_short"):
            reason = page.finish_reason
            message = (
                f"The answer about page {number} was not whole ({reason}), so lines may be missing."
            )
            yield ReplyWarning(code="lines_cut_short", message=message)
        elif warning.pointer is None:
            yield warning


def _add_page(items: list[_Item], page: list[_Item]) -> None:
    """Add a page's lines, but for sums of other lines. One that the page's edge cut is joined."""
    is_first = True
    for index, item in enumerate(page):
        is_at_an_edge = index in (0, len(page) - 1)
        description = fold(item.values.get("description") or "")
        if _SUM.fullmatch(description) or (is_at_an_edge and _is_running_sum(item, items)):
            continue
        if is_first and items and item.has_numbers != items[-1].has_numbers:
            item = _joined(items.pop(), item)
        items.append(item)
        is_first = False


def _is_running_sum(item: _Item, earlier: list[_Item]) -> bool:
    """Whether it is a carried-over sum, in whatever language."""
    is_bare = item.values.get("quantity") is None and item.values.get("unit_price") is None
    amounts = [as_decimal(amount) for each in earlier if (amount := each.values.get("amount"))]
    if len(amounts) < (_FEWEST_SUMMED if is_bare else _NO_COINCIDENCE):
        return False
    own = item.values.get("amount")
    return own is not None and as_decimal(own) == sum(amounts)


def _joined(upper: _Item, lower: _Item) -> _Item:
    """One line of its two parts, of which only one has the numbers."""
    main, other = (upper, lower) if upper.has_numbers else (lower, upper)
    taken = {key for key, value in other.values.items() if value and not main.values[key]}
    values = main.values | {key: other.values[key] for key in taken}
    confidence = main.confidence | {k: s for k, s in other.confidence.items() if k in taken}
    sources = main.sources | {k: s for k, s in other.sources.items() if k in taken}
    first, second = (part.values.get("description") or "" for part in (upper, lower))
    if first and second and not fold(second).startswith(fold(first)):  # or it is printed again
        values["description"] = f"{first} {second}"
        confidence["description"] = min(confidence["description"], _JOINED)
    return _Item(values, confidence, sources, main.warnings)
