"""Labels that begin alike, and how much of the model's probability the labels get."""

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from ..support import oracle
from ..support.pictures import b64


def card(text):
    image = Image.new("RGB", (384, 384), "white")
    ImageDraw.Draw(image).text((192, 192), text, "black", ImageFont.load_default(120), "mm")
    return b64(image)


@torch.no_grad()
def test_a_point_ends_a_number_only_if_the_answer_ends_there(scorers, tiny):
    (_, model, processor), labels = tiny(), ["1", "1.5"]
    encode, text = processor.tokenizer.encode, "Which?\nAnswer with exactly one of these labels: "
    endings = encode("<|im_end|><|endoftext|>") + encode("\n") + encode(".\n")

    def probability(answer):
        prompt = oracle.inputs_for(processor, [], f"{text}1, 1.5.").input_ids[0].tolist()
        ids = encode(answer)
        rows = model(torch.tensor([prompt + ids])).logits[0, -len(ids) - 1 :].double().softmax(-1)
        return float(rows[range(len(ids)), ids].prod() * rows[-1, endings].sum())

    mass = [sum(probability(a + n + b) for a in ("", " ") for b in ("", ".")) for n in labels]
    reply = scorers(precision="float32")(prompt="Which?", labels=labels)
    assert reply["label_mass"] == pytest.approx(sum(mass), rel=5e-3, abs=0)
    assert reply["probabilities"]["1.5"] == pytest.approx(mass[1] / sum(mass), rel=5e-3, abs=0)


def test_a_trained_model_can_answer_1_point_5(trained_server):
    body = {"image": card("1.5"), "prompt": "What number is this?", "labels": ["1", "1.5", "2"]}
    _, reply = trained_server.post(body | {"max_image_tokens": 64})
    assert reply["probabilities"]["1.5"] > 0.9
    assert 0.8 < reply["label_mass"] <= 1
