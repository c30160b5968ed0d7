"""What is wrong with a deployment.yml that Azure's loader accepts, and that fails only later."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from processing.errors import StartupError

from ..service.settings import PREFIX, Settings

_NAME = re.compile(r"(?=.{3,32}$)[A-Za-z][A-Za-z0-9]*(-[A-Za-z0-9]+)*")
_LONGEST_TIMEOUT_MS = 180_000


class Instance(NamedTuple):
    vcpus: int
    gib: float


def _family(name: str, gib_a_vcpu: float, *vcpus: int) -> dict[str, Instance]:
    return {f"standard_{name.format(n)}".lower(): Instance(n, n * gib_a_vcpu) for n in vcpus}


INSTANCES = {
    **_family("F{}s_v2", 2, 2, 4, 8, 16, 32, 48, 64, 72),
    **_family("D{}as_v4", 4, 2, 4, 8, 16, 32, 48, 64, 96),
    **_family("D{}a_v4", 4, 2, 4, 8, 16, 32, 48, 64, 96),
    **_family("E{}s_v3", 8, 2, 4, 8, 16, 32, 48),
    "standard_e64s_v3": Instance(64, 432),
    **_family("FX{}mds", 21, 4, 12, 24, 36, 48),
    **_family("L{}s_v2", 8, 8, 16, 32),
    **_family("L{}s_v3", 8, 8, 16, 32, 48, 64, 80),
    **_family("L{}as_v3", 8, 8, 16, 32, 48, 64, 80),
    **{f"standard_ds{n + 1}_v2": Instance(2**n, 3.5 * 2**n) for n in range(5)},
}


def _whole(value: Any, low: float, high: float = float("inf")) -> bool:
    return type(value) is int and low <= value <= high


class Deployment:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        try:
            self._fields = dict(yaml.safe_load(path.read_bytes()))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise StartupError(f"{path} is not a YAML mapping. {error}") from None
        self.variables: dict[str, Any] = self.get("environment_variables") or {}

    @property
    def instance(self) -> Instance | None:
        return INSTANCES.get(str(self.get("instance_type")).lower())

    def get(self, path: str, default: Any = None) -> Any:
        value: Any = self._fields
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return default if value is None else value

    def overrides(self) -> dict[str, Any]:
        """Its settings, as arguments for `Settings`."""
        own = {name: value for name, value in self.variables.items() if name.startswith(PREFIX)}
        return {name.removeprefix(PREFIX).lower(): value for name, value in own.items()}

    def probe_seconds(self) -> int:
        """How long the container may take to start before Azure restarts it."""
        delay, period, failures = (
            int(self.get(f"liveness_probe.{name}", default))
            for name, default in (("initial_delay", 10), ("period", 10), ("failure_threshold", 30))
        )
        return delay + period * failures

    def problems(self) -> list[str]:
        return [*self._azure_problems(), *self._environment_problems(), *self._server_problems()]

    def _azure_problems(self) -> Iterator[str]:
        for key in "name", "endpoint_name":
            if not _NAME.fullmatch(str(self.get(key, ""))):
                yield f"{key} must be 3 to 32 letters, digits and single dashes, a letter first."
        if self.instance is None:
            yield f"instance_type {self.get('instance_type')} is not a known CPU size."
        if not _whole(self.get("instance_count"), 1):
            yield "instance_count must be 1 or more."
        if not _whole(self.get("liveness_probe.success_threshold", 1), 1, 1):
            yield "liveness_probe.success_threshold must be 1."
        if self.get("scale_settings.type", "default") != "default":
            yield "scale_settings.type must be default. Autoscale is set with `az monitor`."
        if not self.get("model") or not _has_version(self.get("model")):
            yield "model must be a folder's path, or azureml:NAME:VERSION."
        if self.get("data_collector"):
            yield "data_collector would store every picture and answer. Remove it."
        code = self.folder / str(self.get("code_configuration.code", "."))
        if not (code / str(self.get("code_configuration.scoring_script", ""))).is_file():
            yield "code_configuration.scoring_script is not a file."

    def _environment_problems(self) -> Iterator[str]:
        environment = self.get("environment")
        if isinstance(environment, str) and _has_version(environment):
            return
        if not re.fullmatch(
            r"[\w.-]+\.\w+(/[\w.-]+)+([:@]\S+)?", str(self.get("environment.image"))
        ):
            yield "environment needs an image, or must be azureml:NAME:VERSION."
        try:
            conda = yaml.safe_load(
                (self.folder / self.get("environment.conda_file", "")).read_bytes()
            )
            has_server = "azureml-inference-server-http" in str(conda["dependencies"])
        except (OSError, yaml.YAMLError, TypeError, KeyError):
            has_server = False
        if not has_server:
            yield "environment.conda_file must install azureml-inference-server-http."

    def _server_problems(self) -> Iterator[str]:
        variables = self.variables
        for name in (name for name, value in variables.items() if not isinstance(value, str)):
            yield f"The value of {name} needs quotation marks."
        if str(variables.get("WORKER_COUNT", 1)) != "1":
            yield 'WORKER_COUNT must be "1": each worker loads a copy of the model.'
        if str(variables.get("WORKER_PRELOAD", "")).lower() == "true":
            yield "WORKER_PRELOAD must be unset."
        if str(variables.get("APP_INSIGHTS_LOG_RESPONSE_ENABLED")).lower() != "false":
            yield 'APP_INSIGHTS_LOG_RESPONSE_ENABLED must be "false", or answers are logged.'
        try:
            settings = Settings(**self.overrides())
        except ValidationError as error:
            yield from (f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            return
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
        threads = re.search(r"--threads[ =](\d+)", str(variables.get("GUNICORN_CMD_ARGS")))
        if not threads or int(threads[1]) < settings.max_requests + 2:
            yield f"GUNICORN_CMD_ARGS needs --threads {settings.max_requests + 2} or more."


def _has_version(asset: Any) -> bool:
    return not isinstance(asset, str) or bool(
        re.fullmatch(r"azureml:(.+[:@].+|.*/versions/.+)", asset)
    )
