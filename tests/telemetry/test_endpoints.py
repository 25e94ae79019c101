import contextlib
import math
import socket
import subprocess

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamnb.engine.stats import ClassQuality, Counts, EngineStats, Quality, Ranking, Scores
from streamnb.telemetry.collector import CLASS_SERIES, JobCollector
from streamnb.telemetry.endpoints import Endpoints
from streamnb.telemetry.monitor import Monitor
from tests.deploy.support import tool

ODD_NAMES = ['say "hi"', "two\nlines", "two\rlines", "back\\slash", "nul\0", "(other)", "x" * 9_999, "x" * 99]


@contextlib.asynccontextmanager
async def serving(monitor, kafka=False):
    listener = socket.create_server(("127.0.0.1", 0))
    endpoints = Endpoints(monitor, JobCollector(monitor, ["ragged", "syntax"], kafka))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with endpoints.serving(listener), aiohttp.ClientSession(address) as session:

        async def get(path):
            async with session.get(path) as reply:
                return reply.status, await reply.text()

        yield get


async def scrape(get):
    """Each series as (name, label values...), in the order of the labels' names."""
    _, page = await get("/metrics")
    samples = [sample for family in text_string_to_metric_families(page) for sample in family.samples]
    series = {
        (s.name.removeprefix("streamnb_"), *dict(sorted(s.labels.items())).values()): s.value for s in samples
    }
    assert len(series) == len(samples)
    return series


def stats_with(names, ranking=None):
    classes = tuple(ClassQuality(name, 5, 0.5, None, 1 / len(names)) for name in names)
    recent = Quality(10, accuracy=0.9, majority_accuracy=0.6, no_change_accuracy=0.7, classes=classes)
    return EngineStats(
        "nb", counts=Counts(pending=3), work_out_scores=lambda: Scores(recent, recent, ranking)
    )


async def test_series_are_there_from_the_start_and_follow_the_job():
    monitor = Monitor()
    async with serving(monitor) as get:
        before = await scrape(get)
        monitor.shard().stats = stats_with(["a", "b"])
        monitor.batch_done(10, 2, 0.003)
        monitor.batch_done(1, 0, 99.0)
        monitor.rejected("syntax", 4)
        after = await scrape(get)
    assert before["rejects_total", "ragged"] == 0
    assert math.isnan(before["accuracy_ratio", "0"])
    assert not any(name.startswith("kafka") for name, *_ in after)
    assert {name for name, *_ in after.keys() - before.keys()} == {
        "class_recent_labels",
        *("class_precision_ratio", "class_recall_ratio", "predicted_class_ratio", "build_info"),
    }
    assert [after["records_total", outcome] for outcome in ("predicted", "late_label", "rejected")] == [
        11,
        2,
        4,
    ]
    buckets = [after["prediction_latency_seconds_bucket", le] for le in ("0.002", "0.005", "30.0", "+Inf")]
    assert buckets == [0, 10, 10, 11]
    assert (after["accuracy_ratio", "0"], after["baseline_accuracy_ratio", "no_change", "0"]) == (0.9, 0.7)
    assert after["pending_labels", "0"] == 3


async def test_a_released_shard_takes_its_series_along():
    monitor = Monitor()
    monitor.shard(1).lag, monitor.shard(2).lag = 5, 6
    async with serving(monitor, kafka=True) as get:
        assert (await scrape(get))["kafka_consumer_lag_messages",] == 11
        monitor.release(1)
        monitor.release(2)
        series = await scrape(get)
    assert (series["kafka_consumer_lag_messages",], series["kafka_shards",]) == (0, 0)
    assert [key for key in series if key[0] == "window_rows"] == [("window_rows", "none")]


async def test_thousands_of_changing_classes_do_not_multiply_series():
    monitor, seen = Monitor(), set()
    rare = Ranking("rare", 0.001, 0.5, 0.5, None, None)
    async with serving(monitor) as get:
        for round_number in range(5):
            monitor.shard().stats = stats_with([f"{round_number}-{n}" for n in range(1_000)] + ["rare"], rare)
            shares = {key: v for key, v in (await scrape(get)).items() if key[0] == "predicted_class_ratio"}
            assert sum(shares.values()) == pytest.approx(1)
            seen |= shares.keys()
    assert len(seen) == CLASS_SERIES + 1
    assert ("predicted_class_ratio", "rare", "0") in seen


@pytest.mark.parametrize("names", [[], ODD_NAMES])
async def test_promtool_accepts_the_page_whatever_the_classes_are_called(names):
    monitor = Monitor()
    if names:
        monitor.shard().stats = stats_with(names)
    async with serving(monitor, kafka=True) as get:
        _, page = await get("/metrics")
        assert sum(name == "class_recall_ratio" for name, *_ in await scrape(get)) == len(names)
    assert max(map(len, page.split("\n"))) < 200
    check = subprocess.run([tool("promtool"), "check", "metrics"], input=page, capture_output=True, text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


async def test_health_fails_on_a_stall_and_never_when_idle():
    monitor = Monitor(stall_seconds=0)
    async with serving(monitor) as get:
        assert (await get("/readyz"))[0] == 503
        monitor.ready()
        assert [(await get(path))[0] for path in ("/readyz", "/healthz")] == [200, 200]
        with monitor.busy("writing predictions"):
            assert await get("/healthz") == (503, "stalled: writing predictions for 0 s\n")
            assert (await scrape(get))["stalled",] == 1
            monitor.stall_seconds = 60
            assert (await get("/healthz"))[0] == 200
        monitor.stall_seconds = 0
        assert (await get("/healthz"))[0] == 200


def test_long_work_that_makes_progress_is_no_stall(monkeypatch):
    now = learned = 0
    monkeypatch.setattr("streamnb.telemetry.monitor.time.monotonic", lambda: now)
    monitor = Monitor()
    with monitor.busy("classifying", lambda: learned):
        now, learned = 100, 5
        assert monitor.stall() is None
        now = 140
        assert monitor.stall() == "classifying for 40 s"


async def test_model_answers_for_each_shard():
    def describing(rows):
        async def describe():
            return {"rows": rows}

        return describe

    monitor = Monitor()
    async with serving(monitor, kafka=True) as get:
        assert await get("/model") == (503, "starting\n")
        monitor.shard(3).describe, monitor.shard(1).describe = describing(30), describing(10)
        assert await get("/model") == (200, '{"rows": 10}')
        assert await get("/model?shard=3") == (200, '{"rows": 30}')
        assert await get("/model?shard=<b>") == (404, "the shards here are 1, 3\n")
