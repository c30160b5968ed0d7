"""An answer with a reviewer's decisions applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, Literal

from processing.errors import StartupError

from ..contract.pointers import Path, leaves, pointer
from ..contract.reply import Check, Reply, ReplyWarning
from ..contract.review import confidence_of, data_of
from ..invoices.checks import run_checks
from .corrections import Decision

State = Literal["accepted", "corrected"]


@dataclass
class Reviewed:
    """An answer as its reviewer has left it."""

    answer: Reply
    states: dict[str, State] = field(default_factory=dict)  # of the decided values, by pointer
    verdict: Decision | None = None  # an `approve` or a `reject`, if no edit has come since
    has_lost_lines: bool = False
    unseen: dict[str, Any] = field(default_factory=dict)  # fields that a later reading has added
    known: dict[Path, Any] = field(default_factory=dict)  # each value, by where the model had it


@dataclass
class _Value:
    """A scalar under review. It remembers where it came from, since lines may come and go."""

    value: Any
    origin: Path | None  # its place in the model's answer
    state: State | None = None


def apply(answer: Reply, decisions: Sequence[Decision], is_checked: bool) -> Reviewed:
    """Replay the decisions. With `is_checked`, a preset's checks are run on the result."""
    if not decisions:
        return Reviewed(answer)
    seen, now = decisions[0].value, data_of(answer)
    top = [_wrapped(seen, ())]  # in a list, so that it can be reached like any other node
    reviewed = Reviewed(answer)
    for decision in decisions[1:]:
        try:
            _carry_out(decision, top)
        except (LookupError, TypeError, AttributeError):
            message = f"A stored decision names {pointer(decision.path)!r}, which is not there."
            raise StartupError(f"{message} Remove its line from the corrections.") from None
        if decision.action in ("approve", "reject"):
            reviewed.verdict = decision
        elif decision.action != "accept":
            reviewed.verdict = None
            reviewed.has_lost_lines |= decision.action == "remove"
    if isinstance(now, dict) and isinstance(top[0], dict) and now.keys() - top[0].keys():
        reviewed.unseen = {name: now[name] for name in now if name not in top[0]}
        top[0], reviewed.verdict = top[0] | _wrapped(reviewed.unseen, ()), None
    values = _values(top[0])
    reviewed.states = {place: each.state for place, each in values.items() if each.state}
    reviewed.answer = _answer(answer, _unwrapped(top[0]), values)
    reviewed.known = _known(seen, top[0])
    if is_checked:
        reviewed.answer.checks = _checks(answer, reviewed)
    return reviewed


def _carry_out(decision: Decision, top: list[Any]) -> None:
    *steps, last = 0, *decision.path
    holder: Any = reduce(getitem, steps, top)
    match decision.action:
        case "start":
            top[0] |= _wrapped(decision.value, ())
        case "accept":
            holder[last].state = holder[last].state or "accepted"
        case "correct":
            holder[last].value, holder[last].state = decision.value, "corrected"
        case "add":
            holder.insert(last, _wrapped(decision.value, None))
        case "remove":
            del holder[last]


def _wrapped(node: Any, path: Path | None) -> Any:
    """The data with a `_Value` for each scalar. `path` is None for what the model did not write."""
    if isinstance(node, dict):
        return {key: _wrapped(node[key], path if path is None else (*path, key)) for key in node}
    if isinstance(node, list):
        return [_wrapped(x, path if path is None else (*path, n)) for n, x in enumerate(node)]
    return _Value(node, None, "corrected") if path is None else _Value(node, path)


def _unwrapped(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _unwrapped(child) for key, child in node.items()}
    return [*map(_unwrapped, node)] if isinstance(node, list) else node.value


def _values(tree: Any) -> dict[str, _Value]:
    return {pointer(path): leaf for path, leaf in leaves(tree) if isinstance(leaf, _Value)}


def _known(seen: Any, tree: Any) -> dict[Path, Any]:
    """The reviewed values, by their places in the model's answer.

    A removed line's values are null. An added line's stand past the end of the model's list.
    """
    known: dict[Path, Any] = {
        path: None for path, leaf in leaves(seen) if not isinstance(leaf, dict | list)
    }
    beyond = len(known)
    for path, leaf in leaves(tree):
        if isinstance(leaf, _Value) and leaf.origin is not None:
            known[leaf.origin] = leaf.value
        elif isinstance(leaf, _Value) and leaf.value is not None:
            known[tuple(step + beyond if isinstance(step, int) else step for step in path)] = (
                leaf.value
            )
    return known


def _answer(original: Reply, data: Any, values: dict[str, _Value]) -> Reply:
    """The reviewed data, with the model's evidence for each value that is still the model's."""
    written, scores = dict(leaves(data_of(original))), confidence_of(original)
    answer = Reply(data=data, images=original.images, finish_reason=original.finish_reason)
    answer.origin, moved = original.origin, {}
    for place, each in values.items():
        if each.origin is None:
            continue
        if (before := pointer(each.origin)) in original.sources:
            answer.sources[place] = original.sources[before]
        if each.state:
            continue
        if written.get(each.origin) != each.value:  # the file was read again, and differently
            answer.confidence[place] = 0.0
        else:
            moved[before] = place
            answer.confidence |= {place: scores[before]} if before in scores else {}
    if error := original.error:
        answer.warnings.append(ReplyWarning(code=error.code, message=error.message))
    for warning in original.warnings:
        if warning.pointer is None:
            answer.warnings.append(warning)
        elif warning.pointer in moved:
            answer.warnings.append(warning.model_copy(update={"pointer": moved[warning.pointer]}))
    return answer


def _checks(original: Reply, reviewed: Reviewed) -> list[Check]:
    """The checks that an edit has changed, run again, and the others as the service gave them.

    The service also saw the page. A check that needs it stands until its values are decided.
    """
    stored = {check.name: check for check in original.checks}
    before = {check.name: check for check in run_checks(original.data)} if original.data else {}
    redone = [
        stored.get(check.name, check) if check == before.get(check.name) else check
        for check in run_checks(reviewed.answer.data)
    ]
    of_the_page = (check for name, check in stored.items() if name not in before)
    return redone + [each for each in of_the_page if not reviewed.states.keys() & each.pointers]
