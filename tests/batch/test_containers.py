"""`batch` and `convert` read the files in e-mails and zip archives."""

import io
import random
import zipfile
from email.message import EmailMessage
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

from processing.errors import RequestError
from processing.files import open_file
from processing.pages import Pages
from vlscore.batch.containers import unpack
from vlscore.batch.results import read_results

from .stand_in import pdf
from .test_outputs import convert
from .test_results import OUT, answers, batch, put


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def png(*size):
    Image.new("RGB", size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def mail(attachments=(), inline=()):
    message = EmailMessage()
    message["From"], message["Subject"] = "billing@example.com", "Your invoice"
    message.set_content("Please find it attached.")
    message.add_alternative("<p>Please find it attached.</p>", subtype="html")
    for name, content in inline:
        html = message.get_payload(1)
        html.add_related(
            content, "image", "png", cid=f"<{name}>", filename=name, disposition="inline"
        )
    for name, content in attachments:
        if isinstance(content, EmailMessage):
            message.add_attachment(content, filename=name)
        else:
            message.add_attachment(content, "application", "octet-stream", filename=name)
    return message


def errors():
    return {row.file: row.reply.error.message for row in read_results(OUT) if row.reply.error}


def test_an_inbox_gives_a_row_for_each_document_in_it():
    forwarded = mail([("März.pdf", pdf("c")), ("März.pdf", pdf("d"))])
    archive = zipped({"x/b.pdf": pdf("b"), "__MACOSX/x/._b.pdf": "", "x/": ""}, zipfile.ZIP_STORED)
    attached = [("a.pdf", pdf("a")), ("more.zip", archive), ("fwd.eml", forwarded)]
    inline = [
        ("logo.png", png(400, 400)),
        ("banner.png", png(1200, 200)),
        ("photo.png", png(600, 900)),
    ]
    put("in/mail.eml", mail(attached, inline).as_bytes().replace(b"\n", b"\r\n"))
    put("in/a.pdf", pdf("a"))
    assert sorted(batch()) == ["a", "b", "c", "d", "new"]
    assert answers() == {
        "a.pdf": "a",
        "mail.eml/photo.png": "new",
        "mail.eml/a.pdf": "a",
        "mail.eml/more.zip/x/b.pdf": "b",
        "mail.eml/fwd.eml/März.pdf": "c",
        "mail.eml/fwd.eml/März-2.pdf": "d",
    }
    assert batch() == []
    assert sorted(map(str, Path().rglob("*"))) == ["in", "in/a.pdf", "in/mail.eml", str(OUT)]


def test_a_changed_archive_costs_only_its_changed_files():
    put("in/a.zip", zipped({"a.pdf": pdf("a"), "b.pdf": pdf("b")}))
    batch()
    put("in/a.zip", zipped({"a.pdf": pdf("a"), "b.pdf": pdf("corrected")}))
    assert batch() == ["corrected"]
    put("in/a.zip", zipped({"a.pdf": pdf("a")})[:-30])
    batch()
    assert errors() == {"a.zip": "It is a zip archive that is damaged or cut short."}
    assert answers(gone=True) == {"a.zip/a.pdf": "a", "a.zip/b.pdf": "corrected"}


def test_what_holds_nothing_to_read_says_so():
    locked = bytearray(zipped({"a.pdf": pdf("a"), "b.pdf": pdf("b")}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    put("in/locked.zip", locked)
    put("in/note.eml", mail(inline=[("logo.png", png(90, 90))]).as_bytes())
    assert batch() == ["b"]
    assert "password" in errors()["locked.zip/a.pdf"]
    assert "no attachment" in errors()["note.eml"]


def test_convert_writes_nothing_outside_its_folder():
    put("a.zip", zipped({"../../up.pdf": pdf("a"), "/root.pdf": pdf("b"), "x\\y.pdf": pdf("c")}))
    assert convert("a.zip")[0]
    written = sorted(map(str, Path("..").rglob("up.md"))), sorted(map(str, Path().rglob("*.md")))
    assert len(written[0]) == 1
    assert written[1] == ["out/a.zip/root.md", "out/a.zip/up.md", "out/a.zip/x/y.md"]


def test_each_limit_refuses_the_whole_container(monkeypatch):
    monkeypatch.setattr("vlscore.batch.containers.MOST_BYTES", 2**20)
    nested = zipped({"a.pdf": "x"})
    for _ in range(4):
        nested = zipped({"a.zip": nested})
    halves = {name: zipped({"a.pdf": bytes(600_000)}) for name in ("a.zip", "b.zip")}
    for words, container in {
        "over 4 deep": nested,
        "over 1,000 files": zipped({f"{n}.pdf": "" for n in range(1001)}),
        "over 1 MB": zipped(halves),
    }.items():
        with pytest.raises(RequestError, match=words):
            unpack(container)


def test_a_damaged_container_gives_an_error_and_never_a_crash():
    draw, refused = random.Random(0), 0
    archive = zipped({"a.pdf": pdf("a"), "b/c.pdf": pdf("c")})
    for _ in range(200):
        data = bytearray(draw.choice([archive, mail([("a.zip", archive)]).as_bytes()]))
        for _ in range(draw.randint(1, 8)):
            data[draw.randrange(len(data))] = draw.randrange(256)
        try:
            assert all(".." not in name.split("/") for name in unpack(bytes(data)))
        except RequestError:
            refused += 1
    assert 0 < refused < 200


def workbook():
    openpyxl.Workbook().save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "Word document.*as a PDF"),
        (workbook(), "Excel workbook"),
        (b"\xd0\xcf\x11\xe0" + "__substg1.0_0037".encode("utf-16-le"), r"\(\.msg\).*as \.eml"),
        (zipped({"a.pdf": pdf("a")}, zipfile.ZIP_STORED), "zip archive.*vlscore batch"),
        (mail().as_bytes(), "e-mail.*vlscore batch"),
        (b"<!DOCTYPE html><p>Sign in", "web page"),
    ],
    ids=["docx", "xlsx", "msg", "zip", "eml", "html"],
)
def test_a_kind_that_is_not_read_is_named(content, words):
    with pytest.raises(RequestError, match=words):
        open_file(content, "file", Pages(), 1, 10**6)
