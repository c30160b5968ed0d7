"""Finding a model, fine-tunes, and every way in which start-up stops."""

import copy
import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Qwen3VLProcessor, SmolVLMProcessor

from plugins.families.gemma4 import dense_grid
from processing import loader
from processing.errors import RequestError, StartupError
from vlscore.contract.settings import Settings, load_settings
from vlscore.server.endpoint import Endpoint
from vlscore.service.drift import Drift, predictions
from vlscore.service.model_files import find_model
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..support import oracle
from ..support.pictures import b64, mosaic

BODY = {"image": b64(mosaic(1)), "prompt": "Go", "max_new_tokens": 8}


@pytest.fixture
def copied(tiny, tmp_path):
    return lambda family="qwen3-vl", name="base": shutil.copytree(tiny(family)[0], tmp_path / name)


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def edit_tensors(file, change):
    save_file(change({key: tensor.clone() for key, tensor in load_file(file).items()}), file)


def test_the_model_is_found_at_any_depth_under_any_name(copied, tmp_path, monkeypatch):
    folder = copied(name="qwen/3/Vision qwen3 Model")
    (tmp_path / "qwen" / "config.json").write_text("{}")  # with no weights beside it
    monkeypatch.setenv("AZUREML_MODEL_DIR", str(tmp_path))
    assert find_model(Settings()) == (folder, None, "Vision qwen3 Model")
    other = copied(name="other")
    with pytest.raises(StartupError, match=r"several models \(other, qwen.*VLSCORE_MODEL"):
        find_model(Settings())
    assert find_model(Settings(model="other")).folder == other


def without_weight(tensors):
    return {
        key: tensor
        for key, tensor in tensors.items()
        if not key.endswith("layers.1.mlp.up_proj.weight")
    }


WEIGHTS = "model.safetensors"
BREAKAGES = {
    "supported families are: Qwen3-VL.*SmolVLM": lambda f: edit_json(
        f / "config.json", architectures=["Other"]
    ),
    "Git LFS pointer.*git lfs pull": lambda f: (f / WEIGHTS).write_text(
        "version https://git-lfs.github.com/spec/v1"
    ),
    "truncated.*again": lambda f: (f / WEIGHTS).write_bytes((f / WEIGHTS).read_bytes()[:-9]),
    "4-bit.*bfloat16": lambda f: edit_json(
        f / "config.json", quantization_config={"load_in_4bit": True}
    ),
    "quantized, as U8": lambda f: edit_tensors(
        f / WEIGHTS, lambda t: {k: v.byte() for k, v in t.items()}
    ),
    "Only safetensors": lambda f: (f / WEIGHTS).rename(f / "pytorch_model.bin"),
    "lack .*layers.1.mlp.up_proj": lambda f: edit_tensors(f / WEIGHTS, without_weight),
    "unexpected stray.weight": lambda f: edit_tensors(
        f / WEIGHTS, lambda t: t | {"stray.weight": torch.ones(1)}
    ),
    "wrong shape": lambda f: edit_tensors(
        f / WEIGHTS, lambda t: {k: v[1:].clone() for k, v in t.items()}
    ),
    "Copy the base model's.*processor": lambda f: (f / "processor_config.json").unlink(),
    "Copy the base model's.*tokenizer": lambda f: [file.unlink() for file in f.glob("tokenizer*")],
    "no chat template": lambda f: (f / "chat_template.jinja").unlink(),
    "config.json is not a JSON": lambda f: (f / "config.json").write_text("{"),
    "no folder with a config.json": lambda f: (f / "config.json").unlink(),
}


@pytest.mark.parametrize("message", BREAKAGES)
def test_a_broken_folder_stops_start_up_with_the_cause_and_the_cure(copied, message):
    BREAKAGES[message](folder := copied())
    with pytest.raises(StartupError, match=message):
        Scorer(folder)


def test_shards_load_and_a_missing_one_is_named(tiny, score, tmp_path):
    _, model, processor = tiny()
    model.save_pretrained(tmp_path, max_shard_size="2MB")
    processor.save_pretrained(tmp_path)
    with Scorer(tmp_path) as sharded:
        assert sharded(**BODY)["result"] == score(**BODY)["result"]
    next(tmp_path.glob("model-00002*")).unlink()
    with pytest.raises(StartupError, match=r"model-00002.* is missing"):
        Scorer(tmp_path)


def older_llava_name(key):
    key = key.removeprefix("model.").replace("language_model.", "language_model.model.")
    return key.replace("lm_head", "language_model.lm_head").replace(
        "vision_tower.", "vision_tower.vision_model."
    )


@pytest.mark.parametrize(
    ("family", "stored"),
    [
        ("r-4b", lambda key, tensor: (key, tensor)),
        ("r-4b", lambda key, tensor: (older_llava_name(key), tensor)),
        (
            "qwen2.5-vl",
            lambda key, tensor: (
                key.replace("model.visual", "visual").replace(".language_model", ""),
                tensor,
            ),
        ),
        ("qwen3-vl-moe", lambda key, tensor: (key, tensor.mT if ".experts." in key else tensor)),
    ],
)
def test_every_published_layout_of_tensors_loads(tiny, scorers, copied, family, stored):
    pairs = (stored(key, tensor) for key, tensor in tiny(family)[1].state_dict().items())
    folder = copied(family)
    save_file({key: tensor.contiguous().clone() for key, tensor in pairs}, folder / WEIGHTS)
    with Scorer(folder) as scorer:
        assert scorer(**BODY)["result"] == scorers(family)(**BODY)["result"]


def fine_tune(model, folder, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 8, "target_modules": "all-linear"} | options)
    tuned = peft.get_peft_model(copy.deepcopy(model), config)
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    tuned.save_pretrained(folder)
    return tuned.merge_and_unload().eval()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("qwen3-vl", {}),
        (
            "qwen3-vl",
            {"use_rslora": True, "rank_pattern": {"qkv": 2}, "alpha_pattern": {"v_proj": 1}},
        ),
        ("qwen3-vl", {"target_modules": ["proj", "q_proj"], "modules_to_save": ["merger"]}),
        ("qwen2-vl", {"use_dora": True}),
        ("qwen3.5", {"target_modules": ["in_proj_qkv", "in_proj_a", "in_proj_b", "q_proj"]}),
        ("smolvlm", {"target_modules": ["embed_tokens", "lm_head", "fc1"]}),
    ],
)
def test_a_lora_beside_the_base_gives_the_answer_of_pefts_merged_model(
    tiny, scorers, copied, tmp_path, family, options
):
    _, model, processor = tiny(family)
    copied(family)
    merged = fine_tune(model, tmp_path / "receipts", **options)
    tokens, expected = oracle.greedy(
        merged, processor, oracle.inputs_for(processor, [mosaic(1)], "Go"), 8
    )
    request = read_scoring(BODY, Settings())
    with Scorer(tmp_path, precision="float32") as exact, Scorer(tmp_path) as quick:
        reply = exact(**BODY)
        assert np.abs(predictions(exact.service, request, tokens)[1] - expected).max() < 5e-3
        drift, untuned = (
            Drift.between(expected, predictions(s.service, request, tokens)[1])
            for s in (quick, scorers(family))
        )
    assert (reply["model"], reply["result"]) == (
        "base+receipts",
        processor.tokenizer.decode(tokens).strip(),
    )
    assert drift.mean_kl < untuned.mean_kl / 5


def test_an_adapter_is_prompted_with_the_template_that_it_was_saved_with(tiny, copied, tmp_path):
    base, (_, model, processor) = copied(), tiny()
    fine_tune(model, tuned := tmp_path / "receipts")
    (tuned / "chat_template.jinja").write_text(f"Read with care. {processor.chat_template}")
    with Scorer(base, adapter=tuned) as scorer:
        hello = {"role": "user", "content": [{"type": "text", "text": "Hello"}]}
        rendered = scorer.service.text_processor.prompts.render([hello])
    assert rendered.startswith("Read with care.<|im_start|>")


def test_an_adapter_that_cannot_be_merged_never_leaves_the_base_serving(tiny, copied, tmp_path):
    def refused(message, folder=tmp_path, **settings):
        with pytest.raises(StartupError, match=message):
            Scorer(folder, **settings)

    fine_tune(tiny("qwen2-vl")[1], tmp_path / "foreign")
    refused("adapter but no base")
    base = copied()
    refused("adapter does not match the model")
    refused("VLSCORE_ADAPTER.*not a folder", base, adapter=tmp_path / "absent")
    fine_tune(tiny()[1], own := tmp_path / "own")
    refused(r"several adapters \(foreign, own\)")
    for kind in "pissa_niter_4", "astra", "yet_to_be_invented":
        edit_json(own / "adapter_config.json", init_lora_weights=kind)
        refused(f"init_lora_weights={kind}.*merge_and_unload", base, adapter=own)
    (own / "adapter_config.json").unlink()
    refused("no adapter_config.json", base, adapter=own)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PRECISION", "int3"),
        ("THREADS", "0"),
        ("PROCESSOR_KWARGS", "{"),
        ("CACHE_MB", "lots"),
        ("MODLE", "x"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"VLSCORE_{name}", value)
    with pytest.raises(StartupError, match=f"VLSCORE_{name} is"):
        load_settings()


def test_preloading_and_too_little_memory_stop_start_up(monkeypatch, tiny):
    with pytest.raises(StartupError, match="VLSCORE_MEMORY_MB"):
        Scorer(tiny()[0], memory_mb=100)
    monkeypatch.setenv("WORKER_PRELOAD", "True")
    with pytest.raises(StartupError, match="WORKER_PRELOAD"):
        Endpoint().start()


def test_settings_change_the_defaults_and_reach_the_processor(tiny):
    with Scorer(tiny()[0], max_new_tokens=3, processor_kwargs='{"max_pixels": 40960}') as scorer:
        reply = scorer(image=BODY["image"])
    assert (reply["usage"]["completion_tokens"], reply["images"][0]["tokens"]) == (3, 35)


def test_the_loader_reloads_only_for_load_time_options(tiny):
    folder = str(tiny()[0])
    plain = loader.load_processor(folder, Qwen3VLProcessor)
    assert loader.load_processor(folder, size={"shortest_edge": 4}, fps=1, padding=True) is plain
    nested = loader.load_processor(folder, extra={"a": [1, {"b": 2}], "c": 3})
    assert nested is loader.load_processor(folder, extra={"c": 3, "a": [1, {"b": 2}]})
    assert nested is not plain is not loader.load_processor(folder, revision="other")
    assert loader.load_processor(folder, model_max_length=77).tokenizer.model_max_length == 77


def test_the_loader_gives_each_part_and_checks_its_type(tiny):
    folder = str(tiny("gemma4")[0])
    loaders = (
        loader.load_tokenizer,
        loader.load_image_processor,
        loader.load_video_processor,
        loader.load_feature_extractor,
    )
    assert [type(load(folder)).__name__ for load in loaders] == [
        "Qwen2Tokenizer",
        "Gemma4ImageProcessor",
        "Gemma4VideoProcessor",
        "Gemma4AudioFeatureExtractor",
    ]
    with pytest.raises(StartupError, match="Gemma4Processor, not a SmolVLMProcessor"):
        loader.load_processor(folder, SmolVLMProcessor)
    with pytest.raises(StartupError, match="VLSCORE_TRUST_REMOTE_CODE"):
        loader.load_processor(str(tiny("r-4b")[0]))


def test_gemmas_grid_comes_from_its_positions_and_must_be_dense():
    cells = [[x, y] for y in range(2) for x in range(3)]
    assert dense_grid(torch.tensor([*cells, [-1, -1]])) == (2, 3)
    for broken in cells[:-1], cells[::-1], [[-1, -1], *cells], [[-1, -1]]:
        with pytest.raises(RequestError, match="grid"):
            dense_grid(torch.tensor(broken))
