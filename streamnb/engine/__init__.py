"""A batch in, predictions out: the label join, running scores and saved state. No I/O, no clock."""
