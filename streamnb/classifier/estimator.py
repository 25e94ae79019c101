"""The engine as a river estimator."""

import logging
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from river import base

from streamnb.classifier.one_row import OneRow, spell
from streamnb.core.errors import UsageError
from streamnb.core.saved import DAEMON, Snapshot
from streamnb.core.state import Floats2
from streamnb.engine.config import DEFAULT_MODEL, NO_POSITIVE, NO_THRESHOLD, EngineConfig
from streamnb.engine.engine import Engine
from streamnb.engine.roles.label_book import NO_LABEL, VOID
from streamnb.engine.saved_settings import SETTINGS, flagging
from streamnb.models.base import Parameter
from streamnb.storage.codec import decode_snapshot, encode_snapshot

if TYPE_CHECKING:
    from streamnb.storage.segment_folder import SegmentFolder

_log = logging.getLogger("streamnb")
_SAVED_PARAMETERS = (
    "model",
    "window",
    "seed",
    "binning",
    "parameters",
    "id",
    "ignore",
    "categorical",
    "text",
    "void_label",
)
# `learn_one` looks for warnings after so many rows.
_QUIET_ROWS = 256


class Classifier(base.Classifier):
    """A streaming classifier for any mix of numbers, categories, codes and free text.

    Parameters
    ----------
    model
        One of the names that `streamnb run --model` takes.
    window
        How many labelled rows the model keeps. Each model has its own default.
    seed
        For the model's random choices.
    binning
        How numbers are cut into bins.
    parameters
        Settings particular to the model.
    id
        The key that names a row, and is therefore no feature. By default `id`; "none" for no such key.
    ignore, categorical, text
        Features to leave out, to treat as codes, and to treat as free text.
    positive, threshold
        Predict `positive` whenever its probability reaches `threshold`.
    void_label
        A label that teaches nothing.

    Examples
    --------
    >>> from streamnb import Classifier
    >>> model = Classifier("nb")
    >>> for _ in range(10):
    ...     model.learn_one({"celsius": 20.0}, False)
    ...     model.learn_one({"celsius": 90.0}, True)
    >>> model.predict_one({"celsius": 85.0})
    True
    """

    # The record that `_row` holds, and a copy to tell whether it was changed since.
    _record: dict[Any, Any] | None
    _record_copy: dict[Any, Any]

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        window: int | None = None,
        seed: int | None = 0,
        binning: Literal["quantile", "mdl"] = "quantile",
        parameters: Mapping[str, Parameter] | None = None,
        id: str | None = None,
        ignore: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        positive: Hashable | None = None,
        threshold: float | None = None,
        void_label: Hashable | None = None,
    ) -> None:
        self.model, self.window, self.seed, self.binning = model, window, seed, binning
        self.parameters, self.id = parameters, id
        # Lists, because river's `clone` takes a tuple for a nested estimator.
        self.ignore, self.categorical, self.text = map(_names, (ignore, categorical, text))
        self.positive, self.threshold, self.void_label = positive, threshold, void_label
        self._start(None, {})

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _supervised(self) -> bool:
        return self._engine.supervised

    @property
    def classes(self) -> list[Any]:
        """The labels learned so far, as they were first given."""
        return list(self._classes)

    def learn_one(self, x: dict[Any, Any], y: Any = None) -> None:
        """A label that is None, NaN or blank teaches nothing. `cluster` needs none."""
        slot = self._slots.get(y)
        if slot is None:
            slot = self._slot(y)
            if slot in (NO_LABEL, VOID) and self._supervised:
                return
        if x is not self._record or x != self._record_copy:
            self._record = None
            self._row.write(x)
        self._quiet_rows -= 1
        if self._engine.learn_row(self._row.batch, slot) or not self._quiet_rows:
            self._catch_up()

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Empty until a label has been learned."""
        # Passing `strict` would make this call a tenth slower.
        return dict(zip(self._classes, self._predict_row(x)))  # noqa: B905

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """None until a label has been learned."""
        self._predict_row(x)
        return self._classes[self._engine.decide(1)[0]] if self._classes else None

    # The methods for frames import their helpers late, so that polars loads only for those who use them.

    def learn_many(self, X: Any, y: Any = None) -> None:
        """Learn the rows of a pandas or polars frame, in order."""
        self._learn_frame(X, y, serve=False)

    def predict_proba_many(self, X: Any) -> Any:
        """A frame of the same kind, with a column per class."""
        from streamnb.classifier import dataframes

        return dataframes.probability_frame(
            X, self._classes, [run for run, _ in dataframes.predict(self._engine, X)]
        )

    def predict_many(self, X: Any) -> Any:
        """A series of the same kind as the frame."""
        from streamnb.classifier import dataframes

        return dataframes.label_series(
            X, self._classes, [run for _, run in dataframes.predict(self._engine, X)]
        )

    def test_then_train(self, X: Any, y: Any = None) -> Any:
        """Predict each row and then learn it, as the daemon does. Returns what `predict_proba_many` does."""
        from streamnb.classifier import dataframes

        runs = self._learn_frame(X, y, serve=True)
        return dataframes.probability_frame(X, self._classes, runs)

    def describe(self) -> dict[str, Any]:
        """What `streamnb inspect --json` would print."""
        self._catch_up()
        return self._engine.describe()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a state folder, which `streamnb run --state` can carry on from."""
        from streamnb.daemon.saved_engine import write_state

        snapshot = self._snapshot()
        # They may have been assigned since the engine was made.
        flags = flagging(EngineConfig(**self._flags()), {})
        write_state(Path(folder), snapshot.adding(SETTINGS, snapshot.read(SETTINGS) | flags), self._segments)

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        positive: Hashable | None = None,
        threshold: float | Literal["none"] | None = None,
    ) -> Self:
        """Read a state folder that `save` or the daemon wrote.

        `positive` and `threshold` replace the saved ones. `""` and `"none"` turn them off.
        """
        from streamnb.daemon.saved_engine import open_state

        snapshot, segments = open_state(Path(folder))
        saved = snapshot.read(SETTINGS)
        flags = flagging(EngineConfig(positive=_spelled(positive), threshold=threshold), saved)
        classifier = cls.__new__(cls)
        vars(classifier).update({name: saved[name] for name in _SAVED_PARAMETERS}, **flags)
        classifier._start(snapshot, {})
        classifier._segments = segments
        if (name := flags["positive"]) is not None:
            labels = classifier._engine.labels.python_values
            classifier.positive = labels.get(name, name) if positive is None else positive
        return classifier

    def __getstate__(self) -> tuple[dict[str, Any], bytes, dict[int, Any]]:
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return public, encode_snapshot(self._snapshot()), self._given

    def __setstate__(self, state: tuple[dict[str, Any], bytes, dict[int, Any]]) -> None:
        public, encoded, given = state
        # A parameter that is newer than the pickle has its default.
        vars(self).update({"void_label": None} | public)
        self._start(decode_snapshot(encoded), dict(given))

    def _start(self, snapshot: Snapshot | None, given: dict[int, Any]) -> None:
        config = EngineConfig(
            model=self.model,
            window=self.window,
            seed=self.seed,
            binning=self.binning,
            parameters=dict(self.parameters or {}),
            id=self.id,
            ignore=tuple(self.ignore),
            categorical=tuple(self.categorical),
            text=tuple(self.text),
            void_label=_spelled(self.void_label),
            **self._flags(),
        )
        self._engine = Engine(config) if snapshot is None else Engine.restore(config, snapshot)
        # What the daemon keeps beside the engine, such as the files it has learned, outlives a visit here.
        sections = {} if snapshot is None else snapshot.sections
        self._daemon_part = {name: saved for name, saved in sections.items() if name.startswith(DAEMON)}
        self._segments: SegmentFolder | None = None
        self._engine.name_clusters()
        self._row = OneRow(self._engine.hide_ignored)
        self._record, self._record_copy = None, {}
        # Each slot's label as it was first given, and the slot of every label given.
        self._given = given
        self._slots: dict[Any, int] = {}
        self._catch_up()

    def _flags(self) -> dict[str, Any]:
        """The attributes alone decide, so None turns off what a snapshot has."""
        return {
            "positive": NO_POSITIVE if self.positive is None else spell(self.positive),
            "threshold": NO_THRESHOLD if self.threshold is None else self.threshold,
        }

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._engine.snapshot().sections | self._daemon_part)

    def _predict_row(self, record: dict[Any, Any]) -> list[float]:
        self._record = None
        if self._row.write(record):
            self._record, self._record_copy = record, dict(record)
        return self._engine.predict_row(self._row.batch)

    def _slot(self, label: Any) -> int:
        if not self._supervised:
            return NO_LABEL
        book, name = self._engine.labels, spell(label)
        is_new = book.find(name) == NO_LABEL
        slot = self._engine.slot(name)
        if slot in (NO_LABEL, VOID):
            return slot
        if is_new and self._given.pop(slot, None) is not None:
            # The slot of a class long absent has passed to this label.
            self._slots.clear()
        self._slots[label] = slot
        if slot not in self._given:
            self._given[slot] = label
            if isinstance(plain := label.item() if isinstance(label, np.generic) else label, int | float):
                book.python_values[book.names[slot]] = plain
        self._catch_up()
        return slot

    def _catch_up(self) -> None:
        book, self._quiet_rows = self._engine.labels, _QUIET_ROWS
        self._classes = [
            self._given.get(slot, book.python_values.get(name, name))
            for slot, name in zip(book.slot_of.tolist(), book.classes, strict=False)
        ]
        for warning in self._engine.take_warnings():
            _log.warning(warning)

    def _learn_frame(self, frame: Any, labels: Any, serve: bool) -> list[Floats2]:
        from streamnb.classifier import dataframes

        batches = dataframes.batches(frame)
        slots = np.full(len(frame), NO_LABEL, np.int32)
        if self._supervised:
            distinct, places = dataframes.factorize(() if labels is None else labels)
            if len(places) != len(frame):
                raise UsageError(f"the frame has {len(frame):,} rows, but there are {len(places):,} labels")
            slots = np.array([*map(self._slot, distinct), NO_LABEL], np.int32).take(places)
        runs = []
        for batch in batches:
            runs += self._engine.learn(batch, slots[batch.position[0] :][: batch.rows], serve=serve)
        self._catch_up()
        return runs


def _spelled(label: Hashable | None) -> str | None:
    return None if label is None else spell(label)


def _names(columns: Sequence[str] | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, () if columns is None else columns))
