"""Putting a model's evidence into the user's own column names and values."""

import numpy as np

from streamnb.core.batch import NUMBER, Batch, number_text
from streamnb.core.cells import is_missing
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats2, Ints, Ints2, Longs, Longs2, State
from streamnb.engine.results import Explanations
from streamnb.models.base import Model, Work
from streamnb.models.evidence import COLUMNS_PER_TERM, KIND_NAMES, TERMS, TOKEN, VALUES

# The phrases begin with the names of the kinds, and go on with these, the column names and the numbers.
_WORDS = (" = ", " and ", " is missing", " has ", " in ", "…")
_EQUALS, _AND, _MISSING, _HAS, _IN, _CUT = range(len(KIND_NAMES), len(KIND_NAMES) + len(_WORDS))
_FIRST_NAME = _CUT + 1
_LONGEST_PIECE = 80
_LONGEST_TERM = 16 + COLUMNS_PER_TERM * 2 * (_LONGEST_PIECE + 12)


class _Page(State):
    phrases: Bytes
    phrase_start: Ints
    columns: Longs  # sorted; their names follow the fixed phrases
    number_phrase: Ints  # per cell of kind `NUMBER`
    text: Bytes
    length: int
    start: Ints2
    end: Ints2
    weight: Floats2


def explain(work: Work, steps: Longs, model: Model) -> Explanations:
    """The evidence of some served steps."""
    batch, page = work.batch, _Page()
    keys = work.evidence.columns.reshape(-1, TERMS, COLUMNS_PER_TERM)[steps]
    keys[work.evidence.weight[steps] <= 0] = 0
    page.columns = np.unique(keys[keys != 0])
    names = [batch.names.get(key) or model.column_name(key) for key in page.columns.tolist()]
    phrases = [*KIND_NAMES, *_WORDS, *names]
    cells = np.full((len(steps) * TERMS, COLUMNS_PER_TERM), -1, np.int64)
    _find_cells(batch, steps, keys.reshape(cells.shape), cells)
    cited = cells[cells >= 0]
    if len(cited := cited[batch.kind[cited] == NUMBER]):
        numbers, which = np.unique(batch.value[cited], return_inverse=True)
        page.number_phrase = np.zeros(len(batch.kind), np.int32)
        page.number_phrase[cited] = len(phrases) + which
        phrases += map(number_text, numbers.tolist())

    encoded = [phrase.encode(errors="replace") for phrase in phrases]
    page.phrases = np.frombuffer(bytearray(b"".join(encoded)), np.uint8)
    page.phrase_start = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    page.start, page.end = np.zeros((2, len(steps), TERMS), np.int32)
    page.weight = np.zeros((len(steps), TERMS))
    done = 0
    while done < len(steps):
        room = np.empty(len(page.text) + 64 * len(steps) + TERMS * _LONGEST_TERM, np.uint8)
        page.text = np.concatenate((page.text, room))
        done = _write_terms(page, work, steps, cells, done)
    return Explanations(page.text[: page.length], page.start, page.end, page.weight)


@kernel
def _find_cells(batch: Batch, steps: Longs, keys: Longs2, cells: Longs2) -> None:
    for term in range(len(keys)):
        step = steps[term // TERMS]
        for place in range(COLUMNS_PER_TERM):
            if keys[term, place] != 0:
                for cell in range(batch.offsets[step], batch.offsets[step + 1]):
                    if batch.column[cell] == keys[term, place] and not is_missing(batch.value[cell]):
                        cells[term, place] = cell
                        break


@inner
def _copy(page: _Page, source: Bytes, start: int, end: int) -> None:
    for position in range(start, end):
        page.text[page.length] = source[position]
        page.length += 1


@inner
def _write(page: _Page, source: Bytes, start: int, end: int) -> None:
    """A long piece is cut, between two characters."""
    cut = min(end, start + _LONGEST_PIECE)
    while start < cut < end and source[cut] & 0xC0 == 0x80:
        cut -= 1
    _copy(page, source, start, cut)
    if cut < end:
        _copy(page, page.phrases, page.phrase_start[_CUT], page.phrase_start[_CUT + 1])


@inner
def _say(page: _Page, phrase: int) -> None:
    _write(page, page.phrases, page.phrase_start[phrase], page.phrase_start[phrase + 1])


@inner
def _name_of(page: _Page, key: int) -> int:
    low, high = 0, len(page.columns) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if page.columns[middle] < key else (low, middle)
    return _FIRST_NAME + low


@kernel
def _write_terms(page: _Page, work: Work, steps: Longs, cells: Longs2, done: int) -> int:
    """Returns how many steps are done, once the text is full."""
    batch, evidence = work.batch, work.evidence
    while done < len(steps) and page.length + TERMS * _LONGEST_TERM <= len(page.text):
        step = steps[done]
        for term in range(TERMS):
            weight, kind = evidence.weight[step, term], evidence.kind[step, term]
            if not weight > 0:
                continue
            rank = 0
            for other in range(TERMS):
                rival = evidence.weight[step, other]
                rank += rival > weight or (rival == weight and other < term)
            page.start[done, rank], page.weight[done, rank] = page.length, weight
            if kind != VALUES and kind != TOKEN:
                _say(page, kind)
            for place in range(COLUMNS_PER_TERM):
                key, cell = evidence.columns[step * TERMS + term, place], cells[done * TERMS + term, place]
                if key == 0:
                    break
                if place or (kind != VALUES and kind != TOKEN):
                    _say(page, _AND if place else _IN)
                _say(page, _name_of(page, key))
                _say(page, _HAS if kind == TOKEN else _EQUALS if cell >= 0 else _MISSING)
                if kind == TOKEN:
                    _write(page, batch.text, evidence.start[step, term], evidence.end[step, term])
                elif cell >= 0 and batch.kind[cell] == NUMBER:
                    _say(page, page.number_phrase[cell])
                elif cell >= 0:
                    _write(page, batch.text, batch.start[cell], batch.end[cell])
            page.end[done, rank] = page.length
        done += 1
    return done
