"""The deployment's files, by Microsoft's own SDK, and the server on what it would upload."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from functools import reduce
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from azure.ai import ml
from azure.ai.ml._utils._asset_utils import get_ignore_file, get_object_hash
from azure.ai.ml.entities import EndpointAuthKeys
from azure.ai.ml.entities._load_functions import load_model_batch_deployment
from azure.core.exceptions import HttpResponseError
from openapi_spec_validator import validate
from packaging.requirements import Requirement

from vlscore.command import check
from vlscore.deploy.deployment import read_deployment
from vlscore.service.model_files import find_model
from vlscore.wire import swagger

from ..support.azure import copy_upload, deployment_variables
from ..support.pictures import mosaic
from ..support.server import ROOT, Server


@pytest.fixture(scope="module")
def upload(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upload")
    return folder, copy_upload(folder)


@pytest.fixture(scope="module")
def registered(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("azureml-models") / "qwen" / "1"
    shutil.copytree(tiny()[0], folder / "model" / "Vision qwen3 Model")
    return str(folder)


@pytest.fixture(scope="module")
def deployed(upload, registered, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("log")
    with Server(
        scratch, root=upload[0], AZUREML_MODEL_DIR=registered, **deployment_variables()
    ) as server:
        yield server


def test_the_upload_is_the_code_and_nothing_else(upload, tmp_path):
    needed = {"score.py", "batch_score.py", "gunicorn.conf.py", "swagger3.json"}
    source = {
        str(path.relative_to(ROOT))
        for name in ("vlscore", "plugins", "processing")
        for path in (ROOT / name).rglob("*.*")
        if path.suffix not in (".pyc", ".html", ".css", ".js", ".typed") and path.name[0] != "."
    }
    assert needed | source | {"batch/request.json"} <= set(upload[1])
    private = (
        ".env .venv/lib/a.py model/a/config.json results.jsonl tests/a.py scans/B.PDF scans/a.tif "
        "truth.csv notes scans/score.py scans/vlscore/a.py config.json batch/scans/a.json "
        "batch/a.TIF plugins/a.pdf vlscore/__pycache__/a.pyc"
    )
    for name in *private.split(), "vlscore/model/a.py":
        (tmp_path / "from" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "from" / name).touch()
    shutil.copy(ROOT / ".amlignore", tmp_path / "from")
    assert copy_upload(tmp_path / "to", tmp_path / "from") == ["vlscore/model/a.py"]


def test_azure_sees_a_change_to_any_file_of_the_upload(upload, tmp_path):
    """Or it would deploy the code that it already holds."""
    folder = shutil.copytree(upload[0], tmp_path / "code")
    shutil.copy(ROOT / ".amlignore", folder)
    hashes = {get_object_hash(folder, get_ignore_file(folder))}
    names = "score.py", "batch/request.json", "plugins/base.py", "vlscore/engine/runners/fused.py"
    for name in names:
        (folder / name).write_text("changed")
        hashes.add(get_object_hash(folder, get_ignore_file(folder)))
    assert len(hashes) == 1 + len(names)


@pytest.fixture
def folder(upload, tmp_path):
    """The code, its YAML, and an empty model folder."""
    folder = shutil.copytree(upload[0], tmp_path / "code")
    for path in *ROOT.glob("*.y*ml"), *ROOT.glob("batch/*.y*ml"):
        shutil.copy(path, folder / path.relative_to(ROOT))
    (folder / "model").mkdir()
    return folder


def test_the_yaml_loads_and_passes_what_the_loader_misses(folder, monkeypatch):
    monkeypatch.setenv("VLSCORE_MAX_REQUESTS", "99")  # the shell's settings are not deployed
    endpoint, deployment = (
        ml.load_online_endpoint(folder / "endpoint.yml"),
        ml.load_online_deployment(folder / "deployment.yml"),
    )
    deployment._validate_name()
    endpoint._to_rest_online_endpoint(location="westeurope")
    assert (deployment.endpoint_name, deployment.request_settings.request_timeout_ms) == (
        endpoint.name,
        180_000,
    )
    for name in "deployment.yml", "batch/deployment.yml":
        ours = read_deployment(folder / name)
        assert (ours.problems(), list(ours.warnings()), ours.instance) == ([], [], (8, 32))

    batch = load_model_batch_deployment(folder / "batch" / "deployment.yml")
    assert batch.endpoint_name == ml.load_batch_endpoint(folder / "batch" / "endpoint.yml").name
    assert batch.compute == ml.load_compute(folder / "batch" / "compute.yml").name


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("request_settings.request_timeout_ms", 600_000),
        ("request_settings.request_timeout_ms", -1),
        ("request_settings.request_timeout_ms", None),
        ("request_settings.max_concurrent_requests_per_instance", 0),
        ("request_settings.max_concurrent_requests_per_instance", 7),
        ("liveness_probe.success_threshold", 5),
        ("instance_type", None),
        ("instance_count", -1),
        ("instance_count", None),
        ("environment", None),
        ("environment.image", "junk"),
        ("environment.conda_file", "endpoint.yml"),
        ("model", "azureml:qwen"),
        ("endpoint_name", "my--endpoint"),
        ("scale_settings.type", "target_utilization"),
        ("code_configuration.scoring_script", "absent.py"),
        ("environment_variables.WORKER_TIMEOUT", 900),
        ("environment_variables.WORKER_COUNT", "2"),
        ("environment_variables.GUNICORN_CMD_ARGS", "--threads 4"),
        ("environment_variables.VLSCORE_PRECISION", "int3"),
    ],
)
def test_a_mistake_in_the_yaml_is_found(path, value):
    assert path.rpartition(".")[2] in edited("deployment.yml", path, value).problems()[0]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("settings.error_threshold", -1),
        ("settings.error_threshold", None),
        ("settings.max_concurrency_per_instance", 2),
        ("settings.mini_batch_size", 0),
        ("settings.output_action", "summary_only"),
        ("settings.environment_variables.VLSCORE_BATCH_REQUEST", "absent.json"),
        ("settings.environment_variables.VLSCORE_PRECISON", "int8"),
        ("environment.conda_file", "../conda.yaml"),
        ("resources.instance_count", 0),
        ("compute", None),
    ],
)
def test_a_mistake_in_the_batch_yaml_is_found(path, value):
    [problem] = edited("batch/deployment.yml", path, value).problems()
    assert path.rpartition(".")[2] in problem


def edited(file, path, value):
    deployment, (*parents, key) = read_deployment(ROOT / file), path.split(".")
    reduce(lambda node, name: node.setdefault(name, {}), parents, deployment.fields)[key] = value
    return deployment


@pytest.mark.parametrize(
    ("size", "words"),
    [("Standard_F8s_v2", "restricted"), ("standard_ds3_V2", "restricted"), ("D8as_v9", "not a")],
)
def test_a_restricted_or_unknown_size_is_only_warned_of(folder, size, words):
    cluster = folder / "batch" / "compute.yml"
    cluster.write_text(cluster.read_text().replace("Standard_D8ds_v4", size))
    online = edited("deployment.yml", "instance_type", size)
    for deployment in online, read_deployment(folder / "batch" / "deployment.yml"):
        [warning] = deployment.warnings()
        assert (f"{size} is {words}" in warning, deployment.problems()) == (True, [])


def test_a_mini_batch_must_fit_its_timeout():
    batch = read_deployment(ROOT / "batch" / "deployment.yml")
    assert not list(batch.too_slow(batch.settings(), 30, 400))
    assert "about 8000 s" in next(batch.too_slow(batch.settings(), 30, 500))


def test_check_takes_the_deployed_model_and_not_the_shells(folder, tiny, capsys):
    def checked(**given):
        with mock.patch.dict(os.environ, VLSCORE_MODEL=str(tiny()[0])):
            return find_model(check._settings(read_deployment(folder / "deployment.yml"), given))

    shutil.copytree(tiny()[0], folder / "model" / "deployed")
    assert checked().name == "deployed"
    assert "VLSCORE_MODEL is not deployed" in capsys.readouterr().out
    assert checked(model=str(tiny()[0])).name == "qwen3-vl"
    shutil.rmtree(folder / "model")
    assert checked().name == "qwen3-vl"
    assert "does not deploy it" in capsys.readouterr().out


def pins(file):
    *conda, pip = yaml.safe_load((ROOT / file).read_text())["dependencies"]
    pairs = [
        line.replace("==", "=").replace("pytorch-cpu", "torch").split("=")
        for line in (*conda, *pip["pip"])
    ]
    return {name: version for name, version, *_ in pairs}


def test_conda_and_pyproject_are_in_step():
    project, pinned = (
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"],
        pins("conda.yaml"),
    )
    wanted = [
        *map(Requirement, project["dependencies"]),
        Requirement("python" + project["requires-python"]),
    ]
    assert pinned.keys() ^ {each.name for each in wanted} == {"pip", "font-ttf-noto-cjk"}
    assert [each.name for each in wanted if pinned[each.name] not in each.specifier] == []
    assert "pytorch-cpu" in (ROOT / "conda.yaml").read_text()
    batch = pins("batch/conda.yaml")
    assert [each.name for each in wanted if batch[each.name] not in each.specifier] == []
    assert {name for name in pinned if batch[name] != pinned[name]} == {"azure-identity"}


@pytest.mark.parametrize("file", ["conda.yaml", "batch/conda.yaml"])
def test_conda_uses_no_channel_but_conda_forge(file):
    assert yaml.safe_load((ROOT / file).read_text())["channels"] == ["conda-forge", "nodefaults"]


def test_swagger_is_valid_current_and_served(deployed):
    stored = json.loads((ROOT / "swagger3.json").read_text())
    assert stored == swagger.document(), "run `make swagger`"
    validate(stored)
    assert deployed.is_alive(route="/swagger.json?version=3")


def test_microsofts_invoke_gets_an_answer_and_a_readable_error(deployed, tmp_path):
    endpoints = ml.MLClient(mock.Mock(), "subscription", "group", "workspace").online_endpoints
    properties = SimpleNamespace(auth_mode="key", scoring_uri=f"{deployed.url}/score")
    endpoints._online_operation = SimpleNamespace(
        get=lambda **_: SimpleNamespace(properties=properties),
        list_keys=lambda **_: EndpointAuthKeys(primary_key="key"),
    )
    reply = json.loads(endpoints.invoke("vlscore", request_file=ROOT / "sample-request.json"))
    assert (reply["model"], reply["images"][0]["tokens"]) == ("Vision qwen3 Model", 300)
    (tmp_path / "bad.json").write_text('{"imgae": ""}')
    with pytest.raises(HttpResponseError, match=r"\(invalid_request\).*Did you mean `image`"):
        endpoints.invoke("vlscore", request_file=tmp_path / "bad.json")


def test_both_entry_scripts_from_python(upload, registered, tmp_path, monkeypatch):
    mosaic(1).save(good := tmp_path / "good.png")
    (bad := tmp_path / "bad.png").write_text("not a picture")
    script = (
        "import sys, score, batch_score; score.init(); batch_score.init();"
        'print(score.run(\'{"prompt": "Go", "max_tokens": 2}\'), score.run(\'{\'),'
        "*batch_score.run(sys.argv[1:]), sep='\\n')"
    )
    monkeypatch.setenv("AZUREML_MODEL_DIR", registered)
    command = [sys.executable, "-c", script, good, bad]
    done = subprocess.run(command, cwd=upload[0], capture_output=True, check=True, timeout=600)
    assert b"Traceback" not in done.stderr
    answer, error, first, second = map(json.loads, done.stdout.splitlines())
    assert (answer["usage"]["completion_tokens"], error["error"]["code"]) == (2, "invalid_json")
    assert (first["file"], first["images"][0]["width"]) == (str(good), 320)
    assert (second["file"], second["error"]["code"]) == (str(bad), "invalid_image")
