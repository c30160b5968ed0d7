"""Converted pages as chunks."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from processing.errors import RequestError
from vlscore.chunking.chunks import chunks_of
from vlscore.contract.reply import PageReply

BEGUN = "The committee met in the spring, and after a long debate it agreed that the"
HEAD = "| item | price |\n| - | - |"
VIEWER = MarkdownIt("commonmark").enable("table")


def chunks(*pages, most=2000):
    """A page is its Markdown, or None if it was left out."""
    replies = [PageReply(page=n, result=p) for n, p in enumerate(pages, 1) if p is not None]
    return [(c.pages, c.headings, c.text) for c in chunks_of(replies, "a.pdf", most)]


def test_a_chunk_knows_its_pages_and_its_headings():
    assert chunks(
        "Before.\n\n# A \\*B\n\n## One\n\nFirst.", "More.\n\n## Two\n\nSecond.\n\n# C"
    ) == [
        ([1], [], "Before."),
        ([1, 2], ["A *B", "One"], "# A \\*B\n\n## One\n\nFirst.\n\nMore."),
        ([2], ["A *B", "Two"], "## Two\n\nSecond."),
        ([2], ["C"], "# C"),
    ]


def test_section_numbers_nest_headings_whatever_their_levels():
    titles = (
        "# Report",
        "## 2 Method",
        "## 2.1 Data",
        "### 1. Clean",
        "## 2.2 Model",
        "#### 3.1 Cost",
    )
    assert [headings for _, headings, _ in chunks(*(f"{title}\n\nText." for title in titles))] == [
        ["Report"],
        ["Report", "2 Method"],
        ["Report", "2 Method", "2.1 Data"],
        ["Report", "2 Method", "2.1 Data", "1. Clean"],
        ["Report", "2 Method", "2.2 Model"],
        ["Report", "3.1 Cost"],
    ]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (BEGUN, "plan stood.", f"{BEGUN} plan stood."),
        (BEGUN, "Paris plan stood.", f"{BEGUN} Paris plan stood."),
        (f"{BEGUN} inter-", "national plan stood.", f"{BEGUN} international plan stood."),
        (f"- {BEGUN}", "plan stood.", f"- {BEGUN} plan stood."),
        ("会" * 70, "議です。", "会" * 70 + "議です。"),
        (f"{BEGUN}\n\n¹ A note.", "plan stood.", f"{BEGUN} plan stood.\n\n¹ A note."),
        (f"{BEGUN}\n\nReport 12", "plan stood.", f"{BEGUN} plan stood.\n\nReport 12"),
        (
            BEGUN,
            "<!-- image -->\n\nFigure 2: A map\n\nplan stood.",
            f"{BEGUN} plan stood.\n\nFigure 2: A map",
        ),
    ],
)
def test_a_paragraph_that_crosses_a_page_is_joined(first, second, text):
    assert chunks(first, second) == [([1, 2], [], text)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{BEGUN} plan stood.²", "iPhones came later."),
        ("Hong Kong", "www.example.com"),
        (BEGUN, "Kind regards"),
        (BEGUN, "- plan"),
        (f"{BEGUN}\n\n<!-- Page 1 is incomplete: the deadline came. -->", "plan stood."),
        (f"{HEAD}\n| tea | 1.00 |", "| name | town |\n| - | - |\n| Ann | Oslo |"),
    ],
)
def test_what_only_stands_at_a_pages_end_is_not_joined(first, second):
    assert chunks(first, second) == [([1, 2], [], f"{first}\n\n{second}")]


def test_nothing_is_carried_over_a_page_that_is_missing():
    begun, rest = ([1], ["A"], f"# A\n\n{BEGUN}"), ([3], [], "plan stood.")
    assert chunks(begun[2], None, rest[2]) == [begun, rest]
    failed = PageReply.of_error(RequestError("too_large", "Too fine."), page=2)
    pages = [PageReply(page=1, result=begun[2]), failed, PageReply(page=3, result=rest[2])]
    _, mark, last = chunks_of(pages, None)
    assert "Page 2 could not be read" in mark.text
    assert (mark.pages, last.headings) == ([2], [])


@pytest.mark.parametrize("repeats_its_head", [True, False])
def test_a_long_table_repeats_its_head_and_each_part_knows_its_pages(repeats_its_head):
    rows = [f"| article {letter} | {n}.00 |" for n, letter in enumerate("abcdefgh")]
    top = [HEAD, rows[4]] if repeats_its_head else [rows[4], "| - | - |"]
    found = chunks("\n".join([HEAD, *rows[:4]]), "\n".join([*top, *rows[5:]]), most=100)
    assert found == [
        ([1], [], "\n".join([HEAD, *rows[:3]])),
        ([1, 2], [], "\n".join([HEAD, *rows[3:6]])),
        ([2], [], "\n".join([HEAD, *rows[6:]])),
    ]


def test_a_row_or_a_formula_is_whole_even_if_it_is_too_long():
    row, formula = f"| {'long ' * 40}| 1 |", f"$${'x + ' * 40}1$$"
    texts = [text for *_, text in chunks(f"{HEAD}\n{row}\n| a | 2 |\n\n{formula}", most=100)]
    assert texts == [f"{HEAD}\n{row}", f"{HEAD}\n| a | 2 |", formula]


def test_a_caption_stays_with_its_table():
    table = f"Table 1: Prices\n\n{HEAD}\n| tea | 1.00 |"
    assert [text for *_, text in chunks(f"{BEGUN}.\n\n{table}", most=100)] == [f"{BEGUN}.", table]


def test_a_limit_too_small_for_any_use_is_refused():
    with pytest.raises(RequestError, match="at least 100"):
        chunks("Text.", most=0)


def _drawn_page(draw, word):
    def words(most):
        return " ".join(word() for _ in range(draw.randint(1, most)))

    def lines(pattern, most):
        return "\n".join(pattern.format(words(4)) for _ in range(draw.randint(1, most)))

    kinds = [
        lambda: f"{'#' * draw.randint(1, 4)} {words(4)}",
        lambda: " ".join(f"{words(30)}." for _ in range(draw.randint(1, 6))),
        lambda: words(60),
        lambda: lines("- {}", 12),
        lambda: f"{HEAD}\n{lines('| {} | 1 |', 20)}",
        lambda: f"```\n{lines('  {}', 20)}\n```",
    ]
    return "\n\n".join(draw.choice(kinds)() for _ in range(draw.randint(0, 6)))


def test_every_word_is_in_one_chunk_that_names_its_page():
    draw = random.Random(0)
    for _ in range(60):
        numbers, most = iter(range(10**6)), draw.choice([100, 150, 400, 2000])
        pages = [_drawn_page(draw, lambda p=p, n=numbers: f"p{p}w{next(n)}") for p in range(1, 5)]
        found = chunks(*pages, most=most)
        words = re.findall(r"p\dw\d+", " ".join(text for *_, text in found))
        assert sorted(words) == sorted(re.findall(r"p\dw\d+", " ".join(pages)))
        for own_pages, _, text in found:
            assert len(text) <= most
            assert own_pages == sorted({int(page) for page in re.findall(r"p(\d)w", text)})
            html = VIEWER.render(text)
            assert "|" not in html
            assert text.count("```") == 2 * html.count("<pre>")
