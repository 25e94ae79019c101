"""Keeping the codebook true to the window: moving bin edges, and freeing dictionary entries."""

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.saved import Saved
from streamnb.core.sections import Array, Axis, Section
from streamnb.core.state import Bools, Floats, Floats2, Ints2, Longs
from streamnb.models.encoding.codebook import CODES, FEW_NUMBERS, MOST_BINS, Codebook
from streamnb.models.encoding.free_text import TextColumns
from streamnb.models.shared.window import Window

# Edges move once the share of rows below one of them has changed by so much.
_SHIFT = 0.05
_FULL_DICTIONARY_KEEPS = CODES * 3 // 4
_FITTED = Axis("columns at the last refit")


class Binning(Saved):
    """Equal-frequency bins. A frequent value takes one bin, and leaves the rest to the other values."""

    section = Section(
        "binning",
        1,
        fitted_rows=Array(np.int64, _FITTED),
        fitted_shares=Array(np.float64, _FITTED, MOST_BINS),
    )

    def __init__(
        self, bins: int, *, every_number: bool = False, fine_tails: float = 0.0, sample_rows: int = 4096
    ) -> None:
        self.bins, self.sample_rows = bins, sample_rows
        # Otherwise a column with few distinct numbers keeps a dictionary entry for each.
        self.every_number = every_number
        self.fine_tails = fine_tails
        # Per column, as they were when it was last cut.
        self.fitted_rows = np.zeros(0, np.int64)
        self.fitted_shares = np.zeros((0, MOST_BINS))

    def cut(self, numbers: Floats2, labels: Longs) -> Floats2:
        """Edges, padded with infinity, for each row of `numbers`: a column's sample, NaN for no number."""
        edges = np.full((len(numbers), MOST_BINS), np.inf)
        bins = self.bins if self.every_number else min(max(int(len(labels) ** 0.5), 2), self.bins)
        even = np.arange(1, bins) / bins
        shares = even + self.fine_tails * ((1 - np.cos(np.pi * even)) / 2 - even)
        _cut_sorted(np.sort(numbers, axis=1), shares, edges, np.zeros(len(labels), np.int64))
        return edges

    def refit(self, book: Codebook, window: Window, text: TextColumns, everything: bool) -> bool:
        """Bring codebook and window up to date. Returns whether any code has changed its meaning."""
        counts, is_text = window.code_counts(), text.is_text
        due = self._due(book, counts, everything) & ~book.categorical & ~is_text
        places = window.places()
        places = places if everything else _spread(places, self.sample_rows)
        columns = np.flatnonzero(due)
        numbers = window.values_at(places, columns)
        wanted = self._want_bins(numbers, book.bins[columns] > 0)
        columns, numbers = columns[wanted], numbers[wanted]
        edges = self.cut(numbers, window.label[places].astype(np.int64))

        changed = text.take_reverted()
        changed[columns] |= (book.bins[columns] == 0) | (edges != book.edges[columns]).any(axis=1)
        entries, owner = book.entries(), book.item_column[: book.items]
        keep = entries & ~_stale_entries(book, counts, is_text)
        was_cut = np.zeros(book.width, np.bool_)
        was_cut[columns] = True
        keep &= np.isnan(book.item_value[: book.items]) | ~was_cut[owner]
        changed[owner[entries & ~keep]] = True
        if changed.any():
            book.edges[columns], book.bins[columns] = edges, np.isfinite(edges).sum(axis=1) + 1
            book.renumber(keep)
            window.recode(book, np.flatnonzero(changed & ~is_text), counts)
        rows, shares = _bin_shares(book, counts)
        self.fitted_rows[columns], self.fitted_shares[columns] = rows[columns], shares[columns]
        return bool(changed.any())

    def _due(self, book: Codebook, counts: Ints2, everything: bool) -> Bools:
        if len(self.fitted_rows) != book.width:
            self.fitted_rows = np.resize(self.fitted_rows, book.width)
            self.fitted_shares = np.resize(self.fitted_shares, (book.width, MOST_BINS))
        rows, shares = _bin_shares(book, counts)
        shifted = np.abs(shares - self.fitted_shares).max(axis=1) > _SHIFT
        young = (self.fitted_rows < self.sample_rows) & (rows >= 2 * self.fitted_rows)
        # With bins to spare, a value that is new deserves one even if it is rare.
        spare = book.bins <= self.bins // 2
        unbinned = book.numbers >= (1 if self.every_number else FEW_NUMBERS)
        return np.where(book.bins > 0, (rows > 0) & (shifted | young | spare | everything), unbinned)

    def _want_bins(self, numbers: Floats2, binned: Bools) -> Bools:
        wanted: Bools = np.count_nonzero(~np.isnan(numbers), axis=1) > 0
        if not self.every_number and not binned.all():
            steps = np.diff(np.sort(numbers[~binned], axis=1), axis=1)
            wanted[~binned] = (steps > 0).sum(axis=1) >= FEW_NUMBERS
        return wanted


def _spread(places: Longs, most: int) -> Longs:
    """At most so many places, scattered by the golden ratio, which no period in the data keeps step with."""
    if len(places) <= most:
        return places
    turns = np.arange(most) * 0.6180339887498949
    spread: Longs = places[((turns - np.floor(turns)) * len(places)).astype(np.int64)]
    return spread


def _bin_shares(book: Codebook, counts: Ints2) -> tuple[Longs, Floats2]:
    below = np.cumsum(counts[:, 1 : MOST_BINS + 1] * (np.arange(MOST_BINS) < book.bins[:, None]), axis=1)
    return below[:, -1].astype(np.int64), below / np.maximum(below[:, -1:], 1)


def _stale_entries(book: Codebook, counts: Ints2, is_text: Bools) -> Bools:
    """Entries to give up, so that later values find a place: the rarest of a full dictionary."""
    owner, code = book.item_column[: book.items], book.item_code[: book.items]
    least = np.zeros(book.width, np.int64)
    full = (book.codes == CODES) & ~is_text
    least[full] = np.maximum(np.sort(counts[full], axis=1)[:, -_FULL_DICTIONARY_KEEPS], 1) + 1
    stale: Bools = counts[owner, code] < least[owner]
    return stale


@kernel
def _cut_sorted(columns: Floats2, shares: Floats, edges: Floats2, repeats: Longs) -> None:
    bins = len(shares) + 1
    for column in range(len(columns)):
        values, distinct = columns[column], 0
        for index in range(len(values)):
            if values[index] != values[index]:
                break
            if index == 0 or values[index] != values[distinct - 1]:
                values[distinct], repeats[distinct] = values[index], 0
                distinct += 1
            repeats[distinct - 1] += 1
        # No value weighs more than one bin; capping lowers the total, and so the cap.
        cap, total = float(len(values)), 0.0
        for attempt in range(8):
            cap = max(total / bins, 1.0) if attempt else cap
            light = heavy = 0
            for index in range(distinct):
                heavy += repeats[index] > cap
                light += 0 if repeats[index] > cap else repeats[index]
            total = light + heavy * cap
        cuts, target, below = 0, 0, 0.0
        for index in range(distinct - 1):
            below += min(repeats[index], cap)
            reach = below + min(repeats[index + 1], cap) / 2
            if distinct <= bins or (target < bins - 1 and reach >= shares[target] * total):
                edges[column, cuts] = values[index] / 2 + values[index + 1] / 2
                cuts += 1
                while target < bins - 1 and reach >= shares[target] * total:
                    target += 1
