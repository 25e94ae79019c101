"""Which rows wait when not all of them can: a sample, by a hash of the id."""

from streamnb.core.hashing import mix
from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.known_ids import SAMPLED_OUT, remember
from streamnb.engine.late_labels.spilled_index import GONE
from streamnb.engine.late_labels.store import WaitingStore
from streamnb.engine.late_labels.waiting_rows import age_of, discard, key_of, label_of
from streamnb.engine.roles.label_book import NO_LABEL

_SAMPLE_STEP = 0.75


@inner
def sample_rank(key: int, row: int) -> float:
    """Evenly spread from 0 to 1. A row without an id goes by its position."""
    return (mix(key if key != NO_KEY else row & 0xFFFF_FFFF, 2) & 0xFFFF_FFFF) / 4294967296.0


@inner
def widen_sample(join: Join, age: int) -> None:
    """Call as a row of this age leaves. The sample grows once a whole wait has left the store half empty."""
    waiting, now = join.waiting, join.counters.predictions
    if join.share == 1 or now - age < join.share_set_at:
        return
    fits_memory = 2 * waiting.rows < join.most_rows and 2 * waiting.bytes < join.most_bytes
    if (fits_memory and not waiting.spilled.rows) or 2 * waiting.rows < waiting.disk_rows:
        join.share, join.share_set_at = min(join.share / _SAMPLE_STEP, 1.0), now


def thin_sample(join: Join, store: WaitingStore) -> None:
    """Drop the rows outside a smaller sample, but not those whose label only sits out `--delay`."""
    join.share, join.share_set_at = join.share * _SAMPLE_STEP, join.counters.predictions
    for start, stop in store.portions():
        _thin(join, start, stop)


@kernel
def _thin(join: Join, start: int, stop: int) -> None:
    waiting, now = join.waiting, join.counters.predictions
    for entry in range(start, stop):
        key, label = key_of(waiting, entry), label_of(waiting, entry)
        sampled = label == NO_LABEL or (label != GONE and join.default != NO_LABEL)
        if sampled and sample_rank(key, now - age_of(waiting, entry, now)) >= join.share:
            join.counters.sampled_out += 1
            remember(join.ids, key, SAMPLED_OUT)
            discard(waiting, entry)
