"""A request as curl and as Python. They name the key's variable, and never hold the key."""

import json
import pprint
import shlex
from typing import Any

from plugins import DEFAULT_MODEL

from ..batch.driver import is_by_page
from ..contract.request import Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest

_LOCAL_URL = "http://127.0.0.1:5001/score"
_PYTHON = """\
import base64
{imports}from pathlib import Path

import requests

request = {request}
request[{field!r}] = base64.b64encode(Path({name!r}).read_bytes()).decode()


def send(request):
    response = requests.post({url!r}, json=request, {headers}timeout=185)
    if not response.ok:
        raise SystemExit(response.text)
    return response.json()


"""
_ONCE = "print(send(request))\n"
_EVERY_PAGE = """\
while True:
    reply = send(request)
    for page in reply["pages"]:
        print(page)
    if not reply["next_pages"]:
        break
    request["pages"] = reply["next_pages"]
"""


def _fields(request: ScoringRequest) -> dict[str, Any]:
    fields = request.model_dump(by_alias=True, exclude_defaults=True)
    if request.labels and not any(request.labels.values()):
        fields["labels"] = list(request.labels)
    return fields


def _serving(url: str | None, settings: Settings) -> str:
    """For a local model, a comment with the command that serves that same model."""
    if url:
        return ""
    words = ["vlscore", "serve", "--model", settings.model or DEFAULT_MODEL]
    if settings.adapter:
        words += ["--adapter", str(settings.adapter)]
    return f"# Start the service first, with: {shlex.join(words)}\n"


def as_curl(request: ScoringRequest, upload: Upload, url: str | None, settings: Settings) -> str:
    has_key = bool(url and settings.key)
    name = upload.param.replace("\\", "\\\\").replace('"', '\\"')  # curl has quoting of its own
    lines = [f"curl -s {shlex.quote(url or _LOCAL_URL)}"]
    lines += ['-H "Authorization: Bearer $VLSCORE_KEY"'] * has_key
    lines.append("-F " + shlex.quote(f'{"video" if upload.is_video else "file"}=@"{name}"'))
    for field, value in _fields(request).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"--form-string {shlex.quote(f'{field}={text}')}")
    more = "\n# If the reply has next_pages, send it again with that as pages."
    return _serving(url, settings) + " \\\n  ".join(lines) + more * is_by_page(request) + "\n"


def as_python(request: ScoringRequest, upload: Upload, url: str | None, settings: Settings) -> str:
    has_key = bool(url and settings.key)
    start = _PYTHON.format(
        imports="import os\n" * has_key,
        request=pprint.pformat(_fields(request), sort_dicts=False),
        field="video" if upload.is_video else "file",
        name=upload.param,
        url=url or _LOCAL_URL,
        headers='headers={"Authorization": "Bearer " + os.environ["VLSCORE_KEY"]}, ' * has_key,
    )
    return _serving(url, settings) + start + (_EVERY_PAGE if is_by_page(request) else _ONCE)
