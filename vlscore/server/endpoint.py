"""The `init` and `run` that score.py gives Azure's inference server, and our extra routes."""

import gc
import json
import os
import sys
from typing import Any

import flask
from opentelemetry.metrics import set_meter_provider

from processing.errors import RequestError, StartupError

from ..contract.settings import load_settings
from ..engine.faults import log
from ..service.service import Service
from ..service.watchdog import watch
from ..values.currencies import currencies_named
from ..wire.body import parse_body
from .exchange import Exchange
from .http import json_response, respond
from .metrics import observe
from .middleware import guard, keep_requests_out_of_logs
from .telemetry import keep_answers_out_of_telemetry, meter_provider, scrape

_ROUTES = "azureml_inference_server_http.server.routes"
_CONFIG = "azureml_inference_server_http.server.config"


class Endpoint:
    def __init__(self) -> None:
        self.service: Service | None = None

    def start(self) -> None:
        if os.environ.get("WORKER_PRELOAD", "").lower() == "true":
            raise StartupError("Unset WORKER_PRELOAD: the engine's threads do not survive a fork.")
        if self.service:
            self.service.close()
        # The server has imported its routes by now, and has not yet registered them.
        blueprint = getattr(sys.modules.get(_ROUTES), "main_blueprint", None)
        if blueprint is not None:  # before the model, so that a bad setting is found at once
            config = sys.modules[_CONFIG].config
            keep_answers_out_of_telemetry(config)
            key = config.app_insights_key if config.app_insights_enabled else None
            set_meter_provider(meter_provider(key))
        self.service = Service(load_settings())
        currencies_named("€")  # its tables take a second to load, which no request should wait for
        gc.freeze()  # or each full collection would walk torch and transformers, with the GIL held
        watch(self.service, exit_process=blueprint is not None)
        if blueprint is not None:
            self._extend(blueprint, self.service)
            observe(self.service.admission)
            keep_requests_out_of_logs()

    def run(self, request: flask.Request | str | bytes | dict[str, Any]) -> flask.Response | str:
        """A response for the server's request. For a body, from Python, the reply as JSON text."""
        if (service := self.service) is None:
            return json.dumps(RequestError("internal_error", "Call init() before run().").as_json())
        if isinstance(request, dict):
            request = json.dumps(request)
        if not isinstance(request, str | bytes):
            return respond(service, request)
        body = request.encode(errors="replace") if isinstance(request, str) else request
        exchange = Exchange(service)
        try:
            size = min(len(body), service.settings.max_body_bytes)
            return json.dumps(
                exchange.answer(lambda: parse_body(body, "", b"", service.settings), size, False)
            )
        finally:
            exchange.close()

    def _extend(self, blueprint: flask.Blueprint, service: Service) -> None:
        model = {"id": service.name, "object": "model", "created": 0, "owned_by": "vlscore"}
        try:
            blueprint.record(lambda registration: guard(registration.app))
            blueprint.add_url_rule(
                "/v1/chat/completions",
                "chat",
                lambda: respond(service, flask.request),
                methods=["POST"],
            )
            blueprint.add_url_rule(
                "/v1/models", "models", lambda: json_response({"object": "list", "data": [model]})
            )
            blueprint.add_url_rule(
                "/v1/models/<path:name>", "model", lambda name: json_response(model)
            )
            blueprint.add_url_rule("/metrics", "metrics", scrape)
        except (AssertionError, AttributeError):  # this is not the server's public API
            log.warning("This inference server takes no /v1 routes. Send chat requests to /score.")
