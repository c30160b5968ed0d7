"""What Azure would do with this folder, by its own SDK."""

import shutil
import tempfile
from pathlib import Path

import yaml
from azure.ai.ml._utils._asset_utils import get_ignore_file, get_upload_files_from_folder

from .server import ROOT


def copy_upload(target, source=None):
    """Copy exactly the files that a deployment would upload, and give their names."""
    if source is None:  # the SDK takes many seconds to ignore each file of an environment
        large = shutil.ignore_patterns(
            ".venv", ".azurite", ".benchmarks", ".git", ".*_cache", "*.safetensors"
        )
        with tempfile.TemporaryDirectory() as scratch:
            lean = shutil.copytree(ROOT, Path(scratch, "code"), ignore=large)
            return copy_upload(target, lean)
    names = []
    for path, name in get_upload_files_from_folder(source, ignore_file=get_ignore_file(source)):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target / name)
        names.append(Path(name).as_posix())
    return names


def deployment_variables():
    return yaml.safe_load((ROOT / "deployment.yml").read_text())["environment_variables"]
