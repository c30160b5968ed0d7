"""Do wrong fields get lower confidence? SmolVLM-256M's real weights, on drawn invoices."""

import random
from statistics import mean

from PIL import ImageFilter

from tests.support.pictures import b64, invoice
from tests.support.server import Server

from .checkpoint import WORK

INVOICES, BLURS = 12, (0, 4, 5.5, 7)
SCHEMA = {
    "type": "object",
    "properties": {
        "invoice_number": {"type": "string", "pattern": "^[0-9]{1,8}$"},
        "total": {"type": "string", "pattern": r"^[0-9]{1,5}\.[0-9]{2}$"},
    },
    "required": ["invoice_number", "total"],
}

if __name__ == "__main__":
    draw, scores = random.Random(0), {True: [], False: []}
    WORK.mkdir(exist_ok=True)
    with Server(WORK, VLSCORE_MODEL="HuggingFaceTB/SmolVLM-256M-Instruct") as server:
        for _ in range(INVOICES):
            truth = {
                "invoice_number": str(draw.randint(10_000, 99_999)),
                "total": f"{draw.uniform(10, 999):.2f}",
            }
            for blur in BLURS:
                picture = invoice(*truth.values()).filter(ImageFilter.GaussianBlur(blur))
                body = {
                    "image": b64(picture),
                    "prompt": "What are the invoice number and the total?",
                }
                _, reply = server.post(body | {"schema": SCHEMA, "max_image_tokens": 64})
                for key, value in reply["data"].items():
                    scores[value == truth[key]].append(reply["confidence"][f"/{key}"])
    right, wrong = scores[True], scores[False]
    print(f"{len(right)} right fields, mean confidence {mean(right):.3f}")
    print(f"{len(wrong)} wrong fields, mean confidence {mean(wrong):.3f}")
    print(f"right outscores wrong in {mean(r > w for r in right for w in wrong):.1%} of pairs")
