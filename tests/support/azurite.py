"""Azurite, Microsoft's Blob Storage emulator, over TLS on loopback. Run this file to fetch it."""

import fcntl
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

VERSION = "3.35.0"  # the newest that runs on Node 20
HOME = Path(__file__).parents[2] / ".azurite" / VERSION
HAS_NODE = bool(shutil.which("node") and shutil.which("npm"))


def fetch():
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (HOME / "ready").exists():
            quietly = "--no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error"
            command = ["npm", "install", "--prefix", HOME, *quietly.split(), f"azurite@{VERSION}"]
            subprocess.run(command, check=True)
            (HOME / "ready").touch()
    return HOME / "node_modules" / "azurite" / "dist" / "src" / "blob" / "main.js"


@contextmanager
def running(scratch, certificate, accounts):
    """Its address. `certificate` holds its key too, and `accounts` maps names to keys."""
    options = (
        "--blobHost 127.0.0.1 --blobPort 0 --disableTelemetry --inMemoryPersistence --silent "
        "--skipApiVersionCheck --oauth basic"
    )
    command = [shutil.which("node"), fetch(), *options.split()]
    command += ["--cert", certificate, "--key", certificate]
    variables = {"AZURITE_ACCOUNTS": ";".join(map(":".join, accounts.items()))}
    log = scratch / "azurite.log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=scratch, env=variables, stdout=out, stderr=out) as process,
    ):
        try:
            give_up = time.monotonic() + 120
            while not (address := re.search(r"listens on (https://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < give_up, log.read_text()
                time.sleep(0.05)
            yield address[1]
        finally:
            process.kill()


if __name__ == "__main__":
    fetch()
