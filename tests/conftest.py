import logging
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of benchmark data, which is not part of the project."""
    folder = os.environ.get("BENCHMARK_DATA")
    if not folder:
        pytest.skip("BENCHMARK_DATA is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def restore_logging(monkeypatch):
    """Loading settings sets logging up for the whole process."""
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", root.handlers)
    yield
    root.setLevel(logging.WARNING)
    logging.getLogger("streamnb").setLevel(logging.NOTSET)
    logging.captureWarnings(False)
