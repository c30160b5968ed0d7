"""The VLSCORE_* environment variables."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    Json,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from processing.errors import StartupError

from .blob_urls import listed_prefixes

PREFIX = "VLSCORE_"
MB = 2**20
_Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _profile_name(setting: str) -> str:
    """Checked with the other settings, so that a misspelt one is refused before it is deployed."""
    from plugins.profiles import NO_PROFILE, named_profile  # its parsers are slow to import

    profile = named_profile(setting)
    return profile.name if profile else NO_PROFILE


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    model: str | None = None
    adapter: Path | None = None
    ocr_model: str | None = None
    convert_profile: Annotated[str, AfterValidator(_profile_name)] | None = None
    revision: str | None = None
    processor_kwargs: Annotated[Json[dict[str, Any]], NoDecode] = Field("{}")
    trust_remote_code: bool = False
    precision: Annotated[Literal["int4", "int8", "w8a16", "float32"], _Lowered] = "int8"
    speculation: bool = True
    threads: PositiveInt | None = None
    vector_lanes: Literal["8", "16"] | None = None  # the kernels read it themselves
    batch_request: Path = Path("batch/request.json")  # for batch_score.py, from its folder
    key: SecretStr | None = None  # of the service that a command's --endpoint names

    blob_accounts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(listed_prefixes)] = ()
    blob_client_id: str | None = None

    deadline_ms: PositiveInt = 170_000
    max_new_tokens: PositiveInt = 512
    max_image_tokens: PositiveInt = 1024
    skip_blank: bool = False

    cache_mb: NonNegativeInt = 1024
    weights_cache_mb: NonNegativeInt = 10_240
    weights_cache_dir: Path | None = None
    memory_mb: PositiveInt | None = None
    max_requests: PositiveInt = 12
    stall_seconds: PositiveFloat = 120

    max_body_mb: PositiveFloat = 64
    max_megapixels: PositiveFloat = 128
    max_images: PositiveInt = 32
    max_context_tokens: PositiveInt = 16_384
    max_json_depth: int = Field(64, ge=8, le=200)
    max_schema_kb: PositiveFloat = 64
    max_labels: PositiveInt = 256
    max_questions: PositiveInt = 16
    max_video_frames: int = Field(64, ge=2)

    @property
    def max_pixels(self) -> int:
        return int(self.max_megapixels * 1e6)

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * MB)


def load_settings(**overrides: Any) -> Settings:
    """The environment's settings, under those of `overrides` that are not None."""
    known = [PREFIX + name.upper() for name in Settings.model_fields]
    for name in map(str.upper, os.environ):
        if name.startswith(PREFIX) and name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise StartupError(f"{name} is not a setting. Did you mean {nearest}?")
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        raise StartupError(" ".join(map(_fault, error.errors()))) from None


def _fault(fault: ErrorDetails) -> str:
    name = str(fault["loc"][0])
    if name == "blob_accounts":  # a wrong value is likely to hold a SAS or a key
        return f"{PREFIX}{name.upper()} should {fault['ctx']['error']}."
    return f"{PREFIX}{name.upper()} is {fault['input']!r}. {fault['msg']}."
