"""What the workers cost: the time that they add, their memory at rest, and their CPU in a crowd."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import psutil
from PIL import Image

from processing.files import open_file
from processing.pages import Pages
from processing.picture import Size
from processing.video import FrameRule
from tests.support import pdfs
from tests.support.pictures import clip, mosaic, saved
from tests.support.server import wait_for, workers_under
from vlscore.contract.request import Upload
from vlscore.contract.settings import MB, Settings
from vlscore.media.workers.pool import Pool
from vlscore.media.workers.reader import FileReader

SIZE, ROUNDS = Size(640, 480), 200
MOST_MS, MOST_MB = 30, 200
GRAIN = Image.effect_noise(SIZE, 40).convert("RGB")
PHOTO = Upload(saved(Image.blend(mosaic(0, SIZE), GRAIN, 0.3), "JPEG", quality=90), "image")


def in_process() -> None:
    [picture], _ = open_file(PHOTO.data, PHOTO.param, Pages(), 1, SIZE.area)
    picture.render(SIZE)


def in_workers(reader: FileReader, upload: Upload = PHOTO) -> None:
    reader.open_file(upload, Pages())
    reader.render(upload, [(1, SIZE)])


def milliseconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def every_kind(reader: FileReader) -> None:
    """So that the workers have loaded every decoder."""
    for kind in "PNG", "WEBP", "AVIF", "HEIF", "TIFF":
        in_workers(reader, Upload(saved(mosaic(1), kind), "image"))
    in_workers(reader, Upload(pdfs.one_page(pdfs.printed("Total")), "file"))
    video = Upload(clip([mosaic(1)] * 4, 2), "video", is_video=True)
    reader.render_clip(video, reader.open_clip(video, 2, FrameRule())[0], SIZE)


def cpu_seconds(clients: int) -> float:
    """Of this process and a new pool's workers, for 36 one-page PDFs from so many clients."""
    page, began = Upload(pdfs.one_page(pdfs.printed("Total")), "file"), sum(os.times()[:4])
    with closing(Pool()) as pool, ThreadPoolExecutor(clients) as threads:
        list(threads.map(lambda _: in_workers(FileReader(pool, Settings()), page), range(36)))
    wait_for(lambda: not psutil.Process().children())  # a child's time counts once it is reaped
    return sum(os.times()[:4]) - began


def at_rest() -> dict[str, int]:
    workers = workers_under(os.getpid())
    return {"workers": len(workers), "MB": sum(w.memory_info().rss for w in workers) // MB}


if __name__ == "__main__":
    with closing(Pool()) as pool, ThreadPoolExecutor(4) as threads:
        reader = FileReader(pool, Settings())
        in_workers(reader)
        pairs = [
            (milliseconds(in_process), milliseconds(lambda: in_workers(reader)))
            for _ in range(ROUNDS)
        ]
        added, fresh = sorted(there - here for here, there in pairs), at_rest()
        list(threads.map(every_kind, [FileReader(pool, Settings()) for _ in range(8)]))
        used = at_rest()
    results = {
        "a photo in process (ms)": median(here for here, _ in pairs),
        "added by the workers (ms)": {"median": median(added), "p99": added[-ROUNDS // 100]},
        "at rest after photos": fresh,
        "at rest after every kind of file, four at a time": used,
        "CPU seconds by number of clients": {clients: cpu_seconds(clients) for clients in (1, 12)},
    }
    print(json.dumps(results, indent=1))
    assert median(added) <= MOST_MS
    assert used["MB"] <= MOST_MB
