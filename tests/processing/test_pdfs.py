"""A PDF is drawn as a reader draws it, or a warning says why not; and its visible words."""

import numpy as np
import pytest

from processing.errors import RequestError
from processing.words import page_words

from ..support.pdfs import SCRIPTS, form, one_page, printed, stream, without_its_font
from .test_files import opened, seen

VALUE = printed("719.40")
FIELDS = {
    "text": "/FT/Tx /T(total) /V(719.40) /AP<</N 6 0 R>>",
    "choice": "/FT/Ch /Ff 131072 /T(total) /V(719.40) /AP<</N 6 0 R>>",
    "ticked": "/FT/Btn /T(paid) /V/Yes /AS/Yes /AP<</N<</Yes 6 0 R /Off 7 0 R>>>>",
    "text-without-its-parent": "/AP<</N 6 0 R>>",
    "ticked-without-its-parent": "/AS/Yes /AP<</N<</Yes 6 0 R /Off 7 0 R>>>>",
}


def ink(file):
    return np.asarray(seen(file).convert("L")) < 128


def warnings(file):
    [picture], notices = opened(file)
    picture.render(picture.size)
    return [notice.message for notice in notices if notice.code == "content_not_shown"]


def words(file):
    return page_words(file, "file", 1, 10**8)


@pytest.mark.parametrize("catalog", ["", "/AcroForm<</Fields[]>>"], ids=["split", "merged"])
@pytest.mark.parametrize("field", FIELDS)
def test_a_form_that_has_lost_its_fields_shows_its_values(field, catalog):
    file = form(FIELDS[field], VALUE, catalog)
    assert np.mean(ink(file) != ink(one_page(VALUE))) < 0.002
    assert [word.text for word in words(file)] == ["719.40"]


def test_a_value_with_no_appearance_is_drawn_and_a_hidden_one_is_not():
    assert ink(form("/FT/Tx /T(total) /V(719.40) /DA(/Helv 40 Tf 0 g)")).any()
    for entries in (
        FIELDS["text"] + "/F 2",
        "/F 2 /AP<</N 6 0 R>>",
        "/AS/Off /AP<</N<</Yes 6 0 R>>>>",
    ):
        assert not ink(form(entries, VALUE)).any()
        assert words(form(entries, VALUE)) == []


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_without_its_font_is_drawn_or_warned_of(script):
    file = without_its_font(*SCRIPTS[script])
    assert ["Page 1" in message for message in warnings(file)] == [True] * (not ink(file).any())


def test_no_warning_for_text_that_needs_no_font():
    assert warnings(without_its_font("Total", *SCRIPTS["chinese"][1:])) == []
    assert warnings(without_its_font(*SCRIPTS["chinese"], state="3 Tr")) == []
    type_3 = (
        "<</Type/Font /Subtype/Type3 /FontBBox[0 0 1 1] /FontMatrix[1 0 0 1 0 0] /FirstChar 97 "
        "/LastChar 97 /Widths[1] /Encoding<</Differences[97/a]>> /CharProcs<</a 5 0 R>> "
        "/ToUnicode 6 0 R>>"
    )
    more = [stream("1 0 d0 0 0 1 1 re f"), stream("1 beginbfchar <61> <53D1> endbfchar")]
    file = one_page(printed("a"), type_3, more=more)
    assert ([word.text for word in words(file)], warnings(file)) == (["发"], [])


def xfa(data, catalog="", field=""):
    packet = f"<xdp:xdp><xfa:datasets><xfa:data><bill>{data}</bill></xfa:data></xfa:datasets>"
    widget = f"<</Subtype/Widget /FT/Tx /T(total) /Rect[0 0 99 99] {field}>>"
    catalog += "/AcroForm<</Fields[6 0 R] /XFA 5 0 R>>"
    return one_page(catalog=catalog, page="/Annots[6 0 R]", more=[stream(packet), widget])


@pytest.mark.parametrize(
    ("file", "word"),
    [
        (xfa("<total/>", "/NeedsRendering true"), "XFA"),
        (xfa("<total>719.40</total>"), "XFA"),
        (xfa("<total>719.40</total>", field="/V(719.40)"), None),
        (xfa("<total/>"), None),
        (one_page(VALUE, catalog="/Collection<</View/D>>"), "portfolio"),
        (one_page(VALUE, catalog="/Names<</EmbeddedFiles<</Names[]>>>>"), None),
    ],
    ids=["dynamic", "data-only", "static", "unfilled", "portfolio", "attachment"],
)
def test_forms_and_portfolios_that_only_adobe_draws(file, word):
    assert [word in message for message in warnings(file)] == [True] * bool(word)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_words_box_holds_its_ink(rotation):
    page = f"/Rotate {rotation} /CropBox[10 30 290 190]"
    file = one_page(printed("Total due", 30, 140) + printed("719.40", 90, 50), page=page)
    found, drawn = words(file), ink(file)
    assert sorted(word.text for word in found) == ["719.40", "Total", "due"]
    assert len({word.line for word in found}) == 2
    for word in found:
        left, top, right, bottom = map(round, word.box)
        assert drawn[top:bottom, left:right].mean() > 0.08
        drawn[top - 1 : bottom + 1, left - 1 : right + 1] = False
    assert not drawn.any()


UNSEEN = {
    "invisible": printed("secret", 20, 20, state="3 Tr"),
    "invisible-over-print": printed("secret", state="3 Tr"),
    "white": printed("secret", 20, 20, state="1 g"),
    "transparent": printed("secret", 20, 20, state="/Clear gs"),
    "covered": printed("secret", 20, 20) + "0 0 300 60 re f",
    "clipped": "0 70 300 99 re W n " + printed("secret", 20, 20),
    "off-the-page": printed("secret", -200, 20) + printed("secret", 20, 900),
    "speck": printed("secret", 20, 20, 0.5),
    "layer-switched-off": f"/OC /Layer BDC {printed('secret', 20, 20)} EMC",
}


@pytest.mark.parametrize("way", UNSEEN)
def test_text_that_cannot_be_seen_is_no_word(way):
    file = one_page(
        VALUE + UNSEEN[way],
        catalog="/OCProperties<</OCGs[5 0 R] /D<</OFF[5 0 R]>>>>",
        more=["<</Type/OCG /Name(a)>>"],
        also="/ExtGState<</Clear<</ca 0>>>> /Properties<</Layer 5 0 R>>",
    )
    assert [word.text for word in words(file)] == ["719.40"]


def test_white_on_black_and_small_print_are_words():
    content = "0 0 300 60 re f " + printed("Paid", 20, 20, state="1 g")
    content += printed("1,204.50 - net.", 20, 150, 5, "0.6 g")
    assert [word.text for word in words(one_page(content))] == ["1,204.50", "-", "net.", "Paid"]
    with pytest.raises(RequestError, match="has 1"):
        page_words(one_page(), "file", 2, 10**8)
