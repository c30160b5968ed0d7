"""OCR of pictures that the tests draw, on the trained weights."""

from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFont

from processing.errors import RequestError, StartupError
from processing.ocr import reading
from processing.ocr.models import _split_at_gaps
from processing.ocr.reading import Ocr
from processing.ocr.weights import find_weights
from processing.page import Word

from ..support.scans import OCR_MODEL, RECEIPT, holds, scan

CELLS = {cell for row in RECEIPT for cell in row if cell}


@pytest.fixture(scope="module")
def ocr():
    return Ocr(find_weights(OCR_MODEL), threads=2)


def turned(image, degrees):
    return image.rotate(-degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 7, 160, 290])
def test_a_scan_is_read_whichever_way_it_lies(ocr, degrees):
    image, boxes = scan()
    lines = ocr.read(lying := turned(image, degrees), lying.size).lines
    assert {line.text for line in lines} == CELLS
    assert {word.turn for line in lines for word in line.words} == {round(degrees / 90) % 4}

    marked = Image.new("RGB", image.size, "white")
    ImageDraw.Draw(marked).rectangle(boxes["17.95"], "black")
    [total] = [line for line in lines if line.text == "17.95"]
    assert holds(total.box, ImageChops.invert(turned(marked, degrees)).getbbox(), slack=12)


def test_boxes_are_in_the_units_that_are_asked_for(ocr):
    image, boxes = scan()
    lines = ocr.read(image, (image.width / 2, image.height / 2)).lines
    [date] = [line.words[1] for line in lines if line.text.startswith("Date")]
    left, top, right, bottom = (edge / 2 for edge in boxes["Date 14/03/2024"])
    assert holds(date.box, (left + 26, top, right, bottom), slack=6)
    assert holds(date.part(6, 10), (right - 26, top, right, bottom), slack=6)


def test_a_long_receipt_loses_no_line_where_the_detectors_bands_meet(ocr):
    amounts = [f"{n}.{n * 37 % 100:02}" for n in range(10, 110)]
    image, _ = scan([("", amount) for amount in amounts], width=300, size=16)
    assert sorted(line.text for line in ocr.read(image, image.size).lines) == sorted(amounts)


def test_a_line_that_runs_up_the_margin_is_read_too(ocr):
    image, _ = scan(width=520)
    image.paste(turned(scan([("Copy 48213", "")], 170)[0], 270), (260, 40))
    [line] = [line for line in ocr.read(image, image.size).lines if line.text not in CELLS]
    assert (line.text, line.words[0].turn) == ("Copy 48213", 3)


@pytest.mark.parametrize("size", [(500, 400), (1, 1), (3, 2000), (2000, 3)])
def test_noise_has_no_words(ocr, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    assert ocr.read(Image.fromarray(noise), size).lines == []


@pytest.mark.parametrize(
    "text",
    [
        "Поставщик Ромашка\nХлеб ржаной 4,20\nИтого 17,95",  # noqa: RUF001
        "Hóa đơn bán hàng\nCông ty Thương mại Việt\nTổng cộng 17,95",
    ],
)
def test_a_page_in_a_script_that_ocr_lacks_is_not_whole(ocr, text):
    assert ocr.read(scan()[0], (1, 1)).is_whole
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 22)
    image = Image.new("RGB", (320, 130), "white")
    ImageDraw.Draw(image).text((15, 10), text, "black", font, spacing=16)
    assert not ocr.read(image, (1, 1)).is_whole


def test_known_words_are_left_out(ocr):
    image, boxes = scan()
    left, top, _, bottom = boxes["Date 14/03/2024"]
    known = [boxes["Total"], boxes["Rye bread"], (left, top, left + 50, bottom)]
    found = {line.text for line in ocr.read(image, image.size, known).lines}
    assert found == CELLS - {"Total", "Rye bread", "Date 14/03/2024"} | {"14/03/2024"}


@pytest.mark.parametrize(
    ("step", "chance", "words"),
    [(3, 0.4, ["201811"]), (5, 0.01, ["201811"]), (5, 0.3, ["2018", "11"]), (7, 0, ["2018", "11"])],
)
def test_a_space_that_was_missed_between_two_numbers_is_put_back(step, chance, words):
    frames = [0, 3, 6, 9, 9 + step, 12 + step]
    found = _split_at_gaps([("201811", frames)], np.full(20, chance))
    assert [text for text, _ in found] == words


def test_a_page_with_too_much_print_is_refused(ocr, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_PRINT", 10)
    with pytest.raises(RequestError, match="too much print"):
        ocr.read(scan()[0], (1, 1))


def test_a_words_box_is_read_whatever_its_text_claims(ocr):
    image, boxes = scan()
    left, top, right, bottom = boxes["13.75"]
    box = left - 2, top - 4, right + 2, bottom + 4
    assert ocr.read_words(image, image.size, [Word("99.99", box)]) == ["13.75"]
    sideways = Word("x", (image.height - box[3], box[0], image.height - box[1], box[2]), turn=1)
    assert ocr.read_words(turned(image, 90), image.size[::-1], [sideways]) == ["13.75"]


def test_weights_are_found_by_the_hubs_names(tmp_path):
    files = [tmp_path / f"PP-OCRv6_small_{part}_onnx/inference.onnx" for part in ("det", "rec")]
    for file, missing in zip(files, ("detector", "recogniser"), strict=True):
        with pytest.raises(StartupError, match=f"one OCR {missing}"):
            find_weights(tmp_path)
        file.parent.mkdir()
        file.touch()
    assert list(find_weights(tmp_path)) == files
