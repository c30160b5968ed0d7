"""Where metrics go: to `/metrics`, and to Application Insights when that is configured.

The inference server sets up OpenTelemetry's traces and logs, and leaves its metrics to us.
"""

import os
import socket
import threading
from typing import Any

from azure.monitor.opentelemetry.exporter import AzureMonitorMetricExporter
from flask import Response
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import SecretStr

from processing.errors import StartupError

_CONNECTION = "APPLICATIONINSIGHTS_CONNECTION_STRING"
_scraping = threading.Lock()  # the reader would mix two scrapes' samples


def keep_answers_out_of_telemetry(servers_config: Any) -> None:
    """By default the server copies each answer to Application Insights. Make that opt-in."""
    if "app_insights_log_response_enabled" not in servers_config.model_fields_set:
        servers_config.app_insights_log_response_enabled = False


def meter_provider(servers_key: SecretStr | None) -> MeterProvider:
    """`servers_key` is the instrumentation key with which the server sends its own telemetry."""
    readers: list[MetricReader] = []
    # The exporter parses the variable too, and refuses one that is empty or ends in a semicolon.
    connection = os.environ.pop(_CONNECTION, "").strip(" \r\n\t;")
    if connection:
        os.environ[_CONNECTION] = connection
    elif servers_key:
        connection = f"InstrumentationKey={servers_key.get_secret_value()}"
    if connection:
        readers.append(PeriodicExportingMetricReader(_exporter(connection)))
    # Not `Resource.create`, whose detectors may ask the machine's metadata service.
    instance = f"{socket.gethostname()}-{os.getpid()}"
    resource = Resource({"service.name": "vlscore", "service.instance.id": instance})
    return MeterProvider([*readers, PrometheusMetricReader()], resource)


def _exporter(connection: str) -> AzureMonitorMetricExporter:
    # Or it would report on itself to Microsoft's own hosts, and ask the metadata service.
    os.environ.setdefault("APPLICATIONINSIGHTS_STATSBEAT_DISABLED_ALL", "true")
    os.environ.setdefault("APPLICATIONINSIGHTS_CONTROLPLANE_DISABLED", "true")
    try:
        return AzureMonitorMetricExporter(
            connection_string=connection, disable_offline_storage=True
        )
    except ValueError:
        raise StartupError(
            f"{_CONNECTION} is not a connection string. Copy the whole of it from the Application "
            "Insights resource's overview: it begins with `InstrumentationKey=`."
        ) from None


def scrape() -> Response:
    with _scraping:
        return Response(generate_latest(), content_type=CONTENT_TYPE_PLAIN_0_0_4)
