"""The README's Python example, as it is printed there, on trained weights."""

import re
import shutil

import pytest

from ..support.server import ROOT
from ..support.typeset import PROSE, a4, at


@pytest.mark.parametrize("where", ["here", "at an endpoint"])
def test_the_readmes_example(where, request, tmp_path, monkeypatch, capsys):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    if where == "at an endpoint":
        url = request.getfixturevalue("trained_server").url
        code = re.sub(r'model=".*?"', f"endpoint={url!r}", code)
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "invoice.png", ".")
    (tmp_path / "report.pdf").write_bytes(a4(at(60, 200, "Terms", 24) + at(60, 240, PROSE)))

    exec(code, {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert "chairs" in printed
    assert "number='48213' total=719.4\n" in printed
    assert printed.endswith(f"[1] ['Terms'] # Terms\n\n{PROSE}\n")
