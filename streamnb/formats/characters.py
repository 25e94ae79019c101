"""The ASCII bytes that kernels look for."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.state import Bytes

TAB, LF, CR, SPACE, QUOTE, COMMA, BACKSLASH = b'\t\n\r ",\\'
ZERO, NINE, PLUS, MINUS, POINT, SEMICOLON, APOSTROPHE, LOWER_E, LOWER_U = b"09+-.;'eu"


@inner
def byte_at(data: Bytes, index: int) -> int:
    return np.int64(data[index])  # type: ignore[return-value]
