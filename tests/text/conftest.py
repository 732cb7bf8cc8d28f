import json

import pytest

from tests.text.stored import unpack


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="session")
def recorded(models):
    return json.loads((models / "recorded.json").read_text())
