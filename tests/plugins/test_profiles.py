"""Profiles of document fine-tunes: which model gets which, and what becomes of their markup."""

import hashlib
import json
import re

import pytest

from plugins.profiles import PROFILES, choose_profile
from processing.errors import StartupError
from processing.markdown import write
from vlscore.contract.settings import load_settings
from vlscore.text.loops import LineLoopDetector

BY_NAME = {profile.name: profile.transcription for profile in PROFILES}
LIGHTON, OVIS = BY_NAME["lightonocr-3"], BY_NAME["ovisocr3"]
COMPARED = "\n\n## Results\n\n| OvisOCR3 | 96 |\n\n# LightOnOCR-3\n"


@pytest.mark.parametrize(
    ("setting", "name", "card", "config", "expected"),
    [
        (None, "LightOnOCR-3-0.8B", None, {}, "lightonocr-3"),
        (None, "lighton_ocr_3_4b+letters", None, {}, "lightonocr-3"),
        (None, "ovisocr3-5b252386", None, {}, "ovisocr3"),
        (None, "LightOnOCR-2-1B", None, {}, None),
        (None, "model", "---\nbase_model: Qwen/Qwen3.5-0.8B\n---\n\n# OvisOCR3\n", {}, "ovisocr3"),
        (None, "model", "<div>\r\n</div>\r\n\r\n# LightOnOCR-3-4B\r\n", {}, "lightonocr-3"),
        (None, "model", "---\nbase_model:\n- ATH-MaaS/OvisOCR3\n---\n# Ours", {}, "ovisocr3"),
        (None, "model", f"# Qwen3.5-0.8B{COMPARED}", {}, None),
        (None, "model", None, {"_name_or_path": "lightonai/LightOnOCR-3-0.8B"}, "lightonocr-3"),
        (None, "model", None, {"_name_or_path": "/ovisocr3/Qwen3.5-2B"}, None),
        ("none", "OvisOCR3", None, {}, None),
        ("ATH-MaaS/OvisOCR3", "LightOnOCR-3-0.8B", None, {}, "ovisocr3"),
        (" LightOnOCR-3-Grounding", "model", None, {}, "lightonocr-3-grounding"),
    ],
)
def test_the_profile_follows_the_setting_the_name_or_the_files(
    tmp_path, setting, name, card, config, expected
):
    (tmp_path / "config.json").write_text(json.dumps(config))
    if card:
        (tmp_path / "README.md").write_bytes(card.encode())
    setting = load_settings(convert_profile=setting).convert_profile
    profile = choose_profile(setting, name, tmp_path)
    assert (profile and profile.name) == expected


def test_an_unknown_profile_is_refused_with_the_known_ones():
    with pytest.raises(
        StartupError, match=r"VLSCORE_CONVERT_PROFILE is 'ovis'.* ovisocr3, or none"
    ):
        load_settings(convert_profile="ovis")


def test_ovis_is_given_its_published_prompt():
    """The digest is that of the checkpoint's prompts/document_markdown.txt."""
    digest = hashlib.sha256(OVIS.prompt.encode()).hexdigest()
    assert digest == "dbf31d5899a86047ce0cd4d0d12cdc5616df1bea5d9a600b823098442c32997c"


GROUNDED = r"""![header](100,20,800,40) Annual report

![image](100,50,300,150) A red logo

![title](100,200,600,230) # Stock

![title](100,240,600,260)
Chairs

![text](100,300,450,400) They are sold

![text+](500,280,900,350) in pairs, at \$x_1 * \{y\}\$ or \$5.

![list](100,410,900,450) 1. Sand
2. Oil

![chart](100,460,900,600) <table><tr><td>Oak</td><td>12</td></tr></table>

![formula](100,610,900,640) a_1 * b_2

![code](100,650,900,680) # no heading

![stamp](900,700,100,720) Paid

![footer](100,950,800,970) IBAN DE12 3456

![page_number](480,980,520,1000) 143"""
PLAIN = r"""<div style="text-align: center;">
    ![image](image_1.png)
    <p><strong>Chairs</strong><br/>in oak</p>
</div>

<table>
  <tr>
    <td>**Total**</td>
    <td>\$9.00 at 5\%</td>
    <td>\$m^2\$</td>
    <td>![image](image_2.png)</td>
  </tr>
</table>"""
WITH_BOXES = """# Stock

<img src="images/bbox_100_200_400_1000.jpg" />

<table border="1"><tr><td>Oak</td>
<td><img src="images/bbox_500_210_600_300.jpg" /></td></tr></table>

See <img src="images/bbox_500_500_100_100.jpg" /> above."""


def listed(page):
    return [(block.kind, write([block], "text"), block.box) for block in page.blocks]


def test_lightons_marks_become_kinds_boxes_and_margins():
    page = LIGHTON.parse(GROUNDED)
    assert page.margins == ("Annual report", "143")
    assert listed(page) == [
        ("picture", "A red logo", (0.1, 0.05, 0.3, 0.15)),
        ("heading", "Stock", (0.1, 0.2, 0.6, 0.23)),
        ("heading", "Chairs", (0.1, 0.24, 0.6, 0.26)),
        ("paragraph", r"They are sold in pairs, at $x_1 * \{y\}$ or $5.", (0.1, 0.28, 0.9, 0.4)),
        ("list", "1. Sand", None),
        ("list", "2. Oil", None),
        ("picture", "", (0.1, 0.46, 0.9, 0.6)),
        ("table", "Oak\t12", (0.1, 0.46, 0.9, 0.6)),
        ("formula", "$$a_1 * b_2$$", (0.1, 0.61, 0.9, 0.64)),
        ("code", "# no heading", (0.1, 0.65, 0.9, 0.68)),
        ("paragraph", "Paid", None),
        ("paragraph", "IBAN DE12 3456", (0.1, 0.95, 0.8, 0.97)),
    ]


def test_lightons_plain_answer_keeps_only_the_pages_text():
    assert write(LIGHTON.parse(PLAIN).blocks, "markdown") == (
        "<!-- image -->\n\n**Chairs**\nin oak\n\n"
        "| **Total** | $9.00 at 5% | $m^2$ |  |\n| - | - | - | - |"
    )


def test_ovis_pictures_keep_their_boxes():
    assert listed(OVIS.parse(WITH_BOXES)) == [
        ("heading", "Stock", None),
        ("picture", "", (0.1, 0.2, 0.4, 1)),
        ("table", "Oak\t", None),
        ("picture", "", (0.5, 0.21, 0.6, 0.3)),
        ("paragraph", "See", None),
        ("picture", "", None),
        ("paragraph", "above.", None),
    ]


@pytest.mark.parametrize(
    ("transcription", "written"), [(LIGHTON, GROUNDED), (LIGHTON, PLAIN), (OVIS, WITH_BOXES)]
)
def test_no_mark_or_coordinate_shows_wherever_the_answer_ends(transcription, written):
    for end in range(len(written) + 1):
        for answer in written[:end], transcription.without_positions(written[:end]):
            text = write(transcription.parse(answer).blocks, "text")
            assert not re.search(r"!\[|<(?:tab|div|img)|bbox|image|\d00", text), answer


@pytest.mark.parametrize(
    ("transcription", "line", "count", "is_loop"),
    [
        (LIGHTON, "![text](1,{0},9,{0}) Go on.", 30, True),
        (LIGHTON, "![image](image_{0}.png)", 30, False),
        (OVIS, '<img src="images/bbox_1_{0}_9_{0}.jpg" />', 30, False),
        (OVIS, '<img src="images/bbox_1_{0}_9_{0}.jpg" />', 110, True),
    ],
)
def test_a_loop_shows_through_its_boxes_and_a_grid_of_pictures_is_none(
    transcription, line, count, is_loop
):
    detector = LineLoopDetector()
    lines = [transcription.without_positions(line.format(n)) for n in range(count)]
    assert any(map(detector.is_stuck_after, lines)) == is_loop
