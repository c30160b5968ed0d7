"""A request's pages, read by the real OCR worker. No model is loaded."""

import io
import logging
import time
from pathlib import Path
from unittest import mock

import matplotlib
import psutil
import pytest
import yaml
from matplotlib.figure import Figure

from processing.errors import RequestError, StartupError
from processing.ocr.fonts import is_mismapped
from processing.ocr.models import Recogniser
from processing.ocr.weights import OcrWeights, find_weights
from processing.pages import Pages
from vlscore.contract.fields import RequestFields
from vlscore.contract.request import Request, Upload
from vlscore.contract.settings import Settings
from vlscore.media.allowance import Allowance
from vlscore.media.page_reader import PageReader
from vlscore.media.workers.ocr import OcrWorker
from vlscore.media.workers.pool import Pool
from vlscore.media.workers.reader import FileReader
from vlscore.service import ocr_files
from vlscore.service.ocr_files import local_weights, provide_ocr
from vlscore.service.ocr_start import OcrStart

from ..support import pdfs
from ..support.commands import merge
from ..support.scans import OCR_MODEL, RECEIPT, holds, saved, scan
from ..support.typeset import PROSE, a4, at

TEXT = "\n".join("\t".join(filter(None, row)) for row in RECEIPT)


@pytest.fixture(scope="module")
def workers():
    yield (pool := Pool())
    pool.close()


@pytest.fixture(scope="module")
def ocr():
    yield (worker := OcrWorker(find_weights(OCR_MODEL), threads=2))
    worker.close()


@pytest.fixture
def read(workers, ocr):
    def read(data, worker=ocr, key=None, **limits):
        reader, upload = FileReader(workers, Settings(), Allowance(**limits)), Upload(data, "file")
        [picture], _ = reader.open_file(upload, Pages())
        request = Request([upload], {}, 64, 1e6, fields=RequestFields(prompt_cache_key=key))
        return PageReader(request, reader, worker).page(0, picture)

    return read


def box_of(page, text):
    return next(word.box for word in page.words if word.text == text)


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_a_picture_gives_its_rows_in_reading_order(read, degrees):
    page = read(saved(scan()[0].rotate(degrees, expand=True)))
    assert (page.origin, page.text) == ("ocr", TEXT)


def test_a_large_pictures_boxes_are_in_its_own_pixels(read):
    image, boxes = scan(width=3400, size=180)
    assert holds(box_of(read(saved(image, "JPEG")), "17.95"), boxes["17.95"], slack=80)


def test_a_scanned_pdfs_boxes_are_in_points(read):
    image, boxes = scan()
    page = read(saved(image, "PDF", resolution=144))
    assert page.text == TEXT
    assert holds(box_of(page, "17.95"), [edge / 2 for edge in boxes["17.95"]], slack=6)


def test_the_worker_stays_and_imports_no_torch(read, ocr):
    [before] = ocr._pool._idle
    read(saved(scan(width=430)[0]))
    assert ocr._pool._idle == [before]
    libraries = " ".join(area.path for area in before.process.memory_maps())
    assert "onnxruntime" in libraries
    assert "torch" not in libraries


def test_a_killed_worker_is_replaced(read, ocr):
    [worker] = ocr._pool._idle
    worker.kill()
    psutil.wait_procs([worker.process], timeout=5)
    assert read(saved(scan(width=440)[0])).text == TEXT


def test_with_no_time_only_a_page_that_was_read_under_the_same_key_has_words(read):
    page = read(data := saved(scan(width=450)[0]))
    assert read(data, arrived=time.monotonic(), deadline=0) == page
    with pytest.raises(RequestError, match="no time to read `file` by OCR"):
        read(data, key="another", arrived=time.monotonic(), deadline=0)


def test_slow_pages_do_not_keep_ocr_off_for_good(ocr, monkeypatch):
    monkeypatch.setattr(ocr, "page_seconds", 100)
    answers = [ocr.has_time(time.monotonic() + 10) for _ in range(12)]
    assert (answers[0], answers[-1]) == (False, True)


@pytest.mark.parametrize(
    ("eight", "origin"), [(b"[<0038>]", "text_layer"), (b"[<0039>]", "ocr")], ids=["right", "wrong"]
)
def test_a_font_that_names_the_wrong_digit_gives_way_to_ocr(read, eight, origin):
    figure = Figure((4, 2))
    figure.text(0.1, 0.5, "Amount payable 48213.50", size=16)
    with matplotlib.rc_context({"pdf.fonttype": 42, "pdf.compression": 0}):
        figure.savefig(file := io.BytesIO(), format="pdf")
    page = read(file.getvalue().replace(b"[<0038>]", eight))  # in the font's map to Unicode
    assert (page.origin, page.text) == (origin, "Amount payable 48213.50")


def test_a_page_keeps_its_exact_words_and_ocr_adds_those_in_its_pictures(read):
    page = read(pdfs.scan(scan()[0], pdfs.printed("Paid 0O1l", 20, 2, size=12)))
    exact = [word.text for word in page.words if not word.is_ocr]
    assert (exact, page.text.count("Paid"), "13.75" in page.text) == (["Paid", "0O1l"], 1, True)


def test_the_memory_for_a_scan_is_reserved_and_given_back(read):
    reserved = []
    read(saved(scan(width=470)[0]), reserve=reserved.append)
    assert reserved[0] > 0 == sum(reserved)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([("Invoice", "Invoice"), ("Größe", "GroBe"), ("2024-01", "2O24-01")], False),
        ([("Invoice", "Invoice"), ("Amount", "Amount"), ("logo", "")], False),
        ([("Lqyrlfh", "Invoice"), ("Dprxqw", "Amount"), ("2024", "2024")], True),
        ([("Invoice", "Invoice"), ("Amount", "Amount"), ("1,280.00", "1,230.00")], True),
    ],
)
def test_a_font_is_mismapped_if_most_words_or_any_digit_differ(samples, expected):
    assert is_mismapped(samples) is expected


@pytest.fixture
def hub(monkeypatch):
    """A stand-in for the hub, with the same weights under its names."""
    weights = find_weights(OCR_MODEL)

    def download(name, local_dir, allow_patterns, local_files_only):
        if not local_files_only:
            Path(local_dir).mkdir(parents=True)
            Path(local_dir, "inference.onnx").symlink_to(weights["_rec_" in name])
            Path(local_dir, "inference.yml").touch()
        return local_dir

    monkeypatch.setattr(ocr_files, "snapshot_download", hub := mock.Mock(side_effect=download))
    return hub


def test_weights_are_downloaded_once_and_found_beside_the_model(hub, tmp_path):
    assert local_weights(Settings(ocr_model=None), tmp_path / "model") is None
    for _ in range(2):
        assert provide_ocr(tmp_path) == f"The OCR weights are in {tmp_path / 'ocr'}"
    assert sum(not call.kwargs["local_files_only"] for call in hub.call_args_list) == 2
    found = local_weights(Settings(ocr_model=None), tmp_path / "model")
    assert [file.resolve() for file in found] == [f.resolve() for f in find_weights(OCR_MODEL)]


def test_a_users_own_weights_are_left_alone(hub, tmp_path):
    (tmp_path / "ocr").symlink_to(OCR_MODEL)
    assert "WARNING" not in provide_ocr(tmp_path)
    assert not hub.called


def test_without_weights_it_says_so_once_and_goes_on(hub, tmp_path, caplog):
    hub.side_effect = ConnectionError
    assert provide_ocr(tmp_path).startswith("WARNING: PaddlePaddle/")
    with caplog.at_level(logging.WARNING):
        assert OcrStart(Settings(ocr_model=None), tmp_path).worker(threads=1) is None
    [line] = caplog.messages
    assert "get no OCR" in line


def test_none_asks_no_hub_and_says_nothing(hub, tmp_path, caplog):
    assert OcrStart(Settings(ocr_model="None"), tmp_path).worker(threads=1) is None
    assert (hub.called, caplog.messages) == (False, [])


def test_weights_that_are_named_must_be_there_and_whole(tmp_path):
    with pytest.raises(StartupError, match="neither a folder nor `none`"):
        OcrStart(Settings(ocr_model="nowhere"), tmp_path)
    for name in "det.onnx", "rec.onnx":
        (tmp_path / name).write_text("cut short")
    with pytest.raises(StartupError, match="would not load"):
        OcrStart(Settings(ocr_model=str(tmp_path)), tmp_path).worker(threads=1)


def test_the_hubs_recogniser_has_its_alphabet_in_a_file_beside_it(read, tmp_path):
    detector, recogniser = find_weights(OCR_MODEL)
    head, _, tail = recogniser.read_bytes().rpartition(b"character")
    (bare := tmp_path / "inference.onnx").write_bytes(head + b"unrelated" + tail)
    settings = {"PostProcess": {"character_dict": Recogniser(recogniser)._decode.character[1:-1]}}
    bare.with_suffix(".yml").write_text(yaml.dump(settings, Dumper=yaml.CSafeDumper))
    worker = OcrWorker(OcrWeights(detector, bare), threads=2)
    try:
        assert read(saved(scan()[0]), worker).text == TEXT
    finally:
        worker.close()


def test_a_font_is_checked_again_only_for_a_new_digit_or_another_caller(workers, ocr):
    def paged(*numbers):
        """Pages that share one font, which says that its 8 is a 3."""
        return merge(a4(at(60, 200, f"{PROSE} {n}", 12), {"8": "3"}) for n in numbers)

    upload = Upload(paged(1200, 2010, 4500, 1880), "file")

    def is_sound_and_checked(number, key):
        request = Request([upload], {}, 64, 1e6, fields=RequestFields(prompt_cache_key=key))
        reader = PageReader(request, FileReader(workers, Settings()), ocr)
        with mock.patch.object(ocr, "words", wraps=ocr.words) as words:
            return reader.text_layer(0, number).is_sound, words.called

    asked = (1, "a"), (2, "a"), (2, "b"), (3, "a"), (4, "a")
    assert [is_sound_and_checked(*each) for each in asked] == [
        (True, True),
        (True, False),
        (True, True),
        (True, True),
        (False, True),
    ]
