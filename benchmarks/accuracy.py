"""The default model beside the best peer of each stream."""

import statistics

import numpy as np
import polars as pl

from benchmarks.harness import Bench
from benchmarks.scoring import Published, evaluate, on_all_cores, recorded_peers
from benchmarks.streams import Stream, all_streams, main_stream

# By delay, the lead in points: mean, median and worst.
_LEADS = {0: (1.2, 0.7, -0.3), 100: (0.8, 0.3, -0.5)}
_COLUMNS = {
    "Stream": "",
    "blend, %": ".2f",
    "Best peer": "",
    "Its %": ".2f",
    "Lead": "+.2f",
    "Calibration error": ".3f",
}
_NOISE_COLUMNS = 200


def run(bench: Bench) -> None:
    for delay in _LEADS:
        _against_peers(bench, delay)
    _with_noise(bench)


def _against_peers(bench: Bench, delay: int) -> None:
    when = f"labels {delay} rows late" if delay else "labels at once"
    runs = on_all_cores(lambda stream: Published(bench, stream, "--delay", delay), all_streams(bench))
    rows = []
    for each in runs:
        peer, theirs = _best_peer(bench, each.stream, delay)
        lead = None if theirs is None else each.accuracy - theirs
        rows.append((each.stream.name, each.accuracy, peer, theirs, lead, each.calibration_error))
    _, ours, _, theirs, leads, errors = zip(*rows, strict=True)
    means = [
        None if None in column else statistics.mean(column)
        for column in (ours, [None], theirs, leads, errors)
    ]
    method = f"`streamnb replay FILE --delay {delay}` with defaults, over all rows, beside peers.csv."
    bench.table(f"Accuracy, {when}", method, _COLUMNS, [*rows, ("**mean**", *means)])
    for (name, summary), goal in zip(
        {"Mean": statistics.mean, "Median": statistics.median, "Worst": min}.items(),
        _LEADS[delay],
        strict=True,
    ):
        bench.target(
            f"{name} lead, {when}, points",
            None if None in leads else summary(leads),
            "at least",
            goal,
            "+.2f",
        )
    if not delay:
        bench.target("Mean accuracy, %", means[0], "at least", 86, ".2f")
        bench.target("Mean calibration error, 10 bins", means[-1], "under", 0.02, ".4f")
        bench.target(
            "Peak memory on any stream, MB", max(each.usage.megabytes for each in runs), "under", 300, ".0f"
        )


def _best_peer(bench: Bench, stream: Stream, delay: int) -> tuple[str | None, float | None]:
    if bench.data is None:
        return None, None
    peers = recorded_peers(bench, "streams").filter(stream=stream.name, delay=delay)
    return peers.sort("accuracy").select("learner", "accuracy").row(-1)


def _with_noise(bench: Bench) -> None:
    stream, random = main_stream(bench), np.random.default_rng(0)
    features, label = stream.frame.drop(stream.label), stream.frame.select(stream.label)
    noise = pl.DataFrame(
        {f"noise{column}": random.random(stream.rows).round(4) for column in range(_NOISE_COLUMNS)}
    )
    variants = {
        "as it is": stream,
        f"with {_NOISE_COLUMNS} columns of noise": Stream.of("noisy", features.hstack(noise).hstack(label)),
        "with coin flips for labels": Stream.of(
            "coins", features.with_columns(label=random.choice(["heads", "tails"], stream.rows))
        ),
    }
    plain, noisy, coins = results = [evaluate(bench, [variant])[0] for variant in variants.values()]
    bench.table(
        "Noise",
        f"`streamnb evaluate` on {stream.name}. Its rate is the engine's alone, without reading or writing.",
        {"Stream": "", "blend": ".2%", "Rows/s": ",.0f"},
        [
            (name, result["accuracy"], result["rows_per_second"])
            for name, result in zip(variants, results, strict=True)
        ],
    )
    bench.target(
        "Accuracy lost to noise, points", 100 * (plain["accuracy"] - noisy["accuracy"]), "under", 1.5, ".2f"
    )
    bench.target("Times slower with noise", plain["rows_per_second"] / noisy["rows_per_second"], "under", 5)
    deviations = abs(coins["accuracy"] - 0.5) / (0.25 / stream.rows) ** 0.5
    bench.target("Coin flips: standard errors from chance", deviations, "under", 3)
