"""What differs by model family. No other package knows a model's name."""

from pkgutil import extend_path

DEFAULT_MODEL = "Qwen/Qwen3-VL-2B-Instruct"

# Once installed, this package would hide a user's own plain folder named `plugins`.
__path__ = extend_path(__path__, __name__)
