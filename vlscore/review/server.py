"""The review page's server: on loopback, for its own page alone, and keeping only decisions."""

import io
import logging
from collections.abc import Callable
from threading import Lock
from typing import Any, Literal

from flask import Flask, Response, abort, jsonify, request
from pydantic import BaseModel, ValidationError

from processing.errors import RequestError, StartupError
from processing.files import is_xml

from ..batch.results import Row
from ..client.viewer import Viewer
from ..contract import pointers
from ..contract.request import Upload
from .desk import Desk
from .records import Record
from .shapes import Unreadable

_PAGE_SIDE = 2400  # pixels, so that small print can be read when zoomed
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class _Step(BaseModel):
    action: Literal["preview", "enter", "add", "remove", "approve", "reject", "undo"]
    path: pointers.Path = ()
    text: str = ""


def review_app(desk: Desk, viewer: Viewer, read: Callable[[Row], Upload]) -> Flask:
    """The page's routes. `read` gives a row's file."""
    app, lock = Flask(__name__), Lock()
    # Another site could otherwise point its own name here, and read the documents.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def record_at(number: int) -> Record:
        return desk.records[number] if number < len(desk.records) else abort(404)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("review.html")

    @app.get("/records")
    def listing() -> Response:
        with lock:
            return jsonify(desk.listing())

    @app.get("/records/<int:number>")
    def view(number: int) -> Response:
        with lock:
            return jsonify(desk.view(record_at(number)))

    @app.post("/records/<int:number>")
    def decide(number: int) -> Response:
        # `request.json` needs its content type, which another site's form cannot send.
        record, step = record_at(number), _Step.model_validate(request.json)
        with lock:
            if step.action == "preview":
                return jsonify(desk.preview(record, step.path, step.text))
            desk.decide(record, step.action, step.path, step.text)
            return jsonify(desk.view(record))

    @app.get("/records/<int:number>/pages/<int:page>")
    def picture(number: int, page: int) -> Response:
        if is_xml((upload := read(record_at(number).row)).data):
            raise RequestError("unsupported", "The file is an e-invoice's XML, which has none.")
        viewer.page(upload, page, side=_PAGE_SIDE).save(file := io.BytesIO(), "JPEG", quality=90)
        width, height = viewer.picture(upload, page).size  # in the units of its sources
        return Response(
            file.getvalue(), mimetype="image/jpeg", headers={"Size": f"{width} {height}"}
        )

    def refusal(error: Exception) -> tuple[Any, int]:
        return jsonify(message=str(error)), 400

    for kind in Unreadable, RequestError, StartupError, ValidationError, OSError:
        app.register_error_handler(kind, refusal)

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app
