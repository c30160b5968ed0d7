"""From an e-invoice's bytes to the preset's values, with no service."""

import codecs
import random
import re

import pytest

from processing.einvoice import reading
from processing.einvoice.reading import read_e_invoice
from processing.errors import RequestError
from vlscore.invoices.e_invoice import EInvoice
from vlscore.invoices.presets import SCHEMAS, selected

from ..support.e_invoices import DATA, attached, cii, page, tags, ubl, zugferd_1


def read(file):
    return EInvoice(read_e_invoice(file.encode() if isinstance(file, str) else file, "file"))


def data_of(file):
    return selected(read(file).data, SCHEMAS["invoice"])


def refusal(file):
    with pytest.raises(RequestError) as raised:
        read(file)
    return f"{raised.value.code}: {raised.value.message}"


@pytest.mark.parametrize("xml", [cii(), zugferd_1(), ubl()], ids=["CII", "ZUGFeRD 1", "UBL"])
def test_each_syntax_gives_every_field_bare_or_attached(xml):
    assert data_of(xml) == DATA
    assert data_of(attached(page(), any_name=xml)) == DATA
    assert (read(xml).paid, read(xml).left_out, read(xml).notices) == (200, [], [])


@pytest.mark.parametrize(
    ("xml", "kind"),
    [
        (ubl("CreditNote"), "credit_note"),
        (cii(381), "credit_note"),
        (cii(384).replace(">1142.40", ">-1142.40"), "credit_note"),
        (cii(389), "invoice"),
        (cii(325), "other"),
    ],
    ids=range(5),
)
def test_the_type_follows_the_root_the_code_and_the_sign(xml, kind):
    data = data_of(xml)
    assert (data["document_type"], data["line_items"]) == (kind, DATA["line_items"])


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        ("UTF-8", codecs.BOM_UTF8),
        ("UTF-8", b"\r\n "),
        ("UTF-16LE", codecs.BOM_UTF16_LE),
        ("UTF-16BE", codecs.BOM_UTF16_BE),
        ("UTF-16LE", b""),
        ("UTF-16BE", b""),
        ("UTF-32LE", codecs.BOM_UTF32_LE),
        ("UTF-32BE", codecs.BOM_UTF32_BE),
        ("ISO-8859-1", b""),
        ("ISO-8859-15", b""),
        ("windows-1252", b""),
        ("GB18030", b""),
    ],
)
def test_any_encoding(encoding, mark):
    declared = encoding[:6] if mark and encoding.startswith("UTF-") else encoding
    xml = mark + f'<?xml version="1.0" encoding="{declared}"?>{cii()}'.encode(encoding)
    assert data_of(xml) == data_of(attached(page(), invoice=xml)) == DATA


def test_prefixes_comments_and_an_envelope_change_nothing():
    unprefixed = re.sub(r"(?<=[</])a:|:a(?==)", "", ubl())
    remarked = f"<!--{'licence ' * 20_000}-->" + cii().replace("R-0042", "R-<!-- x -->0042")
    in_cdata = cii().replace("Kunde AG", "<![CDATA[Kunde AG]]>")
    sent = f"<StandardBusinessDocument><Header/>{ubl()}</StandardBusinessDocument>"
    assert [data_of(xml) for xml in (unprefixed, remarked, in_cdata, sent)] == [DATA] * 4


def test_a_profile_says_what_it_leaves_out():
    assert read(cii(profile="urn:factur-x.eu:1p0:basicwl", lines=0)).left_out == ["line_items"]
    minimum = cii(profile="urn:factur-x.eu:1p0:minimum", lines=0).replace("20240413", "")
    assert read(minimum).left_out == ["line_items", "due_date"]


def test_a_value_that_breaks_its_syntax_is_dropped_with_a_warning():
    invoice = read(cii().replace("20240413", "20241304").replace(">963.00", ">963,00"))
    assert [notice.pointer for notice in invoice.notices] == ["/due_date", "/line_items/0/amount"]
    assert (invoice.data["due_date"], invoice.data["total"]) == (None, 1142.4)


def test_attachments_that_are_no_invoice_are_ignored():
    others = {"a.xml": "<order/>", "b.xml": "<order", "c.png": b"\x89PNG\0", "d": "<Invoice/>"}
    assert read_e_invoice(attached(page(), **others), "file") is None
    assert data_of(attached(page(), **others, x=cii(lines=0), y=ubl(), z=cii()[:900])) == DATA


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (cii()[:900], "invalid_image: `file` is XML that is damaged or cut short, at line"),
        (attached(page(), any_name=cii()[:900]), "attached to `file` is XML that is damaged"),
        (
            attached(page(), **{"Factur-X.xml": b"\0\1"}),
            "attached to `file` is XML that is damaged",
        ),
        ("<Order><ID>1</ID></Order>", "is XML, but not an e-invoice"),
        (cii().replace("GrandTotal", "Other"), "states no total"),
        (attached(page(), a=cii(), b=ubl().replace("R-0042", "R-43")), "several invoices"),
        (cii().replace("PO-7", "x" * 10**7), "too_large: `file` is over 10 MB"),
        (cii().replace("PO-7", "<b/>" * 600_000), "too_large: `file` has over 600,000 tags"),
        (cii().replace("PO-7", tags("/".join("b" * 300))), "damaged"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause(file, cause):
    assert cause in refusal(file)


def test_lines_and_attachments_have_limits(monkeypatch):
    monkeypatch.setattr(reading, "MOST_ITEMS", 3)
    monkeypatch.setattr(reading, "MOST_ATTACHMENTS", 1)
    assert len(data_of(cii(lines=3))["line_items"]) == 3
    assert "too_large: `file` has over 3 lines" in refusal(cii(lines=4))
    assert "over 1 attachments" in refusal(attached(page(), a="a", b="b"))


def test_no_entity_is_resolved(tmp_path):
    (own := tmp_path / "own.txt").write_text("private")
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for doctype in (
        f'[<!ENTITY e9 SYSTEM "{own.as_uri()}">]',
        f'SYSTEM "{own.as_uri()}"',
        f'[<!ENTITY e0 "ha">{nested}]',
    ):
        said = refusal(f"<!DOCTYPE x {doctype}>" + cii().replace("PO-7", "&e9;"))
        assert re.search("has a DOCTYPE|is damaged", said)


def test_damage_gives_values_or_a_refusal():
    draw = random.Random(0)
    junk = ["", "NaN", "-0", "1e9", "9" * 400, "0", "٣", "<b/>", "&", "0.000", "00000000"]
    outcomes = set()
    for xml in [cii(), ubl()] * 100:
        texts = list(re.finditer(r"(?<=>)[^<\n]+", xml))
        for match in sorted(draw.sample(texts, 6), key=lambda match: -match.start()):
            xml = xml[: match.start()] + draw.choice(junk) + xml[match.end() :]
        try:
            outcomes.add(tuple(data_of(xml)))
        except RequestError as error:
            outcomes.add(error.code)
    assert outcomes == {tuple(DATA), "invalid_image"}
