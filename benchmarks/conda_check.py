"""Serve Azure's upload from conda.yaml alone: read-only, with no network, behind nginx.

It needs micromamba, nginx, and the right to make mount and network namespaces.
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

from tests.support.azure import copy_upload, deployment_variables
from tests.support.server import ROOT, Server
from vlscore.command.serve import LAUNCH

from .checkpoint import photo, qwen3_vl_2b
from .clients import chat, timed, token_times

CONDA = ROOT / ".conda"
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


def check(scratch: Path) -> None:
    """Inside namespaces of its own, where the only interface is loopback."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    bring_up_loopback()
    code, model, home = scratch / "code", qwen3_vl_2b(), scratch / "home"
    copy_upload(code)
    home.mkdir()
    for folder in code, model, home, CONDA:
        run("mount", "--bind", "-o", "ro", folder, folder)
        assert not os.access(folder, os.W_OK)
    (scratch / "nginx.conf").write_text(NGINX)
    variables = deployment_variables() | {"AZUREML_MODEL_DIR": str(model), "VLSCORE_CACHE_MB": "0"}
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
        pip = stack.enter_context(Server(scratch, root=code, **variables))
        ratios: dict[str, list[float]] = {"first token": [], "decode": []}
        for seed in range(5):
            ratios["first token"].append(
                timed(conda, chat(photo(seed), 1))[0] / timed(pip, chat(photo(seed), 1))[0]
            )
            proxied, direct = (token_times(server, chat(None, 48), []) for server in (conda, pip))
            ratios["decode"].append((proxied[-1] - proxied[0]) / (direct[-1] - direct[0]))
            assert ratios["decode"][-1] > 0.3, "nginx held the stream back"
    medians = {name: median(values) for name, values in ratios.items()}
    print("conda's time over pip's:", json.dumps(medians))
    assert max(medians.values()) <= SLOWEST


if __name__ == "__main__":
    if sys.argv[1:] == ["inside"]:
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
    qwen3_vl_2b()
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    run("unshare", *as_root, "--mount", "--net", sys.executable, "-m", __spec__.name, "inside")
