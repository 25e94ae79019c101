"""The job's metrics, read from the monitor at scrape time."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from streamnb.engine.stats import ClassQuality
from streamnb.telemetry.monitor import LATENCY_BOUNDS, Monitor, Shard
from streamnb.telemetry.shard_metrics import SHARD_METRICS
from streamnb.telemetry.version import VERSION

CLASS_SERIES = 20
CLASS_NAME_LENGTH = 64
OTHER_CLASSES = "(other)"


class JobCollector(Collector):
    def __init__(self, monitor: Monitor, reject_reasons: Sequence[str], kafka: bool) -> None:
        self._monitor = monitor
        self._reject_reasons = reject_reasons
        self._kafka = kafka
        # Class name to label value. A place is never given up, so classes that come and go add no series.
        self._class_labels: dict[str, str] = {}

    def collect(self) -> Iterator[Metric]:
        held = {str(number): shard for number, shard in sorted(self._monitor.shards.items())}
        # So that every series is there from the start, and on a standby.
        shards = held or {"none" if self._kafka else "0": Shard()}
        yield from self._flow()
        for metric in SHARD_METRICS:
            samples = (
                ((number, *labels), value)
                for number, shard in shards.items()
                for labels, value in metric.samples(shard)
            )
            yield _family(metric.name, metric.help, ("shard", *metric.labels), samples)
        yield from self._classes(shards)
        build = (VERSION, next(iter(shards.values())).stats.model_name)
        yield _family("build_info", "The version and the model.", ("version", "model"), [(build, 1)])

    def _flow(self) -> Iterator[Metric]:
        monitor = self._monitor
        outcomes = {
            "predicted": monitor.predictions,
            "late_label": monitor.late_labels,
            "rejected": monitor.rejects.total(),
        }
        yield _by("outcome", "records_total", "Records consumed by this process.", outcomes)
        rejects = dict.fromkeys(self._reject_reasons, 0) | monitor.rejects
        yield _by("reason", "rejects_total", "Records refused by this process.", rejects)
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "streamnb_prediction_latency_seconds",
            "From reading a record to publishing its prediction.",
            buckets=list(zip(bounds, accumulate(monitor.latency_counts), strict=True)),
            sum_value=monitor.latency_sum,
        )
        yield _single("last_progress_timestamp_seconds", "When a batch last finished.", monitor.progress_at)
        yield _single("ready", "1 once the model is compiled and restored.", monitor.is_ready)
        yield _single("stalled", "1 while the health check fails.", monitor.stall() is not None)
        if self._kafka:
            yield _single("kafka_consumer_lag_messages", "Unread messages of the shards here.", monitor.lag)
            yield _single("kafka_shards", "Shards held by this worker; 0 on a standby.", len(monitor.shards))

    def _classes(self, shards: dict[str, Shard]) -> Iterator[Metric]:
        named: list[tuple[tuple[str, str], ClassQuality]] = []
        others = []
        for number, shard in shards.items():
            scores = shard.stats.scores
            if scores.ranking:
                self._admit(scores.ranking.name)
            rest = 0.0
            for quality in scores.recent.classes:
                if self._admit(quality.name):
                    named.append(((number, self._class_labels[quality.name]), quality))
                else:
                    rest += quality.predicted_share
            others.append(((number, OTHER_CLASSES), rest))
        labels = ("shard", "class")
        precisions = [(key, quality.precision) for key, quality in named]
        recalls = [(key, quality.recall) for key, quality in named]
        shares = [(key, quality.predicted_share) for key, quality in named]
        sizes = [(key, quality.rows) for key, quality in named]
        yield _family("class_recent_labels", "How many of the recent labels name the class.", labels, sizes)
        yield _family("class_precision_ratio", "Precision over the recent labels.", labels, precisions)
        yield _family("class_recall_ratio", "Recall over the recent labels.", labels, recalls)
        yield _family("predicted_class_ratio", "Share of the recent predictions.", labels, shares + others)

    def _admit(self, name: str) -> bool:
        if name not in self._class_labels and len(self._class_labels) < CLASS_SERIES:
            self._class_labels[name] = _label_value(name)
        return name in self._class_labels


def _label_value(name: str) -> str:
    """The name itself if it is short and printable. Otherwise a checksum keeps it apart from its likes."""
    shown = "".join(c if c.isprintable() else " " for c in name[:CLASS_NAME_LENGTH])
    if shown == name and name != OTHER_CLASSES:
        return name
    return f"{shown}~{zlib.crc32(name.encode(errors='backslashreplace')):08x}"


def _family(
    name: str, help_text: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], Any]]
) -> Metric:
    """A counter if the name says so, and else a gauge. None becomes NaN: nothing defines the value yet."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"streamnb_{name}", help_text, labels=labels)
    for values, value in samples:
        family.add_metric(values, math.nan if value is None else value)
    return family


def _single(name: str, help_text: str, value: float) -> Metric:
    return _family(name, help_text, (), [((), value)])


def _by(label: str, name: str, help_text: str, values: dict[str, int]) -> Metric:
    return _family(name, help_text, (label,), [((key,), value) for key, value in values.items()])
