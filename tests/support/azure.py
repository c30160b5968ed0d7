"""What Azure would do with this folder, by its own SDK."""

import shutil
from pathlib import Path

import yaml
from azure.ai.ml._utils._asset_utils import get_ignore_file, get_upload_files_from_folder

from .server import ROOT


def copy_upload(target, source=ROOT):
    """Copy exactly the files that a deployment would upload, and give their names."""
    names = []
    for path, name in get_upload_files_from_folder(source, ignore_file=get_ignore_file(source)):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target / name)
        names.append(Path(name).as_posix())
    return names


def deployment_variables():
    return yaml.safe_load((ROOT / "deployment.yml").read_text())["environment_variables"]
