"""A request's files: measured from their headers, fitted to a budget, and decoded last."""

import hashlib
from itertools import groupby
from typing import NamedTuple

from plugins.base import Layout, Plugin
from plugins.markup import Message
from processing.errors import Notice
from processing.pages import Pages, too_many_pictures
from processing.picture import Picture
from processing.video import Clip

from ..contract.request import ClipRow, PictureRow, Request, Upload
from ..contract.settings import Settings
from ..engine.jobs import Frames, Visual
from .page_reader import PageReader
from .workers.reader import FileReader

_PICTURES_A_CLIP = 4  # a clip's frames share this many pictures' budget
_CLIP_BYTES = 48  # a pixel: a decoder keeps up to 16 frames to predict from


class Item(NamedTuple):
    """One picture, page or clip."""

    upload: int
    source: Picture | Clip
    digest: bytes  # of the file, and of which part of it this is


class Media:
    """A request's pictures, pages and clips, as their headers describe them."""

    def __init__(
        self,
        request: Request,
        plugin: Plugin,
        settings: Settings,
        reader: FileReader,
        page_reader: PageReader | None = None,
    ) -> None:
        """`page_reader` is that of the whole document, if this request is one page of it."""
        self._pages = page_reader.through(reader) if page_reader else PageReader(request, reader)
        self._uploads, self._plugin, self._reader = request.uploads, plugin, reader
        self.items: list[Item] = []
        self.notices: list[Notice] = []
        pictures = 0
        for index, chosen in request.pages.by_file(len(request.uploads)).items():
            upload = request.uploads[index]
            content = upload.digest or hashlib.sha256(upload.data).digest()
            if upload.is_video:
                if not plugin.video_placeholder:
                    raise plugin.no_video()
                rule = plugin.frame_rule
                clip, notices = reader.open_clip(upload, request.fps or rule.fps, rule)
                self.items.append(Item(index, clip, content + repr(clip.numbers).encode()))
            else:
                pages, notices = reader.open_file(upload, chosen)
                self.items += [Item(index, page, content + b"%d" % page.page) for page in pages]
                pictures += len(pages)
            if len(self.items) > settings.max_images:
                raise too_many_pictures(settings.max_images, upload.param)
            self.notices += notices
        self._alone = pictures == 1
        self._check_pages(request.pages)

    def _check_pages(self, pages: Pages) -> None:
        """A plain picture beside a document ignores `pages`; with no document it is a mistake."""
        counts = [item.source.page_count for item in self.items if isinstance(item.source, Picture)]
        if counts and max(counts) == 1:
            pages.of(1, 1, self._uploads[0].param)

    def fit(self, budget: int) -> "Fitted":
        visuals, notices = [], []
        for upload, source, digest in self.items:
            own = min(budget, self._uploads[upload].budget or budget)
            if isinstance(source, Clip):
                own *= _PICTURES_A_CLIP
                layout = self._plugin.fit_clip(source, own)
            else:
                layout = self._plugin.fit(source.canvas, own, self._alone)
            if layout.tokens > own:
                message = (
                    f"The smallest size that {self._plugin.family} reads takes {layout.tokens} "
                    f"tokens, which is more than the budget of {own} from `max_image_tokens`."
                )
                notices = [Notice("image_budget_exceeded", message)]
            visuals.append(Visual(layout, hashlib.sha256(digest + repr(layout).encode()).digest()))
        notices = [*self.notices, *notices]
        return Fitted(self.items, visuals, notices, self._uploads, self._reader, self._pages)


class Fitted(NamedTuple):
    """A request's media, each with the size and the tokens that one budget gives it."""

    items: list[Item]
    visuals: list[Visual]
    notices: list[Notice]
    uploads: list[Upload]
    reader: FileReader
    pages: PageReader

    @property
    def tokens(self) -> int:
        return sum(visual.layout.tokens for visual in self.visuals)

    def pictures(self) -> list[tuple[int, Picture, Layout]]:
        pairs = zip(self.items, self.visuals, strict=True)
        return [(i.upload, i.source, v.layout) for i, v in pairs if isinstance(i.source, Picture)]

    def picture_rows(self) -> list[PictureRow]:
        return [
            PictureRow(upload, picture.page, picture.page_count, *picture.size, layout.tokens)
            for upload, picture, layout in self.pictures()
        ]

    def clip_rows(self) -> list[ClipRow]:
        return [
            ClipRow(*item.source.size, len(item.source.numbers), visual.layout.tokens)
            for item, visual in zip(self.items, self.visuals, strict=True)
            if isinstance(item.source, Clip)
        ]

    def place(self, messages: list[Message]) -> tuple[list[Message], list[Visual]]:
        """Messages with a part for each picture, page or clip, and those visuals in order."""
        placed, visuals = [], []
        for message in messages:
            content = []
            for part in message["content"]:
                if part["type"] != "upload":
                    content.append(part)
                    continue
                for item, visual in zip(self.items, self.visuals, strict=True):
                    if item.upload == part["index"]:
                        content.append(
                            {"type": "video" if isinstance(item.source, Clip) else "image"}
                        )
                        visuals.append(visual)
            placed.append(message | {"content": content})
        return placed, visuals

    def worker_bytes(self) -> int:
        """The most that a worker should need for any one of them, with its copy of the file."""
        return max((self._work(item) for item in self.items), default=0)

    def _work(self, item: Item) -> int:
        source, file = item.source, len(self.uploads[item.upload].data)
        return 2 * file + (
            source.decode_bytes if isinstance(source, Picture) else _CLIP_BYTES * source.size.area
        )

    def decode_bytes(self) -> int:
        """The most that decoding holds: every result, and the work on one of them."""
        sources = [item.source for item in self.items]
        frames = [1 if isinstance(s, Picture) else len(s.numbers) for s in sources]
        areas = [visual.layout.size.area for visual in self.visuals]
        return self.worker_bytes() + 16 * sum(n * a for n, a in zip(frames, areas, strict=True))

    def decode(self) -> Frames:
        """Every visual's pixels, in one job for each file. What cannot be drawn joins `notices`."""
        frames: Frames = {}
        reserved, pairs = self.worker_bytes(), zip(self.items, self.visuals, strict=True)
        for index, group in groupby(pairs, lambda pair: pair[0].upload):
            upload, pages = self.uploads[index], {}
            for (_, source, _), (layout, digest) in group:
                if isinstance(source, Clip):
                    frames[digest] = self.reader.render_clip(upload, source, layout.size, reserved)
                else:
                    pages[digest] = source.page, layout.size
            rendered = self.reader.render(upload, [*pages.values()], reserved) if pages else []
            for digest, (image, notices) in zip(pages, rendered, strict=True):
                frames[digest] = [image]
                self.notices.extend(notices)
        return frames
