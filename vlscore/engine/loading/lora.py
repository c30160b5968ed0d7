"""A PEFT LoRA folder, merged into each weight as it is read."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch

from processing.errors import StartupError

from .checkpoint import Stored, check_folder, list_tensors, read_json, renamed, some_of

_PART = re.compile(r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(?:\.weight)?")
# Variants whose merge is more than the sum that we compute.
_UNSUPPORTED = (
    "fan_in_fan_out",
    "layer_replication",
    "lora_bias",
    "target_parameters",
    "trainable_token_indices",
    "alora_invocation_tokens",
    "use_qalora",
    "use_bdlora",
    "arrow_config",
    "kasa_config",
)
# The values of `init_lora_weights` that leave the base as it was. With any other, such as PiSSA's,
# the adapter may have been trained on weights that we do not have.
_KEEPS_THE_BASE = ("true", "false", "gaussian", "eva", "orthogonal", "mica", "nora")
_CURE = "Merge it with peft's `merge_and_unload`, and register the merged model instead."


class Adapter:
    def __init__(
        self,
        folder: Path,
        shapes: Mapping[str, tuple[int, ...]],
        renames: tuple[tuple[str, str], ...],
    ) -> None:
        """`shapes` are those of the model's tensors, by name."""
        check_folder(folder)
        self._config = read_json(folder / "adapter_config.json")
        self._check_config()
        if not (folder / "adapter_model.safetensors").exists():
            raise StartupError(
                f"{folder} has no adapter_model.safetensors. Save the adapter again."
            )

        self.replacements: dict[str, Stored] = {}  # whole tensors: `modules_to_save` and biases
        self._parts: dict[str, dict[str, Stored]] = defaultdict(dict)
        for key, stored in list_tensors([folder / "adapter_model.safetensors"]).items():
            name = renamed(key.removeprefix("base_model.model."), renames)
            if part := _PART.fullmatch(name):
                self._parts[f"{part[1]}.weight"][part[2].removeprefix("embedding_")] = stored
            else:
                self.replacements[name.replace(".base_layer.", ".")] = stored
        unmatched = [name for name in self._parts if not self._fits(name, shapes.get(name))]
        unmatched += [
            name for name, new in self.replacements.items() if new.shape != shapes.get(name)
        ]
        if unmatched or not (self._parts or self.replacements):
            raise StartupError(
                f"The adapter does not match the model: {some_of(unmatched or ['it is empty'])}. "
                "Serve the base that it was trained on "
                f"({self._config.get('base_model_name_or_path')})."
            )

    def _check_config(self) -> None:
        if self._config.get("peft_type") != "LORA":
            raise StartupError(f"The adapter is {self._config.get('peft_type')}, not LoRA. {_CURE}")
        options = [option for option in _UNSUPPORTED if self._config.get(option)]
        start = str(self._config.get("init_lora_weights") or False).lower()
        if start not in _KEEPS_THE_BASE:
            options.append(f"init_lora_weights={start}")
        if options:
            raise StartupError(f"The service cannot merge an adapter with `{options[0]}`. {_CURE}")

    def _fits(self, name: str, shape: tuple[int, ...] | None) -> bool:
        parts = self._parts[name]
        if shape is None or not {"A", "B"} <= parts.keys():
            return False
        product = parts["B"].shape[0], *parts["A"].shape[1:]
        return product == (shape[::-1] if "embedding_A" in parts["A"].key else shape)

    def changes(self, name: str) -> bool:
        return name in self._parts or name in self.replacements

    def merge(self, name: str, weights: torch.Tensor, rows: slice | None) -> torch.Tensor:
        """Apply the adapter to `weights`, which are the given rows of the base's tensor."""
        if not (parts := self._parts.get(name)):
            return weights
        down, up = parts["A"].read().flatten(1), parts["B"].read().flatten(1)
        scale = self._scale(parts["A"].key, rank=len(down))
        if "embedding_A" in parts["A"].key:
            if "magnitude_vector" in parts:
                raise StartupError(f"The service cannot merge DoRA on an embedding. {_CURE}")
            down, up = up.T, down.T
        rows = rows or slice(None)
        merged = weights.flatten(1) + up[rows] @ down * scale
        if "magnitude_vector" in parts:
            lengths = parts["magnitude_vector"].read().flatten()[rows]
            merged *= (lengths / merged.norm(dim=1))[:, None]
        return merged.view(weights.shape)

    def _scale(self, key: str, rank: int) -> float:
        module = key.removeprefix("base_model.model.").partition(".lora_")[0]
        patterns = self._config.get("alpha_pattern") or {}
        own = (alpha for end, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({end})", module))
        alpha = next(own, self._config["lora_alpha"])
        return float(alpha / (math.sqrt(rank) if self._config.get("use_rslora") else rank))
