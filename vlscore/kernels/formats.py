"""The matrix formats and encoder attentions by name. Each is compiled on first use."""

from .attention.encoder import INT8_ATTENTION, INT8_ATTENTION_RUN16, Int8Attention
from .matmul import Format
from .rotated import W4A8, W4A8_RUN64, W8A8, W8A8_RUN8, W8A8_RUN16
from .w8a16 import W8A16

Compilable = Format | Int8Attention
FORMATS = (W8A16, W8A8, W8A8_RUN8, W8A8_RUN16, W4A8, W4A8_RUN64)
ATTENTIONS = (INT8_ATTENTION, INT8_ATTENTION_RUN16)
BY_NAME: dict[str, Compilable] = {each.name: each for each in (*FORMATS, *ATTENTIONS)}
