"""Turning the engine's steps into encoded rows. Only a step with a label changes the encoding."""

import numpy as np

from streamnb.core.batch import ELEMENT, Batch
from streamnb.core.cells import MISSING_BITS, is_missing, is_number
from streamnb.core.intrinsics import bits_to_double, double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.state import Bools, Ints, Longs, State
from streamnb.models.axes import COLUMNS
from streamnb.models.base import ModelOptions, Work
from streamnb.models.encoding.codebook import (
    Codebook,
    add_entry,
    bin_code,
    entry_code,
    has_room,
    nearest_code,
)
from streamnb.models.encoding.column_slots import EXCLUDED, PROMPT_ADMISSIONS, ColumnSlots, enqueue, find
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.encoding.free_text import TextColumns, observe_value

# Why `encode` stopped for Python.
NOTHING, TICK, NEW_COLUMNS, NO_ROOM = range(4)
# Enough to tell free text from a category with long names.
_TEXT_ENTRIES = 64
# Stands for an array while a row is coded. No cell has these bits: those of text are odd.
_ARRAY_BITS = MISSING_BITS | 2


class Encoder(State):
    columns: ColumnSlots
    book: Codebook
    text: TextColumns
    learns_unlabelled: bool  # each served row gets the label 0
    pauses_to_explain: bool  # the model is asked for its evidence between serving a row and learning it

    steps: int
    next_look: int  # when `ColumnWatch` wants its turn
    learned: int
    next_tick: int
    stopped_for: int
    half_done: bool  # the next step has been served, and is still to be learned
    outgrown: bool  # a column has more numbers than entries, and wants bins

    # Per column.
    cell: Ints  # in the step at hand
    has_arrays: Bools
    overflowed: Bools  # its dictionary has been full
    last_seen: Longs  # in steps
    sightings: Longs

    # The columns that `_observe_row` must look at; complemented (~) if the value has no entry.
    telling: Ints
    telling_count: int

    section = Section(
        "encoder",
        1,
        steps=int,
        next_look=int,
        learned=int,
        next_tick=int,
        outgrown=bool,
        has_arrays=Array(np.bool_, COLUMNS),
        overflowed=Array(np.bool_, COLUMNS),
        last_seen=Array(np.int64, COLUMNS),
        sightings=Array(np.int64, COLUMNS),
    )

    def __init__(self, options: ModelOptions, keys: bool, learns_unlabelled: bool) -> None:
        self.columns = ColumnSlots(1 << 30 if options.offline else PROMPT_ADMISSIONS)
        self.book = Codebook()
        self.text = TextColumns(keys)
        self.learns_unlabelled = learns_unlabelled
        self.forced_categorical, self.forced_text = list(options.categorical), list(options.text)
        self.admit(np.zeros(0, np.int64))

    def admit(self, keys: Longs) -> None:
        slots = self.columns.admit(keys)
        admitted, width = self.columns.key[slots], len(self.columns.key)
        categorical = np.isin(admitted, np.array(self.forced_categorical, np.int64))
        text = np.isin(admitted, np.array(self.forced_text, np.int64))
        self.book.open_columns(slots, categorical | text)
        self.text.open_columns(width, slots, categorical, text)
        self._make_work_arrays()
        self.has_arrays, self.overflowed = (
            np.resize(self.has_arrays, width),
            np.resize(self.overflowed, width),
        )
        self.last_seen, self.sightings = np.resize(self.last_seen, width), np.resize(self.sightings, width)
        self.has_arrays[slots] = self.overflowed[slots] = False
        self.last_seen[slots], self.sightings[slots] = self.steps, 0

    def restored(self) -> None:
        self.book.index_items()
        self._make_work_arrays()

    def _make_work_arrays(self) -> None:
        self.cell, self.telling = np.zeros((2, self.book.width), np.int32)


@inner
def _gather(encoder: Encoder, batch: Batch, step: int, rows: EncodedRows, learning: bool) -> bool:
    """Put the step's values in the next row. Returns whether it has a column to admit at once."""
    columns, values = encoder.columns, rows.values[rows.count]
    for column in range(len(values)):
        values[column] = bits_to_double(MISSING_BITS)
    admit = False
    for cell in range(batch.offsets[step], batch.offsets[step + 1]):
        place = find(columns, batch.column[cell])
        slot = columns.table_slot[place]
        if slot == EXCLUDED or is_missing(batch.value[cell]):
            continue
        if slot >= 0:
            values[slot] = bits_to_double(_ARRAY_BITS) if batch.kind[cell] == ELEMENT else batch.value[cell]
            encoder.cell[slot] = cell
        elif learning and columns.prompt_admissions:
            admit = True
        elif learning:
            enqueue(columns, place, batch.column[cell])
    return admit


@inner
def _code_row(encoder: Encoder, batch: Batch, rows: EncodedRows, may_add: bool) -> bool:
    """Code the next row. Returns whether it holds a value that wants a dictionary entry."""
    book, text, row, now = encoder.book, encoder.text, rows.count, encoder.steps
    values, codes = rows.values[row], rows.codes[row]
    wants_entry, keyed, telling = False, 0, 0
    for column in range(len(values)):
        value = values[column]
        if is_missing(value):
            codes[column] = 0
            continue
        encoder.last_seen[column] = now
        encoder.sightings[column] += 1
        if is_number(value) and book.bins[column]:
            codes[column] = bin_code(book, column, value)
            continue
        cell, code, tokens = encoder.cell[column], 0, double_to_bits(value) == _ARRAY_BITS
        if tokens:
            values[column] = bits_to_double(MISSING_BITS)
            encoder.has_arrays[column] = True
        else:
            code = entry_code(book, column, value)
            wanted = code == 0 and _has_room(encoder, column, value)
            wants_entry |= wanted
            if wanted and may_add:
                observe_value(text, column, batch, cell, True)
                code = add_entry(book, column, batch, cell)
            elif code == 0 or (text.enabled and not is_number(value)):
                encoder.telling[telling] = column if code else ~column
                telling += 1
                code = code or nearest_code(book, column, value)
            tokens = text.is_text[column]
        codes[column] = 0 if tokens else code
        if text.enabled and (tokens or code == 0):
            rows.keyed_column[row, keyed], rows.keyed_cell[row, keyed] = column, cell if tokens else ~cell
            keyed += 1
    rows.keyed_count[row], encoder.telling_count = keyed, telling
    return wants_entry


@inner
def _has_room(encoder: Encoder, column: int, value: float) -> bool:
    book = encoder.book
    return has_room(book, column, value) and not (
        encoder.text.is_text[column] and book.codes[column] > _TEXT_ENTRIES
    )


@inner
def _observe_row(encoder: Encoder, batch: Batch, rows: EncodedRows) -> None:
    """Note what a learned row says about the nature of its columns."""
    for index in range(encoder.telling_count):
        novel = encoder.telling[index] < 0
        column = ~encoder.telling[index] if novel else encoder.telling[index]
        if is_number(rows.values[rows.count, column]):
            encoder.outgrown |= not encoder.book.categorical[column]
        else:
            observe_value(encoder.text, column, batch, encoder.cell[column], novel)


@kernel
def encode(encoder: Encoder, work: Work, rows: EncodedRows, start: int, stop: int) -> int:
    """Fill `rows` with steps from `start`, until it is full or Python is needed. Returns the next step."""
    book, batch = encoder.book, work.batch
    explaining = encoder.pauses_to_explain and len(work.evidence.weight) > 0
    rows.count = 0
    encoder.stopped_for = NOTHING
    step = start
    while step < stop and rows.count < len(rows.step) and encoder.stopped_for == NOTHING:
        serve = work.serve[step] and not encoder.half_done
        label = work.label[step]
        if encoder.learns_unlabelled and work.serve[step] and not work.frozen:
            label = 0
        # Unknown columns queue once, even if the step is taken in two halves.
        admit = _gather(encoder, batch, step, rows, label >= 0 and not encoder.half_done)
        no_room = book.items + len(book.bins) > len(book.item_column)
        if label >= 0 and (admit or no_room):
            encoder.stopped_for = NEW_COLUMNS if admit else NO_ROOM
        learn = label >= 0 and encoder.stopped_for == NOTHING
        encoder.steps += 1
        if _code_row(encoder, batch, rows, learn and not serve) or explaining:
            learn = learn and not serve
        if learn:
            _observe_row(encoder, batch, rows)
            encoder.learned += 1
            if encoder.learned == encoder.next_tick:
                encoder.stopped_for = TICK
        if serve or learn:
            row = rows.count
            rows.step[row], rows.serve[row], rows.label[row] = step, serve, label if learn else -1
            rows.count += 1
        encoder.half_done = label >= 0 and not learn
        step += not encoder.half_done
        if explaining and serve:
            break
    return step
