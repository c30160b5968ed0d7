"""A long invoice's pages of lines, put together."""

import pytest

from vlscore.contract.pointers import leaves, pointer
from vlscore.contract.reply import Reply
from vlscore.invoices.long_invoice import with_lines

from ..support.invoice_files import line


def answer(data, page=1, **more):
    places = [pointer(path) for path, _ in leaves(data)]
    source = {"file": 0, "page": page, "box": [0, 0, 1, 1], "text": ""}
    scores, sources = dict.fromkeys(places, 1 - page / 1000), dict.fromkeys(places, source)
    return Reply(data=data, confidence=scores, sources=sources, **more)


def head(total):
    return answer(
        dict.fromkeys(["discount", "shipping", "tax"]) | {"subtotal": total, "total": total}
    )


def pages(*each):
    return [(n, answer({"line_items": items}, n)) for n, items in enumerate(each, 1)]


def bare(description, amount=None):
    return dict.fromkeys(line(0)) | {"description": description, "amount": amount}


def total_of(count):
    return sum(line(number)["amount"] for number in range(count))


@pytest.mark.parametrize(
    "label", ["Carried forward", "Übertrag von Seite 1", "Átvitel", "Subtotal"]
)
def test_300_lines_on_20_pages_come_once_each_with_their_evidence(label):
    each = [
        [bare(label, total_of(at))] * bool(at)
        + [*map(line, range(at, at + 15)), bare(label, total_of(at + 15))]
        for at in range(0, 300, 15)
    ]
    whole = with_lines(head(total_of(300)), pages(*each))
    assert whole.data["line_items"] == list(map(line, range(300)))
    assert (
        whole.confidence.keys()
        == whole.sources.keys()
        == {pointer(p) for p, _ in leaves(whole.data)}
    )
    assert [whole.sources[f"/line_items/{n}/amount"].page for n in (14, 15, 299)] == [1, 2, 20]
    assert whole.min_confidence == whole.confidence["/line_items/299/amount"] == 0.98
    assert "lines_add_up" in {check.name for check in whole.checks}
    assert not whole.failed_checks


def test_lines_that_only_look_like_sums_or_copies_stay():
    ten, plan = line(0), line(0) | {"description": "Total care plan"}
    twenty = ten | {"quantity": 2, "amount": 20}
    whole = with_lines(head(50), pages([ten], [ten], [twenty, plan]))
    assert whole.data["line_items"] == [ten, ten, twenty, plan]


@pytest.mark.parametrize(
    ("upper", "lower", "description"),
    [
        (line(0), bare("in blue"), "Part 0 in blue"),
        (bare("Spare"), line(0), "Spare Part 0"),
        (line(0), bare("Part 0 (continued)"), "Part 0"),
    ],
)
def test_a_line_that_a_pages_edge_cuts_is_one(upper, lower, description):
    whole = with_lines(head(10), pages([upper], [lower, line(1)]))
    assert whole.data["line_items"] == [line(0) | {"description": description}, line(1)]


def test_a_pages_warnings_follow_their_line_and_a_lost_page_is_named():
    dropped = {"code": "value_dropped", "message": "?", "pointer": "/line_items/1/amount"}
    second = answer({"line_items": [bare("Subtotal", 10), line(1)]}, 2, warnings=[dropped])
    third = Reply(error={"code": "invalid_image", "message": "It is damaged."})
    whole = with_lines(head(99), [*pages([line(9), line(0)], []), (2, second), (3, third)])
    assert [(w.code, w.pointer) for w in whole.warnings] == [
        ("lines_cut_short", None),
        ("value_dropped", "/line_items/2/amount"),
    ]
    assert "Page 3" in whole.warnings[0].message
    assert "lines_add_up" in {check.name for check in whole.failed_checks}


def test_pages_that_are_added_later_give_the_same_answer():
    each = pages([line(0), line(1)], [line(2)], [line(3)])
    begun = with_lines(head(total_of(4)), each[:1], unread="2-3")
    assert (begun.finish_reason, begun.next_pages) == ("deadline", "2-3")
    assert [warning.code for warning in begun.warnings] == ["pages_unread"]
    assert with_lines(begun, each[1:]) == with_lines(head(total_of(4)), each)
