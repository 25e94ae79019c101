"""Splitting a prediction's log-odds among the terms that made it."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner, kernel
from streamnb.core.simd import LANES, store
from streamnb.core.state import Bytes, Longs, Singles, State
from streamnb.models import evidence
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.parts.count_terms import CODE_RECORDS, FIRST_KIND, FIRST_SUBSET, CountTerms, term
from streamnb.models.blend.parts.final_mixer import FinalMixer
from streamnb.models.blend.parts.key_weights import FAST, SLOW, WEIGHT
from streamnb.models.blend.parts.network import Network, input_lead
from streamnb.models.blend.parts.trees import LEAVES, Trees
from streamnb.models.blend.parts.trend import Trend
from streamnb.models.blend.search.column_subsets import GRAINS
from streamnb.models.blend.workspace import (
    FAR_SOFT,
    KEYS,
    LAST_LABEL,
    MIXED,
    MIXED_CALMLY,
    NETWORK,
    PRIOR,
    RECENT_PRIOR,
    TREES,
    TREES_LATELY,
    TREND,
)
from streamnb.models.encoding.tokens import LETTERS
from streamnb.models.evidence import TERMS, Evidence, claim


class Explainer(State):
    """Reads the parts' work arrays, which still describe the last row that was scored."""

    terms: CountTerms
    trees: Trees
    trend: Trend
    network: Network
    final_mixer: FinalMixer
    best: int
    second: int
    vector: Singles
    by_column: Singles  # zero between rows

    def __init__(
        self, terms: CountTerms, trees: Trees, trend: Trend, network: Network, final_mixer: FinalMixer
    ) -> None:
        self.terms, self.trees, self.trend, self.network = terms, trees, trend, network
        self.final_mixer = final_mixer
        self.vector = np.zeros(LANES, np.float32)
        self.by_column = np.zeros(limits.COLUMNS, np.float32)


@inner
def _lead(explainer: Explainer, vectors: Singles, start: int) -> float:
    """How far the vector at `start` puts the likeliest class ahead of the runner-up."""
    return float(vectors[start + explainer.best] - vectors[start + explainer.second])


@inner
def _reach(explainer: Explainer, index: int) -> float:
    """The weight with which an input of the first mixer reaches the prediction, by every way."""
    terms, last = explainer.terms, explainer.final_mixer.mixer.weight
    mixed = last[MIXED] * terms.mixer.weight[index] + last[MIXED_CALMLY] * terms.calm_weight[index]
    return float(mixed + (last[index] if index < CODE_RECORDS else 0))


@inner
def _count_lead(explainer: Explainer, index: int, memory: int) -> float:
    lead = 0.0
    for sign, label in (1, explainer.best), (-1, explainer.second):
        store(explainer.vector, 0, term(explainer.terms, index, memory, label // LANES * LANES))
        lead += sign * explainer.vector[label % LANES]
    return lead


@inner
def _weight_lead(explainer: Explainer, index: int) -> float:
    keys = explainer.terms.keys
    cell = keys.table.rows[keys.place[index]]
    return _reach(explainer, KEYS) * _lead(explainer, cell, LANES + WEIGHT * keys.workspace.stride)


@inner
def _name(found: Evidence, entry: int, key: int) -> None:
    """Add a column to a term that was strong enough to enter."""
    place = 0
    while entry >= 0 and found.columns[entry, place] not in (0, key):
        place += 1
    if entry >= 0:
        found.columns[entry, place] = key


@inner
def _cite_subsets(explainer: Explainer, found: Evidence, step: int, names: Longs) -> None:
    subsets, records = explainer.terms.keys.subsets, explainer.terms.records
    for index in range(len(subsets.members)):
        weight = _weight_lead(explainer, index)
        for memory in range(SLOW, FAST + 1):
            weight += _reach(explainer, FIRST_SUBSET + 2 * index + memory) * _count_lead(
                explainer, index, memory
            )
        if records.enabled:
            weight += _reach(explainer, CODE_RECORDS) * _lead(
                explainer, records.weight[index, records.record[index]], 0
            )
        entry = claim(found, step, weight, evidence.VALUES)
        for member in range(tuning.MOST_MEMBERS):
            if subsets.members[index, member] < len(subsets.genes):
                _name(found, entry, names[subsets.genes[subsets.members[index, member]] // GRAINS])


@inner
def _place_of_piece(found: Evidence, step: int, text: Bytes, name: int, start: int, end: int) -> int:
    """Where the same text of the same column is listed already, or -1."""
    for place in range(TERMS):
        listed = found.start[step, place]
        same = found.weight[step, place] > 0 and found.kind[step, place] == evidence.TOKEN
        same &= (
            found.columns[step * TERMS + place, 0] == name and found.end[step, place] - listed == end - start
        )
        for offset in range(end - start if same else 0):
            same &= text[listed + offset] == text[start + offset]
        if same:
            return place
    return -1


@inner
def _cite_tokens(explainer: Explainer, found: Evidence, step: int, names: Longs, text: Bytes) -> None:
    """A word is one term together with the runs of letters in it, which come just before it."""
    terms, tokens = explainer.terms, explainer.terms.tokens
    weight = 0.0
    for index in range(tokens.count):
        key, kind = len(terms.owner) + index, tokens.kind[index]
        weight += _weight_lead(explainer, key) * terms.keys.token_size
        weight += (
            _reach(explainer, FIRST_KIND + kind) * _count_lead(explainer, key, SLOW) * terms.kind_size[kind]
        )
        if kind == LETTERS:
            continue
        name, start, end = names[tokens.column[index]], tokens.start[index], tokens.end[index]
        place = _place_of_piece(found, step, text, name, start, end)
        if place >= 0:
            found.weight[step, place] = max(found.weight[step, place] + weight, 0.0)
        entry = -1 if place >= 0 else claim(found, step, weight, evidence.TOKEN)
        if entry >= 0:
            found.start[step, entry % TERMS], found.end[step, entry % TERMS] = start, end
            _name(found, entry, name)
        weight = 0.0


@inner
def _cite_leaves(explainer: Explainer, found: Evidence, step: int, names: Longs) -> None:
    trees, last = explainer.trees, explainer.final_mixer.mixer.weight
    for index in range(trees.grown - trees.retired):
        tree, leaf = divmod(trees.reached[index], LEAVES)
        weight = (last[TREES] + last[TREES_LATELY]) * _lead(explainer, trees.weight[tree, leaf], 0)
        weight += last[TREES_LATELY] * _lead(explainer, trees.lately[tree, leaf], 0)
        entry = claim(found, step, weight if trees.right[tree, 1] else 0.0, evidence.VALUES)
        node = (LEAVES + leaf) // 2
        while node:
            if trees.right[tree, node]:
                _name(found, entry, names[trees.column[tree, node]])
            node //= 2


@inner
def _cite_trends(explainer: Explainer, found: Evidence, step: int, names: Longs) -> None:
    """Per column, its part in the linear trend and in the network, which is linear near the row."""
    trend, network, by_column = explainer.trend, explainer.network, explainer.by_column
    for index in range(1, trend.inputs):
        weight = _lead(explainer, trend.weight[trend.input_row[index]], 0) * trend.input_size[index]
        column = (trend.input_row[index] - 1) // tuning.TREND_ROWS_PER_COLUMN
        by_column[column] += weight * _reach(explainer, TREND)
    for index in range(len(network.workspace.active)):
        weight = input_lead(network, index, explainer.best, explainer.second)
        by_column[network.workspace.active[index]] += weight * explainer.final_mixer.mixer.weight[NETWORK]
    for column in range(len(names)):
        _name(found, claim(found, step, by_column[column], evidence.TREND), names[column])
        by_column[column] = 0


@kernel
def explain_row(explainer: Explainer, work: Work, row: int, best: int, second: int, names: Longs) -> None:
    """Enter a row's evidence. `names` are the columns' keys."""
    workspace, found = explainer.terms.workspace, work.evidence
    votes, step, stride = workspace.votes[row], workspace.rows.step[row], workspace.stride
    explainer.best, explainer.second = best, second
    claim(
        found, step, (1 + _reach(explainer, PRIOR)) * _lead(explainer, votes, PRIOR * stride), evidence.PRIOR
    )
    recent = similar = 0.0
    for vote in range(FAR_SOFT, TREES):
        weight = _reach(explainer, vote) * _lead(explainer, votes, vote * stride)
        if RECENT_PRIOR <= vote <= LAST_LABEL:
            recent += weight
        else:
            similar += weight
    claim(found, step, recent, evidence.RECENT)
    claim(found, step, similar, evidence.NEIGHBOURS)
    _cite_trends(explainer, found, step, names)
    _cite_subsets(explainer, found, step, names)
    _cite_tokens(explainer, found, step, names, work.batch.text)
    _cite_leaves(explainer, found, step, names)
