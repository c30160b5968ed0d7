"""What is fetched from the hub, and what is not."""

import json
from unittest import mock

import pytest

from processing.errors import StartupError
from vlscore.service.model_files import download


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architectures": ["Florence2ForConditionalGeneration"]}, "No plugin serves Florence2"),
        ({"model_type": "qwen3_vl", "quantization_config": {"bits": 4}}, "are quantized"),
        (None, "has no config.json"),
    ],
)
def test_a_model_that_cannot_be_served_is_refused_before_its_weights(config, cause, tmp_path):
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    with (
        mock.patch("vlscore.service.model_files.snapshot_download", return_value=tmp_path) as hub,
        pytest.raises(StartupError, match=cause),
    ):
        download("some/model", None, tmp_path / "model")
    assert [call.kwargs["allow_patterns"] for call in hub.call_args_list] == [["config.json"]]
    assert not (tmp_path / "model").exists()
