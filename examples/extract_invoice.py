"""Read an invoice with the `invoice` preset, and say what needs a person's eye.

python examples/extract_invoice.py http://127.0.0.1:5001/score examples/invoice.png [IMAGE_TOKENS]
"""

import base64
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

REVIEW_BELOW = 0.9  # a score, not a probability: choose it with `vlscore eval`


def ask(url: str, body: dict[str, Any]) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {os.environ.get('ENDPOINT_KEY', 'none')}"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        return json.load(urllib.request.urlopen(request, timeout=185))
    except urllib.error.HTTPError as error:
        text = error.read().decode(errors="replace")
        try:
            sys.exit(json.loads(text)["error"]["message"])
        except (ValueError, LookupError, TypeError):  # from Azure's front door, not the service
            sys.exit(f"{error}: {text}")
    except OSError as error:
        sys.exit(f"{url} did not answer: {error}")


def main(url: str, file: str, max_image_tokens: str = "1024") -> None:
    body = {
        "file": base64.b64encode(Path(file).read_bytes()).decode(),
        "preset": "invoice",
        "max_image_tokens": int(max_image_tokens),
    }
    reply = ask(url, body)
    for warning in reply["warnings"]:
        print("warning:", warning["message"], file=sys.stderr)
    if reply["data"] is None:
        sys.exit(1)
    print(json.dumps(reply["data"]))
    for pointer, score in reply["confidence"].items():
        source = reply["sources"].get(pointer)  # only a PDF has text to find it in
        where = f", printed as {source['text']!r} on page {source['page']}" if source else ""
        print(f"{pointer}: {score:.2f}{where}", "(review)" if score < REVIEW_BELOW else "")
    for check in reply["checks"]:
        print("passed:" if check["passed"] else "FAILED:", check["message"])


if __name__ == "__main__":
    main(*sys.argv[1:])
