"""The usual scoring script, for comparison: transformers' `generate` in float32."""

import base64
import io
import json
import os
from typing import Any

from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

model: Any
processor: Any


def init() -> None:
    global model, processor
    model = AutoModelForImageTextToText.from_pretrained(os.environ["MODEL"], dtype="float32")
    processor = AutoProcessor.from_pretrained(os.environ["MODEL"])


def run(body: str) -> dict[str, Any]:
    """It takes the same chat request as the others, and gives only the counts."""
    request, content = json.loads(body), []
    for part in request["messages"][0]["content"]:
        if part["type"] == "image_url":
            file = base64.b64decode(part["image_url"]["url"].partition(",")[2])
            part = {"type": "image", "image": Image.open(io.BytesIO(file))}
        content.append(part)
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    count, read = request["max_tokens"], inputs["input_ids"].shape[1]
    out = model.generate(**inputs, max_new_tokens=count, min_new_tokens=count, do_sample=False)
    return {"usage": {"prompt_tokens": read, "completion_tokens": out.shape[1] - read}}
