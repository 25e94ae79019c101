"""Which rows wait when not all of them can: a sample, by a hash of the id."""

from streamnb.core.hashing import mix
from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.known_ids import SAMPLED_OUT, remember
from streamnb.engine.late_labels.waiting_rows import GONE, age_of, discard, entries, key_of, label_of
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
    roomy = 2 * waiting.rows < join.most_rows and 2 * waiting.bytes < join.most_bytes
    if join.share < 1 and roomy and now - age >= join.share_set_at:
        join.share, join.share_set_at = min(join.share / _SAMPLE_STEP, 1.0), now


@kernel
def thin_sample(join: Join) -> None:
    """Drop the rows outside a smaller sample, but not those whose label only sits out `--delay`."""
    waiting, now = join.waiting, join.counters.predictions
    join.share, join.share_set_at = join.share * _SAMPLE_STEP, now
    for entry in range(waiting.oldest, entries(waiting)):
        key, label = key_of(waiting, entry), label_of(waiting, entry)
        sampled = label == NO_LABEL or (label != GONE and join.default != NO_LABEL)
        if sampled and sample_rank(key, now - age_of(waiting, entry, now)) >= join.share:
            join.counters.sampled_out += 1
            remember(join.ids, key, SAMPLED_OUT)
            discard(waiting, entry)
