"""A row's keys, one per subset and one per token, and the linear model that has a weight for each."""

import math

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Section
from streamnb.core.simd import LANES, load, single, splat, store, total
from streamnb.core.state import Bytes, Floats, Ints, Longs, Singles, State
from streamnb.models.blend import tuning
from streamnb.models.blend.search.column_subsets import Subsets, hash_genes, subset_key
from streamnb.models.blend.workspace import Workspace, draw_fresh_age, softmax_residual
from streamnb.models.shared.key_table import KeyTable, find_key
from streamnb.models.shared.window import place_of

# A key's single numbers, after the table's own, and its vectors.
ROWS_COUNTED, OWNER, _SQUARES = 1, 2, 3
SLOW, FAST, WEIGHT = range(3)


class KeyWeights(State):
    workspace: Workspace
    table: KeyTable
    subsets: Subsets

    # Of the row at hand: first its subsets, then its tokens.
    count: int
    key: Longs
    place: Ints
    token_size: float

    # A ring of the latest rows' tokens, for rehearsal. It is empty until there is text.
    tokens: Longs
    tokens_kept: int
    rows_kept: int
    tokens_before: Longs  # per row, modulo its length: how many tokens had been kept before it
    rehearsed: int
    scores: Singles

    section = Section(
        "blend.keys",
        1,
        table=KeyTable.fields(vectors=3),
        tokens=Array(np.int64, tuning.TOKENS_KEPT, optional=True),
        tokens_kept=int,
        rows_kept=int,
        tokens_before=Array(np.int64, Axis("rows with tokens")),
        rehearsed=int,
    )

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.table, self.subsets = workspace, KeyTable(3), Subsets()

    def reshape(self) -> None:
        self.key = np.zeros(len(self.subsets.members) + limits.KEYS_PER_ROW, np.int64)
        self.place = np.zeros(len(self.key), np.int32)
        self.scores = np.zeros(self.workspace.stride, np.float32)

    def keep_tokens(self) -> None:
        if not len(self.tokens):
            self.tokens = np.zeros(tuning.TOKENS_KEPT, np.int64)
            self.tokens_before = np.zeros(self.workspace.window.capacity + 1, np.int64)


@inner
def look_up(keys: KeyWeights, values: Floats, codes: Bytes, tokens: int, scores: Singles, start: int) -> None:
    """Find a row's keys, and put their summed weights at `start`. Its tokens are in `key` already."""
    table, subsets, stride = keys.table, len(keys.subsets.members), keys.workspace.stride
    hash_genes(keys.subsets, keys.workspace.scales, values, codes)
    for index in range(subsets):
        keys.key[index] = subset_key(keys.subsets, index)
    keys.count, keys.token_size = subsets + tokens, tokens**-tuning.TOKEN_LENGTH_DAMPING if tokens else 0.0
    for index in range(keys.count):
        keys.place[index] = find_key(table, keys.key[index])
    for lane in range(0, stride, LANES):
        of_subsets, of_tokens, first = splat(0), splat(0), LANES + WEIGHT * stride + lane
        for index in range(subsets):
            of_subsets += load(table.rows, keys.place[index] * table.rows.shape[1] + first)
        for index in range(subsets, keys.count):
            of_tokens += load(table.rows, keys.place[index] * table.rows.shape[1] + first)
        store(scores, start + lane, of_subsets + of_tokens * keys.token_size)


@inner
def train_weights(keys: KeyWeights, pace: float) -> None:
    """One AdaGrad step along `workspace.residual`, for the keys that have a place."""
    residual, stride, subsets = keys.workspace.residual, keys.workspace.stride, len(keys.subsets.members)
    size = single(0)
    for lane in range(0, stride, LANES):
        size += total(load(residual, lane) * load(residual, lane))
    size *= pace * pace
    for index in range(keys.count):
        if keys.place[index]:
            cell = keys.table.rows[keys.place[index]]
            cell[_SQUARES] += size
            rate, floor = tuning.SUBSET_STEP if index < subsets else tuning.TOKEN_STEP
            step = single(rate) * pace / math.sqrt(cell[_SQUARES] + single(floor))
            for lane in range(0, stride, LANES):
                at = LANES + WEIGHT * stride + lane
                store(cell, at, load(cell, at) + load(residual, lane) * step)


@inner
def remember_tokens(keys: KeyWeights) -> None:
    """Call for each row that enters the window."""
    if len(keys.tokens):
        for index in range(len(keys.subsets.members), keys.count):
            keys.tokens[keys.tokens_kept & tuning.TOKENS_KEPT - 1] = keys.key[index]
            keys.tokens_kept += 1
        keys.rows_kept += 1
        keys.tokens_before[keys.rows_kept % len(keys.tokens_before)] = keys.tokens_kept


@inner
def recall_tokens(keys: KeyWeights, age: int) -> int:
    """Put in `key` those of the window's row of that age. Returns how many, or -1 if they are not kept."""
    if len(keys.tokens) == 0:
        return 0
    first = keys.tokens_before[(keys.rows_kept - age - 1) % len(keys.tokens_before)]
    end = keys.tokens_before[(keys.rows_kept - age) % len(keys.tokens_before)]
    if age >= keys.rows_kept or first < keys.tokens_kept - tuning.TOKENS_KEPT:
        return -1
    for index in range(end - first):
        keys.key[len(keys.subsets.members) + index] = keys.tokens[first + index & tuning.TOKENS_KEPT - 1]
    return int(end - first)


@kernel
def rehearse_weights(keys: KeyWeights, rows: int) -> None:
    """Train the weights on so many rows of the window again. One pass is too little for rare keys."""
    workspace, window = keys.workspace, keys.workspace.window
    for _ in range(rows):
        keys.rehearsed += 1
        age = draw_fresh_age(workspace, keys.rehearsed)
        tokens = recall_tokens(keys, age)
        if tokens < 0:
            continue
        place = place_of(window, age)
        look_up(keys, window.values[place], window.codes[place], tokens, keys.scores, 0)
        softmax_residual(workspace, workspace.latest_prior, keys.scores, 0, window.label[place])
        train_weights(keys, workspace.stands_for[place])
