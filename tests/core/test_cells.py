import math
import struct

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.core.batch import Batch
from streamnb.core.cells import MISSING_BITS, type_cells


def typed(*cells):
    encoded = [cell.encode() for cell in cells]
    batch = Batch(1, len(cells))
    batch.rows, batch.offsets[1] = 1, len(cells)
    batch.text = np.frombuffer(b"".join(encoded), np.uint8)
    batch.end[:] = np.cumsum([len(cell) for cell in encoded])
    batch.start[1:] = batch.end[:-1]
    type_cells(batch)
    return batch.value.view(np.int64).tolist()


def bits(number):
    return struct.unpack("q", struct.pack("d", number + 0.0))[0]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:.5f}", " {:+.3E}"]))
def test_numbers_equal_pythons(number, spelling):
    text = spelling.format(number)
    assert typed(text) == [bits(float(text)) if math.isfinite(float(text)) else MISSING_BITS]


def test_blank_and_non_finite_cells_are_missing():
    assert set(typed("", "  ", "NaN", "-inf", "1e999", "Infinity")) == {MISSING_BITS}


def test_text_keeps_its_identity():
    cells = ["NA", "None", "1e", "-", ".", "1.2.3", "12345678901234567890", "12345678901234567891", "a", "A"]
    values = typed(*cells)
    assert len(set(values)) == len(cells)
    assert all(value > MISSING_BITS for value in values)


def test_spellings_of_one_value_agree():
    assert len(set(typed("1", "1.0", " 1 ", "+1", "1e0"))) == 1
    assert len(set(typed("true", "TRUE", "True"))) == 1
    assert len(set(typed("0", "-0.0"))) == 1


def test_any_kind_of_space_is_trimmed_and_no_other_character():
    assert len(set(typed("à", " à\t", "\xa0à\xa0", "\u3000à\u202f\u200b"))) == 1
    assert typed("\xa07\u2009", "\xa0\u3000") == [bits(7), MISSING_BITS]
    assert len(set(typed("à", "à†", "…à", "à😀", "à\xa0à"))) == 5


def test_a_date_is_a_number_in_the_order_of_days():
    assert typed("2024-01-05", "1999/12/31") == [bits(20240105), bits(19991231)]
    others = typed("2024-13-05", "2024-01/05", "2024-01-0x", "2024-01-05T10:00", "05-01-2024")
    assert all(value > MISSING_BITS for value in others)
