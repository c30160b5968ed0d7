"""scripts/install.py with the real pip and uv, on indexes of empty wheels in a folder."""

import os
import subprocess
import sys
import venv
import zipfile

import pytest

from ..support.server import ROOT

CPU_BUILD = {"torch-2.13.0+cpu", "torchvision-0.28.0+cpu"}
CUDA_BUILD = {"torch-2.14.0", "torchvision-0.29.0", "cuda-1"}


def publish(index, release, *requirements):
    name, version = release.split("-")
    (folder := index / name).mkdir(parents=True, exist_ok=True)
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {each}" for each in requirements]
    with zipfile.ZipFile(folder / f"{release}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(metadata))
        wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{release}.dist-info/RECORD", "")
    links = (f'<a href="{path.name}">{path.name}</a>' for path in folder.glob("*.whl"))
    (folder / "index.html").write_text("".join(links))


@pytest.mark.parametrize(
    ("torch_index", "build", "warns"),
    [
        ("cpu", CPU_BUILD, False),
        ("unreachable", CUDA_BUILD, True),
        ("without-torchvision", CUDA_BUILD, True),  # PyPI's does not load beside a CPU torch
        ("", CUDA_BUILD, False),
    ],
)
def test_torch_is_the_cpu_build_if_that_can_be_had(tmp_path, torch_index, build, warns):
    mirror = tmp_path / "mirror"
    publish(mirror, "torch-2.14.0", "cuda", "triton", "sympy")
    publish(mirror, "torchvision-0.29.0", "torch==2.14.0")
    for release in "cuda-1", "triton-1", "sympy-1", "sympy-2":
        publish(mirror, release)
    for index in "cpu", "without-torchvision":
        publish(tmp_path / index, "torch-2.13.0+cpu", "sympy")
    publish(tmp_path / "cpu", "torchvision-0.28.0+cpu", "torch==2.13.0")
    publish(tmp_path / "cpu", "sympy-0")  # only torch and torchvision may come from there
    (tmp_path / "constraints.txt").write_text("sympy<2")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch>=2.13", "torchvision>=0.28"]'
    )
    venv.create(tmp_path / ".venv", symlinks=True)

    done = subprocess.run(
        [sys.executable, ROOT / "scripts" / "install.py", "--requirements", "pyproject.toml"],
        cwd=tmp_path,
        env={
            "TORCH_INDEX": torch_index and (tmp_path / torch_index).as_uri(),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": mirror.as_uri(),
            "PIP_CONSTRAINT": "constraints.txt",
            "UV_CACHE_DIR": str(tmp_path / "cache"),
            "UV_NO_CONFIG": "1",
            "UV_OFFLINE": "1",
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    installed = {path.stem for path in tmp_path.glob(".venv/lib/*/site-packages/*.dist-info")}
    assert installed == build | {"sympy-1"}
    assert ("CPU build of torch could not be had" in done.stderr) == warns
