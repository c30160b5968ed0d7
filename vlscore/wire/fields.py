"""What both dialects do alike: reading a file's field, and making the internal request."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema

from processing.encoding import decode_file, url_in
from processing.errors import RequestError
from processing.pages import Pages

from ..contract.fields import RequestFields
from ..contract.request import Question, Request, Upload
from ..contract.settings import Settings

_FRAME_LIST = re.compile(r"\s*data:(video|image)/(jpe?g|png|webp)[^,]{0,256},[^,]*+,", re.I)
# Checked by `upload`, which knows what to call it.
File = Annotated[
    Any, WithJsonSchema({"type": "string", "description": "Base64, a data URI or a blob's URL."})
]


def upload(value: Any, param: str, is_video: bool = False) -> Upload:
    """The file in a field's value, which is bytes, base64 or a blob's URL."""
    if isinstance(value, dict):  # Power Automate's {"$content-type": ..., "$content": ...}
        value = {key.lower(): item for key, item in value.items()}.get("$content", value.get("url"))
    if is_video and (isinstance(value, list) or _is_frame_list(value)):
        message = (
            f"`{param}` is a list of frames, and the service takes a clip only as one file, such "
            "as an MP4. Send that, or send each frame as a picture."
        )
        raise RequestError("invalid_video", message, param)
    if isinstance(value, list):
        message = f"`{param}` is a list. Send each file on its own, in base64."
        raise RequestError("invalid_request", message, param)
    if isinstance(value, str) and (url := url_in(value)):
        return Upload(b"", param, is_video, url=url)
    if isinstance(value, str):
        value = decode_file(value, param, "invalid_video" if is_video else "invalid_image")
    if not isinstance(value, bytes):
        raise RequestError("invalid_request", f"`{param}` should be a file in base64.", param)
    return Upload(value, param, is_video)


def _is_frame_list(value: Any) -> bool:
    """Whether it is vLLM's form of a clip: a data URI of pictures, with commas between them."""
    return isinstance(value, str) and _FRAME_LIST.match(value) is not None


def declared_fields(given: BaseModel, **instead: Any) -> RequestFields:
    """A dialect's validated fields, without its files, whose base64 would stay in memory."""
    names = given.model_fields_set & RequestFields.model_fields.keys()
    return RequestFields().model_copy(
        update={name: getattr(given, name) for name in names} | instead
    )


def internal_request(
    fields: RequestFields,
    uploads: list[Upload],
    questions: dict[str, Question],
    settings: Settings,
    named: bool = False,
) -> Request:
    """The request, with the settings' defaults for the budget and deadline that it leaves out."""
    least = fields.min_image_tokens
    most = fields.max_image_tokens or max(settings.max_image_tokens, least or 0)
    if (least or 0) > most:
        message = "`min_image_tokens` is more than `max_image_tokens`."
        raise RequestError("invalid_request", message, "min_image_tokens")
    return Request(
        uploads,
        questions,
        max_image_tokens=most,
        deadline_ms=fields.deadline_ms or settings.deadline_ms,
        min_image_tokens=least,
        pages=Pages.parse(fields.pages),
        each_page=bool(fields.each_page or fields.convert),
        named=named,
        fields=fields,
    )
