"""`vlscore review`. It imports no model code."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from ..contract.review import REVIEW_BELOW
from ..contract.settings import load_settings
from .export import Results, ReviewBelow, checked_locale
from .serve import HOST, check_port


def review(
    results: Results,
    review_below: ReviewBelow = REVIEW_BELOW,
    locale: Annotated[
        str | None,
        Option(callback=checked_locale, help="How you type dates and numbers, such as de-DE."),
    ] = None,
    folder: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="Where the files are, if not where they were."),
    ] = None,
    port: Annotated[int, Option(min=1)] = 7861,
) -> None:
    """Check the doubtful values on their pages, in a browser on 127.0.0.1."""
    from werkzeug.serving import make_server

    from ..batch.files import read_row
    from ..client.viewer import Viewer
    from ..review.corrections import corrections_path
    from ..review.desk import Desk
    from ..review.server import review_app

    check_port(port)
    settings = load_settings()
    with Desk(results, review_below, locale) as desk, Viewer(settings) as viewer:
        app = review_app(desk, viewer, partial(read_row, results, folder, settings))
        server = make_server(HOST, port, app, threaded=True)
        print(f"The review is at http://{HOST}:{port}. Ctrl-C ends it.")
        print(f"Each decision is saved at once, in {corrections_path(results)}.", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
