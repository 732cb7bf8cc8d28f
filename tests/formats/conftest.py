import gc
import tempfile

import pytest


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    """The folder for temporary files, which a test must leave empty."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    if any(folder.iterdir()):
        gc.collect()
    assert list(folder.iterdir()) == []
