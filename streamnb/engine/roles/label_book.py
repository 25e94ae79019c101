"""Labels as they are spelled, the slots that hold them, and the model's classes.

A label takes a slot when it is first read, and a class only when it is first learned. Until then it shows in
no prediction.
"""

import functools
import re
import unicodedata

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex
from streamnb.core.sections import Array, Section
from streamnb.core.state import Ints, Longs, State
from streamnb.engine.results import BAD_LABEL, CLASS_LIMIT

NO_LABEL = -1
# In place of a slot, for `--void-label`. It ends a row's wait, and is neither scored nor learned.
VOID = -3
# When the slots run out, a class that none of so many labels named gives up its own.
LONG_ABSENT = 20_000
_NEVER_ABSENT = 1 << 62
_SPELLINGS = 4 * limits.CLASSES
_WHOLE_NUMBER = re.compile(r"([+-]?(?:0|[1-9][0-9]*))(?:\.0*)?")
_NOT_LABELS = ("", "nan", "NaN", "NAN")


class LabelError(ValueError):
    """A label that cannot be taken, which costs its record."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def class_name(spelling: str) -> str:
    name = spelling.strip()
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def class_key(spelling: str) -> str:
    """What spellings of one class share. A single letter keeps its case: `a` and `A` are often both meant."""
    name = class_name(unicodedata.normalize("NFKC", spelling))
    if _WHOLE_NUMBER.fullmatch(name):
        return name.removeprefix("+")
    return name if len(name) == 1 else name.casefold()


@functools.lru_cache(maxsize=_SPELLINGS)
def _bare(name: str) -> str:
    """What labels share that may be slips for one another."""
    return class_key(name).rstrip(".,;:!?'\"。").lstrip("'\"").casefold() or name


class LabelBook(State):
    spellings: KeyIndex  # a cache, from the hash of a cell to its slot
    labels_read: int
    # Per slot.
    names: list[str]
    last_read: Longs
    class_of: Ints  # -1 until it is learned
    # Per class.
    classes: list[str]
    slot_of: Ints
    # The number or boolean that a Python caller gave for a label, by its name.
    python_values: dict[str, bool | int | float]

    section = Section(
        "labels",
        1,
        labels_read=int,
        names=list,
        last_read=Array(np.int64, limits.CLASSES),
        class_of=Array(np.int32, limits.CLASSES),
        classes=list,
        slot_of=Array(np.int32, limits.CLASSES),
        python_values=dict,
    )

    def __init__(self, void_label: str | None) -> None:
        self._void_key = None if void_label is None else class_key(void_label)
        self.names, self.classes, self.python_values = [], [], {}
        self.last_read = np.zeros(limits.CLASSES, np.int64)
        self.class_of = np.full(limits.CLASSES, -1, np.int32)
        self.slot_of = np.full(limits.CLASSES, -1, np.int32)
        self._warned: set[int] = set()
        self._warnings: list[str] = []
        self._reused: list[int] = []
        self.restored()

    def restored(self) -> None:
        self.spellings = KeyIndex(_SPELLINGS, 1)
        self._slots = {class_key(name): slot for slot, name in enumerate(self.names)}

    def find(self, spelling: str | None) -> int:
        return NO_LABEL if spelling is None else self._slots.get(class_key(spelling), NO_LABEL)

    def is_void(self, spelling: str | None) -> bool:
        return spelling is not None and class_key(spelling) == self._void_key

    def slot(self, spelling: str) -> int:
        """The slot of a label, new if need be; `NO_LABEL` for a blank, or `VOID`. Raises `LabelError`."""
        name = class_name(spelling)
        if name in _NOT_LABELS:
            return NO_LABEL
        if self.is_void(name):
            return VOID
        if len(name) > limits.LABEL_CHARACTERS:
            raise LabelError(
                BAD_LABEL,
                f"the label is longer than {limits.LABEL_CHARACTERS:,} characters: is this the label column?",
            )
        slot = self.find(name)
        if slot == NO_LABEL:
            slot = self._take_slot(name)
            twins = (other for other in self.names if other != name and _bare(other) == _bare(name))
            if NO_LABEL not in self._warned and (twin := next(twins, None)):
                self._warn(NO_LABEL, f"the labels {twin!r} and {name!r} are kept as two classes")
        elif name != self.names[slot]:
            self._warn(slot, f"the label {name!r} is taken as the class {self.names[slot]!r}")
        return slot

    def pin(self, slot: int) -> None:
        self.last_read[slot] = _NEVER_ABSENT

    def open(self, slot: int) -> int:
        """Give a slot its class: that of the label which held the slot before, or else a further one."""
        earlier = np.flatnonzero(self.slot_of == slot)
        label = int(earlier[0]) if len(earlier) else len(self.classes)
        self.classes[label : label + 1] = [self.names[slot]]
        self.class_of[slot], self.slot_of[label] = label, slot
        return label

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def take_reused(self) -> list[int]:
        """The slots that changed hands since the last call."""
        reused, self._reused = self._reused, []
        return reused

    def _take_slot(self, name: str) -> int:
        slot = len(self.names)
        if slot == limits.CLASSES:
            slot = int(self.last_read.argmin())
            if self.labels_read - self.last_read[slot] < LONG_ABSENT:
                self.labels_read += 1
                raise LabelError(
                    CLASS_LIMIT,
                    f"the label {name[:40]!r} would be one more than the limit of {limits.CLASSES:,} classes:"
                    " is this the label column? Name it with --label",
                )
            self.python_values.pop(self.names[slot], None)
            del self._slots[class_key(self.names[slot])]
            self.spellings = KeyIndex(_SPELLINGS, 1)
            self.class_of[slot] = -1
            self._reused.append(slot)
        self.names[slot : slot + 1] = [name]
        self._slots[class_key(name)] = slot
        self.last_read[slot] = self.labels_read
        return slot

    def _warn(self, subject: int, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            self._warnings.append(message)


@inner
def note_read(book: LabelBook, slot: int) -> None:
    if slot >= 0:
        book.labels_read += 1
        book.last_read[slot] = max(book.last_read[slot], book.labels_read)
