"""Scoring a row by the mined patterns that it contains, and by the base model where there are none."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bools, Bytes, Floats, Floats2, Ints2, Longs, State
from streamnb.models.base import Work
from streamnb.models.encoding.codebook import CODES
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.papers.cover import (
    MOST_BLOCKS,
    Cover,
    clear,
    estimate,
    explain_cover,
    if_independent,
    keep_block,
    locate,
)
from streamnb.models.papers.one_dependence import Estimators, explain_average, given_parent, score_average
from streamnb.models.shared.bayes import log_joint, probability, score, two_likeliest, wants_evidence
from streamnb.models.shared.bitsets import slide_bitsets, toggle
from streamnb.models.shared.counts import add
from streamnb.models.shared.families import add_to_families, slide_families
from streamnb.models.shared.miner import LONGEST
from streamnb.models.shared.window import Window

_SCALINGS = 4


class Outcome(NamedTuple):
    hits: Bools
    base_hits: Bools
    unmatched: Floats


class Scorer(State):
    """The base model is the average of the estimators, which is naive Bayes if there are no families."""

    cover: Cover
    estimators: Estimators
    # Multiply the patterns that add an item, where otherwise each pattern adds a term to a sum.
    chained: bool

    # Per class.
    unmatched: Floats  # the evidence in a row's having none of the patterns
    base: Floats
    naive: Floats
    shared: Longs

    def __init__(self, cover: Cover, estimators: Estimators, chained: bool) -> None:
        self.cover, self.estimators, self.chained = cover, estimators, chained
        self.shared = np.zeros(LONGEST, np.int64)

    def resize(self) -> None:
        self.cover.resize()
        self.estimators.resize()
        self.base, self.naive = np.zeros((2, len(self.cover.bitsets.classes)))
        self.set_unmatched(self.unmatched)

    def set_unmatched(self, evidence: Floats) -> None:
        self.unmatched = np.concatenate([evidence, np.zeros(len(self.base) - len(evidence))])

    def try_out(self, patterns: Ints2, window: Window, places: Longs, classes: int) -> "Outcome":
        """Score rows on which the patterns were not mined, each without its own counts."""
        (scores, base), labels = np.zeros((2, len(places), classes)), window.label[places]
        matched, unmatched = np.zeros(len(places), np.bool_), np.zeros(classes)
        _try_rows(self, patterns, window, places, scores, base, matched)
        # Scale the base model's odds until it expects each class as often as it occurs among the unmatched.
        odds = np.exp(base - base.max(axis=1, keepdims=True))[~matched]
        seen = np.bincount(labels[~matched], minlength=classes)
        for _ in range(_SCALINGS if matched.any() else 0):
            weights = np.exp(unmatched)
            unmatched += np.log((seen + 1) / (weights * (odds / (odds @ weights)[:, None]).sum(axis=0) + 1))
        # That is fitted to these very rows, so it must not count towards the hits.
        scores[~matched] = base[~matched]
        return Outcome(scores.argmax(axis=1) == labels, base.argmax(axis=1) == labels, unmatched)


@inner
def _match(scorer: Scorer, patterns: Ints2, codes: Bytes) -> None:
    """Make blocks of the strongest patterns in the row. `patterns` holds their cells, strongest first."""
    cover, counts = scorer.cover, scorer.cover.bitsets.counts
    clear(cover)
    for pattern in range(len(patterns)):
        cells, block, size, adds = patterns[pattern], cover.blocks[cover.count], 0, False
        while size < LONGEST and cells[size] and codes[cells[size] // CODES] == cells[size] % CODES:
            block[size] = cells[size] // CODES
            size += 1
        if size < LONGEST and cells[size]:
            continue
        known = True
        for column in block[:size]:
            adds |= cover.single[column] != 0
            known &= counts.item_rows[counts.book.item[column, codes[column]]] > 0
        if known and (adds or not scorer.chained):
            keep_block(cover, size)
            if cover.count == MOST_BLOCKS:
                return


@inner
def _holds(columns: Longs, column: int) -> bool:
    held = False
    for other in columns:
        held |= other == column
    return held


@inner
def _log_remainder(scorer: Scorer, codes: Bytes, columns: Longs, label: int) -> float:
    """The log of the class's prior times the base model's likelihood of the items outside a pattern."""
    estimators, counts = scorer.estimators, scorer.cover.bitsets.counts
    total, parents = 0.0, 0
    for estimator in range(estimators.count):
        parent = estimators.parent[estimator]
        if not _holds(columns, parent):
            part = estimators.product[label, estimator] * probability(counts, parent, codes[parent], label)
            for column in columns:
                part /= given_parent(estimators, estimator, codes, column, label)
            total, parents = total + part, parents + 1
    if total > 0:
        return estimators.scale[label] + math.log(total / parents * (counts.classes[label] + 1))  # type: ignore[no-any-return]
    return scorer.naive[label] - math.log(if_independent(scorer.cover, codes, columns, label))  # type: ignore[no-any-return]


@inner
def _sum_patterns(scorer: Scorer, codes: Bytes, classes: int, scores: Floats) -> None:
    cover = scorer.cover
    score(cover.bitsets.counts, scorer.estimators.ones, codes, classes, scorer.naive)
    for block in range(cover.count):
        columns = cover.blocks[block, : cover.sizes[block]]
        locate(cover, codes, columns)
        for label in range(classes):
            term = math.log(estimate(cover, codes, columns, label)) + _log_remainder(
                scorer, codes, columns, label
            )
            if block:
                term = max(term, scores[label]) + math.log1p(math.exp(-abs(term - scores[label])))
            scores[label] = term


@inner
def _chain_patterns(scorer: Scorer, codes: Bytes, classes: int, scores: Floats) -> None:
    """Each pattern contributes P(its new items | its items that earlier patterns cover, class)."""
    cover = scorer.cover
    for label in range(classes):
        scores[label] = log_joint(cover.bitsets.counts, cover.single, codes, label)
    for block in range(cover.count):
        shared = 0
        for column in cover.blocks[block, : cover.sizes[block]]:
            covered = False
            for earlier in range(block):
                covered |= _holds(cover.blocks[earlier, : cover.sizes[earlier]], column)
            scorer.shared[shared] = column
            shared += covered
        for sign in range(1, -2 if shared else 0, -2):
            columns = cover.blocks[block, : cover.sizes[block]] if sign > 0 else scorer.shared[:shared]
            locate(cover, codes, columns)
            for label in range(classes):
                scores[label] += sign * math.log(estimate(cover, codes, columns, label))


@kernel
def _score(scorer: Scorer, patterns: Ints2, codes: Bytes, classes: int, scores: Floats) -> None:
    score_average(scorer.estimators, codes, classes, scorer.base)
    _match(scorer, patterns, codes)
    if scorer.cover.count == 0:
        for label in range(classes):
            scores[label] = scorer.base[label] + scorer.unmatched[label]
    elif scorer.chained:
        _chain_patterns(scorer, codes, classes, scores)
    else:
        _sum_patterns(scorer, codes, classes, scores)


@kernel
def score_and_learn(
    scorer: Scorer, patterns: Ints2, window: Window, rows: EncodedRows, keys: Longs, work: Work
) -> None:
    for row in range(rows.count):
        _score(scorer, patterns, rows.codes[row], rows.classes, rows.scores[row])
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            if scorer.cover.count:
                explain_cover(scorer.cover, rows.codes[row], keys, work, rows.step[row], best, second)
            else:
                explain_average(
                    scorer.estimators, rows.codes[row], rows.classes, keys, work, rows.step[row], best, second
                )
        if rows.label[row] >= 0:
            slide_bitsets(scorer.cover.bitsets, window, rows, row)
            slide_families(scorer.estimators.families, window, rows, row)


@kernel
def _try_rows(
    scorer: Scorer,
    patterns: Ints2,
    window: Window,
    places: Longs,
    scores: Floats2,
    base: Floats2,
    matched: Bools,
) -> None:
    families = scorer.estimators.families
    for row in range(len(places)):
        codes, label = window.codes[places[row]], window.label[places[row]]
        for change in (-1, 1):
            add(families.counts, codes, label, float(change))
            add_to_families(families, codes, label, change)
            toggle(scorer.cover.bitsets, codes, label, places[row])
            if change < 0:
                _score(scorer, patterns, codes, scores.shape[1], scores[row])
        matched[row] = scorer.cover.count > 0
        for label in range(scores.shape[1]):
            base[row, label] = scorer.base[label]
