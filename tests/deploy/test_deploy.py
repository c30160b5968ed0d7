"""`make deploy`, against a stand-in for `az` that records its calls."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from plugins import DEFAULT_MODEL
from processing.errors import StartupError
from vlscore.deploy import roll_out as module
from vlscore.deploy.roll_out import deploy

from ..support.server import ROOT

DEFAULT = Path("model", DEFAULT_MODEL.rpartition("/")[2])


def azure(**changes):
    state = json.loads(Path("az.json").read_text())
    Path("az.json").write_text(json.dumps(state | {"calls": []} | changes))
    return state


def changes(state):
    return [" ".join(call.split()[:2]) for call in state["calls"] if " show " not in call]


def leave_one_shard(folder):
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    shards = {str(n): f"model-0000{n}-of-00002.safetensors" for n in (1, 2)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


@pytest.fixture(autouse=True)
def hub(tiny, tmp_path, monkeypatch):
    """A clone as the working folder, our `az` first on the path, and a stand-in for the hub."""
    monkeypatch.chdir(tmp_path)
    for name in "Makefile pyproject.toml score.py conda.yaml deployment.yml endpoint.yml".split():
        shutil.copy(ROOT / name, name)
    Path("az.json").write_text('{"endpoints": [], "deployments": [], "traffic": {}, "calls": []}')
    (tools := tmp_path / "bin").mkdir()
    (tools / "az").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -I "{ROOT}/tests/support/az.py" "$@"'
    )
    (tools / "az").chmod(0o755)

    def download(name, revision, into, code):
        shutil.rmtree(into, ignore_errors=True)
        (shutil.copytree(tiny()[0], into) / ".cache").mkdir()

    monkeypatch.setattr(module, "download", hub := mock.Mock(side_effect=download))
    monkeypatch.setattr(module, "provide_ocr", hub.provide_ocr)
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    with mock.patch.dict(os.environ, PATH=path, VLSCORE_MODEL="the/shells", HF_HUB_OFFLINE="1"):
        yield hub


def test_make_deploy_creates_and_a_second_run_updates(tiny):
    shutil.copytree(tiny()[0], "model/ours")
    command = [
        "make",
        "-o",
        "setup",
        "deploy",
        "ENDPOINT=my-own",
        f"BIN={Path(sys.executable).parent}",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "48213" in done.stdout) == (0, True), done.stderr
    assert [call for call in azure()["calls"] if " show " not in call] == [
        "online-endpoint create --file endpoint.yml --name my-own",
        "online-deployment create --file deployment.yml --endpoint-name my-own --name blue",
        "online-endpoint invoke --name my-own --deployment-name blue "
        "--request-file sample-request.json --output tsv",
        "online-endpoint update --name my-own --traffic blue=100 --output none",
    ]
    deploy("my-own")
    assert changes(azure()) == ["online-deployment update", "online-endpoint invoke"]
    deploy("my-own", "green")
    state = azure()
    assert (state["deployments"], state["traffic"]) == (["blue", "green"], {"blue": "100"})


@pytest.mark.parametrize("step", ["online-deployment create", "online-endpoint invoke"])
def test_a_failed_deployment_gets_no_traffic_until_a_run_succeeds(hub, step):
    azure(failing=step)
    with pytest.raises(StartupError, match=step):
        deploy()
    assert azure(failing=None)["traffic"] == {}
    deploy()
    assert azure()["traffic"] == {"blue": "100"}
    hub.assert_called_once_with(DEFAULT_MODEL, None, DEFAULT, False)
    hub.provide_ocr.assert_called_with(DEFAULT.parent)


def test_an_interrupted_download_is_resumed(hub):
    deploy()
    leave_one_shard(DEFAULT)
    (DEFAULT.parent / "ocr").mkdir()
    deploy()
    assert (hub.call_count, (DEFAULT / "model.safetensors").exists()) == (2, True)


def test_a_named_model_is_fetched_and_deployed_alone(hub):
    deploy(model="some/other")
    hub.assert_called_once_with("some/other", None, Path("model/other"), False)
    with pytest.raises(StartupError, match="several models"):
        deploy(model="some/third")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (leave_one_shard, "shard model-00002-of-00002.safetensors is missing"),
        (lambda folder: os.truncate(folder / "model.safetensors", 99_999), "truncated"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer"),
    ],
)
def test_a_users_model_that_is_not_whole_stops_before_azure(hub, tiny, damage, words):
    damage(shutil.copytree(tiny()[0], DEFAULT))
    with pytest.raises(StartupError, match=words):
        deploy()
    assert (azure()["calls"], hub.call_count) == ([], 0)


def test_a_bad_name_stops_before_the_download(hub):
    with pytest.raises(StartupError, match="endpoint_name must be"):
        deploy("my_endpoint")
    assert (azure()["calls"], hub.call_count) == ([], 0)
