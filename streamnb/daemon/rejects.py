"""Refused records, as `--rejects` gets them."""

import numpy as np

from streamnb.connectors.base import Lines
from streamnb.connectors.delivery import Delivery
from streamnb.formats.parsed import Reject
from streamnb.formats.writers.records import reject_lines


def rejects_as_lines(delivery: Delivery, refused: list[Reject]) -> Lines | None:
    """They follow any further parts of a record that was refused earlier. None if there is no line."""
    if not (rejects := delivery.parsed.further_parts + refused):
        return None
    positions = np.array([reject.position for reject in rejects])
    return Lines(reject_lines(rejects, delivery.source, delivery.unit), positions, delivery.origin)
