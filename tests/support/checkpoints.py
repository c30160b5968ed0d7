"""Tiny seeded checkpoints of each family's true architecture, saved as any user's model is."""

import json
from collections import OrderedDict

import torch
import transformers as hf
from torch import nn

from . import qwen_files

WORDS = 3000  # of Qwen's vocabulary
SIZE = WORDS + 72  # as in Qwen's own, the last few logits stand for no token
TEXT = {
    "vocab_size": SIZE,
    "hidden_size": 96,  # a group and a half, so that padding is tested
    "intermediate_size": 200,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,  # gentler weights hide faults
}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
ONEVISION_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }} "
    "{% for p in m.content if p.type == 'image' %}<image>{% endfor %}"
    "{% for p in m.content if p.type == 'text' %}{{ '\\n' + p.text }}{% endfor %}"
    "<|im_end|>{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)
# Ours: R-4B's own template was not to be had.
R4B_TEMPLATE = ONEVISION_TEMPLATE + (
    "{% if thinking_mode == 'long' %}{{ '<think>\\n' }}"
    "{% elif thinking_mode == 'short' %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
)
GRANITE_TEMPLATE = (
    "{% for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>"
    "{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}"
    "{{ '<|end_of_text|>\\n' }}{% endfor %}<|start_of_role|>assistant<|end_of_role|>"
)


def rope(sections, **more):
    return {"rope_type": "default", "rope_theta": 5e6, "mrope_section": sections, **more}


def qwen_ids(tokenizer):
    names = {"image": "image_pad", "video": "video_pad"} | {
        n: n for n in ("vision_start", "vision_end")
    }
    return {
        f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>")
        for key, name in names.items()
    }


def qwen3_processor(tokenizer, template):
    shape = {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2, **HALVES}
    images = hf.Qwen2VLImageProcessor(size={"shortest_edge": 65536, "longest_edge": 2**24}, **shape)
    videos = hf.Qwen3VLVideoProcessor(
        size={"shortest_edge": 4096, "longest_edge": 25165824}, **shape
    )
    return hf.Qwen3VLProcessor(images, tokenizer, videos, chat_template=template)


def qwen3(kind="Qwen3VL", template=None, deepstack=(0, 1, 2), tied=True, vision=(), **text):
    tokenizer = qwen_files.tokenizer(WORDS)
    vision = {"hidden_size": 72, "initializer_range": 0.2, **dict(vision)}
    vision |= {"depth": 4, "intermediate_size": 136, "num_heads": 2}
    vision |= {"out_hidden_size": 96, "num_position_embeddings": 64}
    text = (
        TEXT
        | {"head_dim": 128, "rope_parameters": rope([24, 20, 20], mrope_interleaved=True)}
        | text
    )
    config = getattr(hf, f"{kind}Config")(
        text_config=text,
        vision_config=vision | {"deepstack_visual_indexes": list(deepstack)},
        tie_word_embeddings=tied,
        **qwen_ids(tokenizer),
    )
    model = getattr(hf, f"{kind}ForConditionalGeneration")(config)
    return model, qwen3_processor(tokenizer, template or qwen_files.chat_template("qwen3_vl"))


def qwen3_thinking():
    opener = "{{- '<|im_start|>assistant\\n' }}"
    before, _, after = qwen_files.chat_template("qwen3_vl").rpartition(opener)
    # Heads of 64, as the 2B has, attend in int8. The other checkpoints' odd size takes int16.
    vision = {"hidden_size": 128, "initializer_range": 0.15}
    return qwen3(template=before + opener + "{{- '<think>\\n' }}" + after, vision=vision)


def qwen3_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
    return qwen3("Qwen3VLMoe", tied=False, **experts)


def qwen35():
    linear = {"linear_key_head_dim": 16, "linear_value_head_dim": 16}
    linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "head_dim": 256}
    partial = rope([11, 11, 10], mrope_interleaved=True, partial_rotary_factor=0.25)
    template = qwen_files.chat_template("qwen3_5_nothink")
    return qwen3("Qwen3_5", template, (), rope_parameters=partial, **linear)


def qwen2(kind="Qwen2VL", vision=None):
    tokenizer = qwen_files.tokenizer(WORDS, plain=qwen_files.PLAIN[:8] if vision else ())
    vision = vision or {"embed_dim": 80, "hidden_size": 96, "mlp_ratio": 2}
    config = getattr(hf, f"{kind}Config")(
        text_config=TEXT
        | {"rope_parameters": rope([4, 4, 4]), "bos_token_id": None, "eos_token_id": None},
        vision_config=vision | {"depth": 2, "num_heads": 2, "initializer_range": 0.2},
        tie_word_embeddings=True,
        **qwen_ids(tokenizer),
    )
    size = {"shortest_edge": 3136, "longest_edge": 12845056}
    processor = getattr(hf, f"{kind}Processor")(
        hf.Qwen2VLImageProcessor(size=size),
        tokenizer,
        hf.Qwen2VLVideoProcessor(size=size),
        chat_template=qwen_files.chat_template("qwen2_5_vl"),
    )
    return getattr(hf, f"{kind}ForConditionalGeneration")(config), processor


def qwen25():
    vision = {"hidden_size": 80, "intermediate_size": 108, "out_hidden_size": 96}
    return qwen2("Qwen2_5_VL", vision | {"fullatt_block_indexes": [1], "tokens_per_second": 2})


def gemma4(**text):
    names = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>"}
    names |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
    others = (
        "<|video|> <|turn> <turn|> <|channel> <channel|> <|think|> <|tool> <tool|> <|tool_call>"
    )
    others += ' <tool_call|> <|tool_response> <tool_response|> <|"|>'
    tokenizer = qwen_files.tokenizer(
        WORDS,
        ["<pad>", "<eos>", "<bos>", *names.values(), *others.split()],
        (),
        eos="<eos>",
        bos_token="<bos>",
        extra_special_tokens={f"{name}_token": token for name, token in names.items()},
    )
    text = TEXT | text | {"head_dim": 32, "global_head_dim": 64, "sliding_window": 48}
    text |= {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
    text |= {"hidden_size_per_layer_input": 16, "vocab_size_per_layer_input": SIZE}
    vision = {"hidden_size": 48, "intermediate_size": 72, "num_hidden_layers": 2, "head_dim": 24}
    vision |= {"num_attention_heads": 2, "num_key_value_heads": 2, "use_clipped_linears": True}
    tokens = names | {"video": "<|video|>"}
    config = hf.Gemma4Config(
        text_config=text | {"final_logit_softcapping": 30.0, "pad_token_id": WORDS},
        vision_config=vision | {"position_embedding_size": 1024, "initializer_range": 0.2},
        **{
            f"{n}_token_id": tokenizer.convert_tokens_to_ids(tokens[n])
            for n in ("image", "video", "audio", "boi", "eoi")
        },
    )
    processor = hf.Gemma4Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(),
        tokenizer,
        hf.Gemma4VideoProcessor(),
        chat_template=qwen_files.chat_template("gemma4_v5"),
    )
    return hf.Gemma4ForConditionalGeneration(config), processor


def siglip(image_size, patch_size):
    shape = {"hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 2}
    return shape | {"num_attention_heads": 2, "image_size": image_size, "patch_size": patch_size}


def onevision(text_type="qwen2", template=ONEVISION_TEMPLATE, ratio="anyres_max_9"):
    tokenizer = qwen_files.tokenizer(WORDS, [*qwen_files.SPECIAL[:3], "<image>", "<video>"])
    pinpoints = [[56 * down, 56 * across] for down in range(1, 7) for across in range(1, 7)]
    config = hf.LlavaOnevisionConfig(
        text_config=TEXT | {"model_type": text_type},
        vision_config=siglip(56, 14)
        | {"model_type": "siglip_vision_model", "vision_use_head": False},
        image_token_index=WORDS + 3,
        video_token_index=WORDS + 4,
        image_grid_pinpoints=pinpoints,
        vision_aspect_ratio=ratio,
    )
    size = {"height": 56, "width": 56}
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=pinpoints, **HALVES),
        tokenizer,
        hf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=16,
        vision_feature_select_strategy="full",
        chat_template=template,
        vision_aspect_ratio=ratio,
    )
    return hf.LlavaOnevisionForConditionalGeneration(config), processor


def r4b():
    model, processor = onevision("qwen3", R4B_TEMPLATE, "anyres_max_999")
    stock = model.model.multi_modal_projector
    parts = {"pre_norm": nn.LayerNorm(72, eps=1e-6), **dict(stock.named_children())}
    model.model.multi_modal_projector = nn.Sequential(OrderedDict(parts))
    return model, processor


def as_published_r4b(folder):
    """Its files name classes that exist only in remote code, which is not here to be run."""
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "R", "architectures": ["RForConditionalGeneration"]}
    config |= {
        "vision_aspect_ratio": "anyres",
        "auto_map": {"AutoConfig": "configuration_r.RConfig"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    stored = json.loads((folder / "processor_config.json").read_text())
    images = stored["image_processor"] | {"image_processor_type": "RImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(images))
    remote = {
        "processor_class": "RProcessor",
        "auto_map": {"AutoProcessor": "processing_r.RProcessor"},
    }
    (folder / "processor_config.json").write_text(json.dumps(remote))


def smolvlm(kind="Idefics3", more=(), template=None, eos="<end_of_utterance>"):
    cells = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    special = [
        "<|im_start|>",
        "<image>",
        "<fake_token_around_image>",
        "<end_of_utterance>",
        "<global-img>",
    ]
    tokenizer = qwen_files.tokenizer(WORDS, [*special, *cells, *more], (), eos=eos)
    config = getattr(hf, f"{kind}Config")(
        text_config=TEXT | {"model_type": "llama"},
        vision_config=siglip(64, 8) | {"initializer_range": 0.2},
        image_token_id=WORDS + 1,
        pad_token_id=WORDS,
    )
    tile = {"longest_edge": 64}
    parts = [getattr(hf, f"{kind}ImageProcessor")(size={"longest_edge": 256}, max_image_size=tile)]
    parts.append(tokenizer)
    if kind == "SmolVLM":
        parts.append(hf.SmolVLMVideoProcessor(size=tile, max_image_size=tile, fps=1, num_frames=64))
    template = template or qwen_files.chat_template("smolvlm")
    processor = getattr(hf, f"{kind}Processor")(*parts, 16, template)
    return getattr(hf, f"{kind}ForConditionalGeneration")(config), processor


def granite_docling():
    tags = "<|start_of_role|> <|end_of_role|> <|end_of_text|> <doctag> </doctag> <text> </text>"
    tags += " <otsl> </otsl> <fcel> <ched> <ecel> <nl> <page_footer> </page_footer>"
    return smolvlm(more=tags.split(), template=GRANITE_TEMPLATE, eos="<|end_of_text|>")


FAMILIES = {
    "qwen3-vl": qwen3,
    "qwen3-vl-thinking": qwen3_thinking,
    "qwen3-vl-moe": qwen3_moe,
    "qwen3.5": qwen35,
    "qwen2-vl": qwen2,
    "qwen2.5-vl": qwen25,
    "gemma4": gemma4,
    "gemma4-bidirectional": lambda: gemma4(use_bidirectional_attention="vision"),
    "onevision": onevision,
    "r-4b": r4b,
    "smolvlm": smolvlm,
    "smolvlm2": lambda: smolvlm("SmolVLM"),
    "granite-docling": granite_docling,
}


@torch.no_grad()
def plant_slow_decays(model):
    """Seeded decays forget in a few tokens, which would hide a broken recurrent state."""
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            parameter[:] = torch.linspace(-8, -2, len(parameter))


@torch.no_grad()
def roughen(model):
    """Norms and biases start as ones and zeros, which would hide a dropped one.

    Trained models also have outlier channels, so each block's norms get one.
    """
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1 and ("norm" in name or name.endswith("bias")):
            parameter += 0.2 * torch.randn_like(parameter)
            if name.endswith(("layernorm.weight", "norm2.weight")):
                parameter[5] *= 8


def make(family, folder):
    """Save the checkpoint, and return the model and processor that it was saved from."""
    torch.manual_seed(0)
    model, processor = FAMILIES[family]()
    roughen(model.eval())
    plant_slow_decays(model)
    model.generation_config = hf.GenerationConfig(
        eos_token_id=processor.tokenizer.eos_token_id, pad_token_id=processor.tokenizer.pad_token_id
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if family == "r-4b":
        as_published_r4b(folder)
    return model, processor
