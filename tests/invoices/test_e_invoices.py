"""E-invoices through the service."""

import json

import pytest

from vlscore.contract.reply import Reply
from vlscore.contract.review import doubts
from vlscore.wire.body import parse_body

from ..support.e_invoices import DATA, attached, cii, page, ubl
from ..support.pdfs import one_page
from ..support.pictures import b64
from ..support.scans import OCR_MODEL, saved, scan
from ..support.scripted import counting_work, writing

NO_LINES = cii(profile="urn:factur-x.eu:1p0:basicwl", lines=0)


def ask(score, file, **fields):
    file = file.encode() if isinstance(file, str) else file
    common = {"preset": "invoice", "max_image_tokens": 16, "recheck": False, "page_text": False}
    return score(file=b64(file), **common | fields)


def reasons(reply):
    return [doubt.reason for doubt in doubts(Reply.model_validate(reply))]


@pytest.mark.parametrize("file", [ubl(), attached(page(), x=cii())], ids=["bare", "attached"])
def test_the_xml_answers_with_no_model_and_needs_no_review(score, file):
    with counting_work(score) as work:
        reply = ask(score, file)
    assert (reply["from"], reply["data"], json.loads(reply["result"])) == ("xml", DATA, DATA)
    assert work == ([], [])
    assert (reply["min_confidence"], reply["usage"]["prompt_tokens"]) == (1, 0)
    assert reasons(reply) == []


def test_values_have_their_sources_however_many_pages_there_are(score):
    reply = ask(score, attached(page(), pages=33, x=cii()))
    assert reply["sources"]["/total"]["text"].startswith("1.142,40")
    assert reply["sources"]["/vendor_address"]["text"].startswith("Holzweg 1")
    assert reply["sources"]["/iban"]["text"] == "DE89 3704 0044 0532 0130 00"
    assert [check["name"] for check in reply["checks"][-3:]] == [
        *("total_printed", "invoice_number_printed", "iban_printed")
    ]
    assert (len(reply["images"]), reasons(reply)) == (33, [])


@pytest.mark.parametrize(
    ("printed", "type_code", "failed"),
    [
        ({"total": "142,40"}, 380, ["total_printed"]),
        ({"number": "R-00421"}, 380, ["invoice_number_printed"]),
        ({"iban": "NL91 ABNA 0417 1643 00"}, 380, ["iban_printed"]),
        ({"total": "-1.142,40"}, 380, ["total_printed"]),
        ({"total": "-1.142,40"}, 381, []),
    ],
)
def test_the_page_must_print_what_gets_paid(score, printed, type_code, failed):
    reply = ask(score, attached(page(**printed), x=cii(type_code)))
    assert [check["name"] for check in reply["checks"] if not check["passed"]] == failed


def test_a_total_in_dinars_is_shown_with_three_decimals(score):
    reply = ask(score, attached(page(), x=cii().replace("EUR", "KWD")))
    [message] = [check["message"] for check in reply["checks"] if check["name"] == "total_printed"]
    assert message.endswith("total, 1142.400.")


def test_the_model_reads_only_what_the_profile_leaves_out(score):
    file, fields = attached(page(), x=NO_LINES), ["total", "line_items.amount"]
    lines = {"line_items": [{"amount": 963}, {"amount": 37}]}
    with writing(score, json.dumps(lines)):
        reply = ask(score, file, fields=fields)
    assert (reply["from"], reply["data"]) == ("xml", {"total": 1142.4} | lines)
    assert reply["confidence"].keys() == reply["sources"].keys()
    assert len(reply["sources"]) == 3

    cut_short = ask(score, file, fields=fields, max_new_tokens=1)
    assert cut_short["data"] == {"total": 1142.4, "line_items": []}
    assert [warning["code"] for warning in cut_short["warnings"]] == ["lines_cut_short"]
    for reply in ask(score, file, fields="total"), ask(score, NO_LINES):
        assert (reply["data"]["total"], reply["usage"]["prompt_tokens"]) == (1142.4, 0)


def test_broken_xml_falls_back_to_the_pages(score):
    with writing(score, '{"total": 1142.4}'):
        reply = ask(score, attached(page(), x=cii()[:900]), fields="total")
    assert (reply["from"], reply["data"]) == ("model", {"total": 1142.4})
    assert [warning["code"] for warning in reply["warnings"]] == ["xml_ignored"]
    assert "damaged or cut short" in ask(score, cii()[:900])["error"]["message"]


def test_another_question_beside_the_preset_gets_the_pages(score):
    questions = {"bill": {"preset": "receipt"}, "what": {"prompt": "What?", "max_new_tokens": 1}}
    reply = ask(score, attached(page(), x=cii()), preset=None, questions=questions)
    bill, what = reply["answers"].values()
    assert (bill["from"], bill["data"]["total"], reasons(bill)) == ("xml", 1142.4, [])
    assert what["usage"]["completion_tokens"] == 1


@pytest.mark.parametrize("fields", [{"preset": None}, {"each_page": True}])
def test_bare_xml_needs_a_preset(score, fields):
    assert "is XML, which has no page" in ask(score, cii(), **fields)["error"]["message"]


def test_xml_may_be_the_body_or_a_part(score):
    settings, xml = score.service.settings, ubl().encode("ascii", "xmlcharrefreplace")
    form = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n%b\r\n--b--' % xml
    assert parse_body(xml, "application/xml", b"", settings) == {"image": xml}
    assert parse_body(form, "multipart/form-data; boundary=b", b"", settings) == {"file": xml}


def test_a_scanned_page_is_compared_by_ocr(scorers):
    picture, _ = scan([("Invoice", "R-0042"), ("Total", "1,142.40")])
    reply = ask(scorers(ocr_model=str(OCR_MODEL)), attached(saved(picture, "PDF"), x=cii()))
    assert reply["sources"]["/total"]["from"] == "ocr"
    assert [check["name"] for check in reply["checks"] if not check["passed"]] == ["iban_printed"]


def test_a_blank_page_prints_nothing_of_the_xml(scorers):
    reply = ask(scorers(ocr_model=str(OCR_MODEL)), attached(one_page(), x=cii()))
    assert [check["passed"] for check in reply["checks"][-4:]] == [True, False, False, False]


def test_a_scan_cannot_be_compared_without_ocr(score):
    reply = ask(score, attached(saved(scan()[0], "PDF"), x=cii()))
    assert (reply["data"], reasons(reply)) == (DATA, [])
