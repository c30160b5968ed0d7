"""What a page's words say of its place in a document: its numbering, its title, its totals.

The patterns are in lower case and have no accents, as `fold` leaves text.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from processing.page import Line, Page

from ..values.dates import split_dates
from ..values.text import fold
from .document_type import TITLES, title_kind

_PAGE = (
    "page|pg|seite|blatt|pagina|pag|blad|bladzijde|folio|hoja|folha|sid[ae]?|sivu|strona|strana"
    "|str|oldal|sayfa|стр|страница|σελιδα"
)
_OF = "/|of|von|sur|de|di|van|av|af|z|ze|из|απο"
_NUMBERED = regex.compile(
    rf"(?<!\p{{L}})(?:{_PAGE})(?: ?n[or°]\b)?[ .:]*(\d{{1,4}})(?: ?(?:{_OF}) ?(\d{{1,4}}))?"
    r"(?![\d\p{L}]|[.,/-]\d)"
)
_BARE_NUMBERED = regex.compile(rf"(\d{{1,3}}) ?(?:{_OF}) ?(\d{{1,3}})|- ?(\d{{1,3}}) ?-")
_TITLE = "|".join(TITLES[kind] for kind in ("credit_note", "invoice", "receipt"))
_SIGN = r"(?:s? ?-?(?:nummer|nr|number|numero|numer|num|no|n[o°]?|id)(?!\p{L})|\s?#)"
# The label of a document's own number, and what follows it. It has at most two words before it.
_LABEL = regex.compile(
    rf"(?<before>(?:\p{{L}}+[ /-]+){{0,2}}?)"
    rf"(?:(?:{_TITLE}|inv|beleg|bon)(?: ?\([^)]*\))?(?<sign>\.?{_SIGN})?"
    rf"|(?<sign>n[or°]?|numero|numer)\.? ?(?:de |di |da |de la )?(?:{_TITLE}))"
    r"(?!\p{L})[ .:#]*(?<rest>.*)"
)
# A title that is not among the known ones, such as "Invoice for services no. 12".
_HEADING = regex.compile(rf"(?:{_TITLE})\p{{L}}*(?: \p{{L}}+){{0,2}} {_SIGN}[ .:]*\w*\d")
_ANOTHERS = regex.compile(
    r"\b(original|previous|last|related|ref|against|re|per|for|to|zur?|vorherige|letzte|urspr\w+)\b"
)
_IDENTIFIER = regex.compile(r"(?:\p{L}{1,4} (?=\d))?(?=[^ ]*\d)\w[\w./-]*(?: \d+(?= |$))*")
_OCR_CONFUSIONS = str.maketrans("oilsb", "01158")
_AMOUNT = regex.compile(
    r"(?<![\d.,])\d[\d.,']*[.,]\d\d(?![\d%]|[.,/]\d| %)"
    r"|(?<=(?:\p{Sc}|\b(?:rs|rp|kr|inr|jpy|huf))\.? ?)\d[\d.,]*"
    r"|(?<![\d.,])\d[\d.,]*(?= ?(?:[\p{Sc}円元원]|,-|(?:kr|ft|kc|jpy|huf)\b))"
)
_FIGURE = regex.compile(r"-?\d[\d.,' ]{0,11}")
_TOTAL = regex.compile(
    r"(?<!\p{L})(?:tota+l\w*|(?:amount|balance) (?:due|payable|paid)|to pay|a payer|a pagar|ttc"
    r"|te betalen|zu zahlen|att betala|i alt|yhteensa|razem|do zaplaty|celkem|osszesen|toplam"
    r"|\w*summ[ae]|gesamt\w*|(?:end|rechnungs|zahl|brutto)betrag|итого|всего)(?!\p{L})|合計|合计|합계"
)
SUBTOTAL = (
    r"sub[ -]?tota+l\w*|page total|total (?:of |for )?(?:this )?page|zwischensumme|seitensumme"
    r"|sous[ -]total|delsumma|小計|小计"
)
CARRIED = (
    r"(?:carried|brought|carry) (?:forward|over|fwd)|\b[bc]/f(?:wd)?\b|\b(?:ue?bertrag|vortrag)\b"
    r"|\ba reporter\b|suma y sigue|suma anterior|\briport(?:o|are)\b|\b(?:a|de) transport(?:ar|e)\b"
    r"|over te brengen|overgebracht|\b(?:z|do) przeniesienia"
)
# An account's earlier balance is brought forward too, on the first page of a bill.
_CARRIED = regex.compile(rf"(?<!(?:balance|saldo).*)(?:{CARRIED})|^report\b[^\p{{L}}]*\d")
_CONTINUED = regex.compile(
    r"\bcontinued\b|\bcont'?d\b|fortsetzung|\(suite\)|\ba suivre\b|\bvervolg\b"
    r"|continuacion|\bsegue\b"
)
_PARTIAL_SUM = regex.compile(f"{SUBTOTAL}|{CARRIED}")
_COMPANY = regex.compile(
    r"\b(?:gmbh|ag|kg|ltd|limited|inc|llc|plc|corp|co|pty|pvt|bhd|sarl|sas|srl|spa|ab|oy|aps"
    r"|b\.?v|n\.?v|s\.?[al]|tel|phone|www|vat|gst|tva|btw|ust|iva)\b"
)
_HEAD_ROWS = 8  # hold the letterhead
_HEAD_AMOUNTS = 3  # rows with an amount that a page's head may have, such as the amount due
_EDGE_ROWS = 3  # at the top and at the foot, where "2/3" alone is the page's number
_LONGEST_CELL = 8  # words, of one that has an amount anywhere but at its end
_LONGEST_ROW = 300  # characters that are searched, since some patterns take quadratic time
_LONGEST_LABEL = 80  # characters. Longer lines are prose


class Cues(NamedTuple):
    """The evidence on one page. A page whose words are unknown has none, and is not blank."""

    is_known: bool = False
    size: tuple[float, float] = (0, 0)
    words: frozenset[str] = frozenset()
    letterhead: frozenset[str] = frozenset()  # the words of its first rows
    names_a_company: bool = False  # in those rows
    title: str | None = None  # the kind of document that its title names
    number: str | None = None  # the invoice's, without its punctuation
    numbers: frozenset[str] = frozenset()  # all that are labelled so, anywhere on the page
    is_dated: bool = False  # in a row with no amount
    page_number: int | None = None  # the 2 of "page 2 of 3"
    page_count: int | None = None  # and the 3
    priced_rows: int = 0
    begins_with_lines: bool = False
    has_figures: bool = False  # at the end of a table's row, as amounts with no cents or sign are
    totals: frozenset[str] = frozenset()  # the digits of each amount that is called a total
    continues: bool = False  # whether it says so, or carries a sum, in its upper half
    is_continued: bool = False  # and the same, in its lower half

    @property
    def is_blank(self) -> bool:
        return self.is_known and not self.words


def cues_of(page: Page | None) -> Cues:
    """The cues in a page's words, which may be a scanner's hidden ones."""
    if page is None:
        return Cues()
    rows = [fold(" ".join(line.text for line in row)[-_LONGEST_ROW:]) for row in page.rows]
    priced = [at for at, row in enumerate(page.rows) if _is_priced(row)]
    # A scan's text layer may hold only a stamp, and OCR only the digits of an unknown script.
    if not page.has_all_words and (page.origin == "ocr" or not priced):
        return Cues()
    head = " ".join(rows[:_HEAD_ROWS])
    # Among and below the lines, a title or a number is more likely that of another document.
    upper = page.rows[: priced[_HEAD_AMOUNTS] if len(priced) > _HEAD_AMOUNTS else None]
    page_number, page_count = _numbering(page.rows)
    above, below = _continuations(rows, priced)
    return Cues(
        is_known=True,
        size=page.size,
        words=frozenset(regex.findall(r"\w\w+", " ".join(rows))),
        letterhead=frozenset(regex.findall(r"\p{L}{3,}", head)),
        names_a_company=bool(_COMPANY.search(head)),
        title=_title([line for row in upper for line in row]),
        number=next(_numbers(upper), None),
        numbers=frozenset(_numbers(page.rows)),
        is_dated=any(_has_date(row) for row in rows if not _AMOUNT.search(row)),
        page_number=page_number,
        page_count=page_count,
        priced_rows=len(priced),
        begins_with_lines=len(priced) > 1 and priced[1] < _EDGE_ROWS,
        has_figures=any(len(row) > 1 and _FIGURE.fullmatch(row[-1].text) for row in page.rows),
        totals=frozenset(digits for digits in _totals(rows) if digits.strip("0")),
        continues=above,
        is_continued=below,
    )


def _title(lines: list[Line]) -> str | None:
    has_heading = any(_HEADING.match(fold(line.text[:_LONGEST_LABEL])) for line in lines)
    return title_kind(lines) or ("invoice" if has_heading else None)


def _is_priced(row: Sequence[Line]) -> bool:
    """Whether the row has an amount, other than in the middle of a sentence."""
    cells = (line.words if len(line.words) <= _LONGEST_CELL else line.words[-2:] for line in row)
    text = " ".join(word.text for cell in cells for word in cell)
    return bool(_AMOUNT.search(fold(text[-_LONGEST_ROW:])))


def _has_date(row: str) -> bool:
    return len(row) <= _LONGEST_LABEL and bool(split_dates(row)[0])


def _numbering(rows: Sequence[Sequence[Line]]) -> tuple[int | None, int | None]:
    """The page's own number and its document's count of pages, as far as they are printed."""
    for at, row in enumerate(rows):
        cells = [fold(line.text) for line in row]
        is_at_an_edge = at < _EDGE_ROWS or at >= len(rows) - _EDGE_ROWS
        for cell, following in zip(cells, [*cells[1:], ""], strict=True):
            match = _NUMBERED.search(f"{cell} {following}")
            # "See page 2" and "continued on page 2" are about another page.
            if match and match.start() < len(cell) and (match[2] or not match.start()):
                index, count = match[1], match[2]
            elif is_at_an_edge and (match := _BARE_NUMBERED.fullmatch(cell)):
                index, count = match[1] or match[3], match[2]
            else:
                continue
            if 0 < int(index) <= int(count or index):
                return int(index), int(count) if count else None
    return None, None


def _numbers(rows: Sequence[Sequence[Line]]) -> Iterator[str]:
    """Each invoice number that stands after its label, beside it or under it."""
    for row, under in zip(rows, [*rows[1:], ()], strict=False):
        for line, beside in zip(row, [*row[1:], None], strict=True):
            label = _LABEL.match(fold(line.text)) if len(line.text) <= _LONGEST_LABEL else None
            if not label or _ANOTHERS.search(label["before"]):
                continue
            places = [label["rest"]]
            if label["sign"] and not label["rest"]:
                below = [other for other in under if _overlap(line, other)]
                places = [fold(other.text) for other in (beside, *below) if other]
            for place in places:
                if number := _identifier(place.lstrip(" :#."), bool(label["sign"])):
                    yield number


def _identifier(text: str, is_labelled: bool) -> str | None:
    """The number that `text` begins with. After a bare title, a date or an amount is none."""
    if not (match := _IDENTIFIER.match(text)):
        return None
    if not is_labelled and (" " in match[0] or _AMOUNT.match(text) or _has_date(match[0])):
        return None
    return "".join(filter(str.isalnum, match[0])).translate(_OCR_CONFUSIONS)


def _overlap(one: Line, other: Line) -> bool:
    return one.box[0] < other.box[2] and other.box[0] < one.box[2]


def _totals(rows: Sequence[str]) -> Iterator[str]:
    for row, under in zip(rows, [*rows[1:], ""], strict=False):
        if _TOTAL.search(row) and not _PARTIAL_SUM.search(row):
            # On a skewed scan, the amount may come in a row of its own.
            alone = under if not regex.search(r"\p{L}{4}", under) else ""
            for amount in (_AMOUNT.findall(row) or _AMOUNT.findall(alone)[:1])[-1:]:
                yield regex.sub(r"\D", "", amount)


def _continuations(rows: Sequence[str], priced: Sequence[int]) -> tuple[bool, bool]:
    """Whether the page is marked as continuing the last one, and as continued on the next."""
    middle = priced[len(priced) // 2] if len(priced) > 1 else len(rows) / 2
    marked = [
        at
        for at, row in enumerate(rows)
        if len(row) <= _LONGEST_LABEL and (_CARRIED.search(row) or _CONTINUED.search(row))
    ]
    return any(at < middle for at in marked), any(at >= middle for at in marked)
