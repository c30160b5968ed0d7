"""`vlscore check`: what a team should know before it deploys."""

import io
import math
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from processing.errors import StartupError

from ..batch.files import read_upload
from ..contract.request import Request, Upload
from ..contract.settings import MB, PREFIX, Settings, load_settings
from ..deploy.deployment import Deployment, read_deployment
from ..engine.loading.recipes import RECIPES
from ..kernels.matrix import Floats
from ..media.workers.ocr import OcrWorker
from ..media.workers.pool import Pool
from ..service.drift import Drift, predictions
from ..service.ocr_files import wants_ocr
from ..service.service import Service
from ..wire.scoring import ScoringRequest

_DEPLOYMENTS = "deployment.yml", "batch/deployment.yml"
_LEAST_SAME_TOP = 0.9
_AZURE_OWN_BYTES = 2048 * MB  # a margin for the system and Azure's other containers


class Trial(NamedTuple):
    """The files and the question that each precision is tried on."""

    files: list[Path]
    prompt: str | None
    tokens: int


class Measurement(NamedTuple):
    """What one precision's run showed."""

    name: str
    threads: int
    answers: list[list[int]]
    first_text: str
    logprobs: Floats
    start_seconds: float
    first_token_seconds: float  # the mean
    step_seconds: float
    peak_bytes: int
    full_seconds: float  # predicted for a picture and an answer at the default limits
    full_bytes: int  # what such a request reserves
    has_ocr: bool


def measure(trial: Trial, settings: Settings, answers: list[list[int]] | None) -> Measurement:
    """Load the model and measure it, in a process of its own.

    Its predictions are taken along the given `answers`, or else along its own.
    """
    began = time.monotonic()
    # A new instance has no packed weights, and at int4 packing is most of its start.
    service = Service(settings.model_copy(update={"cache_mb": 0, "weights_cache_mb": 0}))
    start_seconds, dummy = time.monotonic() - began, service.text_processor.plugin.dummy_input()

    def request(upload: Upload) -> Request:
        fields = {"prompt": trial.prompt, "max_new_tokens": 8}
        return replace(
            ScoringRequest.read(fields, settings).internal([upload], settings), deadline_ms=math.inf
        )

    def of_size(side: int) -> Upload:
        dummy.resize((side, side)).save(file := io.BytesIO(), "BMP")
        return Upload(file.getvalue(), "image")

    uploads = [read_upload(file, settings, file.name) for file in trial.files]
    requests = [request(upload) for upload in uploads or [of_size(512)]]
    waits = [service.answer(each).timings.first_token_ms / 1000 for each in requests]
    along: Any = answers or [trial.tokens] * len(requests)
    runs = [
        predictions(service, each, tokens) for each, tokens in zip(requests, along, strict=True)
    ]
    full, step = (
        service.planner(request(of_size(2048)))(settings.max_image_tokens),
        service.engine.costs.decode,
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    service.close()
    return Measurement(
        service.name,
        service.threads,
        [tokens for tokens, _ in runs],
        b"".join(map(service.text_processor.piece, runs[0][0])).decode(errors="replace").strip(),
        np.concatenate([logprobs for _, logprobs in runs]),
        start_seconds,
        float(np.mean(waits)),
        step.seconds_each,
        peak,
        full.seconds + settings.max_new_tokens * step.seconds_each,
        full.memory(math.inf) + settings.max_new_tokens * service.engine.model.decoder.token_bytes,
        service.ocr is not None,
    )


def _measure_apart(
    trial: Trial, settings: Settings, precision: str, answers: Any = None
) -> Measurement:
    print(f"Running at {precision}...", file=sys.stderr)
    changes = {"precision": precision} | ({"ocr_model": "none"} if answers else {})  # tried once
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(
                measure, trial, settings.model_copy(update=changes), answers
            ).result()
        except BrokenProcessPool:
            raise StartupError(
                f"The run at {precision} was killed, most likely for want of memory. "
                "Use a larger machine, or skip float32 with --no-reference."
            ) from None


def _misfits(deployment: Deployment, settings: Settings, seen: Measurement) -> Iterator[str]:
    instance, at_once = deployment.instance, deployment.requests_at_once(settings)
    need = seen.peak_bytes + Pool.RESTING_BYTES + at_once * seen.full_bytes + _AZURE_OWN_BYTES
    need += OcrWorker.PEAK_BYTES * wants_ocr(settings)
    if instance and need > instance.gib * 2**30:
        yield (
            f"The model and its requests, {at_once} at once, need about {need / 2**30:.1f} GiB of "
            f"memory, and {deployment.size} has {instance.gib:g}. Use a larger "
            f"{deployment.size_key}."
        )
    # No credit for more cores than were measured: only a run on that size could show it.
    slower = max(1.0, seen.threads / instance.vcpus) if instance else 1.0
    yield from deployment.too_slow(
        settings, seen.start_seconds * slower, seen.full_seconds * slower
    )


def _table(runs: dict[str, Measurement]) -> Table:
    seen = list(runs.values())
    table = Table("", *runs, title=f"{seen[0].name}, on {seen[0].threads} threads")
    table.add_row("start-up", *(f"{m.start_seconds:.0f} s" for m in seen))
    table.add_row("first token", *(f"{m.first_token_seconds:.2f} s" for m in seen))
    table.add_row(
        "decoding speed",
        *(f"{1 / m.step_seconds:.1f} tokens/s" if m.step_seconds else "" for m in seen),
    )
    table.add_row("peak memory", *(f"{m.peak_bytes / 2**30:.2f} GiB" for m in seen))
    table.add_row("full request", *(f"{m.full_seconds:.1f} s" for m in seen))
    return table


def _drift(reference: Measurement, other: Measurement, which: str) -> Drift:
    drift = Drift.between(reference.logprobs, other.logprobs)
    print(
        f"Over {drift.tokens} tokens: mean KL {drift.mean_kl:.5f}, "
        f"same top token {drift.same_top:.1%}, {which}"
    )
    return drift


def _is_close(precision: str, runs: dict[str, Measurement], max_kl: float) -> bool:
    drift = _drift(runs["float32"], runs[precision], f"at {precision}")
    differs = drift.tokens >= 50 and drift.same_top < _LEAST_SAME_TOP  # too few tell nothing
    return drift.mean_kl <= max_kl and not differs


def run(trial: Trial, given: dict[str, Any], path: Path | None, max_kl: float | None) -> bool:
    """Print the findings, and say whether all is well. With no `max_kl`, skip float32."""
    paths = [path] if path else [file for file in map(Path, _DEPLOYMENTS) if file.is_file()]
    deployments, problems = [read_deployment(file) for file in paths], []
    for each in deployments:  # these need no model, so do not keep the user waiting
        for warning in each.warnings():
            print(f"WARNING: {each.path}: {warning}", flush=True)
        problems += [f"{each.path}: {problem}" for problem in each.problems()]
    for problem in problems:
        print(f"PROBLEM: {problem}", flush=True)
    deployment = deployments[0] if deployments else None
    settings = _settings(deployment, given)
    asked: str = "int8" if settings.precision == "float32" else settings.precision
    as_given, settings = settings, settings.model_copy(update={"skip_blank": False})
    runs, advised = {asked: _measure_apart(trial, settings, asked)}, asked
    if max_kl is not None or settings.precision == "float32":
        runs["float32"] = _measure_apart(trial, settings, "float32", runs[asked].answers)
    while max_kl is not None and advised != "float32" and not _is_close(advised, runs, max_kl):
        advised = list(RECIPES)[list(RECIPES).index(advised) + 1]
        if advised not in runs:
            runs[advised] = _measure_apart(trial, settings, advised, runs[asked].answers)
    if as_given.skip_blank:
        runs["skip_blank"] = _measure_apart(trial, as_given, asked, runs[asked].answers)
        _drift(runs[asked], runs["skip_blank"], f"with skip_blank, against {asked} without it")
    Console(markup=False).print(_table(runs))
    print(f"First answer: {runs[asked].first_text!r}")
    if runs[asked].has_ocr:
        print("OCR is loaded.")
    elif wants_ocr(settings):
        print("WARNING: There are no OCR weights, so scans and photos get no OCR.")

    found = list(_misfits(deployment, settings, runs[settings.precision])) if deployment else []
    if advised != asked and settings.precision != "float32":
        found.append(f"{asked} drifts too far from float32. Set VLSCORE_PRECISION to {advised}.")
    elif max_kl is not None:
        print(f"The precision to use is {advised}.")
    if not deployment:
        print("There is no deployment.yml here, so none was checked.")
    for problem in found:
        print(f"PROBLEM: {problem}")
    print(f"Problems found: {len(problems + found)}")
    return not (problems or found)


def _settings(deployment: Deployment | None, given: dict[str, Any]) -> Settings:
    """The deployment's settings and model folder, unless --model names another model."""
    overrides = deployment.overrides() if deployment else {}
    overrides = {name: value for name, value in overrides.items() if name in Settings.model_fields}
    chosen = overrides | {name: value for name, value in given.items() if value is not None}
    settings = load_settings(**chosen)
    if not deployment or given.get("model") or os.environ.get("AZUREML_MODEL_DIR"):
        return settings
    of_shell = [
        name for name in ("model", "adapter") if getattr(settings, name) and name not in chosen
    ]
    if (folder := deployment.model_folder) and folder.is_dir():
        os.environ["AZUREML_MODEL_DIR"] = str(folder)  # so that it is found as it will be on Azure
        for name in of_shell:
            print(f"WARNING: {PREFIX}{name.upper()} is not deployed, so {folder} is checked.")
        return settings.model_copy(update=dict.fromkeys(of_shell))
    if "model" in of_shell:
        print(f"WARNING: {settings.model} is checked, but {deployment.path} does not deploy it.")
    elif folder:
        raise StartupError(f"{folder} does not exist. Run `vlscore download`, or give --model.")
    return settings
