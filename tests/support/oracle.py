"""What stock transformers gives for a conversation."""

import numpy as np
import torch


def conversation(pictures, text):
    parts = [{"type": "image"} for _ in pictures]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def inputs_for(processor, pictures, text, **options):
    rendered = processor.apply_chat_template(
        conversation(pictures, text), add_generation_prompt=True
    )
    images = [list(pictures)] if pictures else None
    inputs = processor(
        text=[rendered], images=images, return_tensors="pt", add_special_tokens=False, **options
    )
    inputs.pop("num_soft_tokens_per_image", None)
    return inputs


@torch.no_grad()
def greedy(model, processor, inputs, count, **options):
    """The new tokens, with no stop token, and each one's logprobs. Like us, it bans picture ids."""
    banned = [
        getattr(model.config, f"{kind}_token_id", None) for kind in ("image", "video", "audio")
    ]
    out = model.generate(
        **inputs,
        max_new_tokens=count,
        do_sample=False,
        suppress_tokens=[token for token in banned if token is not None],
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    tokens = out.sequences[0, inputs["input_ids"].shape[1] :].tolist()
    tokens = [token for token in tokens if token != processor.tokenizer.eos_token_id]
    return tokens, torch.cat(out.logits).log_softmax(-1).numpy()[: len(tokens)]


def mean_kl(reference, other):
    return float((np.exp(reference) * (reference - other)).sum(-1).mean())
