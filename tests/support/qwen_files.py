"""Qwen's true vocabulary and the true chat templates, from the wheels that ship them."""

import base64
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from tokenizers import AddedToken
from transformers import Qwen2Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from vlscore.engine.grammar import Grammars

SPECIAL = [
    f"<|{name}|>"
    for name in (
        "endoftext im_start im_end object_ref_start object_ref_end box_start box_end quad_start "
        "quad_end vision_start vision_end vision_pad image_pad video_pad"
    ).split()
]
PLAIN = (
    "<tool_call> </tool_call> <|fim_prefix|> <|fim_middle|> <|fim_suffix|> <|fim_pad|> "
    "<|repo_name|> <|file_sep|> <tool_response> </tool_response> <think> </think>"
).split()


def shipped(package, path):
    return Path(distribution(package).locate_file(path)).read_text()


def chat_template(name):
    return shipped("trl", f"trl/chat_templates/{name}.jinja")


def last_merge(token, ranks):
    """The two pieces that byte-pair encoding joins last to make `token`."""
    pieces = [bytes([byte]) for byte in token]
    while len(pieces) > 2:
        _, at = min((ranks.get(pieces[n] + pieces[n + 1], 1e9), n) for n in range(len(pieces) - 1))
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces


@cache
def vocabulary(size):
    """The first `size` tokens, which are a whole vocabulary in themselves, and their merges."""
    lines = shipped("dashscope", "dashscope/resources/qwen.tiktoken").splitlines()[:size]
    ranks = {base64.b64decode(line.split()[0]): rank for rank, line in enumerate(lines)}
    letters = bytes_to_unicode()

    def spell(token):
        return "".join(letters[byte] for byte in token)

    merges = [tuple(map(spell, last_merge(token, ranks))) for token in ranks if len(token) > 1]
    return {spell(token): rank for token, rank in ranks.items()}, merges


def tokenizer(size=None, special=SPECIAL, plain=PLAIN, eos="<|im_end|>", **names):
    """At full size, with the default tokens, it is Qwen3-VL's own."""
    vocab, merges = vocabulary(size)
    vocab = vocab | {token: len(vocab) + n for n, token in enumerate([*special, *plain])}
    made = Qwen2Tokenizer(
        vocab, merges, unk_token=None, eos_token=eos, pad_token=special[0], **names
    )
    made.add_tokens([AddedToken(token, special=True, normalized=False) for token in special], True)
    made.add_tokens([AddedToken(token, normalized=False) for token in plain])
    return made


@cache
def whole_tokenizer():
    return tokenizer()


@cache
def whole_grammars():
    whole = whole_tokenizer()
    return Grammars(whole, len(whole), [whole.eos_token_id])
