"""The headline: streamnb beside Vowpal Wabbit, river and MOA."""

import statistics

import polars as pl

from benchmarks.chart import draw
from benchmarks.harness import Bench, ratio
from benchmarks.library import frame_rate
from benchmarks.peers import MOA_LEARNERS, moa_rates, river_rate, vw_accuracy, vw_timing
from benchmarks.scoring import evaluate, recorded_peers
from benchmarks.streams import Stream, all_streams, main_stream
from benchmarks.timing import pipe, pipe_timing

Rates = dict[str, float | None]

_MODELS = ("nb", "aode", "blend")
_FRAME, _VW, _ARF = "nb, frame", "Vowpal Wabbit", "river ARF"
_GOALS = (
    ("nb", _VW, 3),
    ("aode", _VW, 2),
    ("blend", _ARF, 10),
    ("blend", "moa-arf100", 150),
    (_FRAME, "moa-nb", 2),
)
# MOA's seconds on the main stream, and on each of the others.
_MOA_SECONDS = {"moa-nb": (1, 0.2), "moa-hat": (1, 0.2), "moa-arf10": (1, 0.3), "moa-arf100": (10, 0.8)}
_BRIEF = 0.5


def run(bench: Bench) -> None:
    main, streams = main_stream(bench), all_streams(bench)
    rates = {stream: _rates(bench, stream, stream is main) for stream in streams}
    warm_up = [(learner, main, 1.5) for learner in MOA_LEARNERS]
    trials = [
        (name, stream, seconds[stream is not main])
        for stream in sorted(streams, key=lambda stream: stream is not main)
        for name, seconds in _MOA_SECONDS.items()
    ]
    for (name, stream, _), rate in zip(
        trials, moa_rates(bench, warm_up + trials)[len(warm_up) :], strict=True
    ):
        rates[stream][name] = rate
    columns = {name: [each[name] for each in rates.values()] for name in rates[main]}
    means = {
        name: None if None in column else statistics.geometric_mean(column)
        for name, column in columns.items()
    }
    bench.table(
        "Rows per CPU-second",
        "nb, aode and blend read CSV and write JSON lines, as does a Python loop round river's default"
        " `ARFClassifier`. Vowpal Wabbit parses a file in its own format and writes predictions. `nb,"
        " frame` and MOA predict and learn in memory; MOA is warmed up, and its compiler and garbage"
        " collector are not counted. The forests are stopped after a few seconds at most, while their trees"
        " are small, which flatters them.",
        {"Stream": ""} | dict.fromkeys(means, ",.0f"),
        [
            *((stream.name, *each.values()) for stream, each in rates.items()),
            ("**geometric mean**", *means.values()),
        ],
    )
    rows = [
        (f"{ours} against {peer}", *(ratio(each[ours], each[peer]) for each in (rates[main], means)))
        for ours, peer, _ in _GOALS
    ]
    bench.table(
        "Times as fast",
        "From the table above.",
        {"Pair": "", main.name: ",.1f", "Geometric mean": ",.1f"},
        rows,
    )
    for (pair, figure, _), (*_, goal) in zip(rows, _GOALS, strict=True):
        bench.target(f"{pair} on {main.name}, times as fast", figure, "at least", goal)
    accuracy = _accuracy(bench, streams)
    _main_stream(bench, main, {name: each[streams.index(main)] for name, each in accuracy.items()})
    _chart(bench, streams, means, {name: statistics.mean(each) for name, each in accuracy.items()})


def _rates(bench: Bench, stream: Stream, is_main: bool) -> Rates:
    """The main stream carries the targets, so it is timed for longer."""
    brief = () if is_main else (_BRIEF,)
    timings = {
        model: pipe_timing(bench, model, stream) if is_main else pipe(bench, model).time(stream, _BRIEF)
        for model in _MODELS
    }
    return {
        **{model: timing.rate for model, timing in timings.items()},
        _FRAME: frame_rate(bench, "nb", stream, 1 if is_main else 0.15),
        _VW: vw_timing(bench, stream, *brief).rate,
        _ARF: river_rate(bench, "ARFClassifier", stream, 10 if is_main else _BRIEF),
    }


def _accuracy(bench: Bench, streams: list[Stream]) -> dict[str, list[float]]:
    """Percent, on each stream."""
    results = evaluate(bench, streams, "--model", ",".join(_MODELS))
    ours = {model: [100 * r["accuracy"] for r in results if r["model"] == model] for model in _MODELS}
    return ours | {_VW: [vw_accuracy(bench, stream) for stream in streams]}


def _main_stream(bench: Bench, stream: Stream, accuracy: dict[str, float]) -> None:
    timings = {model: pipe_timing(bench, model, stream) for model in _MODELS}
    timings[_VW] = vw_timing(bench, stream)
    bench.table(
        f"Text in and text out on {stream.name}",
        "The clock's rate is above the CPU's as far as reading and writing overlap with learning.",
        {
            "Learner": "",
            "Accuracy, %": ".2f",
            "Rows per CPU-second": ",.0f",
            "Rows per second on the clock": ",.0f",
            "MB": ".0f",
        },
        [(name, accuracy[name], *timing) for name, timing in timings.items()],
    )


def _chart(bench: Bench, streams: list[Stream], rates: Rates, accuracy: dict[str, float]) -> None:
    if bench.data:
        peers = recorded_peers(bench, "streams").filter(
            pl.col("stream").is_in([stream.name for stream in streams]), delay=0
        )
        accuracy |= {
            name: peers.filter(learner=name)["accuracy"].mean() for name in MOA_LEARNERS if rates[name]
        }
    points = [(name, rates[name], percent) for name, percent in accuracy.items()]
    draw(points, len(streams), path := bench.results / "accuracy-speed.svg")
    bench.table(
        "Accuracy against speed",
        f"Means over the streams, labels at once; MOA's accuracy is from peers.csv. Drawn in `{path.name}`.",
        {"Learner": "", "Rows per CPU-second": ",.0f", "Accuracy, %": ".2f"},
        points,
    )
