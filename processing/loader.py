"""Transformers' processors and their parts, each loaded once.

The cache's key is the model, the revision and the load-time options. Options that a processor takes
on each call stay out of it, so they never cause a reload: `call_options` picks them out.
"""

import threading
from collections.abc import Hashable, Mapping
from typing import Any, get_type_hints

import transformers
from transformers import (
    BaseImageProcessor,
    BaseVideoProcessor,
    FeatureExtractionMixin,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)

from .errors import StartupError

_loaded: dict[Hashable, Any] = {}
_lock = threading.Lock()


def hashable(value: Any) -> tuple[type, Hashable]:
    """A key that is equal for equal options, however they are nested or ordered."""
    if isinstance(value, Mapping):
        return dict, frozenset((key, hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return list, tuple(map(hashable, value))
    return type(value), value  # or True and 1 would share an entry


def _call_time_names(part: Any) -> set[str]:
    """The names in a processor's typed kwargs, and in those of its parts."""
    names = set(getattr(getattr(part, "valid_kwargs", None), "__annotations__", ()))
    if isinstance(part, ProcessorMixin):
        for group, kwargs in get_type_hints(part.valid_processor_kwargs).items():
            names |= {group, *getattr(kwargs, "__annotations__", ())}
        for attribute in part.get_attributes():
            names |= _call_time_names(getattr(part, attribute, None))
    return names


def call_options(part: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `part` takes on each call."""
    names = _call_time_names(part)
    return {name: value for name, value in options.items() if name in names}


def _load_once(loader: Any, expected: type, model: str, options: dict[str, Any]) -> Any:
    key = loader, model, hashable(options)
    with _lock:
        if key not in _loaded:
            try:
                _loaded[key] = loader.from_pretrained(model, **options)
            except (OSError, ValueError, TypeError, KeyError) as error:
                raise StartupError(_explain(model, expected, error)) from error
        part = _loaded[key]
    if not isinstance(part, expected):
        raise StartupError(
            f"{model} gave a {type(part).__name__}, not a {expected.__name__}. "
            "Copy the base model's processor files into its folder."
        )
    return part


def _explain(model: str, expected: type, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return (
            f"{model} needs to run code of its own to load. "
            "If you have read and trust that code, set VLSCORE_TRUST_REMOTE_CODE=true."
        )
    return (
        f"The {expected.__name__} of {model} did not load. Copy the base model's tokenizer and "
        f"processor files into its folder, and check VLSCORE_PROCESSOR_KWARGS. ({error})"
    )


def _load(
    loader: Any,
    expected: type,
    model: str,
    revision: str | None = None,
    trust_remote_code: bool = False,
    **options: Any,
) -> Any:
    source = {"revision": revision, "trust_remote_code": trust_remote_code}
    plain = _load_once(loader, expected, model, source)
    per_call = call_options(plain, options)
    load_time = {name: value for name, value in options.items() if name not in per_call}
    return _load_once(loader, expected, model, source | load_time)


def load_processor(model: str, expected: type = ProcessorMixin, **options: Any) -> Any:
    """A model's processor. Every loader takes `revision`, `trust_remote_code` and any option."""
    return _load(transformers.AutoProcessor, expected, model, **options)


def load_tokenizer(model: str, **options: Any) -> Any:
    return _load(transformers.AutoTokenizer, PreTrainedTokenizerBase, model, **options)


def load_image_processor(model: str, loader: Any = None, **options: Any) -> Any:
    """`loader` is a class to use in place of the one that the model's files name."""
    return _load(loader or transformers.AutoImageProcessor, BaseImageProcessor, model, **options)


def load_video_processor(model: str, **options: Any) -> Any:
    return _load(transformers.AutoVideoProcessor, BaseVideoProcessor, model, **options)


def load_feature_extractor(model: str, **options: Any) -> Any:
    return _load(transformers.AutoFeatureExtractor, FeatureExtractionMixin, model, **options)
