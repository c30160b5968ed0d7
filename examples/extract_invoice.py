"""Read an invoice's fields, and say which need a person's eye.

python examples/extract_invoice.py http://127.0.0.1:5001/score examples/invoice.png
"""

import base64
import datetime
import json
import os
import sys
import urllib.request
from pathlib import Path

from pydantic import BaseModel

REVIEW_BELOW = 0.5  # a score, not a probability: choose it with `vlscore eval`


class Invoice(BaseModel):
    invoice_number: str
    date: datetime.date  # however it is printed
    total: float


def main(url: str, file: str) -> None:
    body = {
        "image": base64.b64encode(Path(file).read_bytes()).decode(),
        "schema": Invoice.model_json_schema(),
        "locale": "en-GB",
        "max_image_tokens": 320,
    }
    headers = {"Authorization": f"Bearer {os.environ.get('ENDPOINT_KEY', 'none')}"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    reply = json.load(urllib.request.urlopen(request, timeout=180))
    if reply["data"] is None:
        sys.exit(reply["warnings"][-1]["message"])
    print(Invoice.model_validate(reply["data"]).model_dump_json())
    for pointer, score in reply["confidence"].items():
        print(f"{pointer}: {score:.2f}", "(review)" if score < REVIEW_BELOW else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
