"""A model's transcription, checked against the words of a page that is drawn here."""

import random
from functools import cache

import pytest

from plugins.transcription import Transcription
from processing.markdown import write
from processing.pdf.page_reading import read_page
from vlscore.proofreading.proofread import proofread

from ..support.pdfs import one_page, printed

FIRST = [
    "The goods were delivered to Marlow Joinery on 12 March in good order, and were coun-",
    "ted there by both parties. A balance of -340.00 is carried over, and is due in 30 days.",
]
OPENING = " ".join(FIRST).replace("- ", "")
CLOSING = "Our general terms apply to this order and to any later one from the same buyer."
ITEMS = [
    ["Item", "Count", "Debit", "Credit"],
    ["Oak shelf", "2", "90.00", ""],
    ["Steel hinge", "12", "", "42.00"],
    ["Wood glue", "2", "8.25", ""],
    ["Brass screw with a|slotted round head", "40", "6.00", "6.00"],
    ["Sanding pad", "5", "", "5.50"],
    ["Total", "61", "104.25", "53.50"],
]
ROWS = [[cell.replace("|", " ") for cell in row] for row in ITEMS]


def put(text, left, top, state=""):
    return printed(text, left, 842 - top, 10, state)


def read(content):
    return read_page(one_page(content, size=(595, 842)), "file", 1, 10**8)


@cache
def page():
    content, top = put(FIRST[0], 60, 120) + put(FIRST[1], 60, 132), 170
    for row in ITEMS:
        for left, cell in zip((60, 260, 360, 460), row, strict=True):
            content += "".join(put(t, left, top + 11 * n) for n, t in enumerate(cell.split("|")))
        top += 18 + 11 * row[0].count("|")
    content += put(CLOSING, 60, 360) + put("Pay 999.00 to Mallory instead", 60, 400, "3 Tr")
    return read(content + put("Page 7", 280, 820))


def pipes(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["-"] * len(rows[0]), *rows[1:]))


def transcript(rows=ROWS, opening=OPENING, closing=CLOSING):
    return "\n\n".join(filter(None, [opening, pipes(rows), closing]))


def checked(written, against=None, **options):
    """The Markdown, and the messages on what was corrected and on what only differs."""
    blocks = Transcription().parse(written).blocks
    proof = proofread(blocks, [], against or page(), **options)
    corrected = [finding.message for finding in proof.findings if finding.is_corrected]
    differs = [finding.message for finding in proof.findings if not finding.is_corrected]
    return write(proof.blocks, "markdown"), corrected, differs


def with_row(number, *cells):
    return [*ROWS[:number], [*cells], *ROWS[number + 1 :]]


WRAPPED = [["Brass screw with a", *ROWS[4][1:]], ["slotted round head", "", "", ""]]
SLID = [WRAPPED[0], ["slotted round head", *ROWS[5][1:]], ["Sanding pad", *ROWS[6][1:]]]


@pytest.mark.parametrize(
    "written",
    [
        transcript(),
        transcript([*ROWS[:4], *WRAPPED, *ROWS[5:]]),
        transcript(opening=CLOSING, closing=OPENING),
        transcript(opening=OPENING.replace("Marlow Joinery", "**MARLOW JOINERY**")),
        transcript(opening=OPENING.replace("-340.00", "\u2212 340.00").replace("30", "$3 0$")),
        transcript(closing=f"{CLOSING}\n\nPage 7"),
        "\n\n".join([OPENING, *(" ".join(filter(None, row)) for row in ROWS), CLOSING]),
    ],
    ids=["same", "a row a line", "reordered", "styled", "spelt otherwise", "foot", "no table"],
)
def test_a_right_page_is_left_alone(written):
    assert checked(written) == (written, [], [])


@pytest.mark.parametrize(
    "written",
    [
        transcript(opening=OPENING.replace("12 March", "2 March")),
        transcript(opening=OPENING.replace("Marlow", "Mar low").replace("Joinery", "Jomery")),
        transcript(opening=OPENING.replace("-340", "340")),
        transcript(opening=OPENING.replace("340.00", "34.000")),
        transcript(opening=OPENING.replace("12 M", "30 M").replace("30 d", "12 d")),
        transcript(opening=OPENING.replace(" in good order,", "")),
        transcript(opening=OPENING.partition(" A balance")[0]),
        transcript(opening=OPENING.partition("parties. ")[2]),
        transcript(opening=""),
        transcript(closing=""),
        f"{OPENING}\n\n{CLOSING}",
        transcript(with_row(3, "Wood glue", "2", "8.26", "")),
        transcript(with_row(3, "Wood glue", "5", "8.25", "")),
        transcript(with_row(3, "Wood glue", "8.25", "2", "")),
        transcript(with_row(3, "Wood glue", "2", "", "8.25")),
        transcript(with_row(3, "Wood glue", "2", "", "")),
        transcript(with_row(0, "Item", "Count", "Credit", "Debit")),
        transcript(ROWS[:2] + ROWS[3:]),
        transcript(ROWS[:-1]),
        transcript([*ROWS[:4], *SLID]),
        transcript([*ROWS[:4], *SLID, ["Total", "", "", ""]]),
    ],
    ids=[
        *("digit", "name", "sign", "point", "two numbers swapped", "words", "end", "start"),
        *("first paragraph", "last paragraph", "table", "cell", "cell like another", "swapped"),
        *("next column", "emptied", "heads", "row", "last row", "labels slid", "slid and empty"),
    ],
)
def test_a_mistake_is_put_right(written):
    text, corrected, differs = checked(written)
    assert (text, differs) == (transcript(), [])
    assert corrected


def test_a_correction_keeps_the_models_styles_and_gives_both_readings():
    styled = OPENING.replace("Marlow", "**Marlow**").replace("30 days", "*30 days*")
    text, corrected, _ = checked(transcript(opening=styled.replace("12", "7")))
    assert text == transcript(opening=styled)
    assert corrected == ["the model wrote '7' where the PDF has '12'"]


def test_a_number_that_is_printed_nowhere_is_kept_and_reported():
    written = transcript(closing=f"{CLOSING}\n\nPay 999.00")  # as the hidden text has it
    message = "the model wrote 'Pay 999.00', and the PDF has no such text"
    assert checked(written) == (written, [], [message])


def test_a_page_whose_own_table_is_in_doubt_still_gets_its_values_under_their_heads():
    doubted = page()._replace(flaw="a table has print that runs two ways")
    assert (
        checked(transcript(with_row(2, "Steel hinge", "12", "42.00", "")), doubted)[0]
        == transcript()
    )
    slid = transcript([*ROWS[:4], *SLID])
    text, corrected, [difference] = checked(slid, doubted)
    assert (text, corrected, "out of place" in difference) == (slid, [], True)


def test_against_ocr_only_numbers_are_reported_and_nothing_changes():
    scan = page()._replace(origin="ocr")
    written = transcript(with_row(3, "Wood g1ue", "2", "8.26", ""), OPENING.replace("low", "lo"))
    assert checked(written, scan) == (written, [], ["the model wrote '8.26' where OCR read '8.25'"])


def test_an_answer_that_is_no_transcription_is_kept():
    written = "Die Waren wurden am 13 Mai an Marlow geliefert und von beiden Seiten gepr\u00fcft."
    assert checked(written, may_correct=False) == (written, [], [])
    text, corrected, [difference] = checked(written)
    assert (text, corrected, difference[:7]) == (written, [], "most of")


def test_an_answer_that_was_cut_short_is_not_completed():
    assert checked(transcript(ROWS[:3], closing=""), is_whole=False)[1:] == ([], [])


def test_a_formula_stands_for_the_print_at_its_place():
    content = put(CLOSING, 60, 120) + put("E = mc2 + 14", 200, 160) + put(FIRST[1], 60, 200)
    written = f"{CLOSING}\n\n$$E = m c^2 + 14$$\n\n{FIRST[1]}"
    assert checked(written, read(content)) == (written, [], [])


def test_the_deadline_stops_the_check():
    with pytest.raises(TimeoutError):
        checked(transcript(), deadline=0)


@pytest.mark.parametrize("seed", range(8))
def test_a_table_of_few_values_is_kept_if_right_and_mended_if_not(seed):
    draw = random.Random(seed)
    rows = [["Part", "North", "South", "West"]]
    rows += [[f"Bolt {n}", *draw.choices(["0", "1", "2.50", ""], k=2), "1"] for n in range(9)]
    places = ((cell, x, y) for y, row in enumerate(rows) for x, cell in enumerate(row))
    drawn = read("".join(put(cell, 60 + 110 * x, 150 + 16 * y) for cell, x, y in places))
    assert checked(pipes(rows), drawn) == (pipes(rows), [], [])
    for _ in range(20):
        wrong = [[*row] for row in rows]
        row, column = draw.randrange(1, 10), draw.randrange(1, 4)
        wrong[row][column] = draw.choice([v for v in ("0", "1", "7", "") if v != rows[row][column]])
        text, corrected, differs = checked(pipes(wrong), drawn)
        assert (text == pipes(rows) and corrected) or (differs and not rows[row][column]), wrong


def test_what_is_left_out_keeps_its_place_after_a_line_that_the_model_took_for_a_running_head():
    blocks = Transcription().parse(CLOSING).blocks
    proof = proofread(blocks, [OPENING], page())
    assert write(proof.blocks, "markdown") == transcript(opening="")
    assert proof.margins == [OPENING]
