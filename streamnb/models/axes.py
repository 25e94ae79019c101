"""The lengths that the saved tables of a model's parts have in common."""

from streamnb.core.sections import Axis
from streamnb.core.simd import LANES

COLUMNS = Axis("columns")
ITEM_ROOM = Axis("item room")
CLASSES = Axis("classes")
CLASS_ROOM = Axis("class room")
STRIDE = CLASS_ROOM.in_groups_of(LANES) * LANES
WINDOW_ROWS = Axis("window rows")
