"""A peer: llama.cpp's server, compiled for this machine, on the same weights at Q8_0 or Q4_K_M."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

from .checkpoint import WORK

VERSION = "0.3.38"  # of llama-cpp-python, whose source holds llama.cpp's
SOURCE = WORK / f"llama_cpp_python-{VERSION}" / "vendor" / "llama.cpp"
_OFF = ("USE_PREBUILT_UI", "BUILD_UI", "BUILD_TESTS", "BUILD_EXAMPLES", "OPENSSL", "CURL")


def _run(*command: object) -> None:
    environment = os.environ | {"PYTHONPATH": str(WORK / "converter")}
    subprocess.run([str(word) for word in command], check=True, env=environment)


def server_command(checkpoint: Path, threads: int, kind: str) -> list[object]:
    """The first call builds and converts, which needs cmake, a C++ compiler and a quarter hour."""
    pip = sys.executable, "-m", "pip", "--quiet"
    if not SOURCE.exists():
        _run(
            *pip,
            "download",
            "--no-deps",
            "--no-binary",
            "llama-cpp-python",
            "--dest",
            WORK,
            f"llama-cpp-python=={VERSION}",
        )
        with tarfile.open(WORK / f"llama_cpp_python-{VERSION}.tar.gz") as archive:
            archive.extractall(WORK, filter="data")
    server = SOURCE / "build" / "bin" / "llama-server"
    quantizer = server.with_name("llama-quantize")
    if not (server.exists() and quantizer.exists()):
        options = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DGGML_NATIVE=ON",
            *(f"-DLLAMA_{n}=OFF" for n in _OFF),
        ]
        _run("cmake", "-S", SOURCE, "-B", SOURCE / "build", *options)
        targets = "--target", server.name, quantizer.name
        _run("cmake", "--build", SOURCE / "build", "--parallel", threads, *targets)
    (files := WORK / f"{checkpoint.name}-gguf").mkdir(exist_ok=True)
    text, encoder = files / "model-q8_0.gguf", files / "mmproj-q8_0.gguf"
    # The seeded Qwen3.5 has no head for drafts, and the converter must be told so.
    text_flags = ["--no-mtp"] if "Qwen3.5" in checkpoint.name else []
    for file, flags in (text, text_flags), (encoder, ["--mmproj"]):
        if not file.exists():
            _run(*pip, "install", "--upgrade", "--target", WORK / "converter", "sentencepiece")
            converter = SOURCE / "convert_hf_to_gguf.py"
            _run(
                sys.executable,
                converter,
                checkpoint,
                "--outtype",
                "q8_0",
                "--outfile",
                file,
                *flags,
            )
    if not (model := files / f"model-{kind.lower()}.gguf").exists():
        _run(quantizer, "--allow-requantize", text, model, kind)
    return [
        *(server, "--model", model, "--mmproj", encoder, "--host", "127.0.0.1", "--port", "{port}"),
        *("--threads", threads, "--ctx-size", 4096, "--parallel", 1, "--cache-ram", 0),
    ]
