import logging

import pytest


@pytest.fixture(autouse=True)
def restore_logging(monkeypatch):
    """Loading settings sets logging up for the whole process."""
    root, level = logging.getLogger(), logging.getLogger().level
    monkeypatch.setattr(root, "handlers", root.handlers)
    yield
    root.setLevel(level)
    logging.getLogger("streamnb").setLevel(logging.NOTSET)
    logging.captureWarnings(False)
