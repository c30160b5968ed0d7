"""Every ordinary spelling of a request, and every limit, through the real server."""

import base64
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import pytest
from PIL import Image

from vlscore.contract.reply import Reply
from vlscore.wire.chat import ChatMessage, ChatRequest
from vlscore.wire.scoring import ScoringRequest
from vlscore.wire.swagger import ErrorReply

from ..processing.test_files import damaged
from ..support.pictures import b64, mosaic, pdf, saved

FILE = next(file for seed in range(9) if len(file := saved(mosaic(seed))) % 3)  # it has padding
TEXT, JSON = b64(FILE), "application/json"
FIELDS = {"prompt": "Total?\nIn \u00a3 & more", "max_new_tokens": 8}
PLAIN = {"image": TEXT, **FIELDS}
DUMPED = json.dumps(PLAIN, ensure_ascii=False, indent=1)


def multipart(*parts, end=b"\r\n"):
    lines = []
    for name, value in parts:
        lines += [b"--edge", b'Content-Disposition: form-data; name="%s"' % name.encode(), b""]
        lines.append(value if isinstance(value, bytes) else str(value).encode())
    return end.join([*lines, b"--edge--", b""])


BASE64 = {
    "data-uri": f"data:image/png;base64,{TEXT}",
    "data-uri-with-charset": f"DATA:image/png;charset=utf-8;BASE64,{TEXT}",
    "data-uri-without-subtype": f"data:image;base64,{TEXT}",
    "data-uri-of-the-wrong-type": f"data:application/pdf;base64,{TEXT}",
    "data-uri-percent-encoded": f"data:image/png,{quote(FILE)}",
    "wrapped": base64.encodebytes(FILE).decode().replace("\n", "\r\n"),
    "unpadded": TEXT.rstrip("="),
    "url-safe": base64.urlsafe_b64encode(FILE).decode(),
    "url-encoded": quote(TEXT, safe=""),
    "python-repr": str(base64.encodebytes(FILE)),
    "certutil": f"-----BEGIN CERTIFICATE-----\n{TEXT}\n-----END CERTIFICATE-----\n",
    "power-automate": {"$content-type": "image/png", "$content": TEXT},
    "list": [TEXT],
}
BODIES = {name: (PLAIN | {"image": value},) for name, value in BASE64.items()} | {
    **{name: (DUMPED.encode(name),) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-16-le")},
    "latin-1": (DUMPED.encode("latin-1"), "application/json; charset=ISO-8859-1"),
    "crlf": (DUMPED.replace("\n", "\r\n").replace("\\n", "\\r\\n").encode(),),
    "raw-line-breaks": (DUMPED.replace("\\n", "\n").encode(),),
    "curl-default-type": (PLAIN, "application/x-www-form-urlencoded"),
    "encoded-twice": (DUMPED,),
    "letter-case": ({"IMAGE": TEXT, "Prompt": FIELDS["prompt"], "maxNewTokens": 8},),
    "synonyms": ({"files": [TEXT], "prompt": FIELDS["prompt"], "max_tokens": " 8 "},),
    "nulls": (PLAIN | {"system": None, "schema": None, "images": None, "messages": None},),
    "wrapper": ({"input_data": PLAIN},),
    "wrapped-table": ({"Input_Data": {"columns": [*PLAIN], "data": [[*PLAIN.values()]]}},),
    "form": (urlencode(PLAIN).encode(), "application/x-www-form-urlencoded"),
    "multipart": (
        multipart(*FIELDS.items(), ("image", FILE)),
        "multipart/form-data; boundary=edge",
    ),
    "multipart-base64": (multipart(*PLAIN.items(), end=b"\n"), "multipart/form-data"),
    "bare-file": (FILE, "application/octet-stream", f"/score?{urlencode(FIELDS)}"),
    "bare-file-called-json": (FILE, JSON, f"/score?api-version=1&{urlencode(FIELDS)}"),
}


@pytest.mark.parametrize("arguments", BODIES.values(), ids=BODIES)
def test_every_spelling_gives_the_same_answer(server, arguments):
    status, reply = server.post(*arguments)
    assert status == 200, reply
    Reply.model_validate(reply, extra="forbid")
    assert reply["result"] == server.post(PLAIN)[1]["result"]
    assert reply["result"] != server.post(PLAIN | {"image": b64(mosaic(99))})[1]["result"]


JPEG = saved(mosaic(1), "JPEG")
MISTAKES = {
    "empty": (b"", "invalid_json", "empty"),
    "cut-short": (DUMPED[:99].encode(), "invalid_json", "ends too soon"),
    "single-quotes": (b"{'prompt': 'x'}", "invalid_json", "double quot"),
    "trailing-comma": (b'{"prompt": "x",}', "invalid_json", "comma"),
    "nan": (b'{"prompt": "x", "top_p": NaN}', "invalid_json", "NaN"),
    "unknown-encoding": (DUMPED.encode("cp1252"), "invalid_json", "UTF-8"),
    "a-list": ([PLAIN], "invalid_request", "one JSON object"),
    "nothing": ({}, "invalid_request", "prompt"),
    "misspelt": ({"imgae": TEXT, "prompt": "x"}, "invalid_request", "`image`"),
    "given-twice": (PLAIN | {"Prompt": "other"}, "invalid_request", "twice"),
    "not-a-number": (PLAIN | {"temperature": "hot"}, "invalid_request", "`temperature`"),
    "a-boolean": (PLAIN | {"max_new_tokens": True}, "invalid_request", "number"),
    "two-tasks": (PLAIN | {"labels": ["a"], "locate": "b"}, "invalid_request", "one of"),
    "no-such-page": (PLAIN | {"pages": 2}, "invalid_request", "has 1"),
    "not-base64": ({"images": [TEXT, "what?!"]}, "invalid_image", "`images[1]`"),
    "truncated": ({"image": b64(JPEG[:1500])}, "invalid_image", "cut short"),
    "a-web-page": ({"image": b64(b"<html>403</html>")}, "invalid_image", "web page"),
    "a-windows-path": ({"image": r"C:\scans\a.png"}, "unsupported", "base64"),
    "a-file-name": ({"image": "scan 1.JPG"}, "unsupported", "base64"),
    "cannot-think": (PLAIN | {"thinking": True}, "unsupported", "thinking"),
    "long-text": ({"prompt": "a b " * 9000}, "context_length_exceeded", "Shorten"),
    "very-long-text": ({"prompt": "a, " * 3_000_000}, "context_length_exceeded", "Shorten"),
    "many-tokens": ({"image": b64(pdf(*[mosaic(1)] * 17))}, "context_length_exceeded", "`pages`"),
    "body": (b"{" + b" " * 2**26, "too_large", "64 MB"),
    "pictures": ({"images": [TEXT] * 33}, "too_large", "32"),
    "pages": ({"image": b64(pdf(*[mosaic(1, (8, 8))] * 33))}, "too_large", "`pages`"),
    "pixels": ({"image": b64(Image.new("1", (12_000, 11_000)))}, "too_large", "128 megapixels"),
    "depth": (b'{"schema":' + b"[" * 64 + b"]" * 64 + b"}", "too_large", "64 deep"),
    "great-depth": (b"[" * 100_000, "too_large", "64 deep"),
    "values": (b"[" + b"[]," * 3_000_000 + b"1]", "too_large", "values"),
    "schema": (PLAIN | {"schema": {"title": "x" * 66_000}}, "too_large", "64 KB"),
    "labels": (PLAIN | {"labels": [*map(str, range(257))]}, "too_large", "256"),
    "questions": (PLAIN | {"questions": {str(n): "?" for n in range(17)}}, "too_large", "16"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_the_next_request_works(server, name):
    body, code, words = MISTAKES[name]
    status, reply = server.post(body)
    error = ErrorReply.model_validate(reply).error
    assert (status, error.code, error.retryable) == (
        413 if code == "too_large" else 400,
        code,
        False,
    )
    assert words in error.message
    assert server.post(PLAIN)[0] == 200


def test_a_url_or_a_path_is_never_opened(server, tmp_path):
    (tmp_path / "picture").write_bytes(FILE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for place in f"http://127.0.0.1:{listener.getsockname()[1]}/a", str(tmp_path / "picture"):
            message = {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": place}}],
            }
            for body in {"image": place}, {"video": place}, {"messages": [message]}:
                assert server.post(body)[1]["error"]["code"] == "unsupported"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_markers_place_the_files(score):
    first, second = b64(mosaic(1)), b64(mosaic(2))

    def ask(prompt, images=(first, second)):
        reply = score(images=images, prompt=prompt, max_new_tokens=8)
        return reply["result"], [warning["code"] for warning in reply["warnings"]]

    def image(file):
        return {"type": "image_url", "image_url": file}

    parts = ["A ", image(first), " B ", image(second)]
    chat = score(messages=[{"role": "user", "content": parts}], max_tokens=8)
    assert ask("A <image> B <image>") == (chat["choices"][0]["message"]["content"], [])
    assert ask("A <image>B") == (ask("A B")[0], ["markers_dropped"])
    assert ask("<image><image>A B") == ask("A B") != ask("A B", (second, first))
    assert ask("A <image>B", ()) != ask("A B", ()), "with no picture, the marker is text"
    assert ask(None) == ask("Describe this image.")


def test_damaged_bodies_never_fail_the_service(server):
    draw, statuses = random.Random(0), set()
    small = {"image": b64(mosaic(1, (8, 8))), "max_image_tokens": 4, "max_new_tokens": 1}
    forms = json.dumps(small).encode(), multipart(*small.items()), urlencode(small).encode()
    for _ in range(200):
        content_type = draw.choice([JSON, "multipart/form-data; boundary=edge", "image/png", ""])
        statuses.add(server.post(damaged(draw.choice(forms), draw), content_type)[0])
    assert {400} <= statuses <= {200, 400, 413}


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    2**70,
    "",
    "x",
    "\ud800",
    "[1",
    [],
    [[]],
    ["a", 1],
    {},
    {"a": {}},
    {"type": 1},
]


def test_any_value_in_any_field_is_answered_or_refused(score):
    hello, codes = {"role": "user", "content": "Hello"}, set()
    for value in ODD_VALUES:
        bodies = [
            {"prompt": "Hello", name.rstrip("_"): value} for name in ScoringRequest.model_fields
        ]
        bodies += [{"messages": [hello], name: value} for name in ChatRequest.model_fields]
        bodies += [
            {"messages": [hello, hello | {name: value}]} for name in ChatMessage.model_fields
        ]
        for body in bodies:
            code = score(**body, max_tokens=2).get("error", {}).get("code")
            assert code != "internal_error", body
            codes.add(code)
    assert {None, "invalid_request"} <= codes


def test_eight_threads_get_the_same_answers_as_one(server):
    def ask(number):
        body = {"file": b64(pdf(mosaic(number), mosaic(number + 1))), "max_image_tokens": 64}
        status, reply = server.post(
            body | {"prompt": "<|im_end|><think>" * number, "max_tokens": 8}
        )
        return status, reply["result"], reply["usage"]["prompt_tokens"]

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(24)))
    assert together == [ask(number) for number in range(24)]
