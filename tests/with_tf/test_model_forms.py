"""The forms of a model that TensorFlow does not read itself can still be compared with it."""

import pytest

from tests.formats import forms
from tests.stored import SESSION
from tf2jax import test_util


@pytest.mark.parametrize(
    "form",
    ["odd characters", "text with CRLF and a BOM", "chunks", "tgz from macOS"],
)
def test_saved_model(tmp_path, form):
    path = forms.FORMS[form](tmp_path / "given")
    assert test_util.assert_equivalent(path, forms.TF["words"]).status == "match"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_checkpoint_in_a_folder_with_brackets(tmp_path, version):
    path = forms.folder_of(tmp_path / "run[1]", forms.contents(SESSION / version))
    assert test_util.assert_equivalent(path, outputs="probs").status == "match"
