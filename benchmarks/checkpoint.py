"""Seeded checkpoints of true size, and the pictures that they are timed on."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from safetensors.torch import save_file

from tests.support import checkpoints, qwen_files
from tests.support.pictures import b64, mosaic, saved

WORK = Path(".benchmarks").resolve()
PHOTO, PAGE = (640, 480), (896, 1152)


def _seeded(kind: str, template: str, count: int, folder: Path, **parts: dict[str, Any]) -> Path:
    """Save random weights for transformers' class of that `kind`, which has `count` parameters."""
    if (folder / "model.safetensors").exists():
        return folder
    tokenizer, architecture = qwen_files.tokenizer(), f"{kind}ForConditionalGeneration"
    config = getattr(transformers, f"{kind}Config")(
        architectures=[architecture],
        text_config=parts["text"] | {"eos_token_id": tokenizer.eos_token_id},
        vision_config=parts["vision"],
        tie_word_embeddings=True,
        **checkpoints.qwen_ids(tokenizer),
    )
    with torch.device("meta"):
        shapes = dict(getattr(transformers, architecture)(config).named_parameters())
    assert sum(tensor.numel() for tensor in shapes.values()) == count
    torch.manual_seed(0)
    tensors = {
        name: (torch.randn(meta.shape) * 0.02 + ("norm" in name and "weight" in name)).bfloat16()
        for name, meta in shapes.items()
    }
    config.save_pretrained(folder)
    processor = checkpoints.qwen3_processor(tokenizer, qwen_files.chat_template(template))
    processor.save_pretrained(folder)
    processor.image_processor.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def qwen3_vl_2b() -> Path:
    text = {"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "head_dim": 128}
    text |= {"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8}
    text |= {"rope_parameters": checkpoints.rope([24, 20, 20], mrope_interleaved=True)}
    vision = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16}
    vision |= {"out_hidden_size": 2048, "deepstack_visual_indexes": [5, 11, 17]}
    folder = WORK / "Qwen3-VL-2B-seeded"
    return _seeded("Qwen3VL", "qwen3_vl", 2_127_532_032, folder, text=text, vision=vision)


def qwen3_5_0_8b() -> Path:
    """It has Qwen3-VL's vocabulary, in the first rows of its own larger table."""
    rope = checkpoints.rope([11, 11, 10], mrope_interleaved=True, partial_rotary_factor=0.25)
    text = {"vocab_size": 248320, "hidden_size": 1024, "intermediate_size": 3584, "head_dim": 256}
    text |= {"num_hidden_layers": 24, "num_attention_heads": 8, "num_key_value_heads": 2}
    text |= {"linear_num_key_heads": 16, "linear_num_value_heads": 16, "rope_parameters": rope}
    vision = {"depth": 12, "hidden_size": 768, "intermediate_size": 3072, "num_heads": 12}
    vision |= {"out_hidden_size": 1024}
    folder = WORK / "Qwen3.5-0.8B-seeded"
    return _seeded("Qwen3_5", "qwen3_5_nothink", 852_985_920, folder, text=text, vision=vision)


DEFAULT_MODEL = "Qwen3-VL-2B"
MODELS: dict[str, Callable[[], Path]] = {DEFAULT_MODEL: qwen3_vl_2b, "Qwen3.5-0.8B": qwen3_5_0_8b}


def photo(seed: int, size: tuple[int, int] = PHOTO) -> str:
    return b64(saved(mosaic(seed, size).filter(ImageFilter.GaussianBlur(12)), "JPEG"))


def page(seed: int) -> str:
    image, draw = Image.new("RGB", PAGE, "white"), random.Random(seed)
    for top in range(40, PAGE[1] - 40, 28):
        line = "   ".join(f"{draw.uniform(0, 9999):.2f}" for _ in range(8))
        ImageDraw.Draw(image).text((40, top), line, "black", ImageFont.load_default(20))
    return b64(image)
