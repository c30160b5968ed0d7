"""The largest legal picture, page and clip of each format, against VLSCORE_MEMORY_MB.

    python -m benchmarks.largest [MB ...]

Each is answered or refused as `too_large`, and the processes together stay within the setting.
The model is tiny, so that the files are what takes the memory.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from PIL import Image

from processing.raster import images  # noqa: F401  (it lets Pillow write HEIC)
from tests.support import pdfs
from tests.support.pictures import clip, mosaic, saved
from tests.support.server import Server
from vlscore.contract.settings import MB

from .checkpoint import WORK
from .clients import memory
from .quick import tiny

PICTURE, FRAME = (12_800, 10_000), (7680, 4320)  # the limit of 128 megapixels, and 8K
IN_A_BODY = (5400, 4000)  # uncompressed


def picture(kind: str, mode: str, size: tuple[int, int] = PICTURE, **options: Any) -> bytes:
    image = mosaic(0, (8, 8)).convert(mode)
    if mode == "RGBA":
        image.putalpha(99)
    return saved(image.resize(size, Image.Resampling.NEAREST), kind, **options)


def scan(side: int) -> bytes:
    """A page that is one picture, which no header outside it tells of."""
    entries = f"/Subtype/Image /Width {side} /Height {side} /ColorSpace/DeviceRGB"
    image = pdfs.stream(b"\x40\x80\xc0" * side**2, f"{entries} /BitsPerComponent 8")
    return pdfs.one_page("300 0 0 200 0 0 cm /I Do", more=[image], also="/XObject<</I 5 0 R>>")


def video(container: str, codec: str, size: tuple[int, int] = FRAME, **options: str) -> bytes:
    return clip([mosaic(seed, size) for seed in range(4)], 25, container, codec, **options)


H264 = {"codec": "libx264", "preset": "ultrafast"}
VP8 = {"codec": "libvpx", "deadline": "realtime", "cpu-used": "16"}
PICTURES: dict[str, Callable[[], bytes]] = {
    "JPEG": partial(picture, "JPEG", "RGB"),
    "JPEG, progressive CMYK": partial(picture, "JPEG", "CMYK", progressive=True),
    "PNG with alpha": partial(picture, "PNG", "RGBA", compress_level=1),
    "PNG, 16 bits": partial(picture, "PNG", "I;16", compress_level=1),
    "WebP with alpha": partial(picture, "WEBP", "RGBA", lossless=True, method=0),
    "AVIF": partial(picture, "AVIF", "RGB", speed=10),
    "HEIC": partial(picture, "HEIF", "RGB", tile_size=1024, enc_params={"preset": "ultrafast"}),
    "GIF": partial(picture, "GIF", "P", transparency=0),
    "BMP": partial(picture, "BMP", "RGB", IN_A_BODY),
    "TIFF with alpha": partial(picture, "TIFF", "RGBA", compression="tiff_adobe_deflate"),
    "PDF, a JPEG scan": partial(picture, "PDF", "RGB"),
    "PDF, a lossless scan": partial(scan, 11_300),
    "PDF, a plan": partial(pdfs.plan, 30_000),
}
CLIPS: dict[str, Callable[[], bytes]] = {
    **{name: partial(video, name, **H264) for name in ("mp4", "matroska", "avi", "mpegts", "flv")},
    **{name: partial(video, name, **VP8) for name in ("webm", "ogg")},
    "mpeg": partial(video, "mpeg", "mpeg2video"),
    "asf": partial(video, "asf", "wmv2"),
    "mov, 128 megapixels": partial(video, "mov", size=PICTURE, **H264),
}


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    if not (path := WORK / "largest" / name).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make())
    return path.read_bytes()


def peak_while_serving(server: Server, file: bytes) -> tuple[str, int]:
    route = "/score?max_tokens=1&max_image_tokens=256"
    with ThreadPoolExecutor(1) as thread:
        pending, peak = thread.submit(server.post, file, "", route), 0
        while not pending.done():
            # The kernel's own high-water marks, so that no peak falls between two samples.
            peak = max(peak, memory(server, "VmHWM"))
            time.sleep(0.005)
    _, reply = pending.result()
    return reply["error"]["code"] if "error" in reply else "answered", peak // MB


if __name__ == "__main__":
    files = {name: kept(name, make) for name, make in (PICTURES | CLIPS).items()}
    for limit in map(int, sys.argv[1:] or ["2200", "4500"]):
        with Server(WORK, VLSCORE_MODEL=str(tiny()), VLSCORE_MEMORY_MB=str(limit)) as running:
            print(f"VLSCORE_MEMORY_MB={limit}, with {memory(running, 'VmRSS') // MB} MB at rest")
            for name, file in files.items():
                outcome, peak = peak_while_serving(running, file)
                print(f"  {name:24} {outcome:10} {peak:5} MB", flush=True)
                assert peak <= limit
                assert outcome in ("answered", "too_large")
