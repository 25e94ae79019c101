"""Errors whose message is written for the user."""


class StreamnbError(Exception):
    """A failure that one clear line explains."""

    exit_status = 1


class UsageError(StreamnbError, ValueError):
    """A wrong call or configuration."""

    exit_status = 2
