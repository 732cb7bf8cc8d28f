"""Data as people hold it. Each form gives the numbers of a plain array, or its cause is named."""

import jax
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tf2jax
from tests.promises.support import TABULAR
from tests.stored import CLASSIFIER, assert_close, recorded
from tf2jax.errors import InputError, MissingInputError

WANT, ROWS = recorded(CLASSIFIER), recorded(TABULAR)
X = WANT["x"]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


MATRICES = {
    "lists": np.ndarray.tolist,
    "a tuple of rows": tuple,
    "float64": lambda x: x.astype(np.float64),
    "tf.Tensor": tf.constant,
    "tf.Variable": tf.Variable,
    "a list of tf.Tensors": lambda x: list(map(tf.constant, x)),
    "Fortran order": np.asfortranarray,
    "every second column": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "negative strides": lambda x: x[::-1].copy()[::-1],
    "byte-swapped": lambda x: x.astype(">f4"),
    "read-only": read_only,
    "unaligned": unaligned,
    "a mask that hides nothing": lambda x: np.ma.masked_array(x, False),
    "objects": lambda x: x.astype(object),
    "a frame": lambda x: pd.DataFrame(x, columns=["x", "y", "z"]),
    "a nullable frame": lambda x: pd.DataFrame(x).astype("Float32"),
    "a column of rows": lambda x: pd.Series(list(x)),
}


@pytest.fixture(scope="module")
def logits():
    fn, params = tf2jax.load(CLASSIFIER)
    return lambda x, scale=1.0: fn.apply(params, x, scale=scale)["logits"]


@pytest.fixture(scope="module")
def price():
    fn, params = tf2jax.load(TABULAR)
    return lambda *args, **kwargs: fn.apply(params, *args, **kwargs)["price"]


@pytest.fixture
def frame():
    columns = {"label": 0, "city": ROWS["city"], "rooms": ROWS["rooms"], "age": ROWS["age"][:, 0]}
    return pd.DataFrame(columns, index=[7, 3, 5])


@pytest.mark.parametrize("form", MATRICES)
def test_a_matrix(logits, form):
    got = logits(MATRICES[form](X))
    assert got.dtype == np.float32
    assert_close(got, WANT["logits"])


@pytest.mark.parametrize("two", [2, 2.0, np.int64(2), np.float64(2), np.array(2), tf.constant(2.0)])
def test_a_scalar(logits, two):
    assert_close(logits(X, two), 2 * WANT["logits"])


@pytest.mark.parametrize("form", ["lists", "float64", "negative strides", "read-only"])
def test_under_jit(logits, form):
    assert_close(jax.jit(logits)(MATRICES[form](X)), WANT["logits"])


def test_a_read_only_view_is_read_again_at_each_call(logits):
    data = np.tile(X, (1000, 1))
    view = np.broadcast_to(data, data.shape)
    logits(view).block_until_ready()
    data[0] = X[1]
    assert_close(logits(view)[0], WANT["logits"][1])


def test_an_empty_batch(logits, price, frame):
    assert logits(X[:0]).shape == jax.jit(logits)(X[:0]).shape == (0, 2)
    assert price(frame[:0]).shape == price(age=np.ones((0, 1)), rooms=[], city=[]).shape == (0,)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.ma.masked_less(X, 0), "has masked elements"),
        (list(np.ma.masked_less(X, 0)), "has masked elements"),
        ([[1.0, 2.0, 3.0], [4.0]], "inhomogeneous shape"),
        ([], r"shape: \(0,\), expected float32\[\?, 3\]"),
        (None, "not NoneType"),
        (iter(X), "not iterator"),
        ([["1", "2", "3"]], "dtype: string, expected float32"),
        (X.astype(np.complex64), "dtype: complex64, expected float32"),
        (np.ones((2, 3), "m8[s]"), "holds times"),
        (tf.sparse.from_dense(X), "not SparseTensor"),
        (tf.ragged.constant([[1.0], []]), "RaggedTensor"),
    ],
)
def test_what_is_refused(logits, value, cause):
    with pytest.raises(InputError, match=f"The input 'x' .*{cause}"):
        logits(value)


def test_integers_keep_their_values_or_are_refused():
    fn = tf2jax.convert_functional(lambda n: n + 1, tf.TensorSpec([None], tf.int32))
    assert fn(np.int64([2**31 - 2])).tolist() == fn([2**31 - 2]).tolist() == [2**31 - 1]
    for value, cause in [
        (np.int64([2**31]), "dtype: int64, expected int32"),
        ([1.5], "dtype: float64, expected int32"),
        ([2**70], "no dtype holds"),
    ]:
        with pytest.raises(InputError, match=cause):
            fn(value)
    wide = tf2jax.convert_functional(tf.identity, tf.TensorSpec([None], tf.int64))
    assert wide(np.int64([2**40])).tolist() == [2**40]


def test_a_string_tensor_keeps_all_of_its_bytes():
    length = tf2jax.convert_functional(tf.strings.length, tf.TensorSpec(None, tf.string))
    assert length(tf.constant(b"a\0")) == 2
    assert length(tf.constant([b"a\0", b""])).tolist() == [2, 0]
    assert length([tf.constant(b"a\0"), tf.constant(b"")]).tolist() == [2, 0]


@pytest.mark.parametrize(
    "dtypes",
    [
        {},
        {"age": "Float64", "rooms": "Int64", "city": "string"},
        {"age": "category", "rooms": "category", "city": "category"},
        {"age": object, "rooms": object, "city": object},
    ],
    ids=["plain", "nullable", "categorical", "object"],
)
def test_a_frame_or_its_columns(price, frame, dtypes):
    frame = frame.astype(dtypes)
    assert_close(price(frame), ROWS["price"])
    assert_close(price(**frame.drop(columns="label")), ROWS["price"])
    assert_close(price(frame.drop(columns="city"), city=frame["city"]), ROWS["price"])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("rooms", "Int64"), ("rooms", "category"), ("city", "string"), ("city", "category")],
)
def test_only_floats_may_be_missing(price, frame, name, dtype):
    frame = frame.astype({name: dtype})
    frame.loc[7, name] = None
    with pytest.raises(InputError, match=f"The input '{name}' has a missing value"):
        price(frame)


def test_jits_refusal_of_strings_says_what_to_do(frame):
    fn, params = tf2jax.load(TABULAR)
    for function in (fn, fn.apply):
        with pytest.raises(TypeError, match=r"jax\.jit\(fn\.core\).*fn\.preprocess") as caught:
            jax.jit(function)(params, frame)
        assert len(str(caught.value)) < 1000


def test_a_missing_column_is_named(price, frame):
    with pytest.raises(MissingInputError, match=r"\['rooms'\] are missing"):
        price(frame.drop(columns="rooms"))


def test_a_frame_stands_for_a_dict_argument_and_a_column_of_lists_for_a_ragged_one():
    specs = {"on": tf.TensorSpec([None], tf.bool), "xs": tf.RaggedTensorSpec([None, None])}
    fn = tf2jax.convert_functional(lambda d: tf.reduce_sum(d["xs"], 1) * float(d["on"]), specs)
    frame = pd.DataFrame({"on": pd.array([True, False]), "xs": [[1.0, 2.0], [3.0]], "label": 0})
    assert fn(frame).tolist() == [3, 0]


def test_a_forest_takes_the_same_forms():
    from sklearn.tree import DecisionTreeRegressor

    fn, params = tf2jax.trees.from_model(DecisionTreeRegressor().fit(X, X[:, 0]))
    with jax.enable_x64(True):
        for form in ("lists", "tf.Tensor", "negative strides", "byte-swapped", "a nullable frame"):
            assert_close(fn(params, MATRICES[form](X))[0], X[:, 0])
    with pytest.raises(InputError, match="masked elements"):
        fn(params, np.ma.masked_less(X, 0))
