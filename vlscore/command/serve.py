"""`vlscore serve`: Azure's own inference server, on loopback."""

import os
import socket
import sys
from pathlib import Path

from processing.errors import StartupError

from ..contract.settings import Settings

HOST = "127.0.0.1"
# The server has no option for its address.
LAUNCH = (
    "from azureml_inference_server_http import amlserver;"
    f"amlserver.DEFAULT_HOST = {HOST!r}; amlserver.run()"
)


def check_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise StartupError(f"Port {port} is in use or not allowed. Give another --port.") from None


def run(settings: Settings, port: int) -> None:
    from ..service.model_files import find_model  # it imports torch, which `ui` may not need

    check_port(port)
    files = find_model(settings)  # here, a failed download gives one line and not a server's log
    os.environ["VLSCORE_MODEL"] = str(files.folder)
    os.environ["VLSCORE_ADAPTER"] = str(files.adapter or "")
    if settings.ocr_model and (ocr := Path(settings.ocr_model)).is_dir():
        os.environ["VLSCORE_OCR_MODEL"] = str(ocr.absolute())  # the server runs in another folder
    root, installed = Path(__file__).parents[2], Path(__file__).with_name("app")
    os.chdir(installed if installed.exists() else root)  # for swagger3.json and gunicorn.conf.py
    print(f"Starting {files.name} at http://{HOST}:{port}/score", flush=True)
    arguments = ["--entry_script", str(root / "score.py"), "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-c", LAUNCH, *arguments])
