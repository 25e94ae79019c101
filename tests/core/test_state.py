import copy
import gc
import pickle

import numpy as np
import pytest

from streamnb.core.compiler import KernelDispatcher
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Floats2, Ints, State


class Part(State):
    calls: int


class Whole(State):
    part: Part
    total: float
    done: bool
    table: Floats2

    def __init__(self):
        self.part = Part()


class Larger(Whole):
    more: int


@inner
def _sum_row(whole: Whole, row: int) -> None:
    for column in range(whole.table.shape[1]):
        whole.total += whole.table[row, column]
        whole.table[row, column] = 0


@kernel
def drain(whole: Whole, rows: int) -> int:
    for row in range(rows):
        _sum_row(whole, row)
    whole.part.calls += 1
    whole.done = rows == len(whole.table)
    return whole.part.calls


@kernel
def ends(numbers: Ints) -> int:
    return numbers[0] + numbers[-1]


def filled(kind=Whole):
    whole = kind()
    whole.table, whole.total = np.arange(6.0).reshape(3, 2), 0.5
    return whole


@pytest.mark.parametrize("kind", [Whole, Larger])
def test_a_kernel_and_python_see_each_others_changes(kind):
    whole = filled(kind)
    assert drain(whole, 2) == 1
    assert (whole.total, whole.done, whole.table.tolist()) == (6.5, False, [[0, 0], [0, 0], [4, 5]])
    whole.table, whole.part = np.ones((1, 5)), Part()
    assert drain(whole, 1) == 1
    assert (whole.total, whole.done) == (11.5, True)


def test_a_kernel_that_has_run_can_still_be_compiled_into_another():
    drain(filled(), 1)
    gc.collect()
    twice = KernelDispatcher(lambda whole: drain(whole, 1) + drain(whole, 2))
    assert twice(filled()) == 3


def test_a_constant_index_counts_from_the_end():
    assert ends(np.array([1, 2, 40], np.int32)) == 41


@pytest.mark.parametrize("table", [np.ones(3), np.ones((2, 2), np.float32), np.ones((4, 4))[:, ::2]])
def test_an_array_that_a_kernel_would_misread_is_refused(table):
    with pytest.raises(TypeError, match=r"Whole\.table"):
        Whole().table = table


def test_a_state_of_the_wrong_kind_is_refused():
    with pytest.raises(AttributeError, match="Whole"):
        drain(Part(), 0)
    with pytest.raises(AttributeError, match="Part"):
        Whole().part = Whole()


def test_python_cannot_call_an_inner_function():
    drain(filled(), 1)
    with pytest.raises(TypeError, match="only a kernel"):
        _sum_row(filled(), 0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda whole: pickle.loads(pickle.dumps(whole))])
def test_a_copy_has_memory_of_its_own(duplicate):
    whole = filled()
    twin = duplicate(whole)
    drain(twin, 3)
    assert (twin.total, twin.part.calls) == (15.5, 1)
    assert (whole.total, whole.part.calls, whole.table.sum()) == (0.5, 0, 15)
