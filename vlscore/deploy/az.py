"""Calls of the Azure CLI: `read` asks about the workspace, and `run` changes it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from typing import Any

from processing.errors import StartupError


def check_installed() -> None:
    if not shutil.which("az"):
        raise StartupError("Install the Azure CLI, and run `az extension add --name ml`.")
    if "ml" not in {extension["name"] for extension in read("extension", "list")}:
        raise StartupError(
            "The Azure CLI lacks its ml extension. Run `az extension add --name ml`."
        )


def read(*words: str) -> Any:
    """The JSON that a command prints. A failure raises StartupError, with az's own message."""
    done = subprocess.run(
        ["az", *words, "--output", "json"],
        # The output is captured, so nobody would see a question, or answer it.
        stdin=subprocess.DEVNULL,
        env=os.environ | {"AZURE_EXTENSION_USE_DYNAMIC_INSTALL": "no"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise StartupError(f"`az {shlex.join(words)}` failed. {done.stderr.strip()}")
    return json.loads(done.stdout)


def run(*words: str) -> None:
    """Show a command and run it, with its output on the terminal."""
    command = ["az", *words]
    print(shlex.join(command), file=sys.stderr)
    if subprocess.run(command).returncode:
        raise StartupError(f"`{shlex.join(command[:4])}` failed. Mend the cause, and deploy again.")
