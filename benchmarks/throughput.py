"""Invoices and converted pages an hour, by `vlscore batch` and `convert`, beside llama-server.

The commands run first. llama-server, with a slot for each request in flight, is then sent the same
pages as pictures of the same tokens, with prompts and answers of the same lengths. It does not draw
the pages, read their words or follow a grammar, and we do. Neither's start is counted.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import psutil
import pypdfium2 as pdfium
from PIL import Image

from tests.support.commands import merge
from tests.support.invoice_files import invoice_pages
from tests.support.pictures import b64
from tests.support.scans import OCR_MODEL
from tests.support.server import Server, wait_for
from tests.support.typeset import PROSE, a4, at, grid
from vlscore.batch.journal import read_journal
from vlscore.contract.reply import Reply
from vlscore.engine.machine import usable_cores

from . import llama_cpp
from .checkpoint import WORK, qwen3_vl_2b
from .clients import chat, timed

INVOICES, PAGES = JOBS = "invoices", "pages"
OURS = "vlscore"
_TOKEN_SIDE = 32  # pixels, in Qwen3-VL
_SLOTS = 8  # as many as the commands keep in flight
_ROUTE = "/v1/chat/completions"
# The command, with the log that says when its model is ready.
_COMMAND = (
    "import logging; logging.basicConfig(); logging.getLogger('azmlinfsrv').setLevel('INFO');"
    "from vlscore.command.main import main; main()"
)


class Answered(NamedTuple):
    """A page that the command answered, and the tokens that it took."""

    image: Image.Image
    image_tokens: int
    prompt_tokens: int
    completion_tokens: int

    @classmethod
    def of(cls, file: Path, reply: Reply) -> "Answered":
        assert not reply.error, reply.error
        [row], usage = reply.images, reply.usage
        image = (
            _drawn(file.read_bytes(), row.page)
            if file.suffix == ".pdf"
            else Image.open(file).copy()
        )
        return cls(image, row.tokens, usage.prompt_tokens, usage.completion_tokens)


class Occupancy:
    """The seconds of a block, and how much of them the machine's cores were idle."""

    def __enter__(self) -> Self:
        self._began, self._idle = time.perf_counter(), psutil.cpu_times().idle
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._began
        self._idle = psutil.cpu_times().idle - self._idle

    def shares(self) -> dict[str, float]:
        """The second takes all idling to be serial work. A thread that spins counts as busy."""
        cores, idle = psutil.cpu_count(), self._idle / self.seconds
        return {
            "idle share of the cores": round(idle / cores, 3),
            "share of the time on one thread": round(idle / max(1, cores - 1), 3),
        }


def _drawn(pdf: bytes, page: int = 1) -> Image.Image:
    return pdfium.PdfDocument(pdf)[page - 1].render(scale=150 / 72).to_pil()


def write_invoices(folder: Path, count: int) -> None:
    """One-page invoices. Every second one is a scan, whose words OCR has to read."""
    for number in range(count):
        [rows] = invoice_pages(1000 + number, lines=6)
        pdf = a4(grid([[row] if isinstance(row, str) else row for row in rows], down=80, step=24))
        if number % 2:
            _drawn(pdf).save(folder / f"{number}.png")
        else:
            (folder / f"{number}.pdf").write_bytes(pdf)


def write_report(folder: Path, count: int) -> None:
    """One PDF of pages that are full of prose."""
    draw, words = random.Random(0), PROSE.split()
    pages = (
        "".join(at(60, down, " ".join(draw.sample(words, 16))) for down in range(80, 780, 16))
        for _ in range(count)
    )
    (folder / "report.pdf").write_bytes(merge(map(a4, pages)))


def run_ours(job: str, options: argparse.Namespace) -> tuple[dict[str, Any], list[Answered]]:
    request = {"max_image_tokens": options.budget, "max_new_tokens": options.tokens}
    request |= {"stop_on_repetition": False, "recheck": False}
    with TemporaryDirectory() as scratch:
        folder, out, request_file = (Path(scratch, n) for n in ("in", "out", "request.json"))
        folder.mkdir()
        request_file.write_text(json.dumps(request))
        common = folder, "--out", out, "--request", request_file
        if job == INVOICES:
            write_invoices(folder, options.invoices)
            figures = _run_command(
                ["batch", *common, "--preset", "invoice"], options.invoices, options
            )
            rows = [(folder / row["file"], row) for row in read_journal(out)]
        else:
            write_report(folder, options.pages)
            figures = _run_command(["convert", *common], options.pages, options)
            [saved] = out.glob(".vlscore/[0-9a-f]*.jsonl")
            rows = [(folder / "report.pdf", row) for row in read_journal(saved)]
        return figures, [Answered.of(file, Reply.model_validate(row)) for file, row in rows]


def _run_command(words: list[object], count: int, options: argparse.Namespace) -> dict[str, Any]:
    """The command's figures, from when its model is ready until its last answer."""
    settings = {
        "VLSCORE_MODEL": options.model or str(qwen3_vl_2b()),
        "VLSCORE_OCR_MODEL": options.ocr_model,
        "VLSCORE_SPECULATION": "false",  # random weights repeat themselves, which flatters drafts
    }
    command, began = [sys.executable, "-c", _COMMAND, *map(str, words)], time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | settings, stdout=sys.stderr, stderr=subprocess.PIPE, text=True
    ) as process:

        def read_until(mark: str) -> None:
            for line in process.stderr:
                print(line[:200].rstrip(), file=sys.stderr)
                if mark in line:
                    return
            raise SystemExit("The command ended early.")

        read_until(" is ready after ")
        start = time.perf_counter() - began
        with Occupancy() as occupancy:
            read_until(f"{count}/{count} ")
        process.communicate()
    return _figures(count, occupancy) | {"start (s)": round(start, 1)}


def run_llama_server(kind: str, pages: list[Answered]) -> dict[str, Any]:
    slots = min(_SLOTS, len(pages))
    context = 256 + max(page.prompt_tokens + page.completion_tokens for page in pages)
    command = llama_cpp.server_command(qwen3_vl_2b(), usable_cores(), kind)
    for flag, value in ("--parallel", slots), ("--ctx-size", slots * context):
        command[command.index(flag) + 1] = value
    with ExitStack() as stack:
        server = stack.push(Server(WORK, command))  # entering would wait for Azure's route
        wait_for(lambda: server.is_alive(route="/health"), 600)
        # The first request is discarded, and tells how many tokens the template takes.
        small = Answered(Image.new("RGB", (256, 256)), 64, 65, 1)
        template = timed(server, _chat(small, 0), _ROUTE)[1]["usage"]["prompt_tokens"] - 65
        bodies = [_chat(page, template) for page in pages]
        with (
            Occupancy() as occupancy,
            ThreadPoolExecutor(slots) as pool,
        ):
            usages = list(pool.map(lambda body: _usage(server, body), bodies))
    for page, usage in zip(pages, usages, strict=True):
        assert usage == (page.prompt_tokens, page.completion_tokens), (usage, page)
    return _figures(len(pages), occupancy)


def _usage(server: Server, body: dict[str, Any]) -> tuple[int, int]:
    """A request's tokens. It is streamed, since a full server may take many minutes over it."""
    body |= {"stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
    with server.open(body, route=_ROUTE) as events:
        chunks = [json.loads(line[6:]) for line in events if line.startswith(b"data: {")]
    return chunks[-1]["usage"]["prompt_tokens"], chunks[-1]["usage"]["completion_tokens"]


def _chat(page: Answered, template_tokens: int) -> dict[str, Any]:
    """A chat with the page's picture, and as many tokens of each kind as the command took."""
    tokens, shape = page.image_tokens, page.image.width / page.image.height
    grids = [(across, tokens // across) for across in range(1, tokens + 1) if tokens % across == 0]
    across, down = min(grids, key=lambda sides: abs(sides[0] / sides[1] - shape))
    picture = b64(page.image.resize((across * _TOKEN_SIDE, down * _TOKEN_SIDE)))
    prompt = " ".join(["the"] * (page.prompt_tokens - tokens - template_tokens))
    return chat(picture, page.completion_tokens, prompt) | {
        "ignore_eos": True,
        "cache_prompt": False,
    }


def _figures(count: int, occupancy: Occupancy) -> dict[str, Any]:
    seconds = occupancy.seconds
    rate = {"seconds": round(seconds, 1), "an hour": round(3600 * count / seconds, 1)}
    return rate | occupancy.shares()


def run(job: str, options: argparse.Namespace) -> dict[str, Any]:
    ours, pages = run_ours(job, options)
    results = {
        "prompt tokens": [page.prompt_tokens for page in pages],
        "of them, the picture's": [page.image_tokens for page in pages],
        "output tokens": [page.completion_tokens for page in pages],
        OURS: ours,
    }
    for kind in () if options.model else options.beside:
        theirs = run_llama_server(kind, pages)
        ratio = round(theirs["seconds"] / ours["seconds"], 2)
        results[f"llama.cpp {kind}"] = theirs | {"over ours": ratio}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--invoices", type=int, default=4, help="0 leaves them out")
    parser.add_argument("--pages", type=int, default=4, help="0 leaves them out")
    parser.add_argument("--budget", type=int, default=1024, help="the tokens of a picture")
    parser.add_argument("--tokens", type=int, default=128, help="the tokens of an answer")
    parser.add_argument("--beside", nargs="*", choices=["Q4_K_M", "Q8_0"], default=["Q4_K_M"])
    parser.add_argument("--model", help="another model than the seeded 2B, which then runs alone")
    parser.add_argument("--ocr-model", default=str(OCR_MODEL))
    arguments = parser.parse_args()
    for name in JOBS:
        if vars(arguments)[name]:
            print(json.dumps({name: run(name, arguments)}, indent=1), flush=True)
