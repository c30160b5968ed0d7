"""`make deploy`: creates or updates an online endpoint, and recovers from a run that failed."""

import os
import sys
from pathlib import Path

import typer

from plugins import DEFAULT_MODEL
from plugins.base import Source
from plugins.registry import load_plugin
from processing.errors import StartupError

from ..contract.settings import Settings
from ..engine.loading.checkpoint import check_folder, list_tensors, weight_files
from ..service.model_files import download, find_model
from ..service.ocr_files import OCR_FOLDER, provide_ocr
from ..text.processor import TextProcessor
from . import az, workspace
from .deployment import Deployment, read_deployment

_DEPLOYMENT, _ENDPOINT, _SAMPLE = "deployment.yml", "endpoint.yml", "sample-request.json"


def deploy(endpoint: str = "", name: str = "", model: str = "") -> None:
    """Create or update the endpoint and the deployment. The names default to deployment.yml's."""
    deployment = read_deployment(Path(_DEPLOYMENT))
    # Azure stores both names in lower case, and `invoke` matches them exactly.
    endpoint = str(endpoint or deployment.get("endpoint_name", "")).lower()
    name = str(name or deployment.get("name", "")).lower()
    deployment.fields |= {"endpoint_name": endpoint, "name": name}
    for warning in deployment.warnings():
        print(f"WARNING: {warning}", file=sys.stderr)
    if problems := deployment.problems():
        raise StartupError(" ".join(problems))

    # What Azure would refuse is found now, before a download of gigabytes.
    az.check_installed()
    existing = workspace.find_endpoint(endpoint, name)
    if existing is None or existing.was_never_created:
        workspace.check_providers()
    _provide_model(deployment, model)
    _roll_out(endpoint, name, deployment.get("instance_count"))


def _provide_model(deployment: Deployment, named: str) -> None:
    if folder := deployment.model_folder:
        print(f"Deploying {_whole_model(folder, named, deployment.settings())}.", file=sys.stderr)
        if not deployment.settings().ocr_model:
            print(provide_ocr(folder), file=sys.stderr)
    elif named:
        raise StartupError(f"{_DEPLOYMENT} names a registered model, so MODEL cannot apply.")


def _whole_model(root: Path, named: str, settings: Settings) -> str:
    """The name of the model under `root`, which is fetched if need be, and found to be whole."""
    os.environ["AZUREML_MODEL_DIR"] = str(root)
    wanted = named or DEFAULT_MODEL
    folder = root / wanted.rpartition("/")[2]
    others = [path for path in root.glob("[!.]*") if path not in (folder, root / OCR_FOLDER)]
    if not named:
        try:
            return _verified(settings)
        except StartupError:
            # Only our own download is resumed. A user's files are never mixed with the hub's.
            if others or (any(folder.glob("*")) and not (folder / ".cache").is_dir()):
                raise
    download(wanted, settings.revision, folder, settings.trust_remote_code)
    return _verified(settings)


def _verified(settings: Settings) -> str:
    files = find_model(settings)
    check_folder(files.folder)
    list_tensors(weight_files(files.folder))
    source = Source(files.folder, settings.trust_remote_code, settings.processor_kwargs)
    TextProcessor(load_plugin(source), files.folder)
    return files.name


def _roll_out(endpoint: str, name: str, instance_count: int) -> None:
    existing = workspace.find_endpoint(endpoint, name)  # again: a download may take an hour
    _provide_endpoint(endpoint, existing)
    _provide_deployment(endpoint, name, instance_count, existing)
    trial = "--deployment-name", name, "--request-file", _SAMPLE, "--output", "tsv"
    az.run("ml", "online-endpoint", "invoke", "--name", endpoint, *trial)
    if existing and existing.serving:
        print("The endpoint's traffic is split as it was.", file=sys.stderr)
    else:
        traffic = "--traffic", f"{name}=100", "--output", "none"
        az.run("ml", "online-endpoint", "update", "--name", endpoint, *traffic)


def _provide_endpoint(endpoint: str, existing: workspace.ExistingEndpoint | None) -> None:
    if existing and existing.was_never_created:
        print(f"{endpoint} failed and has no deployment, so it is made anew.", file=sys.stderr)
        az.run("ml", "online-endpoint", "delete", "--name", endpoint, "--yes")
    if existing is None or existing.was_never_created:
        az.run("ml", "online-endpoint", "create", "--file", _ENDPOINT, "--name", endpoint)
    elif existing.failed:
        # Deleting it would take its deployments and its keys too.
        print(f"The last change to {endpoint} failed, so it is tried again.", file=sys.stderr)
        az.run("ml", "online-endpoint", "update", "--name", endpoint, "--output", "none")


def _provide_deployment(
    endpoint: str, name: str, instance_count: int, existing: workspace.ExistingEndpoint | None
) -> None:
    names = "--endpoint-name", endpoint, "--name", name
    if existing is None or (current := existing.deployment) is None:
        az.run("ml", "online-deployment", "create", "--file", _DEPLOYMENT, *names)
    elif current.failed and name not in existing.serving | existing.mirrored:
        # Azure refuses to update a deployment whose first start failed.
        print(f"{name} failed and has no traffic, so it is made anew.", file=sys.stderr)
        az.run("ml", "online-deployment", "delete", *names, "--yes")
        az.run("ml", "online-deployment", "create", "--file", _DEPLOYMENT, *names)
    else:
        count = _count_override(current, instance_count)
        az.run("ml", "online-deployment", "update", "--file", _DEPLOYMENT, *names, *count)


def _count_override(current: workspace.ExistingDeployment, wanted: int) -> list[str]:
    """The arguments that keep an autoscaled instance count, which `update` would reset."""
    running = current.instance_count
    if running in (0, wanted):
        return []
    if workspace.may_be_autoscaled(current):
        print(f"The instance count stays at {running}, and is left to autoscale.", file=sys.stderr)
        return ["--set", f"instance_count={running}"]
    print(f"The instance count goes from {running} to {_DEPLOYMENT}'s {wanted}.", file=sys.stderr)
    return []


if __name__ == "__main__":
    try:
        typer.run(deploy)
    except (StartupError, OSError) as error:
        sys.exit(f"vlscore: {error}")
