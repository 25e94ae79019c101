"""Keeping rows until their labels come, and joining the two."""
