"""`make deploy`: bring an online endpoint to what its YAML says, however far it had got."""

import os
import shlex
import shutil
import subprocess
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
from .deployment import read_deployment

_DEPLOYMENT, _ENDPOINT, _SAMPLE = "deployment.yml", "endpoint.yml", "sample-request.json"


def deploy(endpoint: str = "", name: str = "", model: str = "") -> None:
    """Create or update the endpoint and the deployment. The names default to deployment.yml's."""
    if not shutil.which("az"):
        raise StartupError("Install the Azure CLI, and run `az extension add --name ml`.")
    deployment = read_deployment(Path(_DEPLOYMENT))
    endpoint, name = endpoint or deployment.get("endpoint_name"), name or deployment.get("name")
    deployment.fields |= {"endpoint_name": endpoint, "name": name}
    for warning in deployment.warnings():
        print(f"WARNING: {warning}", file=sys.stderr)
    if problems := deployment.problems():
        raise StartupError(" ".join(problems))
    if folder := deployment.model_folder:
        print(f"Deploying {_whole_model(folder, model, deployment.settings())}.", file=sys.stderr)
        if not deployment.settings().ocr_model:
            print(provide_ocr(folder), file=sys.stderr)
    elif model:
        raise StartupError(f"{_DEPLOYMENT} names a registered model, so MODEL cannot apply.")
    _roll_out(endpoint, name)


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


def _roll_out(endpoint: str, name: str) -> None:
    shares = _show("online-endpoint", "--name", endpoint, "--query", "traffic.*", "--output", "tsv")
    if shares is None:
        _az("online-endpoint", "create", "--file", _ENDPOINT, "--name", endpoint)
    is_live = any(share.isdecimal() and int(share) for share in (shares or "").split())
    names = "--endpoint-name", endpoint, "--name", name
    verb = "create" if _show("online-deployment", *names) is None else "update"
    _az("online-deployment", verb, "--file", _DEPLOYMENT, *names)
    trial = "--deployment-name", name, "--request-file", _SAMPLE, "--output", "tsv"
    _az("online-endpoint", "invoke", "--name", endpoint, *trial)
    if is_live:
        print("The endpoint's traffic is split as it was.", file=sys.stderr)
    else:
        traffic = "--traffic", f"{name}=100", "--output", "none"
        _az("online-endpoint", "update", "--name", endpoint, *traffic)


def _show(kind: str, *words: str) -> str | None:
    """What `az ... show` says, or None if it fails. `create` will then report any real fault."""
    done = subprocess.run(["az", "ml", kind, "show", *words], capture_output=True, text=True)
    return None if done.returncode else done.stdout


def _az(*words: str) -> None:
    print(shlex.join(command := ["az", "ml", *words]), file=sys.stderr)
    if subprocess.run(command).returncode:
        raise StartupError(f"`{shlex.join(command[:4])}` failed. Mend the cause, and deploy again.")


if __name__ == "__main__":
    try:
        typer.run(deploy)
    except (StartupError, OSError) as error:
        sys.exit(f"vlscore: {error}")
