"""Finds the faults in a deployment.yml that Azure's loader accepts, and that fail only later."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from processing.errors import StartupError

from ..contract.settings import PREFIX, Settings
from . import instances

_NAME = re.compile(r"(?=.{3,32}$)[A-Za-z][A-Za-z0-9]*(-[A-Za-z0-9]+)*")
_LONGEST_TIMEOUT_MS = 180_000


class _OwnSettings(Settings):
    """Settings that ignore this shell's variables, which are absent on Azure."""

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)


def _whole(value: Any, low: float, high: float = float("inf")) -> bool:
    return type(value) is int and low <= value <= high


def _mapping(path: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(path.read_bytes()))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise StartupError(f"{path} is not a YAML mapping. {error}") from None


def read_deployment(path: Path) -> "Deployment":
    fields = _mapping(path)
    is_batch = "compute" in fields or "batchdeployment" in str(fields.get("$schema")).lower()
    return (BatchDeployment if is_batch else OnlineDeployment)(path, fields)


class Deployment(ABC):
    """A deployment's YAML, with the checks that online and batch endpoints share."""

    size_key: ClassVar[str]
    sizes: ClassVar[dict[str, instances.Instance]]
    advised_size: ClassVar[str]
    packages: ClassVar[tuple[str, ...]]  # that Azure's side of the container imports

    def __init__(self, path: Path, fields: dict[str, Any]) -> None:
        self.path, self.folder, self.fields = path, path.parent, fields

    def get(self, path: str, default: Any = None) -> Any:
        value: Any = self.fields
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return default if value is None else value

    @property
    def variables(self) -> dict[str, Any]:
        return dict(self.get("environment_variables", {}))

    @property
    def code(self) -> Path:
        return self.folder / str(self.get("code_configuration.code", "."))

    @property
    def model_folder(self) -> Path | None:
        """The folder to upload, or None for a model that is already registered."""
        path = str(self.get("model.path", ""))
        return self.folder / path if path and not re.match(r"\w\w+:", path) else None

    @property
    @abstractmethod
    def size(self) -> str | None: ...

    @property
    def instance(self) -> instances.Instance | None:
        return self.sizes.get(str(self.size).lower())

    @abstractmethod
    def requests_at_once(self, settings: Settings) -> int: ...

    @abstractmethod
    def too_slow(self, settings: Settings, start: float, request: float) -> Iterator[str]:
        """Each limit that is too tight, given the seconds that start-up and a request take."""

    @abstractmethod
    def _own_problems(self) -> Iterator[str]: ...

    @abstractmethod
    def _clashes(self, settings: Settings) -> Iterator[str]: ...

    def overrides(self) -> dict[str, Any]:
        """Its settings, as arguments for `Settings`."""
        own = {name: value for name, value in self.variables.items() if name.startswith(PREFIX)}
        return {name.removeprefix(PREFIX).lower(): value for name, value in own.items()}

    def settings(self) -> Settings:
        return _OwnSettings(**{name: v for name, v in self.overrides().items() if v != ""})

    def warnings(self) -> Iterator[str]:
        if str(self.size).lower() in instances.RESTRICTED:
            yield (
                f"{self.size} is restricted: a new subscription cannot deploy it, and an old one "
                f"gets no more quota. {self.advised_size} is open to all."
            )
        elif self.size and not self.instance:
            yield (
                f"{self.size} is not a CPU size that we know for this kind of endpoint, so its "
                "memory is not checked. See that Azure offers it."
            )

    def problems(self) -> list[str]:
        found = [*self._azure_problems(), *self._environment_problems(), *self._own_problems()]
        try:
            return [*found, *self._clashes(self.settings())]
        except ValidationError as error:
            faults = (f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            return [*found, *faults]

    def _azure_problems(self) -> Iterator[str]:
        for key in "name", "endpoint_name":
            if not _NAME.fullmatch(str(self.get(key, ""))):
                yield f"{key} must be 3 to 32 letters, digits and single dashes, a letter first."
        if not self.get("model") or not _has_version(self.get("model")):
            yield "model must be a folder's path, or azureml:NAME:VERSION."
        if not (self.code / str(self.get("code_configuration.scoring_script", ""))).is_file():
            yield "code_configuration.scoring_script is not a file."
        for name in (name for name, value in self.variables.items() if not isinstance(value, str)):
            yield f"The value of {name} needs quotation marks."

    def _environment_problems(self) -> Iterator[str]:
        environment = self.get("environment")
        if isinstance(environment, str) and _has_version(environment):
            return
        if not re.fullmatch(
            r"[\w.-]+\.\w+(/[\w.-]+)+([:@]\S+)?", str(self.get("environment.image"))
        ):
            yield "environment needs an image, or must be azureml:NAME:VERSION."
        try:
            conda = _mapping(self.folder / self.get("environment.conda_file", ""))["dependencies"]
        except (OSError, StartupError, TypeError, KeyError):
            conda = None
        if missing := [name for name in self.packages if name not in str(conda)]:
            yield f"environment.conda_file must install {', '.join(missing)}."


class OnlineDeployment(Deployment):
    size_key, sizes, advised_size = "instance_type", instances.ONLINE, "Standard_D8as_v4"
    packages = ("azureml-inference-server-http",)

    @property
    def size(self) -> Any:
        return self.get("instance_type")

    def requests_at_once(self, settings: Settings) -> int:
        return 2 * self._number("request_settings.max_concurrent_requests_per_instance", 1)

    def too_slow(self, settings: Settings, start: float, request: float) -> Iterator[str]:
        if request > settings.deadline_ms / 1000:
            yield (
                f"A full picture and answer take about {request:.1f} s here, past the "
                f"deadline of {settings.deadline_ms / 1000:g} s. Lower VLSCORE_MAX_IMAGE_TOKENS or "
                "VLSCORE_MAX_NEW_TOKENS, or check again on a machine of the instance's size."
            )
        delay, period, failures = (
            self._number(f"liveness_probe.{name}", default)
            for name, default in (("initial_delay", 10), ("period", 10), ("failure_threshold", 30))
        )
        if 2 * start > delay + period * failures:
            yield f"Start-up took {start:.0f} s. Give liveness_probe at least twice that."

    def _number(self, path: str, default: int) -> int:
        return int(value) if str(value := self.get(path)).isdecimal() else default

    def _own_problems(self) -> Iterator[str]:
        if not self.size:
            yield f"instance_type is missing. {self.advised_size} suits the default model."
        if not _whole(self.get("instance_count"), 1):
            yield "instance_count must be 1 or more."
        if not _whole(self.get("liveness_probe.success_threshold", 1), 1, 1):
            yield "liveness_probe.success_threshold must be 1."
        if self.get("scale_settings.type", "default") != "default":
            yield "scale_settings.type must be default. Autoscale is set with `az monitor`."
        if self.get("data_collector"):
            yield "data_collector would store every picture and answer. Remove it."
        variables = self.variables
        if str(variables.get("WORKER_COUNT", 1)) != "1":
            yield 'WORKER_COUNT must be "1": each worker loads a copy of the model.'
        if str(variables.get("WORKER_PRELOAD", "")).lower() == "true":
            yield "WORKER_PRELOAD must be unset."
        if str(variables.get("APP_INSIGHTS_LOG_RESPONSE_ENABLED")).lower() != "false":
            yield 'APP_INSIGHTS_LOG_RESPONSE_ENABLED must be "false", or answers are logged.'

    def _clashes(self, settings: Settings) -> Iterator[str]:
        timeout = self.get("request_settings.request_timeout_ms", 5000)
        if not _whole(timeout, settings.deadline_ms + 1000, _LONGEST_TIMEOUT_MS):
            yield (
                f"request_timeout_ms is {timeout}. It must be at most {_LONGEST_TIMEOUT_MS}, and a "
                f"second or more above {PREFIX}DEADLINE_MS ({settings.deadline_ms})."
            )
        concurrent = self.get("request_settings.max_concurrent_requests_per_instance", 1)
        if not _whole(concurrent, 1, settings.max_requests // 2):
            yield (
                "max_concurrent_requests_per_instance must be from 1 to half of "
                f"{PREFIX}MAX_REQUESTS ({settings.max_requests}), so that Azure's 429 comes first."
            )
        threads = re.search(r"--threads[ =](\d+)", str(self.variables.get("GUNICORN_CMD_ARGS")))
        if not threads or int(threads[1]) < settings.max_requests + 2:
            yield f"GUNICORN_CMD_ARGS needs --threads {settings.max_requests + 2} or more."


class BatchDeployment(Deployment):
    size_key, sizes, advised_size = "size", instances.CLUSTER, "Standard_D8ds_v4"
    packages = ("azureml-core", "azureml-dataset-runtime", "pandas")

    def get(self, path: str, default: Any = None) -> Any:
        """A batch setting. The newer schema has it under `settings`, and the older at the top."""
        return super().get(f"settings.{path}", super().get(path, default))

    @property
    def size(self) -> Any:
        """The cluster's VM size, if the compute.yml beside this file gives it."""
        path = self.folder / "compute.yml"
        cluster = _mapping(path) if path.is_file() else {}
        is_ours = self.get("compute") == f"azureml:{cluster.get('name')}"
        return cluster.get("size") if is_ours else None

    def requests_at_once(self, settings: Settings) -> int:
        return 1  # the others wait for memory

    def too_slow(self, settings: Settings, start: float, request: float) -> Iterator[str]:
        files, timeout = self.get("mini_batch_size", 10), self.get("retry_settings.timeout", 30)
        if _whole(files, 1) and _whole(timeout, 1, files * request):
            yield (
                f"A mini-batch of {files} full pictures takes about {files * request:.0f} s here. "
                f"Raise retry_settings.timeout from {timeout}, or lower mini_batch_size."
            )

    def _own_problems(self) -> Iterator[str]:
        if not str(self.get("compute")).startswith("azureml:"):
            yield "compute must be azureml:NAME."
        for key in "resources.instance_count", "mini_batch_size":
            if not _whole(self.get(key, 1), 1):
                yield f"{key} must be 1 or more."
        if self.get("max_concurrency_per_instance", 1) != 1:
            yield "max_concurrency_per_instance must be 1: each process loads a copy of the model."
        if self.get("output_action", "append_row") != "append_row":
            yield "output_action must be append_row, or no result is written."
        if not _whole(self.get("error_threshold"), 0):
            yield "error_threshold must be 0, or a job can succeed with rows missing."

    def _clashes(self, settings: Settings) -> Iterator[str]:
        if not (self.code / settings.batch_request).is_file():
            yield f"{PREFIX}BATCH_REQUEST names {settings.batch_request}, which is not a file."


def _has_version(asset: Any) -> bool:
    return not isinstance(asset, str) or bool(
        re.fullmatch(r"azureml:(.+[:@].+|.*/versions/.+)", asset)
    )
