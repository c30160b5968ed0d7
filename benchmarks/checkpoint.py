"""A seeded checkpoint of Qwen3-VL-2B's true size, and the pictures that it is timed on."""

import random
from pathlib import Path

import torch
import transformers
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from safetensors.torch import save_file

from tests.support import checkpoints, qwen_files
from tests.support.pictures import b64, mosaic, saved

WORK = Path(".benchmarks").absolute()
PHOTO, PAGE = (640, 480), (896, 1152)


def qwen3_vl_2b() -> Path:
    folder = WORK / "Qwen3-VL-2B-seeded"
    if (folder / "model.safetensors").exists():
        return folder
    tokenizer = qwen_files.tokenizer()
    text = {"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "head_dim": 128}
    text |= {"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}
    text |= {"rope_parameters": checkpoints.rope([24, 20, 20], mrope_interleaved=True)}
    vision = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16}
    config = transformers.Qwen3VLConfig(
        architectures=["Qwen3VLForConditionalGeneration"],
        text_config=text | {"eos_token_id": tokenizer.eos_token_id},
        vision_config=vision | {"out_hidden_size": 2048, "deepstack_visual_indexes": [5, 11, 17]},
        tie_word_embeddings=True,
        **checkpoints.qwen_ids(tokenizer),
    )
    with torch.device("meta"):
        shapes = dict(transformers.Qwen3VLForConditionalGeneration(config).named_parameters())
    assert sum(tensor.numel() for tensor in shapes.values()) == 2_127_532_032
    torch.manual_seed(0)
    tensors = {
        name: (torch.randn(meta.shape) * 0.02 + ("norm" in name and "weight" in name)).bfloat16()
        for name, meta in shapes.items()
    }
    config.save_pretrained(folder)
    processor = checkpoints.qwen3_processor(tokenizer, qwen_files.chat_template("qwen3_vl"))
    processor.save_pretrained(folder)
    processor.image_processor.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def photo(seed: int, size: tuple[int, int] = PHOTO) -> str:
    return b64(saved(mosaic(seed, size).filter(ImageFilter.GaussianBlur(12)), "JPEG"))


def page(seed: int) -> str:
    image, draw = Image.new("RGB", PAGE, "white"), random.Random(seed)
    for top in range(40, PAGE[1] - 40, 28):
        line = "   ".join(f"{draw.uniform(0, 9999):.2f}" for _ in range(8))
        ImageDraw.Draw(image).text((40, top), line, "black", ImageFont.load_default(20))
    return b64(image)
