"""OpenTelemetry metrics, under the GenAI conventions' names where they have one.

They go to the process's meter provider, and cost nothing until `telemetry.py` has set one.
"""

from opentelemetry.metrics import Histogram, Observation, get_meter

from ..service.admission import Admission
from .request_log import Record

# The conventions' own buckets end at 82 s, which is half of a deadline.
_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 7.5, 10, 15, 20, 30, 45, 60, 90, 120, 150, 180)
_TOKEN_SECONDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5)
_TOKENS = tuple(4**power for power in range(10))
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_OPERATIONS = {"chat": "chat", "scoring": "generate_content", None: "unknown"}

_meter = get_meter("vlscore")


def _histogram(name: str, unit: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
    return _meter.create_histogram(name, unit, meaning, explicit_bucket_boundaries_advisory=buckets)


_duration = _histogram("gen_ai.server.request.duration", "s", "From arrival to the end.", _SECONDS)
_first_token = _histogram("gen_ai.server.time_to_first_token", "s", "From arrival.", _SECONDS)
_token_time = _histogram(
    "gen_ai.server.time_per_output_token", "s", "After the first.", _TOKEN_SECONDS
)
_tokens = _histogram("gen_ai.client.token.usage", "{token}", "Tokens of a request.", _TOKENS)
_queue_time = _histogram("vlscore.queue.time", "s", "The wait for the engine.", _SECONDS)
_confidence = _histogram("vlscore.confidence", "", "Each extraction's min_confidence.", _SCORES)
_refusals = _meter.create_counter("vlscore.refusals", "{request}", "Errors, by code.")
_answers = _meter.create_counter("vlscore.answers", "{answer}", "Answers, by how they ended.")
_warnings = _meter.create_counter("vlscore.warnings", "{request}", "Warnings, by code.")
_checks = _meter.create_counter("vlscore.checks", "{check}", "The presets' checks.")
_cache = _meter.create_counter("vlscore.cache.tokens", "{token}", "Prompt tokens, hit or missed.")


def observe(admission: Admission) -> None:
    _meter.create_observable_gauge(
        "vlscore.requests.active",
        [lambda _: [Observation(admission.count)]],
        "{request}",
        "Requests in flight.",
    )
    _meter.create_observable_gauge(
        "vlscore.queue.depth",
        [lambda _: [Observation(len(admission.queue))]],
        "{prefill}",
        "Prefills that are waiting or under way.",
    )


def measure(record: Record) -> None:
    common = {
        "gen_ai.operation.name": _OPERATIONS[record.dialect],
        "gen_ai.provider.name": "vlscore",
        "gen_ai.request.model": record.model,  # ours: the one that a chat names is a user's text
        "vlscore.task": record.task or "unknown",
    }
    # The Prometheus reader wants the same keys each time. There, an empty value is an absent one.
    error = record.code or ("client_gone" if record.status != 200 else "")
    _duration.record(record.total_ms / 1000, common | {"error.type": error})
    if record.code:
        _refusals.add(1, common | {"error.type": record.code})
    if not record.outcome or error:
        return

    usage, timings = record.outcome.usage(), record.outcome.timings
    prompt, written = usage["prompt_tokens"], usage["completion_tokens"]
    _tokens.record(prompt, common | {"gen_ai.token.type": "input"})
    _tokens.record(written, common | {"gen_ai.token.type": "output"})
    _cache.add(usage["cached_tokens"], common | {"vlscore.cache": "hit"})
    _cache.add(max(0, prompt - usage["cached_tokens"]), common | {"vlscore.cache": "miss"})
    if prompt:  # a page that came from its text layer never met the model
        _queue_time.record(timings.queue_ms / 1000, common)
        _first_token.record(timings.first_token_ms / 1000, common)
    if written > 1:
        decoding = max(0, timings.total_ms - timings.first_token_ms) / 1000
        _token_time.record(decoding / (written - 1), common)
    for ending in record.endings:
        _answers.add(1, common | {"vlscore.finish_reason": ending})
    for code in record.warnings:
        _warnings.add(1, common | {"vlscore.warning": code})
    for score in record.confidences:
        _confidence.record(score, common)
    for name, passed in record.checks:
        _checks.add(1, common | {"vlscore.check": name, "vlscore.passed": str(passed).lower()})
