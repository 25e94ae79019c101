"""argparse, made to report a wrong call in one line."""

import argparse
from collections.abc import Collection
from typing import Any, NoReturn

from streamnb.core.errors import UsageError


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break on the day that an option is added.
        super().__init__(allow_abbrev=False, formatter_class=_Formatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message.removeprefix("argument "))


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=28)


def suggestion(wrong: str, choices: Collection[str]) -> str:
    """A "did you mean" to append to a message, or nothing if no choice is close."""
    import difflib

    longer = [choice for choice in choices if choice.startswith(wrong)]
    close = longer or difflib.get_close_matches(wrong, choices, n=1, cutoff=0.65)
    return f" (did you mean {close[0]}?)" if close else ""
