"""What a start does early, late or not at all, and what it leaves behind."""

import gc
import os
import shutil
import subprocess
import sys

import pytest

from plugins.base import Source
from plugins.registry import load_plugin
from plugins.vocabulary import Vocabulary
from processing.errors import StartupError
from vlscore.contract.settings import Settings
from vlscore.service.head_start import HeadStart
from vlscore.service.model_files import download
from vlscore.service.service import Service
from vlscore.text.processor import TextProcessor
from vlscore.wire.scoring import read_scoring

from ..conftest import SMOLVLM
from ..support import qwen_files
from ..support.pictures import b64, mosaic
from ..support.server import ROOT, is_alive, wait_for, workers_under

BEGIN = f"""
import sys
from vlscore.contract.settings import Settings
from vlscore.service.head_start import HeadStart
with HeadStart(Settings(model="{SMOLVLM}", weights_cache_mb=1), is_brief=True) as start:
    start.weights_cache.load(1)
    start.workers.close()
sys.exit("torch" in sys.modules)
"""


def test_a_downloaded_model_is_found_and_its_cache_read_with_no_torch():
    download(SMOLVLM, None)
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert subprocess.run([sys.executable, "-c", BEGIN], cwd=ROOT, env=offline).returncode == 0


def test_a_brief_start_answers_as_a_servers_does_and_makes_grammars_when_asked(tiny, score):
    settings = Settings(model=str(tiny()[0]))
    with HeadStart(settings, is_brief=True) as start:
        service = Service(settings, start)
    try:
        for rules in {}, {"schema": {"type": "array", "items": {"type": "integer"}}}:
            body = {"image": b64(mosaic(1)), "prompt": "Go", "max_new_tokens": 8} | rules
            outcomes = (s.answer(read_scoring(body, settings)) for s in (service, score.service))
            ours, theirs = ([a.text for a in each.answers.values()] for each in outcomes)
            assert ours == theirs
            assert (service.text_processor._grammars is not None) == bool(rules)
    finally:
        service.close()
    assert gc.isenabled()


def test_a_start_that_fails_leaves_no_worker_and_the_collector_on(tiny, tmp_path):
    folder = shutil.copytree(tiny()[0], tmp_path / "base")
    (folder / "chat_template.jinja").unlink()
    before = workers_under(os.getpid())
    with pytest.raises(StartupError, match="no chat template"):
        Service(Settings(model=str(folder)))
    wait_for(lambda: all(w in before or not is_alive(w) for w in workers_under(os.getpid())), 10)
    assert gc.isenabled()


def test_each_tokens_bytes_are_those_that_the_grammars_see():
    folder = download(SMOLVLM, None)
    smolvlm = TextProcessor(load_plugin(Source(folder)), folder)
    qwen = Vocabulary(qwen_files.whole_tokenizer()), qwen_files.whole_grammars()
    for vocabulary, grammars in qwen, (smolvlm.vocabulary, smolvlm.grammars):
        assert vocabulary.is_byte_level
        plain = set(range(max(vocabulary.added.values()))) - set(vocabulary.added.values())
        decode = grammars.tokenizer.decode_bytes
        spelt = {token: vocabulary.token_bytes(token) for token in plain}
        differ = {piece for token, piece in spelt.items() if piece != decode([token])}
        assert differ <= {b"\xff"}  # llguidance keeps that byte for its own use
