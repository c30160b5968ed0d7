"""`vlscore review` in headless Chromium, by the keyboard alone."""

import csv
import http.client
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ..support.browser import chromium
from ..support.commands import WITHOUT_TORCH, invoke
from ..support.server import Server, wait_for
from .inbox import LINES, answer, invoice, write_results

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def review(tmp_path):
    source = {"file": 0, "page": 1, "box": [20, 90, 143, 121], "text": "158.40"}
    first = answer(invoice(total=153.4, lines=[LINES[0], ("Page 1", None, None, 1.0)]), total=0.4)
    warning = {"code": "ambiguous_date", "message": "It may be 2024-03-04.", "pointer": "/date"}
    results = write_results(
        a=first
        | {
            "sources": {"/total": source},
            "warnings": [warning, {"code": "sources_incomplete", "message": HOSTILE}],
        },
        b=answer(invoice("2")),
        c=answer(invoice("3", vendor=HOSTILE), vendor=0.2),
    )
    command = [*WITHOUT_TORCH, "review", str(results.absolute()), "--port", "{port}"]
    with Server(tmp_path, command) as running:
        wait_for(lambda: "The review is at" in running.log())
        yield running


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def test_a_review_from_doubt_to_doubt(review, browser):
    page, asked = browser.new_page(viewport={"width": 1400, "height": 800}), []
    page.on("request", lambda request: asked.append(request.url))
    page.on("dialog", lambda dialog: pytest.fail("A document's text ran as a script."))
    page.goto(review.url)

    def press(*keys, at=None):
        for key in keys:
            expect(page.locator("body")).to_have_attribute("aria-busy", "false")
            page.keyboard.type(key[1:]) if key.startswith("'") else page.keyboard.press(key)
        expect(page.locator(f'[name="{at}"]' if at else "body")).to_be_visible()
        if at:
            expect(page.locator(f'[name="{at}"]')).to_be_focused()

    press(at="date")
    expect(page.locator("#reason")).to_contain_text("It may be 2024-03-04.")
    expect(page.locator("#remarks")).to_have_text(HOSTILE)
    press("'03/04/2024", "Enter", at="date")
    expect(page.locator("#refusal")).to_contain_text("may be 2024-04-03 or 2024-03-04")
    press("Escape", "Enter", at="subtotal")
    press("Enter", "Enter", at="total")
    expect(page.locator("#box")).to_be_in_viewport()
    expect(page.locator("#checks .failed")).to_have_count(2)
    press("'158.40")
    expect(page.locator("#checks .failed")).to_have_count(1)
    press("Enter", at="line_items.0.amount")
    press("ArrowDown", "Alt+r", at="line_items.0.amount")
    press("Alt+a", at="line_items.1.description")
    press("'Steel hinge", "Enter", "'12", "Enter", "'3,50", "Enter", "'42", "Enter")
    expect(page.locator("#checks .failed")).to_have_count(0)
    expect(page.locator("#approve")).to_be_focused()
    press("Enter", at="vendor")
    expect(page.locator("#name")).to_have_text("c.pdf")
    press("Delete", "Enter", "Control+Enter")
    expect(page.locator("#tally")).to_have_text(
        "0 to review, 2 approved, 0 rejected, 1 with no doubt"
    )
    assert all(url.removeprefix("blob:").startswith(review.url) for url in asked)

    review.process.kill()
    invoke("export", "results.jsonl", "out.csv", "--approved", "--lines")
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [(x["total"], x["line_items.unit_price"]) for x in rows[:2]] == [
        ("158.4", "45.0"),
        ("158.4", "3.5"),
    ]
    assert (rows[-1]["vendor"], rows[-1]["corrected"]) == ("", "vendor")


def test_another_site_can_neither_read_nor_decide(review):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", review.port, timeout=60)
        body = '{"action": "approve"}' if method == "POST" else None
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        return connection.getresponse().status

    assert status("GET", "/records/0/pages/1") == 200
    assert status("GET", "/records/0/pages/1", Host="example.com") == 400
    assert status("POST", "/records/0", Content_Type="text/plain") == 415
    assert not Path("results.corrections.jsonl").read_text()
    Path("in/a.pdf").write_bytes(Path("in/b.pdf").read_bytes())
    assert status("GET", "/records/0/pages/1") == 400, "another content is never shown as the row's"
