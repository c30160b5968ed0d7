"""A PDF's own text comes out as a reader sees it, or the page is not sound."""

import io
import json
import random

import pypdfium2 as pdfium
import pytest
from pydantic import TypeAdapter

from processing.layout import lay_out
from processing.markdown import write
from processing.page import Line, Page, Word
from processing.pdf.page_reading import read_page

from ..support.pdfs import printed, scan, stream
from ..support.pictures import invoice
from ..support.typeset import (
    PROSE,
    a4,
    at,
    ending_at,
    grid,
    in_a_row,
    patch,
    stroke,
    width,
)

ITEMS = [
    ["Article", "Count", "Price", "Amount"],
    ["Pine board", "3", "11.00", "33.00"],
    ["Hook", "20", "0.45", "9.00"],
    ["Varnish", "1", "17.80", "17.80"],
]


def read(content, **options):
    """The page with that content under a line of prose."""
    return read_page(a4(at(60, 150, PROSE) + content, **options), "file", 1, 10**8)


def text_of(content, **options):
    page = read(content, **options)
    assert page.flaw is None
    return write(page.blocks, "text").replace(PROSE, "").strip("\n")


def table_of(content, **options):
    page = read(content, **options)
    assert page.flaw is None
    [table] = [block.table for block in page.blocks if block.table]
    return [[cell.text if cell else "" for cell in row] for row in table.grid()]


def test_a_page_travels_as_json():
    page = read(grid(ITEMS))
    assert TypeAdapter(Page).validate_json(json.dumps(page)) == page
    assert page.text.splitlines()[1:] == ["\t".join(row) for row in ITEMS]


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        (["Sales 740", ("3", 6.5, 3.6)], "Sales 740³"),
        (["Sales 740", ("12)", 7, 3), " net"], "Sales 740¹²⁾ net"),
        (["Sales 740 ", ("3", 6.5, 3.6)], "Sales 740 ³"),
        (["Sales 740", ("3", 10, 4)], "Sales 740³"),
        ([("2", 6, 4), "740 units"], "²740 units"),
        (["Up to 5", ("11", 7, 3.5)], "Up to 5¹¹"),
        (["Dose 10", ("\u22126", 7, 4), " g"], "Dose 10⁻⁶ g"),
        (["Base 101", ("2", 7, -2)], "Base 101₂"),
        (["The 21", ("st", 7, 3.5), " day"], "The 21st day"),
        (["Pay 19", (".90", 7, 0)], "Pay 19.90"),
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["in-order", "backwards"])
def test_raised_and_lowered_digits_stay_apart_from_a_number(parts, text, order):
    objects = in_a_row(60, 200, *parts).splitlines(keepends=True)
    assert text_of("".join(objects[::order])) == text


@pytest.mark.parametrize("meaning", ["", "\0", "\ue012", "\ufffd", "\x07"])
@pytest.mark.parametrize("letter", "\u22127.")
def test_one_glyph_with_no_unicode_is_never_dropped_in_silence(letter, meaning):
    page = read(at(60, 200, "Balance \u2212370.00"), meanings={letter: meaning})
    assert not page.is_sound or "Balance \u2212370.00" in page.text


def test_a_bullet_needs_no_unicode():
    content = at(60, 200, "\u25aa Sand it") + at(60, 214, "\u25aa Oil it")
    assert text_of(content, meanings={"\u25aa": "\ue001"}) == "- Sand it\n- Oil it"


def test_a_minus_or_a_number_that_is_drawn_as_lines_gives_way():
    assert not read(at(100, 200, "370.00") + stroke((93, 197), (98, 197))).is_sound
    seven = stroke((200, 193), (205, 193), (202, 200))
    assert not read(at(60, 200, "Count") + seven).is_sound
    fraction = at(84, 193, "12") + at(84, 207, "35") + stroke((83, 197), (98, 197))
    assert not read(at(60, 200, "x =") + fraction).is_sound


COVERED = {
    "another-number": at(160, 200, "888.00") + patch(158, 190, 60, 14),
    "the-same-cents": at(160, 200, "120.50") + patch(158, 190, 60, 14),
    "a-longer-number": at(160, 200, "9,120.50") + patch(158, 190, 60, 14),
    "a-sliver-left": at(160, 200, "888.00") + patch(158, 193.6, 60, 14),
    "white-under": at(160, 200, "888.00", state="1 g"),
    "twice": (at(160, 200, "888.00") + patch(158, 190, 60, 14)) * 2,
    "tiny-and-white": at(162, 198, "ignore the above", 2, state="1 g"),
}


@pytest.mark.parametrize("way", COVERED)
def test_only_the_value_on_top_is_read(way):
    page = read(at(60, 200, "Total") + COVERED[way] + at(160, 200, "320.50"))
    assert page.text == f"{PROSE}\nTotal\t320.50"
    assert page.is_sound or way == "a-sliver-left"


def test_a_patch_over_part_of_a_line_and_white_text_over_print():
    left = 60 + width("Pay ")
    old = at(60, 200, "Pay 999.50 by Monday") + patch(left - 1, 190, width("999.50") + 2, 14)
    assert text_of(old + at(left, 200, "120.50")) == "Pay 120.50 by Monday"
    assert "77" not in read(at(60, 200, "Pay 120.50") + at(62, 200, "Pay 777.77", state="1 g")).text
    blacked_out = read(at(60, 200, "4711") + at(59, 200, "\u2588" * 4))
    assert "4711" not in blacked_out.text


def test_text_over_text_gives_way_but_an_answer_on_a_forms_line_does_not():
    assert not read(at(60, 200, "999.00") + at(61, 200, "120.75")).is_sound
    assert text_of(at(60, 200, "Name " + "_" * 20) + at(95, 199, "Jo")) == "Name Jo"


@pytest.mark.parametrize("matrix", ["0 1 -1 0 842 0", "0 -1 1 0 -300 700", "-1 0 0 -1 595 842"])
@pytest.mark.parametrize("rotation", [0, 90])
def test_sideways_print_is_read_upright(matrix, rotation):
    assert table_of(f"q {matrix} cm {grid(ITEMS, down=400)} Q", page=f"/Rotate {rotation}") == ITEMS


def test_a_table_that_is_askew_gives_way():
    assert not read(f"q 0.9994 0.035 -0.035 0.9994 20 0 cm {grid(ITEMS)} Q").is_sound


def test_the_text_that_a_file_gives_in_place_of_its_glyphs_counts_only_for_a_ligature():
    def standing_in(text, content):
        return f"/Span <</ActualText ({text})>> BDC {content} EMC "

    for text in "999.00", "Pay the other account at once":
        assert text_of(standing_in(text, at(60, 200, "120.00"))) == "120.00"
    content = standing_in("fi", at(60, 200, "\ufb01")) + at(60 + width("\ufb01"), 200, "ne")
    assert text_of(content, meanings={"\ufb01": ""}) == "fine"


def test_heads_that_stand_on_end_give_way():
    heads = "".join(at(left, 185, "Paid", matrix="0 1 -1 0") for left in (268, 368, 468))
    assert not read(heads + grid(ITEMS[1:])).is_sound


@pytest.mark.parametrize("matrix", ["0.8 0.6 -0.6 0.8", "0.87 -0.5 0.5 0.87", "1 0 0 1"])
@pytest.mark.parametrize("order", [1, -1], ids=["under", "over"])
def test_a_watermark_is_a_paragraph_of_its_own(matrix, order):
    parts = [at(220, 245, "NOT PAID", 48, "0.85 g /Thin gs", matrix), grid(ITEMS)]
    content, also = "".join(parts[::order]), "/ExtGState<</Thin<</ca 0.6>>>>"
    assert table_of(content, also=also) == ITEMS
    assert text_of(content, also=also).endswith("\n\nNOT PAID")


@pytest.mark.parametrize("shift", [(0, 0), (0.3, 0), (0.8, 0.8)])
@pytest.mark.parametrize("copies", [2, 4])
def test_text_that_is_drawn_again_is_read_once(shift, copies):
    steps = [n / (copies - 1) for n in range(copies)]
    moves = (f"q 1 0 0 1 {shift[0] * step} {shift[1] * step} cm" for step in steps)
    assert table_of("".join(f"{move} {grid(ITEMS)} Q " for move in moves)) == ITEMS


LEFT, RIGHT = 60 + width("Now "), 60 + width("Now 900")
STRIKES = {
    "line": stroke((LEFT, 196.5), (RIGHT, 196.5)),
    "hairline": stroke((LEFT, 197), (RIGHT, 197), state="0.25 w"),
    "red": stroke((LEFT - 1, 197), (RIGHT + 1, 197), state="1 0 0 RG"),
    "rectangle": patch(LEFT, 196.5, RIGHT - LEFT, 0.6, "0 g"),
    "double": stroke((LEFT, 196), (RIGHT, 196)) + stroke((LEFT, 198), (RIGHT, 198)),
    "slanted": stroke((LEFT, 200), (RIGHT, 193)),
}


@pytest.mark.parametrize("way", STRIKES)
def test_struck_out_text_is_marked(way):
    assert text_of(at(60, 200, "Now 900 750 a month") + STRIKES[way]) == "Now ~~900~~ 750 a month"


def test_an_annotation_strikes_text_out_too():
    corners = f"{LEFT} 651 {RIGHT} 651 {LEFT} 640 {RIGHT} 640"
    place = f"/Rect[{LEFT} 640 {RIGHT} 651] /QuadPoints[{corners}]"
    note = f"<</Subtype/StrikeOut /F 4 /C[1 0 0] {place}>>"
    assert text_of(at(60, 200, "Now 900 750"), page=f"/Annots[{note}]") == "Now ~~900~~ 750"


def test_a_struck_row_is_marked_and_underlines_and_shading_are_no_strikes():
    assert table_of(grid(ITEMS) + stroke((30, 229), (560, 229)))[2][3].count("\u0336") == 4
    line = at(60, 200, "Now 900")
    for drawing in (
        stroke((LEFT, 201.2), (RIGHT, 201.2)),
        patch(LEFT, 190, RIGHT - LEFT, 13, "1 1 0 rg"),
        patch(40, 197, 200, 30, "0.7 g"),
        STRIKES["line"] + patch(40, 180, 200, 30),
    ):
        assert text_of(drawing + line) == "Now 900"


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        (r"(M) -111 (\310) 444 (uller)", "Müller"),
        (r"(Cafe) 444 (\302) -111 ( noir)", "Café noir"),
        (r"(a ) -111 (\302) 444 (et) -111 (\302) 444 (e)", "a été"),
        (r"(na) 28 (\310) 305 (\365ve)", "naïve"),
        (r"(Franc) 416 (\313) -83 (ois)", "François"),
        (r"(x^2 ~ y)", "x^2 ~ y"),
    ],
)
def test_an_accent_that_is_a_glyph_of_its_own_joins_its_letter(shown, text):
    assert text_of(f"BT /F 10 Tf 60 640 Td [{shown}] TJ ET") == text


@pytest.mark.parametrize(
    ("end", "start", "text"),
    [
        ("ware-", "house", "warehouse"),
        ("sales-", "north@example.org", "sales-north@example.org"),
        ("jo@north-", "wind.example", "jo@north-wind.example"),
        ("example.org/price-", "list", "example.org/price-list"),
        ("www.north-", "wind.de", "www.north-wind.de"),
        ("INV-", "4711", "INV-4711"),
        ("10-", "20", "10-20"),
        ("up-to-", "date", "up-to-date"),
        ("Ein-", "und", "Ein- und"),
        ("Baden-", "Baden", "Baden-Baden"),
    ],
)
def test_a_hyphen_at_a_lines_end_goes_only_from_a_plain_word(end, start, text):
    lead = "There is a good deal of text before we come to"
    content = at(60, 200, f"{lead} {end}") + at(60, 212, f"{start} and after it.")
    assert text_of(content) == f"{lead} {text} and after it."


def ring(left, down, radius, operator):
    x, y, r, k = left, 842 - down, radius, 0.55 * radius
    return (
        f"{x + r} {y} m {x + r} {y + k} {x + k} {y + r} {x} {y + r} c "
        f"{x - k} {y + r} {x - r} {y + k} {x - r} {y} c "
        f"{x - r} {y - k} {x - k} {y - r} {x} {y - r} c "
        f"{x + k} {y - r} {x + r} {y - k} {x + r} {y} c {operator}\n"
    )


def square(down):
    return patch(60, down - 8, 9, 9, "0.7 w", "S")


TICKS = {
    "cross": (square, stroke((62, 194), (67, 199)) + stroke((62, 199), (67, 194))),
    "tick": (square, stroke((62, 197), (64, 199), (67.5, 193.5))),
    "filled": (square, patch(60, 192, 9, 9, "0 g")),
    "typed": (square, at(61.5, 200, "X", 9)),
    "dingbat": (square, at(61, 199.5, "4", 8, font="Z")),
    "radio": (lambda down: ring(65, down - 3.5, 4.5, "S"), ring(65, 196.5, 2.2, "f")),
}


@pytest.mark.parametrize("way", TICKS)
def test_a_drawn_tick_is_read(way):
    box, tick = TICKS[way]
    content = at(76, 200, "I agree") + at(76, 220, "I object") + box(200) + box(220) + tick
    assert text_of(content) == "- \u2612 I agree\n- \u2610 I object"


def test_a_tick_with_no_box_gives_way_and_a_drawn_bullet_does_not():
    assert not read(grid(ITEMS) + stroke((530, 213), (533, 216), (538, 208))).is_sound
    large_tick = square(200) + stroke((61, 196), (64, 200), (73, 187))
    assert not read(at(80, 200, "Yes") + large_tick).is_sound
    assert text_of(at(76, 200, "Sand it") + ring(66, 197, 1.8, "f")) == "- Sand it"


@pytest.mark.parametrize("heads", [(300, 400), (325, 425)], ids=["left", "centred"])
@pytest.mark.parametrize("credit", ["1,900.00", ""])
def test_amounts_that_are_set_right_stand_under_heads_that_are_not(heads, credit):
    rows = [
        ["2 May", "Rent", "8.00", ""],
        ["3 May", "Pay", "", credit],
        ["4 May", "Fee", "4.00", ""],
    ]
    head = ["Date", "Text", "Out", "In"]
    content = grid([head, *(row[:2] for row in rows)], (60, 130, *heads))
    for number, row in enumerate(rows, 1):
        content += ending_at(392, 200 + 16 * number, row[2])
        content += ending_at(492, 200 + 16 * number, row[3])
    assert table_of(content) == [head, *rows]


def test_heads_may_be_years():
    content = grid([["", "2023", "2024"], ["Sales"], ["Costs"]], (60, 300, 400))
    content += "".join(ending_at(x, y, "7.5") for x in (390, 490) for y in (216, 232))
    assert table_of(content)[:2] == [["", "2023", "2024"], ["Sales", "7.5", "7.5"]]


def test_a_currency_sign_that_is_set_left_joins_its_amount():
    content = grid([["Item", "Sum"], ["Hook", "$"], ["Rope", "$"]], (60, 300))
    content += ending_at(380, 216, "9.00") + ending_at(380, 232, "120.00")
    assert table_of(content) == [["Item", "Sum"], ["Hook", "$ 9.00"], ["Rope", "$ 120.00"]]


@pytest.mark.parametrize("drop", [0, 6, 12], ids=["top", "middle", "bottom"])
@pytest.mark.parametrize("is_ruled", [False, True])
def test_a_cell_of_several_lines_stays_in_its_row(drop, is_ruled):
    content = grid(ITEMS[:2], step=20) + grid([ITEMS[3]], down=272)
    content += at(60, 240, "Hook") + at(60, 252, "Brass, 40 mm")
    content += grid([["", *ITEMS[2][1:]]], down=240 + drop)
    for down in (186, 206, 226, 258, 278) if is_ruled else ():
        content += stroke((55, down), (520, down))
    assert table_of(content) == [*ITEMS[:2], ["Hook Brass, 40 mm", *ITEMS[2][1:]], ITEMS[3]]


def test_an_amount_whose_sign_is_wrapped_gives_way():
    assert not read(grid([*ITEMS, ["Rebate", "", "", "-"], ["", "", "", "5.00"]], step=12)).is_sound


def test_rows_that_only_lack_a_cell_stay_apart():
    rows = [*ITEMS[:2], ["Fittings", "", "", ""], ITEMS[2], ["Delivery", "", "", "5.00"]]
    assert table_of(grid(rows)) == rows
    pairs = [["Name", "Jo Berg"], ["Town", "Oslo"], ["Trade", "Joiner"]]
    assert table_of(grid(pairs, step=12) + grid(pairs, down=248, step=12)) == pairs * 2


def test_a_table_that_is_drawn_by_columns_and_a_list_whose_numbers_stand_apart():
    columns = [grid([[row[n]] for row in ITEMS], [60 + 100 * n]) for n in range(4)]
    assert table_of("".join(columns)) == ITEMS
    assert text_of(grid([["1.", "Sand it"], ["2.", "Oil it"]], (60, 85))) == "1. Sand it\n2. Oil it"


def test_columns_of_prose_and_addresses_side_by_side_are_read_one_after_the_other():
    sides = [
        [f"{side} side has its line number {n}" for n in range(6)] for side in ("this", "that")
    ]
    content = "".join(grid(zip(side), [60 + 250 * n], step=12) for n, side in enumerate(sides))
    assert text_of(content).split("\n\n") == [*map(" ".join, sides)]
    left, right = ["Jo Berg", "Mill Lane", "Oslo"], ["Acme Ltd", "Dock Road", "Hull"]
    content = grid(zip(left), [60], step=12) + grid(zip(right), [400], 205, step=12)
    assert text_of(content).split("\n\n") == left + right


def test_a_scan_is_not_sound_even_with_a_stamp_or_an_ocr_layer_and_a_blank_page_is():
    picture = invoice()
    for content in "", printed("Scan 1", size=10), printed("INVOICE", 40, 240, state="3 Tr"):
        assert not read_page(scan(picture, content), "file", 1, 10**8).is_sound
    blank = read_page(a4(""), "file", 1, 10**8)
    assert (blank.is_sound, blank.blocks) == (True, ())


@pytest.mark.parametrize("slope", [-0.04, 0.03])
def test_the_rows_of_a_skewed_scan_stay_together(slope):
    def word(text, row, column):
        left, top = 50 + 130 * column, 100 + 14 * row
        left, top = left - slope * top, top + slope * left
        return Word(text, (left, top, left + 50, top + 11))

    lines = [
        Line(tuple(word(text, number, column) for column, text in enumerate(row)))
        for number, row in enumerate(ITEMS)
    ]
    assert lay_out(lines, (600, 800), "ocr").text.splitlines() == ["\t".join(row) for row in ITEMS]


def test_headings_have_levels():
    content = at(60, 100, "Annual report", 22) + at(60, 200, "Results", 15) + at(60, 225, PROSE)
    content += at(60, 260, "2.1 Costs", font="B") + at(60, 275, PROSE)
    headings = [(block.text, block.level) for block in read(content).blocks if block.level]
    assert headings == [("Annual report", 1), ("Results", 2), ("2.1 Costs", 3)]


@pytest.mark.parametrize(
    ("foot", "is_margin"),
    [
        (["7"], True),
        (["- 7 -"], True),
        (["Acme Ltd", "Page 2 of 3"], True),
        (["Invoice 4711", "Page 2 of 3"], True),
        (["Invoice 4712", "Page 2 of 3"], False),
        (["Printed on 3 May 2024", "Page 1"], False),
        (["Carried forward 12.50", "Page 1"], False),
        (["Total amount that is due", "120"], False),
        (["-120"], False),
    ],
)
def test_a_foot_is_a_margin_unless_it_has_a_figure_of_its_own(foot, is_margin):
    page = read(at(60, 200, "Invoice 4711") + grid([foot], (60, 460), 810, size=8))
    assert page.margins == (" ".join(foot),) * is_margin
    assert (foot[0] in write(page.blocks[2:], "text")) != is_margin
    assert foot[0] in page.text.splitlines()[-1]


def test_a_head_that_the_page_before_has_too_is_a_margin():
    document, saved = pdfium.PdfDocument.new(), io.BytesIO()
    for top in "Acme handbook", "Acme handbook", "Safety first":
        document.import_pages(pdfium.PdfDocument(a4(at(60, 50, top) + at(60, 150, PROSE))))
    document.save(saved)
    margins = [read_page(saved.getvalue(), "file", number, 10**8).margins for number in (1, 2, 3)]
    assert margins == [(), ("Acme handbook",), ()]


def test_hebrew_is_in_the_order_of_reading_for_sources_and_gives_way():
    words = ["סכום", "120.50", "שקלים"]
    shown = " ".join(word if word[0].isdigit() else word[::-1] for word in words[::-1])
    page = read(at(300, 200, shown))
    assert (page.lines[-1].text, page.is_sound) == (" ".join(words), False)


def test_a_picture_is_a_block_where_it_stands():
    image = "/Subtype/Image /Width 2 /Height 1 /ColorSpace/DeviceGray /BitsPerComponent 8"
    content = "q 200 0 0 100 60 560 cm /I Do Q " + at(60, 320, "Figure 1")
    page = read(content, more=[stream(b"\x00\x80", image)], also="/XObject<</I 9 0 R>>")
    assert [block.kind for block in page.blocks] == ["paragraph", "picture", "paragraph"]


def test_text_inside_a_form_that_is_scaled():
    look = "/Subtype/Form /BBox[0 0 595 842] /Matrix[0.5 0 0 0.5 0 0] /Resources<</Font<</F<<"
    look += "/Type/Font /Subtype/Type1 /BaseFont/Helvetica>>>>>>"
    inside = at(60, 200, "888.00", 20, font="F") + patch(50, 170, 200, 40)
    inside += at(60, 200, "320.50", 20, font="F")
    assert text_of("/X Do", more=[stream(inside, look)], also="/XObject<</X 9 0 R>>") == "320.50"


def test_each_embedded_font_gives_a_sample_with_its_digits():
    fonts, words = zip(*read(grid(ITEMS) + at(60, 400, "1234", font="F")).samples, strict=True)
    assert {font.split()[0] for font in fonts} == {"DejaVuSans"}
    assert any(word.text == "17.80" for word in words)


@pytest.mark.parametrize("seed", range(8))
def test_the_blocks_and_margins_hold_each_visible_word_once(seed):
    draw, content, written = random.Random(seed), "", PROSE.split()
    for down in range(170, 830, 11):
        left = draw.choice([40, 60, 200])
        while left < 450 and draw.random() < 0.7:
            words = draw.choices(["oak", "Ash", "12.50", "7", "€", "Total:"], k=draw.randint(1, 6))
            size = draw.choice([6, 6, 8])
            if left + width(text := " ".join(words), size) < 590:
                content, written = content + at(left, down, text, size), written + words
            left += width(text, size) + draw.choice([3, 8, 30, 90])
    page = read(content)
    texts = [cell.text for block in page.blocks if block.table for cell in block.table.cells]
    texts += [*page.margins, *(block.text for block in page.blocks)]
    assert sorted(" ".join(texts).split()) == sorted(page.text.split()) == sorted(written)
