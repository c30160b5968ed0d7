"""A peer: OpenVINO GenAI with int8 weights, in an environment of its own."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from .checkpoint import WORK

HOME = WORK / "openvino"
PACKAGES = (
    *("optimum-intel==2.2.0", "transformers==4.57.6", "nncf==3.4.0", "openvino==2026.4.1"),
    *("openvino-tokenizers==2026.4.1.0", "openvino-genai==2026.4.1.0"),
)
# Its telemetry is off in CI, and with the consent file that `server_command` writes in this home.
ENVIRONMENT = {"HOME": str(HOME), "CI": "true", "NNCF_CI": "1", "HF_HUB_OFFLINE": "1"}


def _install(folder: Path) -> None:
    """It borrows torch from this environment, which saves gigabytes."""
    venv.create(folder, with_pip=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PACKAGES], check=True)


def _in_published_spelling(checkpoint: Path, folder: Path) -> None:
    """A copy that transformers 4 reads. The weights are linked."""
    shutil.copytree(checkpoint, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "model.safetensors").symlink_to(checkpoint / "model.safetensors")
    files = {
        name: folder / f"{name}.json" for name in ("config", "tokenizer_config", "processor_config")
    }
    config, tokenizer, processor = (json.loads(file.read_text()) for file in files.values())
    rope = config["text_config"].pop("rope_parameters")
    config["text_config"] |= {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}
    config["text_config"]["tie_word_embeddings"] = True
    config["vision_config"]["model_type"] = "qwen3_vl"
    tokenizer.pop("extra_special_tokens", None)
    tokenizer["tokenizer_class"] = "Qwen2Tokenizer"
    files["config"].write_text(json.dumps(config))
    files["tokenizer_config"].write_text(json.dumps(tokenizer))
    files["processor_config"].unlink()
    (folder / "video_preprocessor_config.json").write_text(json.dumps(processor["video_processor"]))


def server_command(checkpoint: Path, threads: int) -> list[object]:
    """The first call installs and exports, which takes about ten minutes."""
    programs, source, exported = HOME / "venv" / "bin", HOME / "source", HOME / "int8"
    (HOME / "intel").mkdir(parents=True, exist_ok=True)
    (HOME / "intel" / "openvino_telemetry").write_text("0")
    if not (programs / "optimum-cli").exists():
        _install(programs.parent)
    if not (exported / "openvino_tokenizer.xml").exists():
        shutil.rmtree(source, ignore_errors=True)
        _in_published_spelling(checkpoint, source)
        options = "--task", "image-text-to-text", "--weight-format", "int8"
        subprocess.run(
            [programs / "optimum-cli", "export", "openvino", "--model", source, *options, exported],
            check=True,
            env=os.environ | ENVIRONMENT,
        )
    script = Path(__file__).with_name("openvino_server.py")
    return [programs / "python", script, exported, threads, "{port}"]
