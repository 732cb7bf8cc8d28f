import numpy as np
import pytest

from tests.formats.support import DATA_ENUMS, assert_same, sample
from tf2jax._formats import dtypes, protos
from tf2jax._formats.tensors import decode_shape, decode_tensor
from tf2jax.errors import ModelFormatError, UnsupportedError


def tensor(text, *shape):
    proto = protos.parse_text(protos.TensorProto, text, "test")
    for size in shape:
        proto.tensor_shape.dim.add(size=size)
    return proto


@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0, 3)])
@pytest.mark.parametrize("enum", DATA_ENUMS)
def test_decodes_what_tensorflow_encodes(enum, shape):
    tf = pytest.importorskip("tensorflow")
    want = sample(dtypes.from_enum(enum), shape)
    theirs = tf.make_tensor_proto(want.view(tf.as_dtype(enum).as_numpy_dtype), enum)
    got = decode_tensor(protos.TensorProto.FromString(theirs.SerializeToString()))
    assert_same(got, want)
    assert not got.flags.writeable


def test_strings_in_tensor_content():
    tf = pytest.importorskip("tensorflow")
    proto = tensor(r'dtype: DT_STRING tensor_content: "\002\000\001a\000c"', 3)
    assert_same(decode_tensor(proto), tf.io.parse_tensor(proto.SerializeToString(), tf.string))


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("dtype: DT_INT32 int_val: [1, 2]", np.int32([1, 2, 2])),
        ("dtype: DT_INT32 int_val: [1, 2, 3, 4]", np.int32([1, 2, 3])),
        ("dtype: DT_FLOAT", np.float32([0, 0, 0])),
        ("dtype: DT_HALF half_val: [0, 49152]", np.float16([0, -2, -2])),
        ("dtype: DT_COMPLEX64 scomplex_val: [1, 2]", np.complex64([1 + 2j] * 3)),
        ("dtype: DT_STRING", np.array([b""] * 3, object)),
        (r'dtype: DT_STRING string_val: ["", "b\000"]', np.array([b"", b"b\0", b"b\0"], object)),
    ],
)
def test_the_last_value_fills_the_tensor(text, want):
    assert_same(decode_tensor(tensor(text, 3)), want)


def test_one_value_takes_no_memory():
    array = decode_tensor(tensor("dtype: DT_FLOAT float_val: 7", 10**6, 10**3))
    assert (array.strides, array[-1, -1]) == ((0, 0), 7)


@pytest.mark.parametrize(
    ("proto", "error", "words"),
    [
        (tensor('dtype: DT_FLOAT tensor_content: "abcd"', 2), ModelFormatError, "4 bytes, not 8"),
        (tensor(r'dtype: DT_STRING tensor_content: "\005a"', 1), ModelFormatError, "lengths"),
        (tensor("dtype: DT_FLOAT", -1), ModelFormatError, "unknown shape"),
        (tensor("dtype: DT_FLOAT", 2**40, 2**40, 0), ModelFormatError, "impossible shape"),
        (tensor(""), ModelFormatError, "dtype"),
        (tensor("dtype: DT_VARIANT"), UnsupportedError, "variant"),
        (tensor("dtype: DT_RESOURCE"), UnsupportedError, "resource"),
    ],
)
def test_bad_tensors(proto, error, words):
    with pytest.raises(error, match=words):
        decode_tensor(proto)


def test_shapes():
    assert decode_shape(protos.TensorShapeProto()) == ()
    assert decode_shape(protos.TensorShapeProto(unknown_rank=True)) is None
    assert decode_shape(tensor("", -1, 0, 3).tensor_shape) == (None, 0, 3)
