"""Giving freed memory back to the system."""

import ctypes


def trim_heap() -> None:
    """glibc keeps what a thread has freed, where the other threads cannot use it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
