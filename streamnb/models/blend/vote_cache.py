"""Remembering a mixer's inputs as they were served, to train it on them when the label comes.

Scored afresh, a late row would see the labels of the rows just before it, which no prediction can.
"""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Axis, Fields
from streamnb.core.simd import LANES, load, store
from streamnb.core.state import Ints, Longs, Singles, Singles2, State
from streamnb.models.axes import STRIDE
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.encoding.encoded_rows import EncodedRows

# What `recall` answers in place of a slot.
AS_IT_IS, FORGOTTEN = -1, -2


class VoteCache(State):
    """When more rows wait than there are slots, those that hold one keep it, and form a sample."""

    inputs: Singles2  # [slot, input * stride + class]
    ticket: Longs  # of the row in each slot, or -1
    classes: Ints  # how many there were when it was served
    newest: int  # ticket
    wait: int  # in tickets: about the longest that labels have lately taken; zero before the first

    @staticmethod
    def fields(votes: int) -> Fields:
        slots = Axis("slots")
        return {
            "inputs": Array(np.float32, slots, STRIDE * votes),
            "ticket": Array(np.int64, slots),
            "classes": Array(np.int32, slots),
            "newest": int,
            "wait": int,
        }

    def clear(self, length: int) -> None:
        slots = min(tuning.CACHE_SLOTS, tuning.CACHE_NUMBERS // length)
        self.inputs = np.zeros((slots, length), np.float32)
        self.ticket, self.classes = np.full(slots, -1, np.int64), np.zeros(slots, np.int32)


@inner
def remember(cache: VoteCache, work: Work, rows: EncodedRows, row: int, inputs: Singles) -> None:
    """Keep the inputs of a row that is being served, if it will wait for its label."""
    ticket = int(work.ticket[rows.step[row]])
    if ticket < 0:
        return
    slot, cache.newest = ticket % len(cache.ticket), ticket
    if cache.ticket[slot] < 0 or 0 < tuning.CACHE_PATIENCE * cache.wait < ticket - cache.ticket[slot]:
        cache.ticket[slot], cache.classes[slot] = ticket, rows.classes
        for at in range(0, len(inputs), LANES):
            store(cache.inputs[slot], at, load(inputs, at))


@inner
def recall(cache: VoteCache, work: Work, rows: EncodedRows, row: int) -> int:
    """For a row that is only being learned, the slot that holds its inputs. The slot is free from now on."""
    ticket = int(work.ticket[rows.step[row]])
    if ticket < 0:
        return AS_IT_IS
    slot = ticket % len(cache.ticket)
    cache.wait = max(cache.wait - cache.wait // tuning.WAIT_MEMORY, cache.newest - ticket + 1)
    if cache.ticket[slot] != ticket:
        return FORGOTTEN
    cache.ticket[slot] = -1
    return slot if rows.label[row] < cache.classes[slot] else FORGOTTEN
