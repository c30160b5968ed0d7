"""Serve Azure's upload from conda.yaml alone: read-only, with no network, behind nginx.

It needs micromamba, nginx, and the right to make mount and network namespaces. With --quick it
serves a tiny model, whose timings are too short to judge.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.support import pdfs
from tests.support.azure import copy_upload, deployment_variables
from tests.support.pictures import b64
from tests.support.server import ROOT, Server
from vlscore.command.serve import LAUNCH

from .checkpoint import WORK, photo
from .clients import chat, timed, token_times
from .quick import QUICK, model

CONDA = WORK.resolve() / "conda"
SLOWEST = 1.15  # times the pip environment's, which is within a shared machine's noise
# As in Azure's container: default buffering, and a cap of 100 MB on the body.
# The user is named because a build's default group may not exist here.
NGINX = """
daemon off; master_process off; user root root; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
  server {
    listen 127.0.0.1:5001; client_max_body_size 100M;
    location / { proxy_pass http://127.0.0.1:31311; proxy_read_timeout 1000s; }
  }
}
"""


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def bring_up_loopback() -> None:
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def check_scripts(server: Server) -> None:
    """Text whose font a PDF does not embed is drawn: no warning, and other words read otherwise."""
    for script, (words, *font) in pdfs.SCRIPTS.items():
        scores = []
        for text in words, words[::-1]:
            body = chat(b64(pdfs.without_its_font(text, *font)), 1)
            _, reply = timed(server, body | {"logprobs": True, "max_image_tokens": 64})
            assert reply["warnings"] == [], reply["warnings"]
            scores.append(reply["choices"][0]["logprobs"])
        assert scores[0] != scores[1], f"{script} text was not drawn"
    print("drew", ", ".join(pdfs.SCRIPTS))


def check(scratch: Path) -> None:
    """Inside namespaces of its own, where the only interface is loopback."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    bring_up_loopback()
    code, weights, home = scratch / "code", model().resolve(), scratch / "home"
    copy_upload(code)
    home.mkdir()
    for folder in code, weights, home, CONDA:
        run("mount", "--bind", "-o", "ro", folder, folder)
        assert not os.access(folder, os.W_OK)
    (scratch / "nginx.conf").write_text(NGINX)
    variables = deployment_variables() | {
        "AZUREML_MODEL_DIR": str(weights),
        "VLSCORE_CACHE_MB": "0",
    }
    bare = {"HOME": str(home), "XDG_CACHE_HOME": "", "PATH": str(CONDA / "bin"), "PYTHONPATH": ""}
    with ExitStack() as stack:
        command, began = (
            [CONDA / "bin" / "python", "-c", LAUNCH, "--entry_script", "score.py"],
            time.perf_counter(),
        )
        stack.enter_context(
            Server(scratch, [*command, "--port", "{port}"], code, port=31311, **variables, **bare)
        )
        print(f"ready after {time.perf_counter() - began:.0f} s")
        conda = stack.enter_context(
            Server(scratch, ["nginx", "-p", scratch, "-e", "stderr", "-c", "nginx.conf"], port=5001)
        )
        check_scripts(conda)
        pip = stack.enter_context(Server(scratch, root=code, **variables))
        ratios: dict[str, list[float]] = {"first token": [], "decode": []}
        for seed in range(5):
            ratios["first token"].append(
                timed(conda, chat(photo(seed), 1))[0] / timed(pip, chat(photo(seed), 1))[0]
            )
            proxied, direct = (token_times(server, chat(None, 48), []) for server in (conda, pip))
            ratios["decode"].append((proxied[-1] - proxied[0]) / (direct[-1] - direct[0]))
            assert QUICK or ratios["decode"][-1] > 0.3, "nginx held the stream back"
    medians = {name: median(values) for name, values in ratios.items()}
    print("conda's time over pip's:", json.dumps(medians))
    assert QUICK or max(medians.values()) <= SLOWEST


if __name__ == "__main__":
    if "inside" in sys.argv:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            check(Path(temporary))
        sys.exit()
    if missing := [tool for tool in ("micromamba", "nginx", "unshare") if not shutil.which(tool)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    built_from = CONDA / "conda.yaml"
    if not built_from.exists() or built_from.read_text() != (ROOT / "conda.yaml").read_text():
        shutil.rmtree(CONDA, ignore_errors=True)
        run(
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "--prefix",
            CONDA,
            "--file",
            ROOT / "conda.yaml",
        )
        shutil.copy(ROOT / "conda.yaml", built_from)
    model()
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    again = [sys.executable, "-m", __spec__.name, "inside", *sys.argv[1:]]
    run("unshare", *as_root, "--mount", "--net", *again)
