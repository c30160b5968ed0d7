"""Files as blob URLs, through the real server. Every host here is a server that a test started."""

import base64
import gzip
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote, unquote, urlencode, urlsplit

import pytest
import requests
from azure.storage.blob import BlobServiceClient, ContentSettings, generate_container_sas

from processing.errors import RequestError, StartupError
from vlscore.contract.blob_urls import BlobUrl, listed_prefixes
from vlscore.contract.request import Request, Upload
from vlscore.contract.settings import MB, Settings, load_settings
from vlscore.media import blob_storage
from vlscore.media.blobs import Blobs
from vlscore.service.admission import Admission
from vlscore.service.call import ClientGone
from vlscore.wire.body import parse_body

from ..support import azurite
from ..support.pictures import b64, mosaic, saved
from ..support.server import Server, wait_for
from ..support.storage import FaultyStorage, write_certificate

KEY = base64.b64encode(b"a key for tests").decode()
ODD_NAME = "2026/März + 100% (1).png"
ASK = {"prompt": "Go", "max_new_tokens": 6}
PNG = saved(mosaic(1), "PNG")
BMP = saved(mosaic(2, (1500, 1000)), "BMP")  # more than one chunk
PDF = saved(mosaic(1), "PDF", save_all=True, append_images=[mosaic(2), mosaic(3)])


def sas(hours=1, permission="r"):
    expiry = datetime.now(UTC) + timedelta(hours=hours)
    return generate_container_sas("ours", "scans", KEY, permission=permission, expiry=expiry)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return write_certificate(tmp_path_factory.mktemp("tls") / "loopback.pem")


@pytest.fixture(scope="module")
def storage(certificate, tmp_path_factory):
    """Azurite with a listed account and an unlisted one, a faulty account, and a stranger."""
    if not azurite.HAS_NODE and not os.environ.get("CI"):
        pytest.skip("Azurite needs Node.js and npm")
    accounts = {"ours": KEY, "ours2": KEY}
    with (
        azurite.running(tmp_path_factory.mktemp("azurite"), certificate, accounts) as url,
        FaultyStorage(certificate) as stranger,
        FaultyStorage(certificate, f"{stranger.url}/ours/scans/a.png") as faulty,
    ):
        for name in reversed(accounts):
            credential = {"account_name": name, "account_key": KEY}
            client = BlobServiceClient(f"{url}/{name}", credential, connection_verify=certificate)
            scans = client.create_container("scans")
            scans.upload_blob("a.png", PNG)
        files = {ODD_NAME: PNG, "big.bmp": BMP, "a.pdf": PDF, "empty": b"", "over": bytes(7 * MB)}
        for name, data in files.items():
            scans.upload_blob(name, data)
        packed = ContentSettings(content_encoding="gzip")
        scans.upload_blob("packed.png", gzip.compress(PNG), content_settings=packed)
        yield SimpleNamespace(
            url=url,
            scans=f"{url}/ours/scans",
            container=scans,
            faulty=faulty,
            faults=f"{faulty.url}/ours/scans",
            stranger=stranger,
            listed=f"{url}/ours, {faulty.url}/ours/",
        )


@pytest.fixture(scope="module")
def reader(storage, certificate, tiny, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("server"),
        script="tests/support/blob_score.py",
        VLSCORE_MODEL=str(tiny()[0]),
        VLSCORE_BLOB_ACCOUNTS=storage.listed,
        VLSCORE_MAX_BODY_MB="6",
        REQUESTS_CA_BUNDLE=certificate,
        NO_PROXY="*",
    ) as server:
        yield server


@pytest.fixture
def fetch(storage, certificate, monkeypatch):
    """In this process, with no identity."""
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate)
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setattr(blob_storage, "managed_identity", lambda _: None)
    blobs = Blobs(Settings(blob_accounts=storage.listed))

    def fetch(url, memory=100 * MB, gone=lambda: False):
        request = Request([Upload(b"", "image", url=url)], {}, 1, 60_000)
        with Admission(1, memory).enter() as ticket:
            return blobs.fetch(request, ticket.allowance(request, gone)).uploads[
                0
            ].data, ticket.memory

    return fetch


def answer(status_and_reply):
    status, reply = status_and_reply
    assert status == 200, reply
    return reply["result"], reply["images"]


def refusal(server, url, **more):
    status, reply = server.post(ASK | {"image": url} | more)
    error = reply["error"]
    assert error["param"] == "image"
    return status, error["code"], error["message"]


def test_a_blob_gives_the_answer_of_its_bytes_however_it_is_sent(reader, storage):
    expected = answer(reader.post(ASK | {"image": b64(PNG)}))
    odd, signed = f"{storage.scans}/{ODD_NAME}", f"{storage.scans}/a.png?{sas()}"
    for url in (
        f"{storage.scans}/a.png",
        f"{storage.scans}/{quote(ODD_NAME)}",
        odd,
        signed,
        unquote(signed),
        signed.replace("&", "&amp;").replace("?", "??"),
        f' "{signed.replace("https", "HTTPS", 1)}"\n',
        {"url": signed},
    ):
        assert answer(reader.post(ASK | {"image": url})) == expected
    fields = ASK | {"image": f"{odd}?{sas()}"}
    assert answer(reader.post(urlencode(fields).encode())) == expected
    parts = {name: (None, str(value)) for name, value in fields.items()}
    form = requests.Request("POST", reader.url, files=parts).prepare()
    assert answer(reader.post(form.body, form.headers["Content-Type"])) == expected


def test_blobs_mix_with_bytes_and_keep_their_order(reader, storage):
    files = [f"{storage.scans}/big.bmp", b64(PNG), f"{storage.scans}/a.pdf?{sas()}"]
    fields = ASK | {"max_image_tokens": 16}
    assert answer(reader.post(fields | {"files": files})) == answer(
        reader.post(fields | {"files": [b64(BMP), b64(PNG), b64(PDF)], "deadline_ms": 99_000})
    )


def test_a_chat_takes_a_blob(reader, storage):
    def chat(url):
        content = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}}]
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 6}
        reply = reader.post(body, route="/v1/chat/completions")[1]
        return reply["choices"], reply["usage"]["prompt_tokens"]

    assert chat(f"{storage.scans}/a.pdf") == chat(b64(PDF))


def test_each_page_of_a_blob_is_answered_from_one_download(reader, storage):
    def pages(file):
        reply = reader.post(ASK | {"file": file, "each_page": True, "max_image_tokens": 16})[1]
        return [(page["page"], page["result"]) for page in reply["pages"]]

    storage.container.upload_blob("paged.pdf", PDF)
    found = pages(f"{storage.scans}/paged.pdf")
    assert (found, len(found)) == (pages(b64(PDF)), 3)
    assert reader.log().count('"GET /ours/scans/paged.pdf') == 1


def test_an_unlisted_account_and_look_alikes_are_never_contacted(reader, storage):
    faulty, stranger = (
        server.url.removeprefix("https://") for server in (storage.faulty, storage.stranger)
    )
    before = len(storage.faulty.seen)
    for url in (
        f"{storage.url}/ours2/scans/a.png",
        f"{storage.scans}/../../ours2/scans/a.png",
        f"{storage.scans}/%2e%2E/..%2Fours2/scans/a.png",
        f"https://{stranger}/ours/scans/a.png",
        f"https://{faulty}@{stranger}/ours/scans/a.png",
        f"https://{stranger}\\@{faulty}/ours/scans/a.png",
        f"https://{stranger}#@{faulty}/ours/scans/a.png",
        f"https://{stranger}/?https://{faulty}/ours/scans/a.png",
        f"https://user@{faulty}/ours/scans/a.png",
        f"http://{faulty}/ours/scans/a.png",
    ):
        status, code, message = refusal(reader, url)
        assert (status, code, "VLSCORE_BLOB_ACCOUNTS" in message) == (400, "unsupported", True)
    files = [f"{storage.faults}/a.png", f"https://{stranger}/ours/scans/a.png"]
    assert reader.post({"images": files})[1]["error"]["param"] == "images[1]"
    assert storage.stranger.seen == storage.faulty.seen[before:] == []


@pytest.mark.parametrize("name", ["redirect", "late-redirect"])
def test_a_redirect_is_not_followed(reader, storage, name):
    status, code, message = refusal(reader, f"{storage.faults}/{name}")
    assert (status, code, "redirect" in message) == (400, "unsupported", True)
    assert storage.stranger.seen == []


def test_an_oversized_blob_is_refused_before_its_download(reader, storage):
    for url in f"{storage.scans}/over", f"{storage.faults}/huge":
        assert refusal(reader, url)[:2] == (413, "too_large")
    assert [method for method, name, _ in storage.faulty.seen if name == "huge"] == ["HEAD"]
    error = reader.post({"images": [f"{storage.scans}/big.bmp"] * 2})[1]["error"]
    assert (error["code"], error["param"]) == ("too_large", "images[1]")


def test_stalled_and_failing_blobs_end_and_disturb_nobody(reader, storage):
    cases = [
        ("silent", 700, "deadline_too_short", "timed out"),
        ("stalled", 700, "deadline_too_short", "timed out"),
        ("dripping", 2000, "deadline_too_short", "timed out"),
        ("silent", 50_000, "internal_error", "timed out"),
        ("stalled", 50_000, "internal_error", "timed out"),
        ("cut-short", 50_000, "internal_error", "could not be fetched"),
        ("busy", 50_000, "internal_error", "busy"),
        ("overwritten", 50_000, "internal_error", "overwritten"),
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        replies = [
            pool.submit(refusal, reader, f"{storage.faults}/{name}?{sas()}", deadline_ms=deadline)
            for name, deadline, *_ in cases
        ]
        answer(reader.post(ASK | {"image": f"{storage.scans}/a.png"}))
    for (name, _, code, words), reply in zip(cases, replies, strict=True):
        assert (name, reply.result()[1]) == (name, code)
        assert words in reply.result()[2]


def test_each_failure_has_its_own_message(reader, storage):
    cut = re.sub("%.?$", "", sas()[:-8])  # half of an escape would get Azurite's 500
    for url, words in {
        f"{storage.scans}/A.png": "does not exist",
        f"{storage.url}/ours/absent/a.png": "does not exist",
        f"{storage.scans}/": "names no blob",
        f"{storage.scans}/empty": "empty blob",
        f"{storage.scans}/a.png?{sas(hours=-1)}": "SAS that Blob Storage refused",
        f"{storage.scans}/a.png?{sas(permission='w')}": "SAS that Blob Storage refused",
        f"{storage.scans}/a.png?{cut}": "SAS that Blob Storage refused",
        f"{storage.faults}/no-role": "Storage Blob Data Reader",
        f"{storage.faults}/firewall": "behind a firewall",
    }.items():
        status, code, message = refusal(reader, url)
        assert (status, code, words in message) == (400, "invalid_request", True), message


def test_a_sas_goes_without_the_identity_and_reaches_no_log_or_error(reader, storage):
    token, lines = sas(), len(reader.request_lines())
    urls = [f"{storage.scans}/{name}" for name in ("a.png", "absent", "over", "packed.png")]
    urls += [f"{storage.faults}/no-role", f"{storage.faults}/redirect", storage.stranger.url]
    before = len(storage.faulty.seen)
    replies = [reader.post(ASK | {"image": f"{url}?{token}"}) for url in urls]
    assert [status for status, _ in replies] == [200, 400, 413, 400, 400, 400, 400]
    sent = {seen for seen in storage.faulty.seen[before:] if seen[1] in ("no-role", "redirect")}
    assert sent == {("HEAD", "no-role", False), ("HEAD", "redirect", False)}
    wait_for(lambda: len(reader.request_lines()) >= lines + len(urls))
    written = unquote(reader.log() + str(replies))
    assert "Starting new HTTPS connection" in written  # so the libraries' logs are there
    assert unquote(token.partition("sig=")[2]) not in written


def test_memory_is_reserved_before_the_download(fetch, storage):
    with pytest.raises(RequestError, match="may need 9 MB"):
        fetch(f"{storage.faults}/large", memory=6 * MB)
    assert [method for method, name, _ in storage.faulty.seen if name == "large"] == ["HEAD"]
    assert fetch(f"{storage.scans}/big.bmp?{sas()}") == (BMP, len(BMP))
    assert gzip.decompress(fetch(f"{storage.scans}/packed.png?{sas()}")[0]) == PNG


def test_a_snapshot_is_read_as_it_was(reader, storage):
    blob = storage.container.upload_blob("changing", PNG)
    snapshot = blob.create_snapshot()["snapshot"]
    blob.upload_blob(b"no picture", overwrite=True)
    answer(reader.post(ASK | {"image": f"{storage.scans}/changing?snapshot={snapshot}"}))
    assert refusal(reader, f"{storage.scans}/changing")[1] == "invalid_image"


@pytest.mark.parametrize("form", ['{{"image": "{}"}}', "image={}"], ids=["json", "form"])
def test_a_signature_with_a_bare_plus_is_sent_whole(fetch, storage, form):
    """In a form, only the URL's ampersands are escaped, so the plus arrives as a space."""
    token = next(token for hours in range(1, 200) if "+" in (token := unquote(sas(hours))))
    url = f"{storage.scans}/a.png?{token}"
    body = form.format(url.replace("&", "%26") if form == "image={}" else url)
    assert fetch(parse_body(body.encode(), "", b"", Settings())["image"])[0] == PNG


def test_with_no_identity_a_private_blob_asks_for_a_sas(fetch, storage):
    with pytest.raises(RequestError, match="no managed identity"):
        fetch(f"{storage.scans}/a.png")


def test_a_download_ends_when_its_caller_goes(fetch, storage):
    with pytest.raises(ClientGone):
        fetch(f"{storage.faults}/dripping", gone=lambda: True)


def test_an_identity_is_made_only_where_azure_ml_provides_one(monkeypatch):
    monkeypatch.setattr(blob_storage, "ManagedIdentityCredential", made := mock.Mock())
    monkeypatch.setenv("MSI_ENDPOINT", "set")
    monkeypatch.delenv("MSI_SECRET", raising=False)
    assert blob_storage.managed_identity("id") is None
    monkeypatch.setenv("MSI_SECRET", "set")
    assert blob_storage.managed_identity("id") is made.return_value
    made.assert_called_once_with(client_id="id")


def test_no_edit_of_a_url_passes_and_leaves_the_listed_container():
    """Only text is judged: by us, and by the parser that would send the request."""
    listed, rng, passed = listed_prefixes("ours.blob.example/scans"), random.Random(0), 0
    pieces = [
        *"./\\@:#?%-\t\n s\u017f\u3002\ud800",
        "..",
        "/..",
        "%2e",
        "%2F",
        "%25",
        ":443",
        ".example",
    ]
    for _ in range(5000):
        text = "https://ours.blob.example/scans/a/b.png?sig=1"
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 2) :]
        if (url := BlobUrl.parse(text)) and url.is_in(listed):
            passed += 1
            assert urlsplit(text).hostname == "ours.blob.example"
            sent = requests.Request("GET", url.address).prepare().url
            assert sent.startswith("https://ours.blob.example/scans/")
    assert 500 < passed < 4000


def test_accounts_are_listed_as_people_write_them(monkeypatch):
    monkeypatch.setenv(
        "VLSCORE_BLOB_ACCOUNTS", '["Ours", "https://B.example:443/scans"]; c.example,'
    )
    assert load_settings().blob_accounts == (
        "https://ours.blob.core.windows.net/",
        "https://b.example/scans/",
        "https://c.example/",
    )
    for wrong in (
        "*",
        "*.example",
        "http://a.example",
        "a.example/c?sig=SECRET",
        "AccountKey=SECRET",
    ):
        with pytest.raises(StartupError, match="BLOB_ACCOUNTS should list") as error:
            load_settings(blob_accounts=wrong)
        assert "SECRET" not in str(error.value)
