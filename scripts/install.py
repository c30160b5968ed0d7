"""Installs requirements into .venv for the Makefile, with the CPU build of torch if it can be had.

It runs before anything else is installed, so it needs only pip, uv and the standard library.
uv is minutes quicker than pip. The arguments are those of `uv pip install`.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

TORCH_INDEX = "https://download.pytorch.org/whl/cpu"
UV_INSTALL = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", ".venv"]
# uv does not read pip's settings, which may name a company's mirror. These are its own names.
CONNECTION = {"cert": "SSL_CERT_FILE", "proxy": "ALL_PROXY", "trusted-host": "UV_INSECURE_HOST"}
SOURCES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "constraint": "UV_CONSTRAINT",
}


def pip_settings() -> dict[str, str]:
    """The settings that `pip install` would use, from pip's files and its PIP_ variables."""
    lines = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    listed = dict(line.split("=", 1) for line in lines.splitlines())
    return {
        name: ast.literal_eval(listed[key])
        for section in ("global", "install", ":env:")  # each overrides those before it
        for name in CONNECTION | SOURCES
        if (key := f"{section}.{name}") in listed
    }


def uv_environment(settings: dict[str, str], variables: dict[str, str]) -> dict[str, str]:
    """This process's environment, with some of pip's settings under uv's names."""
    translated = {}
    for name in settings.keys() & variables.keys():
        separator = "," if name == "find-links" else " "
        translated[variables[name]] = separator.join(settings[name].split())
    return translated | dict(os.environ)


def install_cpu_torch(index: str, settings: dict[str, str]) -> bool:
    """Take torch and torchvision from an index, and nothing else. False if it cannot give both."""
    dependencies = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [each for each in dependencies if re.match(r"torch(vision)?\b", each)]
    # Some networks drop what they do not allow, so the index gets only a second try.
    environment = {"UV_HTTP_RETRIES": "1"} | uv_environment(settings, CONNECTION)
    command = [*UV_INSTALL, "--default-index", index, "--no-deps", *wanted]
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


def main(arguments: list[str]) -> int:
    settings = pip_settings()
    index = os.environ.get("TORCH_INDEX", TORCH_INDEX)
    if index and not install_cpu_torch(index, settings):
        print(
            "The CPU build of torch could not be had, so this takes PyPI's, with 3 GB of CUDA "
            "libraries. TORCH_INDEX=... can name a mirror of PyTorch's CPU index.",
            file=sys.stderr,
        )
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as excluded:
        # PyPI's torch cannot load without CUDA's libraries, but it can without this GPU compiler.
        print("triton", file=excluded, flush=True)
        # As pip does, take the best version from any of the indexes that its settings name.
        options = ["--excludes", excluded.name, "--index-strategy", "unsafe-best-match"]
        environment = uv_environment(settings, CONNECTION | SOURCES)
        return subprocess.run([*UV_INSTALL, *options, *arguments], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
