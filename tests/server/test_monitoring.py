"""Metrics and the log line, through the real server, and the export to a stand-in on loopback."""

import json
import os
import re
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
from azureml_inference_server_http.server.config import AMLInferenceServerConfig
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from processing.errors import Notice, RequestError, StartupError
from vlscore.contract.reply import Reply
from vlscore.contract.request import Answer, Outcome, PageOutcome, Paging, Timings
from vlscore.server.request_log import Record
from vlscore.server.telemetry import keep_answers_out_of_telemetry, meter_provider

from ..support.pictures import b64, mosaic
from ..support.server import ROOT, wait_for
from .test_server import ENDLESS_CHAT, NO_LOOPS, line_of

GUIDE = (ROOT / "docs" / "monitoring.md").read_text()
KEY = "00000000-0000-4000-8000-000000000001"
CONNECTION = "APPLICATIONINSIGHTS_CONNECTION_STRING"


def scraped(server):
    with urllib.request.urlopen(f"{server.url}/metrics", timeout=60) as reply:
        return reply.read().decode()


def total(text, name, **labels):
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_metrics_and_the_log_count_what_happened_and_hold_nothing_that_was_sent(server):
    before, schema = scraped(server), {"private_key": {"enum": ["private_a", "private_b"]}}
    questions = {
        "private_1": {"schema": {"properties": schema, "required": [*schema], "type": "object"}},
        "private_2": {"labels": ["private_c", "private_d"]},
    }
    body = {"image": b64(mosaic(77)), "prompt": "private <image><image>", "questions": questions}
    replies = [server.post(body, **{"x-request-id": f"watched-{n}"})[1] for n in (1, 2)]
    server.post({"private": 1})
    chat = {"model": "private", "messages": [{"role": "user", "content": "Go"}], "max_tokens": 2}
    server.post(chat)
    after = scraped(server)

    def gained(name, **labels):
        return total(after, name, **labels) - total(before, name, **labels)

    def summed(part, name):
        return sum(reply[part][name] for reply in replies)

    ours = {"vlscore_task": "classify,extract", "gen_ai_request_model": replies[0]["model"]}
    score = replies[0]["answers"]["private_1"]["min_confidence"]
    assert gained("gen_ai_server_request_duration_seconds_count", error_type="", **ours) == 2
    assert gained("gen_ai_server_time_to_first_token_seconds_sum", **ours) == pytest.approx(
        summed("timings", "first_token_ms") / 1000
    )
    for kind, name in ("input", "prompt_tokens"), ("output", "completion_tokens"):
        tokens = gained("gen_ai_client_token_usage_sum", gen_ai_token_type=kind, **ours)
        assert tokens == summed("usage", name)
    hits = gained("vlscore_cache_tokens_total", vlscore_cache="hit", **ours)
    assert hits == summed("usage", "cached_tokens") > 0
    assert gained("vlscore_confidence_sum") == pytest.approx(2 * score)
    assert gained("vlscore_warnings_total", vlscore_warning="markers_dropped") == 2
    assert gained("vlscore_refusals_total", error_type="invalid_request") == 1
    assert gained("vlscore_answers_total", gen_ai_operation_name="chat") == 1

    line = line_of(server, "watched-1")
    assert list(line) == list(json.loads(re.search(r"```json\n(.+?)```", GUIDE, re.S)[1]))
    assert (line["model"], line["task"]) == (replies[0]["model"], "classify,extract")
    assert (line["warnings"], line["min_confidence"]) == (["markers_dropped"], round(score, 4))
    assert not re.search(r"private\b|private_", after + json.dumps(server.request_lines()))

    rules = re.findall(r"\w+_(?:bucket|count|sum|total)\b", GUIDE.partition("```yaml")[2])
    listed = [name.replace(".", "_") for name in re.findall(r"^\| `(\w+\.\S+)`", GUIDE, re.M)]
    assert {name for name in rules + listed if f"\n{name}" not in after} <= {"vlscore_checks"}


def test_the_gauges_follow_a_request(server):
    def gauges():
        text = scraped(server)
        return total(text, "vlscore_requests_active"), total(text, "vlscore_queue_depth")

    with server.open(ENDLESS_CHAT | NO_LOOPS):
        wait_for(lambda: gauges() == (1, 0))
    wait_for(lambda: gauges() == (0, 0))
    assert total(
        scraped(server), "gen_ai_server_request_duration_seconds_count", error_type="client_gone"
    )


def test_a_line_sums_up_every_page():
    def outcome(*answers, notices=(), paging=None):
        return Outcome(dict(enumerate(answers)), [], [], [*notices], Timings(0, 1, 2), 0, paging)

    checks = [
        {"name": name, "passed": name == "date", "message": ""} for name in ("date", "has_total")
    ]
    answers = [Answer(reply=Reply(min_confidence=s, checks=checks)) for s in (0.5, 0.0, None)]
    pages = [outcome(answer, notices=[Notice("content_not_shown", "")]) for answer in answers]
    pages = [PageOutcome(0, 1, 4, each) for each in (*pages, RequestError("invalid_image", ""))]
    whole = outcome(*answers, paging=Paging(pages, None, None))
    line = Record("id", "model", "scoring", "extract", 200, None, 2, whole).line()
    assert [
        line[key] for key in ("finish_reason", "warnings", "min_confidence", "failed_checks")
    ] == [
        "error,stop",
        ["content_not_shown"],
        0,
        ["has_total"],
    ]


@pytest.fixture
def quiet_exporter():
    """It must call no host but the stand-in."""
    off = {
        f"APPLICATIONINSIGHTS_{x}": "true"
        for x in ("STATSBEAT_DISABLED_ALL", "CONTROLPLANE_DISABLED")
    }
    with mock.patch.dict(os.environ, off | {"no_proxy": "127.0.0.1", CONNECTION: ""}):
        yield


@pytest.mark.parametrize("asked", [False, True])
def test_the_server_logs_answers_only_if_it_is_asked_to(monkeypatch, asked):
    monkeypatch.delenv(name := "APP_INSIGHTS_LOG_RESPONSE_ENABLED", raising=False)
    if asked:
        monkeypatch.setenv(name, "true")
    keep_answers_out_of_telemetry(config := AMLInferenceServerConfig())
    assert config.app_insights_log_response_enabled == asked


def test_metrics_reach_application_insights(quiet_exporter):
    received = []

    class Ingestion(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"itemsReceived": 1, "itemsAccepted": 1, "errors": []}')

    with HTTPServer(("127.0.0.1", 0), Ingestion) as stand_in:
        threading.Thread(target=stand_in.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{stand_in.server_port}/"
        os.environ[CONNECTION] = f"InstrumentationKey={KEY};IngestionEndpoint={address};\n"
        provider = meter_provider(SecretStr("a key that the connection string overrules"))
        histogram = provider.get_meter("vlscore").create_histogram("vlscore.confidence")
        for score in 0.25, 0.5:
            histogram.record(score, {"vlscore.task": "extract"})
        provider.shutdown()
    [item] = received
    [point], properties = (item["data"]["baseData"][key] for key in ("metrics", "properties"))
    assert (item["iKey"], item["tags"]["ai.cloud.role"]) == (KEY, "vlscore")
    assert (point["name"], point["value"], point["count"]) == ("vlscore.confidence", 0.75, 2)
    assert properties == {"vlscore.task": "extract"}


def test_the_servers_key_turns_the_export_on_and_a_bad_string_stops_the_start(quiet_exporter):
    with (
        mock.patch("vlscore.server.telemetry.AzureMonitorMetricExporter") as exporter,
        mock.patch("vlscore.server.telemetry.MeterProvider"),
        mock.patch("vlscore.server.telemetry.PrometheusMetricReader"),
        mock.patch("vlscore.server.telemetry.PeriodicExportingMetricReader"),
    ):
        meter_provider(None)
        meter_provider(SecretStr(KEY))
    strings = [call.kwargs["connection_string"] for call in exporter.call_args_list]
    assert strings == [f"InstrumentationKey={KEY}"]
    os.environ[CONNECTION] = KEY
    with pytest.raises(StartupError, match="begins with `InstrumentationKey=`"):
        meter_provider(None)
