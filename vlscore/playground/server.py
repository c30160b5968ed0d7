"""Gradio's server: on loopback, calling nobody, and keeping no file."""

import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response

from ..client.base import Client
from ..client.viewer import Viewer
from .page import Playground
from .proxy import without_a_proxy

# Gradio's own scripts are inline and use eval, so this bounds only where anything is loaded from.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


async def _nothing_remote(
    request: Request, respond: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await respond(request)
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def serve(client: Client, host: str, port: int, uploads: Path) -> None:
    """Serve the playground until it is interrupted. GRADIO_TEMP_DIR names `uploads`."""
    with Viewer(client.settings) as viewer, client:
        blocks = Playground(client, viewer, uploads).blocks
        middleware = [
            # Another site could otherwise point its own name here, and so use the endpoint's key.
            Middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=_nothing_remote),
        ]
        with without_a_proxy():
            blocks.launch(
                server_name=host,
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                footer_links=[],
                run_history=False,
                enable_monitoring=False,
                max_file_size=client.settings.max_body_bytes,
                app_kwargs={"middleware": middleware},
                theme=gr.themes.Default(
                    primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["monospace"]
                ),
                css_paths=Path(__file__).with_name("page.css"),
            )
        print(f"The playground is at http://{host}:{port}. Ctrl-C ends it.", flush=True)
        with suppress(KeyboardInterrupt):
            while True:
                signal.pause()
