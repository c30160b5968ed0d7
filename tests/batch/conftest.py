import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stored():
    """Half-done runs of `batch` and `convert` over `in/`, as release 25cdc8b left them."""
    shutil.copytree(Path(__file__).with_name("stored"), ".", dirs_exist_ok=True)
    Path("results.jsonl").touch()  # a checkout keeps no times
