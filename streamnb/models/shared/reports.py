"""Describing what is in the window, in the user's own names and values."""

from collections.abc import Iterable

import numpy as np

from streamnb.core.state import Longs
from streamnb.models.base import PatternReport
from streamnb.models.encoding.codebook import CODES
from streamnb.models.encoding.encoder import Encoder
from streamnb.models.shared.window import Window

# For each of its columns, the codes that match.
Pattern = dict[int, list[int]]

PATTERNS_LISTED = 20
_COLUMNS_SEARCHED = 256
_FEWEST_REPEATS = 3


def describe_columns(encoder: Encoder) -> dict[str, str]:
    slots = np.flatnonzero(encoder.columns.key).tolist()
    return dict(sorted((encoder.columns.name(slot), _kind(encoder, slot)) for slot in slots))


def _kind(encoder: Encoder, slot: int) -> str:
    book = encoder.book
    entries = book.codes[slot] - 1 - book.bins[slot]
    if encoder.text.is_text[slot] or encoder.has_arrays[slot]:
        return "text"
    if not book.categorical[slot] and (book.bins[slot] or book.numbers[slot] == entries):
        return "number"
    return "code" if encoder.overflowed[slot] or entries > CODES // 2 else "category"


def _readable(encoder: Encoder, window: Window, places: Longs, pattern: Pattern) -> Pattern:
    """The pattern without what would mislead: values that never occur, and heaps of ids or timestamps."""
    kept = {}
    for column, codes in pattern.items():
        rows = np.bincount(window.codes[places, column], minlength=CODES)
        bins = encoder.book.bins[column]
        present = [code for code in codes if rows[code] or 0 < code <= bins]
        # In such a column, code 0 is also every value that the dictionary has no room for.
        many_valued = not bins and _kind(encoder, column) in ("code", "text")
        if not many_valued or (len(present) == 1 and present[0] and rows[present[0]] >= _FEWEST_REPEATS):
            kept[column] = present
    return kept


def strongest_patterns(encoder: Encoder, window: Window, patterns: Iterable[Pattern]) -> list[PatternReport]:
    """Measure the patterns on the window, each for the class it speaks for, and keep the strongest."""
    places = window.places()
    labels = window.label[places]
    class_rows = np.bincount(labels)
    ranked = {}
    for pattern in filter(None, (_readable(encoder, window, places, each) for each in patterns)):
        matches = places
        for column, codes in pattern.items():
            matches = matches[np.isin(window.codes[matches, column], codes)]
        if not len(matches):
            continue
        counts = np.bincount(window.label[matches], minlength=len(class_rows))
        support = counts / np.maximum(class_rows, 1)
        others = (len(matches) - counts) / np.maximum(len(labels) - class_rows, 1)
        # Support times the squared share of it that the other classes lack: common and telling at once.
        strength = support * (np.maximum(support - others, 0) / np.maximum(support, 1e-12)) ** 2
        label = int(strength.argmax())
        if strength[label] > 0:
            conditions = [
                encoder.book.condition(encoder.columns.name(column), column, codes)
                for column, codes in pattern.items()
            ]
            growth = float(support[label] / others[label]) if others[label] else None
            report = PatternReport(sorted(conditions), label, float(support[label]), growth)
            ranked[tuple(report.conditions)] = (-strength[label], report)
    return [report for _, report in sorted(ranked.values(), key=lambda entry: entry[0])[:PATTERNS_LISTED]]


def strongest_items(encoder: Encoder, window: Window, columns: Longs) -> list[PatternReport]:
    """The single values that tell most, for a model that mines no patterns."""
    places = window.places()
    labels = window.label[places]
    class_rows = np.maximum(np.bincount(labels, minlength=1), 1)
    candidates = []
    for column in columns[:_COLUMNS_SEARCHED].tolist():
        cells = window.codes[places, column].astype(np.int64) * len(class_rows) + labels
        support = np.bincount(cells, minlength=CODES * len(class_rows)).reshape(CODES, -1) / class_rows
        contrast = support.max(axis=1) - support.mean(axis=1)
        candidates += [(-contrast[code], column, code) for code in np.flatnonzero(contrast).tolist() if code]
    chosen = sorted(candidates)[: 2 * PATTERNS_LISTED]
    return strongest_patterns(encoder, window, ({column: [code]} for _, column, code in chosen))
