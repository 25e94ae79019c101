"""Prints the benchmark tables as Markdown. BENCHMARK_DATA names the folder of public streams."""

import argparse
import compileall
import importlib
import json
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from importlib import metadata
from pathlib import Path

import streamnb
from benchmarks.harness import Bench, Unavailable
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints

# Each is a module here, with a `run(bench)`.
SECTIONS = {
    "accuracy": "Accuracy on the streams",
    "jobs": "Text, codes and rare classes",
    "ablation": "What each part of blend adds",
    "speed": "Speed beside the peers",
    "interfaces": "Speed through each interface",
    "models": "Every model",
    "text": "Speed on text",
    "scaling": "Wide rows, many classes and long streams",
    "latency": "Latency and start-up",
    "waiting": "Millions of waiting rows",
    "kafka": "Kafka",
    "takeover": "A takeover with millions of waiting rows",
}
ON_REQUEST = {"cross_validation": "Cross-validation on UCI data sets"}
_PACKAGES = ("numpy", "numba", "polars", "river", "vowpalwabbit")
_TARGET_COLUMNS = {"Target": "", "Figure": "s", "Goal": "", "Result": ""}


def main() -> int:
    titles = SECTIONS | ON_REQUEST
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"{', '.join(SECTIONS)} (default: these), or {', '.join(ON_REQUEST)}",
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that it all runs")
    parser.add_argument("--patience", type=float, default=1.0, metavar="X", help="time X times as long")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("build/benchmarks"),
        metavar="DIR",
        help="for figures.json and the chart (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(titles):
        parser.error(f"unknown section {min(unknown)}; choose from: {', '.join(titles)}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    # As installing a wheel does, so that no start has to compile the sources.
    compileall.compile_dir(Path(streamnb.__file__).parent, quiet=1)
    # One kernel is compiled only when a cell first needs it, which must not happen in a timed run.
    MessageReader(Hints()).warm_up()

    with tempfile.TemporaryDirectory(prefix="streamnb-bench-") as work:
        bench = Bench(Path(work), arguments.output, arguments.quick, arguments.patience)
        if bench.data is not None and not (bench.data / "streams").is_dir():
            parser.error(f"BENCHMARK_DATA is {bench.data}, which has no folder named streams")
        print(f"# Benchmarks\n\n{(setting := _setting(bench))}")
        worked = [_run_section(bench, name, titles[name]) for name in arguments.sections or SECTIONS]
    figures = json.dumps({"setting": setting, "tables": bench.figures}, indent=1, default=float)
    (arguments.output / "figures.json").write_text(figures)
    missed = [what for what, *_, verdict in bench.targets if "missed" in verdict]
    print(
        f"\n## Targets missed\n\n{len(missed)} of {len(bench.targets)}.\n",
        *(f"- {what}" for what in missed),
        sep="\n",
    )
    return 0 if all(worked) else 1


def _run_section(bench: Bench, name: str, title: str) -> bool:
    """A section that fails does not cost the others their figures."""
    print(f"\n## {title}", flush=True)
    started, earlier = time.monotonic(), len(bench.targets)
    try:
        importlib.import_module(f"benchmarks.{name}").run(bench)
    except Unavailable as lack:
        print(f"\nLeft out: {lack}.")
    except Exception:
        print("\nThis section failed.")
        traceback.print_exc()
        return False
    finally:
        if targets := bench.targets[earlier:]:
            bench.table(f"Targets: {name}", "From the figures above.", _TARGET_COLUMNS, targets)
        print(f"[{name} took {time.monotonic() - started:.0f} s]", file=sys.stderr)
    return True


def _setting(bench: Bench) -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)
    notes = [
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB,"
        f" {platform.system()}. Python {platform.python_version()}, {versions}.",
        "Speed is rows per CPU-second past start-up, all threads counted: the CPU time of a run on 20 rows"
        " is taken off, and a stream is repeated until the rest is long enough to time. Input comes through"
        " a pipe and predictions go to /dev/null, unless a table says otherwise. Memory is the peak"
        " resident size.",
    ]
    if bench.data is None:
        notes.append(
            "**BENCHMARK_DATA is not set**, so generated streams stand in for the public ones."
            " The targets were set on the public streams."
        )
    if bench.quick:
        notes.append("**With --quick the sizes are tiny, and the figures mean nothing.**")
    return "\n\n".join(notes)


if __name__ == "__main__":
    sys.exit(main())
