"""The byte order of a graph's constants, where its checkpoint is big-endian."""

import ml_dtypes
import numpy as np
import pytest

from tests.formats.support import assert_same, sample
from tf2jax._formats import dtypes, protos
from tf2jax._formats.byte_order import make_little_endian
from tf2jax._formats.tensors import decode_tensor

FLOATS = ["float32", "float64", "complex64", "complex128", ml_dtypes.bfloat16, "float16"]
CONSTANTS = [
    *(sample(dtype, (8, 8)) for dtype in FLOATS),
    *(np.array([-1, 0, 28, 3], dtype) for dtype in ("int16", "int32", "int64")),
    np.float32([1, 2, 0]),
    np.zeros(2, np.float32),
    np.uint8([1, 200]),
]


def graph_of(*arrays):
    graph = protos.GraphDef()
    for array in arrays:
        tensor = graph.node.add(op="Const").attr["value"].tensor
        tensor.dtype, tensor.tensor_content = dtypes.to_enum(array.dtype), array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
    return graph


@pytest.mark.parametrize("is_big", [False, True])
@pytest.mark.parametrize("array", CONSTANTS, ids=lambda array: array.dtype.name)
def test_the_values_decide(array, is_big):
    graph = graph_of(array.byteswap() if is_big else array)
    make_little_endian(graph, "m.pb")
    assert_same(decode_tensor(graph.node[0].attr["value"].tensor), array)


def test_random_bits_follow_the_other_constants():
    arrays = sample("int32", (99,)), np.float32([1, 0.5])
    graph = graph_of(*(array.byteswap() for array in arrays))
    assert make_little_endian(graph, "m.pb")
    assert graph == graph_of(*arrays)


def test_random_bits_alone_get_a_warning():
    graph = graph_of(sample("int32", (99,)))
    with pytest.warns(UserWarning, match=r"m\.pb .*byte order"):
        assert not make_little_endian(graph, "m.pb")
