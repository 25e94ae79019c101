"""Format 1, of release 0.1.0, named each entry by its path through the engine's objects.

It becomes version 1 of each section. What is left out is a constant, a work array, or follows from the rest.
"""

from typing import Any

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import SavedSection, Snapshot

# From a field's name to its path.
Paths = dict[str, str]


def _under(path: str, names: str, part: str = "") -> Paths:
    return {f"{part}.{name}".lstrip("."): f"{path}.{name}".lstrip(".") for name in names.split()}


def _model(path: str, names: str, part: str = "") -> Paths:
    return _under(f"learner.model.{path}".rstrip("."), names, part)


def _key_index(path: str, part: str) -> Paths:
    stored = {f"{part}.keys": f"{path}.used_keys", f"{part}.notes": f"{path}.used_notes"}
    return _under(path, "used following", part) | stored


def _counts(path: str) -> Paths:
    return _model(path, "classes single item_rows values", "counts")


def _families(path: str) -> Paths:
    return _model(path, "members start layer_of layers counted table", "families")


def _key_table(path: str) -> Paths:
    return _model(path, "key rows stride entered", "table")


def _mixer(path: str) -> Paths:
    return _model(path, "weight squares drive", "mixer")


def _vote_cache(path: str) -> Paths:
    return _model(path, "inputs ticket classes newest wait", "cache")


def _random(path: str = "") -> Paths:
    return {"random.state": _model(path, "random")["random"]}


def _genetic_search(path: str) -> dict[str, Paths]:
    return {"genetic_search": _model(path, "masks generations history") | _random(path)}


_PENDING = "joiner.join.pending"
_ENGINE = {
    "label_column": _under("columns", "label_seen gap longest_gap"),
    "labels": _under("learner.book", "labels_read names last_read class_of classes slot_of python_values"),
    "counters": _under(
        "learner.ledger",
        "predictions late_labels refused unserved learned default_labels expired_labels repeated_labels"
        " corrected_labels early_labels unmatched_labels sampled_out_labels early_waiting expired_rows"
        " replaced_rows sampled_out reused_ids resent",
    ),
    "known_ids": _under("learner.ledger", "overtaken last_early_join next_sweep")
    | _key_index("learner.ledger.finished", "finished")
    | _key_index("learner.ledger.early", "early"),
    "join": _under("joiner.join", "clock doubted_time share share_set_at"),
    "waiting_columns": {"names": "joiner.column_names"},
    "waiting_rows": _under(_PENDING, "timed_entries data_used tickets")
    | {"times": f"{_PENDING}.used_times", "data": f"{_PENDING}.used_data"}
    | _key_index(f"{_PENDING}.index", "index")
    | _key_index(f"{_PENDING}.columns", "column_numbers"),
    "scores": _under(
        "learner.tally",
        "served scored majority last_label per_class majority_hits no_change_hits delay loss chances guesses"
        " scored_before outcomes tracked histograms",
    ),
}


def _any_model(book: str = "book", holder: str = "") -> dict[str, Paths]:
    """An object that several held lay under the first of them, by the alphabet."""
    return {
        "model": _model("", "class_room drift_events drift_rows last_refit next_refit")
        | _model(f"{holder}rows", "classes"),
        "window": _model(f"{holder}window", "length values codes label size head pushed"),
        "codebook": _model(
            book, "categorical bins edges numbers codes items item_column item_code item_value item_name"
        ),
        "encoder": _model(
            "encoder", "steps next_look learned next_tick outgrown has_arrays overflowed last_seen sightings"
        ),
        "column_slots": _model(
            "encoder.columns", "key names excluded table_key table_slot prompt_admissions queue_length"
        ),
        "text_columns": _model("encoder.text", "is_text was_text decided")
        | {"counters": "learner.model.encoder.text.tally"},
        "column_watch": _model("watch", "told"),
        "binning": _model("binning", "fitted_rows fitted_shares"),
        "drift": _model("drift", "cumulative blocks first_block errors rows_in_block risen_at"),
    }


_BLEND = {
    **_any_model("board.scales.book", "board."),
    **_genetic_search("evolution.search"),
    "blend": _model("", "planned reviewed next_selection next_generation next_review trees_due") | _random(),
    "blend.workspace": _model("board", "stride active fresh_since latest_prior latest_impurity stands_for"),
    "blend.scales": _model("board.scales", "is_code rank middle density centre inverse_spread"),
    "blend.budget": _model("budget", "neighbours_rest_for")
    | _model("budget.trees", "own final rows", "trees")
    | _model("budget.network", "own final rows", "network")
    | _model("budget.neighbours", "own final rows", "neighbours"),
    "blend.evolution": _model("evolution", "chosen merits"),
    "blend.selection": _model("evolution.selection", "singles codes usable whole relevance orderless"),
    "blend.priors": _model("priors", "counts last_label kept passed_over"),
    "blend.neighbours": _model(
        "neighbours", "columns scale mismatch reach softening points label stands_for stored"
    )
    | _vote_cache("neighbours.served"),
    "blend.network": _model("network", "incoming outgoing rehearsed"),
    "blend.trend": _model("trend", "weight squares"),
    "blend.trees": _model("trees", "retired grown column right weight lately leaf score surprise"),
    "blend.terms": _model("terms", "subsets trained calm_weight") | _mixer("terms.mixer"),
    "blend.code_records": _model("terms.history", "enabled weight squares"),
    "blend.keys": _model("terms.history.keys", "tokens tokens_kept rows_kept tokens_before rehearsed")
    | _key_table("terms.history.keys.table"),
    "blend.final_mixer": _model("verdict", "projection residual mistakes")
    | _mixer("verdict.mixer")
    | _vote_cache("verdict.served"),
}
_NB = {
    **_any_model(holder="parts."),
    "nb": _counts("counts") | _model("", "halved_at"),
    "key_counts": _model("key_counts", "totals owners grow_at") | _key_table("key_counts.table"),
}
_WEIGHTED = {**_any_model(), "weighted_bayes": _counts("counts") | _model("", "weights")}
_BITSETS = _counts("bitsets.counts") | _model("bitsets", "items classes", "bitsets")
_WITH_BITSETS = _any_model("bitsets.counts.book")
_WITH_MINER = {
    **_WITH_BITSETS,
    "miner": _model(
        "miner",
        "mask cells target_rows least_own most_opposing longest queue size cursor level_end work_left",
    ),
}
_NETWORK = _families("network.families") | _model("network", "used family stand_in")
_LAZY = {**_WITH_BITSETS, "lazy_patterns": _BITSETS | _model("search", "columns") | _model("", "recent")}
_RULES = {
    **_WITH_MINER,
    "bayes_network": _NETWORK | _counts("bitsets.counts"),
    "rules": _model("bitsets", "items classes", "bitsets")
    | _model("", "parents phase level proposals rules rule_count"),
}
_SELECTIVE = {
    **_WITH_MINER,
    "selective_patterns": _BITSETS
    | _families("families")
    | _model("scorer", "unmatched")
    | _model("", "phase stale tried best best_gain best_unmatched thresholds cells"),
}
_MODELS = {
    "blend": _BLEND,
    "nb": _NB,
    "aode": {**_any_model(), "aode": _counts("counts") | _families("estimators.families")},
    "gnbc": {**_WEIGHTED, **_genetic_search("search"), "gnbc": _model("", "age last_gain")},
    "tan": {**_any_model(), "bayes_network": _NETWORK | _counts("counts"), "tan": _model("", "parent gains")},
    "boosted": {
        **_any_model(),
        "boosted": _counts("committee.counts")
        | _model("committee", "error row_weight")
        | _model("", "member"),
    },
    "cluster": {
        **_any_model(),
        "clustering": _model("", "last_used steps last_change") | _random(),
        "mixture": _counts("mixture.counts") | _model("mixture", "names counted numeric origin span normals"),
    },
    **dict.fromkeys(("cc", "mi", "awi"), _WEIGHTED),
    **dict.fromkeys(("epds", "pbds"), _LAZY),
    **dict.fromkeys(("esba", "rs", "ehs"), _RULES),
    **dict.fromkeys(("nbsp", "aodsp", "bcep"), _SELECTIVE),
}
# A journal's entry held one of these, if the bytes of its records were not at hand.
_BATCH = {
    "daemon.batch": _under("", "rows offsets position time column kind start end value text typed id_prefix")
}


def to_sections(entries: dict[str, Any]) -> Snapshot:
    try:
        sections = _engine(entries) if "settings" in entries else _gather(entries, _BATCH)
    except KeyError as error:
        raise StreamnbError(
            f"the saved state has format 1, but is from no release: it lacks {error}"
        ) from None
    return Snapshot({name: SavedSection(1, fields) for name, fields in sections.items()}, release="0.1.0")


def _gather(entries: dict[str, Any], layout: dict[str, Paths]) -> dict[str, dict[str, Any]]:
    return {name: {field: entries[path] for field, path in paths.items()} for name, paths in layout.items()}


def _engine(entries: dict[str, Any]) -> dict[str, dict[str, Any]]:
    sections = _gather(entries, _ENGINE | _MODELS[entries["settings"]["model"]])
    sections["settings"] = {"label_wait": None, "default_label": None} | entries["settings"]
    if "miner" in sections:
        # Before the first search, the queue had no width either.
        sections["miner"]["queue"] = sections["miner"]["queue"].reshape(-1, 11)
    if "daemon.progress" in entries:
        progress = entries["daemon.progress"]
        # A state that only Python had saved and loaded got an empty one, with no settings of a job.
        if progress["config"]:
            sections["daemon.progress"] = progress
    if "daemon.kafka" in entries:
        sections["daemon.kafka"] = {"topics": entries["daemon.kafka"]}
    return sections
