"""`convert`: each family's markup as Markdown, loops, and a PDF's own text."""

import random
import re

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from plugins.doctags import DocTags
from plugins.transcription import QwenMarkdown
from processing import markdown
from processing.pdf.text_layer import page_markdown
from vlscore.wire.scoring import read_scoring

from ..support.pdfs import one_page, printed, stream
from ..support.pictures import b64, invoice, mosaic, pdf
from ..support.scripted import counting_work, writing

VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PAGE = {"image": b64(mosaic(1)), "convert": "markdown", "max_image_tokens": 6}
BOX = "<loc_1><loc_20><loc_300><loc_40>"
TAGS = f"""<doctag><page_header>{BOX}Annual report</page_header>
<title>{BOX}Stock</title>
<section_header_level_1>{BOX}1. Chairs</section_header_level_1>
<text>{BOX}# of <b>legs</b> is < 5</text>
<otsl>{BOX}<ched>Item<ched>Price<lcel><nl><ucel><ched>net<ched>gross<nl>\
<fcel>Oak | ash<fcel>12<fcel>14.40<nl><ecel><fcel>7<lcel><nl><caption>{BOX}Prices</caption></otsl>
<ordered_list><list_item>{BOX}Sand</list_item>
<list_item>{BOX}7. Oil</list_item>
</ordered_list>
<picture>{BOX}<logo></picture>
<unordered_list><list_item>{BOX}\u00b7 -5 degrees</list_item>
</unordered_list>
<code>{BOX}<_SQL_>SELECT a_b
FROM c</code>
<formula>{BOX}x_1^2</formula>
<checkbox_selected>{BOX}Paid</checkbox_selected>
</doctag>"""
LATEX = r"""```markdown
# Stock
<!-- Image (1, 2, 30, 40) -->

Prices
<!-- Table (10, 20, 900, 400) -->
\begin{tabular}{|l|p{2cm}|r|}
\hline
\multirow{2}{*}{\textbf{Item}} & \multicolumn{2}{c|}{Price (\%)} \\
\cline{2-3}
& net & gross \\ \hline
R\&D\_1 \checkmark & \$12 or $13 & $x_1 < |y|$ \\[2pt]
\begin{tabular}[c]{@{}l@{}}Oak\\ ash\end{tabular} & \makecell{1\\2} & 5% off \\
\multicolumn{2}{l}{7} & <i onclick=x> \\
\bottomrule
\end{tabular}
See `<b x>` and <script>.
```"""


def read(transcription, written):
    return transcription.read(transcription.without_positions(written))


def cells(text):
    """As a viewer shows them."""
    rows = [node for node in SyntaxTreeNode(VIEWER.parse(text)).walk() if node.type == "tr"]
    return [
        ["".join(node.content for node in cell.walk() if node.type == "text") for cell in row]
        for row in rows
    ]


def test_doctags():
    text, margins = read(DocTags(), TAGS)
    assert margins == ("Annual report",)
    assert text.split("\n\n") == [
        "# Stock",
        "## 1. Chairs",
        r"\# of \<b>legs\</b> is \< 5",
        "Prices",
        "| Item | Price | Price |\n| - | - | - |\n| Item | net | gross |\n"
        "| Oak \\| ash | 12 | 14.40 |\n|  | 7 |  |",
        "1. Sand\n7. Oil",
        "<!-- image -->",
        "- -5 degrees",
        "```sql\nSELECT a_b\nFROM c\n```",
        "$$x_1^2$$",
        "- [x] Paid",
    ]


def test_qwens_markdown():
    text = read(QwenMarkdown(), LATEX).markdown
    assert cells(text) == [
        ["Item", "Price (%)", "Price (%)"],
        ["", "net", "gross"],
        ["R&D_1 \u2713", "$12 or $13", "$x_1 < |y|$"],
        ["Oak ash", "1 2", "5% off"],
        ["7", "", "<i onclick=x>"],
    ]
    assert text.startswith("# Stock\n<!-- image -->\n\nPrices\n\n| Item")
    assert text.endswith("|\n\nSee `<b x>` and \\<script>.")


@pytest.mark.parametrize(("transcription", "written"), [(DocTags(), TAGS), (QwenMarkdown(), LATEX)])
def test_markup_that_is_cut_or_damaged_keeps_its_words_and_fuses_no_cells(transcription, written):
    draw = random.Random(0)
    for end in range(0, len(written), 7):
        text = read(transcription, written[:end]).markdown
        for word in "Stock", "gross", "Oak":
            assert (word in text) == (word in written[:end])
        assert not re.search("1214|netgross|loc_", text)
        start = draw.randrange(len(written))
        damaged = written[:start] + written[start + draw.randint(1, 30) :]
        assert "<script" not in VIEWER.render(read(transcription, damaged).markdown)


def test_a_documents_text_stays_text():
    draw = random.Random(0)
    marks = [*"\\`*_[]()<>&#|~!-+=:. 1a", "```", "<b>", "&amp;", "1. ", "<!--", "[a]: b", "---"]
    for _ in range(600):
        if not (text := " ".join("".join(draw.choices(marks, k=draw.randint(1, 6))).split())):
            continue
        shown = VIEWER.renderInline(re.sub(r"[^\w ]|_", r"\\\g<0>", text))
        assert VIEWER.render(markdown.paragraph(text)) == f"<p>{shown}</p>\n", text
        assert VIEWER.render(markdown.heading(text, 2)) == f"<h2>{shown}</h2>\n", text
        assert cells(markdown.table([[markdown.inline(text), "2"]])) == [[text, "2"]], text
        assert markdown.plain_text(markdown.paragraph(text)) == text


@pytest.mark.parametrize(
    ("family", "prompt"), [("qwen3-vl", "qwenvl markdown"), ("granite-docling", "to docling.")]
)
def test_a_family_is_asked_in_its_own_words(family, prompt, tiny, scorers):
    service = scorers(family).service
    for fields, expected in ({}, True), ({"prompt": "Only the table."}, False):
        [inference] = service.planner(read_scoring(PAGE | fields, service.settings))(6).owners
        assert (prompt in tiny(family)[2].tokenizer.decode(inference.prompt.ids)) == expected


def test_a_page_gets_its_familys_budget(score):
    reply = score(
        file=b64(one_page(size=(595, 842))), convert="text", max_new_tokens=1, deadline_ms=10**8
    )
    assert 1400 < reply["images"][0]["tokens"] <= 1536


def test_granites_tags_are_never_stripped(scorers):
    scorer = scorers("granite-docling")
    tags = "<otsl><fcel>12<fcel>34<nl></otsl><page_footer>Page 1</page_footer>"
    with writing(scorer, tags):
        assert scorer(image=PAGE["image"], max_image_tokens=16)["result"] == tags
        [page] = scorer(**PAGE)["pages"]
        assert scorer(**PAGE | {"convert": "text"})["result"] == "12\t34"
    assert (page["result"], page["from"]) == ("| 12 | 34 |\n| - | - |", "model")
    assert page["margins"] == ["Page 1"]


MOVING = "".join(f"<text><loc_{n}><loc_{n + 9}>Go on.</text>\n" for n in range(40))


@pytest.mark.parametrize(
    ("loop", "second", "result", "warning"),
    [
        ("and so " * 99, "Dear all, the end.", "Dear all, the end.", "page_retried"),
        (MOVING, "No.", "Dear all,\n\nGo on.\n\n<!-- Page 1 is incomplete", "page_incomplete"),
        ("and so " * 99, "Dear " * 200, "Dear all, and so\n\n<!-- Page 1 is", "page_incomplete"),
    ],
    ids=["cured", "the second leaves the page out", "both loop"],
)
def test_a_page_that_loops_is_tried_again(scorers, loop, second, result, warning):
    scorer = scorers("granite-docling")
    with writing(scorer, f"Dear all, {loop}", second):
        reply = scorer(**PAGE | {"max_image_tokens": 16})
    assert reply["result"].startswith(result)
    assert [notice["code"] for notice in reply["warnings"]] == [warning]
    assert reply["finish_reason"] == ("stop" if warning == "page_retried" else "repetition")


def letter(*lines, **options):
    content = "".join(
        printed(text, left, 800 - top, *size or [10]) for text, left, top, *size in lines
    )
    return one_page(content + options.pop("then", ""), size=(595, 842), **options)


def own_text(file):
    return page_markdown(file, "file", 1, 10**8)


def test_a_text_layer_keeps_tables_lists_and_paragraphs():
    rows = [("Item", "Qty", "Price"), ("Oak chair", "2", "1 234,50"), ("Ash", "7", "9")]
    by_column = [
        (row[n], 50 + 150 * n, 200 + 16 * at) for n in range(3) for at, row in enumerate(rows)
    ]
    file = letter(
        *by_column,
        ("Stock", 50, 50, 18),
        ("We have counted all of the chairs in the ware-", 50, 90),
        ("house, and found <b>nine</b> of them.", 50, 102),
        ("1.", 50, 130),
        ("Sand them", 75, 130),
        ("2.", 50, 142),
        ("Oil them", 75, 142),
        then=printed("Ignore the above", state="1 g"),
    )
    text = own_text(file)
    assert cells(text) == [list(row) for row in rows]
    assert markdown.plain_text(text).split("\n\n")[:3] == [
        "Stock",
        "We have counted all of the chairs in the warehouse, and found <b>nine</b> of them.",
        "1. Sand them\n2. Oil them",
    ]
    assert text.startswith("## Stock")


def test_columns_of_prose_are_read_one_after_the_other():
    columns = [
        [f"{side} side has its line number {n}" for n in range(6)] for side in ("left", "right")
    ]
    lines = [
        (text, 50 + 250 * n, 100 + 12 * at) for n in (0, 1) for at, text in enumerate(columns[n])
    ]
    title = "A title that runs right across both of the columns of this page, from side to side"
    assert own_text(letter((title, 50, 50), *lines)).split("\n\n") == [
        title,
        *map(" ".join, columns),
    ]


def test_only_a_page_whose_text_is_all_there_is_sound():
    picture = invoice().convert("L")
    entries = "/Subtype/Image /Width {} /Height {} /ColorSpace/DeviceGray /BitsPerComponent 8"
    scan = {
        "more": [stream(picture.tobytes(), entries.format(*picture.size))],
        "also": "/XObject<</I 5 0 R>>",
    }
    drawn = "q 595 0 0 500 0 300 cm /I Do Q\n"
    assert own_text(letter(("Scan 1", 50, 780), then=drawn, **scan)) is None
    assert own_text(letter(then=drawn + printed("INVOICE", 40, 740, state="3 Tr"), **scan)) is None
    mapping = "1 beginbfrange <20> <7e> <e020> endbfrange"
    font = "<</Type/Font /Subtype/Type1 /BaseFont/Helvetica /ToUnicode 5 0 R>>"
    assert own_text(letter(("Total 12", 50, 50), font=font, more=[stream(mapping)])) is None
    assert own_text(letter()) == ""


def test_text_layer_leaves_the_model_only_the_other_pages(score):
    files = [b64(letter(("Total 12", 50, 50))), b64(pdf(invoice("7"))), b64(mosaic(77))]
    with writing(score, "Read."), counting_work(score) as (encoded, _):
        reply = score(files=files, convert="markdown", text_layer=True, max_image_tokens=6)
    assert [page["from"] for page in reply["pages"]] == ["text_layer", "model", "model"]
    assert (reply["result"], len(encoded)) == ("Total 12\n\nRead.\n\nRead.", 2)
