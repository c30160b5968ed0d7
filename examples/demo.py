"""Start the real inference server on loopback, post a picture and print the answer."""

import base64
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

PICTURE = Path(__file__).with_name("invoice.png")
PROMPT = "What is the invoice number?"
LONGEST_START_SECONDS = 3600  # it may include the download


def is_up(url: str) -> bool:
    try:
        return bool(urllib.request.urlopen(url, timeout=2).status == 200)
    except OSError:
        return False


def ask(url: str) -> None:
    body = {"image": base64.b64encode(PICTURE.read_bytes()).decode(), "prompt": PROMPT}
    try:
        reply = json.load(urllib.request.urlopen(f"{url}/score", json.dumps(body).encode()))
    except urllib.error.HTTPError as refusal:
        sys.exit(json.load(refusal)["error"]["message"])
    print(f"{PICTURE.name}: {PROMPT}\n{reply['result']}")
    print(f"({reply['model']}, {reply['timings']['total_ms'] / 1000:.1f} s)")


def cause(log: str) -> str:
    """Why the server did not start: our own message if there is one, or the end of its log."""
    ours = re.search(r"(?:^vlscore|StartupError): (.*)", log, re.MULTILINE)
    return ours[1] if ours else f"The server did not start.\n{log[-2000:]}"


def main(model: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "vlscore", "serve", "--model", model, "--port", str(port)]
    print(f"Starting {model}. The first run downloads it and compiles the kernels.", flush=True)
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            give_up = time.monotonic() + LONGEST_START_SECONDS
            while not is_up(url):
                if server.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    sys.exit(cause(log.read()))
                time.sleep(0.5)
            ask(url)
        finally:
            server.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
