"""Each family's markup, through the page's blocks, to Markdown and plain text."""

import random
import re

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from plugins.doctags import DocTags
from plugins.parsers.runs import Run, styled
from plugins.profiles.lighton import LightOnMarkdown
from plugins.profiles.ovis import OvisMarkdown
from plugins.transcription import QwenMarkdown, Transcript, Transcription
from processing.markdown import write
from processing.page import Block, Cell, Table

VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ACTIVE = re.compile(
    r"<(?!/?(?:p|h\d|[ou]l|li|t\w+|pre|code|em|strong|s|del|su[bp]|[bih]r?"
    r"|blockquote)\b|!-- image)|<\w+ on"
)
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


def converted(written, form="markdown", transcription=QwenMarkdown):
    return write(transcription().parse(written).blocks, form)


def cells(text):
    """As a viewer shows them."""
    rows = [node for node in SyntaxTreeNode(VIEWER.parse(text)).walk() if node.type == "tr"]
    return [
        ["".join(node.content for node in cell.walk() if node.type == "text") for cell in row]
        for row in rows
    ]


def test_doctags():
    blocks, margins = DocTags().parse(TAGS)
    assert margins == ("Annual report",)
    assert blocks[0].box == (0.002, 0.04, 0.6, 0.08)
    assert write(blocks, "markdown").split("\n\n") == [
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
    text = converted(LATEX)
    assert cells(text) == [
        ["Item", "Price (%)", "Price (%)"],
        ["Item", "net", "gross"],
        ["R&D_1 \u2713", "$12 or $13", "$x_1 < |y|$"],
        ["Oak ash", "1 2", "5% off"],
        ["7", "", "<i onclick=x>"],
    ]
    assert text.startswith("# Stock\n\n<!-- image -->\n\nPrices\n\n| **Item**")
    assert text.endswith("|\n\nSee `<b x>` and \\<script>.")


@pytest.mark.parametrize(
    ("latex", "markdown"),
    [
        (r"\texttt{AB-12}", "`AB-12`"),
        (r"\mbox{No. 7}", "No. 7"),
        (r"1,250\textsuperscript{1}", "1,250\u00b9"),
        (r"1,250\textsuperscript{a}", "1,250<sup>a</sup>"),
        (r"1,250\footnote{1}5", "1,250 1 5"),
        (r"\textminus 5", "\u22125"),
        (r"\unheard{12}{34} \unheard", r"12 34 \unheard"),
        (r"\textcolor[rgb]{1,0,0}{-3} \cellcolor{gray!20}\bfseries 4", "-3 4"),
        (r"\frac{1}{2}", "1/2"),
        (r"M\"{u}ller \& S\o{}n \euro 5", "M\u00fcller & S\u00f8n \u20ac 5"),
        (r"\sout{900} 750", "~~900~~ 750"),
        (r"~5 of Fig.~2", "~5 of Fig. 2"),
        (r"\textbf{open", "**open**"),
        (r"\(a_1 \le b_{2}\)", r"$a_1 \le b_{2}$"),
        ("`x`", r"\`x\`"),
    ],
)
def test_a_latex_cell_keeps_its_text(latex, markdown):
    text = converted(rf"\begin{{tabular}}{{ll}} a & {latex} \\ \hline [1] b & c \end{{tabular}}")
    assert text == f"| a | {markdown} |\n| - | - |\n| [1] b | c |"


@pytest.mark.parametrize("wrapper", ["{}", "```html\n{}\n```", "<html><body>{}</body></html>"])
def test_an_html_table_keeps_its_spans(wrapper):
    written = """<table border=1><caption>Sums</caption>
    <thead><tr><th rowspan=2>Year<th colspan="2">Sum</tr><tr><th>net<th>gross</thead>

    <tr><td rowspan="99">2024</td><td>7<sup>2</sup></td><td>$a<b$ &amp; List<T></td></tr>
    <tr><td colspan=2>1<br>2<table><td>3<td>4</table></table>"""
    assert converted(wrapper.format(written), "text").split("\n") == [
        "Sums",
        "",
        "Year\tSum\tSum",
        "Year\tnet\tgross",
        "2024\t7\u00b2\t$a<b$ & List<T>",
        "\t1 2 3 4\t",
    ]


@pytest.mark.parametrize(
    "written",
    [
        "It holds if $a<b$ and $c>d$.",
        r"So $a_{1} * b_{2} * \{c\}$ and $x^*$, $y^*$ cost $5 or $6.",
        r"$$\begin{matrix} a & b \\ c<d & e_1 \end{matrix}$$",
        "# Title\n\n**Bold**, *slanted*, `co<de>` and ~~900~~ 750",
        "3. Sand\n   - fine\n     + 5\n7. Oil",
        "Acme Ltd\n1 High Street",
        "> 5 years",
        "```python\nif a:\n    print('<table><tr>')\n```",
        "| a | b |\n| - | - |\n| 1<br>2 | - |\n| - | - |",
    ],
)
def test_sound_markdown_is_unchanged(written):
    assert converted(written) == written


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("2*3*4 is card 4111****1111 of __init__", "2*3*4 is card 4111****1111 of __init__"),
        ("a | b\n-|-\n1 | 2 | 3\n$|x|$ | `p|q`", "a\tb\n1\t2\t3\n$|x|$\tp|q"),
        ("A <td> or <b> tag, `<table><tr>`", "A <td> or <b> tag, <table><tr>"),
        ("[a.org](https://a.org) [b](c)\n\n[d]: e", "a.org [b](c)\n\n[d]: e"),
        ("<h2>Terms</h2><ol start=4><li>Pay<li>Wait</ol>", "Terms\n\n4. Pay\n5. Wait"),
        ("\\[\nx = 1\n\\]\n\\[1\\]", "$$x = 1$$\n\n[1]"),
        ("<table><tr><td>1</td></tr>\n\nAfter", "1\n\nAfter"),
        (
            r"\begin{table}[h]\caption{Sums}\label{t}\resizebox{5cm}{!}{\begin{tabular}{l} 7"
            r"\end{tabular}}\end{table}",
            "Sums\n\n7",
        ),
        ("![A cat](cat.png)", "A cat"),
        (r"So $ a_1 * b * \{c\} $ or \[x^* y^*\] (2)", r"So $a_1 * b * \{c\}$ or $x^* y^*$ (2)"),
        ("$ 5 a m^2 or $ 6, in US $ or CA $ now", "$ 5 a m^2 or $ 6, in US $ or CA $ now"),
        ("$$\na \\\\\n- c\n$$ (4)\nNext", "$$a \\\\\n- c$$\n\n(4)\nNext"),
        ("If $$\na = b\n+ c\n$$\nthen", "If\n\n$$a = b\n+ c$$\n\nthen"),
        ("$$\na\n\n+ \\{b\\}\n$$\n\nNext", "$$a\n\n+ \\{b\\}$$\n\nNext"),
        ("$$a$$ (1)\nx = 2 and $$b$$ (2)", "$$a$$ (1)\nx = 2 and $$b$$ (2)"),
        ("Inn $$\nBar $$ cheap", "Inn $$ Bar $$ cheap"),
        ("**Total:**12 and **\u5408\u8ba1\uff1a**5", "Total:12 and \u5408\u8ba1\uff1a5"),
        (
            "<table><tr><td><ol start=3><li>Pay<li>Wait</ol><td>4**1**1<br",
            "3. Pay 4. Wait\t4**1**1",
        ),
        ("If $a$$=1$ and\n$c$$^2$", "If $a$$=1$ and\n$c$$^2$"),
        ("</think>\n\nHello", "Hello"),
        (">" * 40 + " deep", "> " + ">" * 23 + " deep"),
    ],
)
def test_markdown_that_commonmark_would_damage(written, text):
    assert converted(written, "text") == text


def test_a_subclass_that_only_reads_markdown_is_parsed():
    class Shouting(Transcription):
        def read(self, written):
            return Transcript(f"# {written.upper()}", ("foot",))

    assert Shouting().parse("hi") == ([Block("heading", "HI", 1)], ("foot",))


class Scribe:
    """Writes a random page in which each word and number is different."""

    def __init__(self, seed):
        self.draw, self.count = random.Random(seed), 1000

    def word(self):
        self.count += 1
        return self.draw.choice(["w{}x", "{}", "{}.50", "-{}"]).format(self.count)

    def text(self, forms):
        chosen = self.draw.choices(["@", *forms], k=self.draw.randint(1, 3))
        return re.sub("@", lambda _: self.word(), " ".join(chosen))

    def table(self, forms, start, cell, between, end_of_row, end):
        rows = [
            between.join(
                self.draw.choice(cell).replace("@", self.text(forms)) for _ in range(width)
            )
            for width in self.draw.choices([2, 3, 4], k=3)
        ]
        return start + end_of_row.join(rows) + end

    def markdown(self):
        tags = ["<b>@</b>", "@<sup>@</sup>", "<@>", "$@<@$", "<script>@</script>", "@<br>@", "& @"]
        inline = [*tags, "**@**", "`@`", "[@](@)", "~~@~~", "_@", r"\(@\)", "$@"]
        inline += ["$ @^@ $", r"\$@_{@}\$", r"\[@^@\]", "**@:**@", "$$@$$"]
        macros = [r"\textbf{@}", r"\odd{@}{@}", r"@\tnote{@}", r"\makecell{@\\@}", "$@^@$", "@%"]
        spans = ["<td>@</td>", "<th colspan=2>@", "<td rowspan='2'>@</td>"]
        latex = ["@", r"\multicolumn{2}{c}{@}", r"\multirow{2}{*}{@}"]
        return self.draw.choice(
            [
                lambda: self.draw.choice(["", "## ", "- ", "   * ", "> "]) + self.text(inline),
                lambda: self.text(["$$\n@ < @\n$$\n", "```\n@\n```\n"][self.count % 2 :][:1]),
                lambda: self.table(inline, "| a | b |\n|-|-|\n| ", ["@"], " | ", " |\n| ", " |"),
                lambda: self.table(tags, "<table><tr>", spans, "", "</tr>\n<tr>", "</table>"),
                lambda: self.table(
                    macros, r"\begin{tabular}{ll}", latex, " & ", r"\\ \hline ", r"\end{tabular}"
                ),
            ]
        )()

    def grounded(self):
        label = self.draw.choice(["text", "text+", "title", "image", "chart", "formula", "code"])
        return f"![{label}](1,20,300,40)\n{self.markdown()}"

    def with_pictures(self):
        return f'<img src="images/bbox_1_20_300_40.jpg" />\n\n{self.markdown()}'

    def doctags(self):
        inline = ["<b>@</b>", "$@_@$", "*@*", "@ | @"]
        tag = self.draw.choice(["text", "title", "list_item", "code", "formula", "picture", "otsl"])
        kinds = ["<fcel>@", "<ched>@<lcel>", "<ucel><fcel>@", "<xcel><ecel><rhed>@"]
        text = self.table(inline, "", kinds, "", "<nl>", "") if tag == "otsl" else self.text(inline)
        return f"<{tag}>{BOX}{text.replace('<b>', '<B>') if tag == 'picture' else text}</{tag}>"


def numbers(text):
    """Each once, since a head is repeated over its span. Two that fuse count as neither."""
    raised = str.maketrans(
        "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079", "0123456789"
    )
    found = re.findall(r"[0-9]{4,}|[\u2070-\u2079\u00b9\u00b2\u00b3]{4,}", text)
    return list(dict.fromkeys(number.translate(raised) for number in found))


@pytest.mark.parametrize(
    ("transcription", "kind"),
    [
        (QwenMarkdown, "markdown"),
        (DocTags, "doctags"),
        (LightOnMarkdown, "grounded"),
        (OvisMarkdown, "with_pictures"),
    ],
)
def test_every_word_and_number_comes_out_in_order_wherever_the_answer_ends(transcription, kind):
    for seed in range(60):
        scribe = Scribe(seed)
        whole = "\n\n".join(getattr(scribe, kind)() for _ in range(4))
        for written in whole, whole[: scribe.draw.randrange(len(whole))]:
            blocks = transcription().parse(written).blocks
            shown = VIEWER.render(write(blocks, "markdown"))
            assert numbers(shown) == numbers(write(blocks, "text")) == numbers(written), written
            assert not ACTIVE.search(shown), written
            assert "loc_" not in shown, written


def test_no_script_or_link_becomes_active():
    draw = random.Random(0)
    pieces = [*"$$$`*\\|<>[]\n\n  a", "$$", "```", "~~~", "<script>", "<a href=x>", "</a>", "](x)"]
    pieces += ["![", "<img src=x>", "<http://x>", "]: x", "<b>", "</b>", "<code>", "</code>", "- "]
    pieces += [
        "<table><td>",
        "<i\nonclick=x>",
        r"\begin{tabular}{l}",
        "&lt;",
        "<formula>",
        "<fcel>",
    ]
    pieces += ["![code](1,2,3,4)", "![formula](1,2,3,4)", "![image]()", "\\$", "^", "**", "$ "]
    for _ in range(600):
        written = "".join(draw.choices(pieces, k=draw.randint(2, 14)))
        for transcription in QwenMarkdown, DocTags, LightOnMarkdown:
            shown = VIEWER.render(converted(written, transcription=transcription))
            assert not ACTIVE.search(shown), written


def test_a_documents_text_stays_text():
    draw = random.Random(0)
    marks = [*"\\`*_[]()<>&#|~!-+=:. 1a", "```", "<b>", "&amp;", "1. ", "<!--", "[a]: b", "---"]

    def some_text():
        return "".join(draw.choices(marks, k=draw.randint(1, 4)))

    for _ in range(600):
        style = draw.choice([None, None, "bold", "italic", "code"])
        text, styles = styled([Run(some_text()), Run(some_text(), style)])
        shown = VIEWER.renderInline(re.sub(r"[^\w ]|_", r"\\\g<0>", text))
        table = Table((Cell(text, 0, 0, marks=styles),))
        for block, tag in [
            (Block("paragraph", text, marks=styles), "p"),
            (Block("heading", text, 2, marks=styles), "h2"),
            (Block("table", table=table), "th"),
        ]:
            rendered = VIEWER.render(write([block], "markdown"))
            unstyled = re.sub("</?(?:strong|em|code|b|i)>", "", rendered)
            assert not text or f"<{tag}>{shown}</{tag}>" in unstyled, block
            assert write([block], "text") == text
