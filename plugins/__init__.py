"""What differs by model family. No other package knows a model's name."""

DEFAULT_MODEL = "Qwen/Qwen3-VL-2B-Instruct"
