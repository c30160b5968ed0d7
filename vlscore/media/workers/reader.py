"""`processing`'s ways to read a file, with the work done in workers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from PIL import Image
from pydantic import TypeAdapter

from processing.errors import Code, Notice
from processing.footage import Footage
from processing.page import Page
from processing.pages import Pages
from processing.picture import Picture, Size
from processing.video import Clip, FrameRule, sample_frames

from ...contract.request import Upload
from ...contract.settings import Settings
from ..allowance import Allowance
from .channel import Message
from .pool import Pool
from .supervisor import Supervisor

_PAGE = TypeAdapter(Page)


class FileReader:
    """Reads files in the workers, for one request and on one thread."""

    def __init__(self, pool: Pool, settings: Settings, allowance: Allowance | None = None) -> None:
        allowance = allowance or Allowance()
        self._supervisor, self._settings = Supervisor(pool, allowance), settings
        self.allowance, self.deadline = allowance, allowance.deadline

    @property
    def lost(self) -> float:
        """Seconds spent waiting, for a worker or for a core."""
        return self._supervisor.lost

    def count_pages(self, upload: Upload) -> int:
        [(found, _)] = self._run("count", upload)
        return int(found["count"])

    def open_file(self, upload: Upload, pages: Pages) -> tuple[list[Picture], list[Notice]]:
        """Each picture's `decode` gives exactly the size that is asked for."""
        most = self._settings.max_images
        [(found, _)] = self._run("probe", upload, pages=pages.ranges, max_pages=most)
        pictures = []
        for size, detail, work, page, count in found["pictures"]:
            decode = partial(self._decode, upload, page, work)
            pictures.append(Picture(Size(*size), Size(*detail), decode, work, page, count))
        return pictures, _notices(found)

    def open_clip(self, upload: Upload, fps: float, rule: FrameRule) -> tuple[Clip, list[Notice]]:
        [(found, _)] = self._run("probe_clip", upload)
        size, *rest = found["footage"]
        return sample_frames(
            Footage(Size(*size), *rest), fps, self._settings.max_video_frames, rule
        )

    def render(
        self, upload: Upload, targets: Sequence[tuple[int, Size]], reserved: int = 0
    ) -> list[tuple[Image.Image, list[Notice]]]:
        """`Picture.render` for each (page, size), and what could not be drawn on that page."""
        messages = self._run("render", upload, reserved, targets=targets, exact=False)
        return [(_image(message), _notices(message[0])) for message in messages]

    def render_clip(
        self, upload: Upload, clip: Clip, target: Size, reserved: int = 0
    ) -> list[Image.Image]:
        job = {"footage": clip.footage, "numbers": clip.numbers, "target": target}
        return [_image(message) for message in self._run("render_clip", upload, reserved, **job)]

    def page(self, upload: Upload, number: int) -> Page:
        """A PDF's page, from its own text."""
        [(found, _)] = self._run("page", upload, number=number)
        return _PAGE.validate_python(found["page"])

    def e_invoice(self, upload: Upload) -> dict[str, Any] | None:
        """The terms of a bare e-invoice, or of the one attached to a PDF if it has one."""
        [(found, _)] = self._run("e_invoice", upload)
        terms: dict[str, Any] | None = found["terms"]
        return terms

    def stored_text(self, upload: Upload, pages: list[int], limit: int, reserved: int) -> str:
        [(found, _)] = self._run("text", upload, reserved, numbers=pages, limit=limit)
        return str(found["text"])

    def _decode(self, upload: Upload, page: int, work: int, size: Size) -> Image.Image:
        [message] = self._run("render", upload, work, targets=[(page, size)], exact=True)
        return _image(message)

    def _run(self, job: str, upload: Upload, reserved: int = 0, **more: Any) -> Iterator[Message]:
        fields = {"job": job, "param": upload.param, "max_pixels": self._settings.max_pixels}
        code: Code = "invalid_video" if upload.is_video else "invalid_image"
        return self._supervisor.run(fields | more, upload.data, code, reserved)


def _image(message: Message) -> Image.Image:
    fields, pixels = message
    return Image.frombytes("RGB", tuple(fields["size"]), pixels)


def _notices(fields: dict[str, Any]) -> list[Notice]:
    return [Notice(*notice) for notice in fields["notices"]]
