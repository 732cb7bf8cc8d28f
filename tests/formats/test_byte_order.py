"""The constants of a graph whose checkpoint is big-endian."""

import numpy as np
import pytest

import tf2jax
from tests.formats import forms
from tf2jax._formats.tensors import decode_tensor
from tf2jax.errors import UnsupportedError


def without_raw_constants_outside_of_functions():
    """The same model, with those constants as lists of numbers, which have no byte order."""
    model = forms.graph()
    for node in model.meta_graphs[0].graph_def.node:
        if node.op == "Const" and (tensor := node.attr["value"].tensor).tensor_content:
            values = decode_tensor(tensor)
            field = {"float32": "float_val", "int32": "int_val", "int64": "int64_val"}
            getattr(tensor, field[values.dtype.name]).extend(values.ravel().tolist())
            tensor.ClearField("tensor_content")
    return model


def test_a_constant_in_doubt_is_refused_by_name(tmp_path):
    with pytest.raises(UnsupportedError, match=r"big-endian .* constants \['Const'\]"):
        tf2jax.load(forms.big_endian(tmp_path))


def test_what_is_certain_loads_and_saves(tmp_path):
    model = without_raw_constants_outside_of_functions()
    for content in (np.zeros(2, np.float32), np.int32([-1, 0])):
        tensor = model.meta_graphs[0].graph_def.node.add(name=content.dtype.name, op="Const").attr
        tensor["value"].tensor.dtype = tensor["dtype"].type = 1 if content.dtype.kind == "f" else 3
        tensor["value"].tensor.tensor_shape.dim.add(size=2)
        tensor["value"].tensor.tensor_content = content.tobytes()
    forms.assert_loads(path := forms.big_endian(tmp_path / "big", model))
    tf2jax.save(tmp_path / "saved", {}, like=path)
    forms.assert_loads(tmp_path / "saved")


def test_old_versions_did_not_turn_the_constants_of_functions(tmp_path):
    model = without_raw_constants_outside_of_functions()
    model.meta_graphs[0].meta_info_def.tensorflow_version = "2.4.1"
    with pytest.raises(UnsupportedError, match="byte order of the constants"):
        tf2jax.load(forms.big_endian(tmp_path, model))
