"""Score a picture against a policy's labels, each on its own, from one reading of it.

python examples/moderate.py http://127.0.0.1:5001/score examples/invoice.png
"""

import base64
import json
import os
import sys
import urllib.request
from pathlib import Path

POLICY = {
    "weapon": "a gun or a knife",
    "violence": "people fighting or injured",
    "document": "an invoice, a letter or a form",
}
FLAG_ABOVE = 0.5


def main(url: str, file: str) -> None:
    body = {
        "image": base64.b64encode(Path(file).read_bytes()).decode(),
        "labels": POLICY,
        "multi_label": True,
        "max_image_tokens": 256,
    }
    headers = {"Authorization": f"Bearer {os.environ.get('ENDPOINT_KEY', 'none')}"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    reply = json.load(urllib.request.urlopen(request, timeout=180))
    for label, probability in reply["probabilities"].items():
        print(f"{label}: {probability:.2f}", "(flagged)" if probability > FLAG_ABOVE else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
