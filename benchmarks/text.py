"""Raw text in, predictions out."""

from benchmarks.harness import Bench
from benchmarks.peers import river_rate, vw_timing
from benchmarks.streams import generated_text, public
from benchmarks.timing import pipe

_GOALS = {"nb": 10, "blend": 3}


def run(bench: Bench) -> None:
    streams = [public(bench, "jobs", name, text=("text",)) for name in ("sms", "tickets") if bench.data]
    rows = []
    for stream in streams or [generated_text(bench.rows(10_000))]:
        pipe(bench, "nb").once(stream)  # an odd cell may need a kernel that is still to be compiled
        timings = {model: pipe(bench, model).time(stream) for model in _GOALS}
        theirs = river_rate(bench, "BagOfWords and MultinomialNB", stream)
        megabytes = max(timing.megabytes for timing in timings.values())
        rates = [timing.rate for timing in timings.values()]
        rows.append((stream.name, *rates, theirs, vw_timing(bench, stream, 0.7).rate, megabytes))
        for (model, goal), rate in zip(_GOALS.items(), rates, strict=True):
            bench.target(
                f"{stream.name}: {model} against river, times as fast", rate / theirs, "at least", goal
            )
        bench.target(f"{stream.name}: peak memory, MB", megabytes, "under", 500, ".0f")
    bench.table(
        "Text",
        "Rows per CPU-second. river is a Python loop round `BagOfWords` and `MultinomialNB`. Vowpal Wabbit"
        " is given the text in lower case and free of punctuation, and with many classes writes only the"
        " likeliest.",
        {"Stream": ""} | dict.fromkeys([*_GOALS, "river", "Vowpal Wabbit", "streamnb's MB"], ",.0f"),
        rows,
    )
