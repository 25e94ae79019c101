"""Whatever an engine has been through, its snapshot loads, and leaves out nothing that matters."""

import itertools
import random

import numpy as np
import pytest

from streamnb.core.batch import Batch
from streamnb.core.state import State
from streamnb.engine.steps import Steps
from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, labels_sent_late, mixed_records, new_engine, resumed, with_ids

# By class, what a snapshot may leave out: caches, and what is always written before it is read.
WORK = {
    "Engine": "config",
    "KeyIndex": "keys notes",  # saved as far as they are used
    "LabelBook": "spellings",
    "RowRoles": "cell id_end id_key id_number id_start label label_only needs_join reason",
    "Join": "labels_unread room_needed row stop text_end timed_row",
    "_Table": "data matured unswept",
    "Encoder": "cell stopped_for telling telling_count",
    "EncodedRows": "codes count keyed_cell keyed_column keyed_count label linear scores serve step values",
    "Keys": "column count end key kind start",
    "Window": "former_code",
    "KeyCounts": "place scale",
    "Families": "items",
    "Miner": "spare",
    # The papers' models.
    "RuleSelectionAndEdges": "challenger",
    "Estimators": "count folded item layer missing_item parent product scale values",
    "Cover": "blocks complete count matching single sizes",
    "Search": "free merit naive own_rows rows",
    "Scorer": "base naive shared",
    "Committee": "own_scores",
    "Mixture": "point",
    # blend.
    "Blend": "grower",
    "Workspace": "impurity kept_for residual shares votes",
    "Network": "hidden input_size input_start scores",
    "CountTerms": "inputs kind_size per_prior",
    "Trend": "input_row input_size inputs scores",
    "Probation": "scores",
    "KeyWeights": "count key place scores token_size",
    "Neighbours": "block distance high low query",
    "Subsets": "hashes",
    "FinalMixer": "scores",
    "Mixer": "rate",
    "Trees": "reached",
    "CodeRecords": "record",
}


def restless_stream():
    """Columns and classes that come and go, codes, a drift, and labels that are late."""
    rng, records = random.Random(0), []
    for row, record in enumerate(mixed_records(1_200)):
        record |= {f"column {row // 25}": rng.random(), "user": rng.randrange(300)}
        if row > 700:
            record["y"] = f"class {record['user'] % (2 + (row - 700) // 60)}"
        records.append(record)
    return labels_sent_late(with_ids(records), 10)


def attributes(value, path, found, seen):
    """Every number, array and list within reach, by its class and name, and its path."""
    if id(value) in seen or isinstance(value, Batch | Steps):
        return found
    seen.add(id(value))
    names = [*vars(value), *(value._numba_type_.fields if isinstance(value, State) else ())]
    for name in sorted({name for name in names if not name.startswith("_")}):
        if any(name in WORK.get(kind.__name__, "").split() for kind in type(value).__mro__):
            continue
        part = getattr(value, name)
        if isinstance(part, np.random.Generator):
            part = part.bit_generator.state
        if type(part).__module__.startswith("streamnb") and hasattr(part, "__dict__"):
            attributes(part, f"{path}.{name}", found, seen)
        elif not isinstance(part, tuple):
            found[f"{type(value).__name__}.{name}", path] = part
    return found


def same(first, second):
    if isinstance(first, np.ndarray):
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    return repr(first) == repr(second)


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_an_engine_restored_at_any_row_is_the_same_and_carries_on_the_same(model):
    records = restless_stream()
    unbroken, engine, served = new_engine(model, window=300), new_engine(model, window=300), []
    cuts = [0, 0, 1, 11, 12, 13, 15, 20, 40, *range(100, len(records), 230), len(records)]
    for start, stop in itertools.pairwise(cuts):
        served += answers(engine, records[start:stop], first=start)
        twin = resumed(engine)
        before, after = (attributes(each, "engine", {}, set()) for each in (engine, twin))
        lost = {name for name, path in before if not same(before[name, path], after[name, path])}
        assert not lost, "declare these in a section, or list them as work"
        engine = twin
    assert served == answers(unbroken, records)
