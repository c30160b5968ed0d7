"""`vlscore ui`."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from processing.errors import StartupError

from ..client.base import Client
from ..playground.proxy import without_a_proxy
from .serve import HOST, check_port


def run(client: Client, port: int) -> None:
    if not find_spec("gradio"):
        raise StartupError("The playground needs Gradio. In a clone, run: pip install '.[ui]'")
    check_port(port)
    # Those of another project could share this page, or serve more files from it.
    for name in [name for name in os.environ if name.startswith("GRADIO_")]:
        del os.environ[name]
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda *_: sys.exit())  # so that the folder is removed
    if not client.url:
        print("Loading the model.", flush=True)
    with TemporaryDirectory(prefix="vlscore-ui-", ignore_cleanup_errors=True) as uploads:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=uploads)
        with without_a_proxy():
            from ..playground.server import serve  # Gradio reads those as it is imported

        serve(client, HOST, port, Path(uploads))
