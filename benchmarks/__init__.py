"""The figures that the docs quote: `python -m benchmarks --help`."""
