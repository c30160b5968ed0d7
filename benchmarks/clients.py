"""Timed requests to servers on loopback."""

import io
import json
import subprocess
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from tests.support.server import ROOT, Server

from .checkpoint import WORK, qwen3_vl_2b

RELEASE, LAST_RELEASE = "afd3071", "25cdc8b"
PROMPT = "Describe this image."


def source_of(commit: str | None) -> Path:
    """The folder of a commit's files, or of this checkout."""
    root = WORK / commit if commit else ROOT
    if not root.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(root, filter="data")
    return root


def vlscore(cold: bool = False, commit: str | None = None, **settings: object) -> Server:
    """This checkout, or a `commit`. A `cold` one compiles its kernels, as a container does."""
    if commit != RELEASE:  # random weights repeat themselves, which would flatter drafts
        settings = {"speculation": False} | settings
    settings["model"] = settings.get("model") or qwen3_vl_2b()
    variables = {f"VLSCORE_{name.upper()}": str(value) for name, value in settings.items()}
    if cold:
        variables["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="kernels-", dir=WORK)
    root = source_of(commit)
    return Server(WORK, root=root, PYTHONPATH=str(root), **variables)


def chat(picture: str | None, tokens: int, prompt: str = PROMPT) -> dict[str, Any]:
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
    content = [*([image] if picture else []), {"type": "text", "text": prompt}]
    return {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": tokens,
        "temperature": 0,
    }


def timed(server: Server, body: dict[str, Any], route: str = "/score") -> tuple[float, Any]:
    began = time.perf_counter()
    status, reply = server.post(body, route=route)
    assert status == 200, reply
    return time.perf_counter() - began, reply


def token_times(server: Server, body: dict[str, Any], times: list[float]) -> list[float]:
    """Stream an answer, and add to `times` when each of its tokens comes."""
    with server.open(
        body | {"stream": True, "stop_on_repetition": False, "logprobs": True}
    ) as events:
        for line in events:
            if line.startswith(b"data: {"):
                logprobs = json.loads(line[6:])["choices"][0]["logprobs"]
                times += [time.perf_counter()] * len(logprobs["content"] if logprobs else ())
    return times


def memory(server: Server, measure: str = "VmHWM") -> int:
    """Bytes over the server's processes: VmHWM is the peak, and VmRSS the present."""
    parent, total = psutil.Process(server.process.pid), 0
    for process in parent, *parent.children(recursive=True):
        with suppress(OSError):  # a worker may have just ended
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            total += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(measure))
    return total
