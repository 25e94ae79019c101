"""The system's errors, in words for the user."""

import contextlib
from collections.abc import Iterator

from streamnb.core.errors import StreamnbError


@contextlib.contextmanager
def explained(failure: str, kind: type[StreamnbError] = StreamnbError) -> Iterator[None]:
    """Turn an OSError into "`failure`: No space left on device", or the like."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}") from error
