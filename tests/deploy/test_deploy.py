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


def commands(state):
    return [call for call in state["calls"] if not {"show", "list"} & set(call.split())]


def changes(state):
    return [" ".join(call.split()[:2]) for call in commands(state)]


def endpoint(state="Succeeded", **traffic):
    return {"provisioning_state": state, "traffic": traffic}


def deployment(state="Succeeded", count=1):
    return {"provisioning_state": state, "instance_count": count}


def traffic():
    return azure()["endpoint"]["traffic"]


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
    Path("az.json").write_text('{"endpoint": null, "deployments": {}, "calls": []}')
    (tools := tmp_path / "bin").mkdir()
    (tools / "az").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -IS "{ROOT}/tests/support/az.py" "$@"'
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


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(module, "_provide_model", mock.Mock())


def test_make_deploy_creates_and_a_second_run_updates(tiny):
    shutil.copytree(tiny()[0], "model/ours")
    command = [
        "make",
        "-o",
        "install",
        "deploy",
        "ENDPOINT=my-own",
        f"BIN={Path(sys.executable).parent}",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "48213" in done.stdout) == (0, True), done.stderr
    assert commands(azure()) == [
        "online-endpoint create --file endpoint.yml --name my-own",
        "online-deployment create --file deployment.yml --endpoint-name my-own --name blue",
        "online-endpoint invoke --name my-own --deployment-name blue "
        "--request-file sample-request.json --output tsv",
        "online-endpoint update --name my-own --traffic blue=100 --output none",
    ]
    deploy("my-own")
    assert changes(azure()) == ["online-deployment update", "online-endpoint invoke"]
    deploy("my-own", "green")
    assert traffic() == {"blue": 100, "green": 0}


@pytest.mark.parametrize(
    "step", ["online-endpoint create", "online-deployment create", "online-endpoint invoke"]
)
def test_a_failed_run_gives_no_traffic_and_the_next_one_recovers(hub, step):
    azure(failing=step)
    with pytest.raises(StartupError, match=step):
        deploy()
    assert not any(azure(failing=None)["endpoint"]["traffic"].values())
    deploy()
    assert traffic() == {"blue": 100}
    hub.assert_called_once_with(DEFAULT_MODEL, None, DEFAULT, False)
    hub.provide_ocr.assert_called_with(DEFAULT.parent)


@pytest.mark.usefixtures("no_model")
class TestAzuresStates:
    @pytest.mark.parametrize("state", ["Canceled", "EndpointProvisioningState.FAILED"])
    def test_an_empty_failed_endpoint_is_made_anew(self, state):
        azure(endpoint=endpoint(state))
        deploy()
        assert changes(azure())[:2] == ["online-endpoint delete", "online-endpoint create"]

    @pytest.mark.parametrize(
        "shown",
        [endpoint("Failed", blue=100), endpoint("Failed") | {"mirror_traffic": {"blue": 5}}],
    )
    def test_what_gets_requests_is_never_deleted(self, shown):
        azure(endpoint=shown, deployments={"blue": deployment("Failed") | {"has_started": True}})
        deploy()
        assert changes(azure())[:2] == ["online-endpoint update", "online-deployment update"]

    def test_a_failed_green_is_made_anew_beside_blue(self):
        both = {"blue": deployment(), "green": deployment("Failed")}
        azure(endpoint=endpoint(blue=100, green=0), deployments=both)
        deploy(name="green")
        state = azure()
        assert commands(state)[0].endswith("delete --endpoint-name vlscore --name green --yes")
        assert state["endpoint"]["traffic"] == {"blue": 100, "green": 0}

    def test_names_are_lower_case_as_azure_stores_them(self):
        deploy("My-Own", "Green")
        assert traffic() == {"green": 100}
        deploy("MY-OWN", "GREEN")
        assert changes(azure()) == ["online-deployment update", "online-endpoint invoke"]

    @pytest.mark.parametrize(
        ("monitor", "count"),
        [
            ({"autoscale": {"blue": True}}, 3),
            ({"failing": "autoscale list"}, 3),
            ({"autoscale": {"blue": False, "green": True}}, 1),
        ],
    )
    def test_the_yamls_count_applies_unless_autoscale_may_have_set_it(self, monitor, count):
        azure(endpoint=endpoint(blue=100), deployments={"blue": deployment(count=3)}, **monitor)
        deploy()
        assert azure()["deployments"]["blue"]["instance_count"] == count

    def test_providers_that_cannot_be_read_do_not_stop_it(self, capsys):
        azure(failing="provider show")
        deploy()
        assert traffic() == {"blue": 100}
        assert "Could not check that Microsoft.PolicyInsights" in capsys.readouterr().err

    def test_an_endpoint_that_works_needs_no_providers(self):
        azure(endpoint=endpoint(), providers={"Microsoft.Cdn": "NotRegistered"})
        deploy()
        assert traffic() == {"blue": 100}


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"extensions": ["azure-cli-ml"]}, "az extension add --name ml"),
        ({"failing": "online-endpoint list"}, "list` failed. Azure's own reason"),
        (
            {"providers": {"Microsoft.Cdn": "Registering"}},
            ":\n.* --namespace Microsoft.Cdn --wait$",
        ),
        (
            {"providers": {"Microsoft.PolicyInsights": "NotRegistered"}}
            | {"endpoint": endpoint("Failed")},
            "must register Microsoft.PolicyInsights before",
        ),
        ({"endpoint": endpoint("Deleting")}, "still deleting vlscore"),
        (
            {"endpoint": endpoint(), "deployments": {"blue": deployment("Creating")}},
            "still creating blue",
        ),
    ],
)
def test_what_azure_would_refuse_stops_before_the_download(hub, state, words):
    azure(**state)
    with pytest.raises(StartupError, match=words):
        deploy()
    assert (changes(azure()), hub.call_count) == ([], 0)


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
def test_a_users_model_that_is_not_whole_changes_nothing_on_azure(hub, tiny, damage, words):
    damage(shutil.copytree(tiny()[0], DEFAULT))
    with pytest.raises(StartupError, match=words):
        deploy()
    assert (changes(azure()), hub.call_count) == ([], 0)


def test_a_bad_name_stops_before_the_download(hub):
    with pytest.raises(StartupError, match="endpoint_name must be"):
        deploy("my_endpoint")
    assert (azure()["calls"], hub.call_count) == ([], 0)
