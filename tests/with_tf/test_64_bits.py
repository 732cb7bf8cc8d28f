"""64-bit types while x64 is off: TensorFlow's numbers, or an error that says what works."""

import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf
from flax import nnx

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.with_tf.support import DOORS, key_of
from tf2jax import errors, test_util

SEED = np.int32([1, 2])
LARGE = np.uint32([3_000_000_000, 7])


def keys_from(seed):
    return tf.random.stateless_uniform([3, 2], seed, None, None, tf.int64)


def draw(key):
    return tf.random.stateless_uniform([2], key)


def scattered(keys):
    array = tf.TensorArray(tf.int64, 4, element_shape=[2]).scatter([2, 0, 3], keys)
    return array.gather([3, 1, 2])


def written(keys):
    return tf.TensorArray(tf.int64, 3).write(0, keys[2]).write(1, keys[0]).write(2, keys[1]).stack()


def split(keys):
    return tf.TensorArray(tf.int64, 2, infer_shape=False).split(keys, [1, 2]).concat()


def sparse(keys):
    tensor = tf.SparseTensor([[5], [4], [3], [2], [1], [0]], tf.reshape(keys, [-1]), [6])
    return tf.reshape(tf.sparse.reorder(tensor).values, [3, 2])


MOVES = {
    "a loop that reads": lambda keys: tf.map_fn(draw, keys, fn_output_signature=tf.float32),
    "a loop that writes": lambda keys: draw(tf.map_fn(lambda key: key[::-1], keys)[2]),
    **{
        move.__name__: lambda keys, move=move: draw(move(keys)[2])
        for move in (scattered, written, split, sparse)
    },
}


@pytest.mark.parametrize("name", MOVES)
def test_random_keys_stay_whole_in_lists_and_sparse_tensors(name):
    function = tf.function(lambda seed: MOVES[name](keys_from(seed)), autograph=False)
    fn = tf2jax.convert_functional(function, SEED)
    np.testing.assert_array_equal(jax.jit(fn)(SEED), function(SEED))


def looked_up(x):
    with tf.init_scope():
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(np.int64(LARGE), [1.0, 2.0]), 0.0
        )
    return table.lookup(tf.cast(x, tf.int64))


USES = {
    "a sum": lambda x: tf.add_n([tf.cast(x, tf.int64)] * 2) > 0,
    "a table": looked_up,
    "a mask": lambda x: tf.cast(tf.boolean_mask(x, x > 0), tf.int64) > 0,
}


@pytest.mark.parametrize("name", USES)
def test_traced_integers_keep_their_high_bits(name):
    function = tf.function(USES[name], autograph=False)
    got = jax.jit(tf2jax.convert_functional(function, LARGE))(LARGE)
    np.testing.assert_array_equal(tf2jax.trim(got), function(LARGE))


def both(function, *examples):
    traced = tf.function(function, autograph=False)
    return traced, tf2jax.convert_functional(traced, *examples)


ROWS, IDS, TIMES = (
    np.float32([5, 6, 7]),
    np.int64([1, 0, 1]),
    np.int64([2**40 + 1, 2**33, -(2**50)]),
)


def floats(x):
    return tf.cast(x, tf.float32)


def checked(ids, x):
    with tf.control_dependencies([tf.debugging.assert_less(ids, np.int64(3))]):
        return tf.gather(x, ids)


HARMLESS = {
    "an index": lambda i, x: tf.gather(x, tf.reshape(i, [-1, 1]) * 2),
    "a checked index": checked,
    "an index in a loop": lambda i, x: tf.map_fn(lambda j: x[j], i, fn_output_signature=tf.float32),
    "an index in a branch": lambda i, x: tf.cond(x[0] > 0, lambda: tf.gather(x, i), lambda: x),
    "padding": lambda i, x: x * floats(i != 0) + floats(i > 0) + floats(tf.cast(i, bool)),
    "a mask": lambda i, x: x + (1 - floats(i)) * -1e4,
    "a length": lambda i, x: tf.sequence_mask(i, 3),
    "a label": lambda i, x: tf.nn.sparse_softmax_cross_entropy_with_logits(i, tf.stack([x] * 3)),
    "a one-hot label": lambda i, x: tf.one_hot(i, 3) * floats(i == tf.argmax(x)),
    "an index as a float": lambda i, x: tf.gather(x, tf.cast(floats(i)[:, None], tf.int32)),
    "a label as a float": lambda i, x: floats(i) == floats(tf.argmax(x)),
    "a custom gradient": lambda i, x: tf.custom_gradient(
        lambda i, x: (tf.gather(x, i), lambda g: (None, g))
    )(i, x),
    "narrowed": lambda i, x: tf.cast(i, tf.int32) // 2,
    "a shape": lambda i, x: tf.shape(i),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_jit_takes_an_int64_input_whose_high_bits_do_not_matter(name):
    theirs, ours = both(HARMLESS[name], IDS, ROWS)
    np.testing.assert_allclose(jax.jit(ours)(IDS, ROWS), theirs(IDS, ROWS), rtol=1e-6)


def in_a_table(t, x):
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(np.int64([1, 2**33]), [1.0, 2.0])
        table = tf.lookup.StaticHashTable(entries, 0.0)
    return table.lookup(t) * x


SENSITIVE = {
    "an output": lambda t, x: t[::-1],
    "a quotient": lambda t, x: tf.cast(t // 2**30, tf.int32),
    "a hash": lambda t, x: tf.gather(x, t % 3),
    "a clipped index": lambda t, x: tf.gather(x, tf.clip_by_value(t, 0, 2)),
    "a quantity": lambda t, x: floats(t) * 1e-9,
    "a threshold": lambda t, x: t > 1000,
    "a large id": lambda t, x: t == 2**33,
    "two ids": lambda t, x: t == t[::-1],
    "a table": in_a_table,
    "a seed": lambda t, x: tf.random.stateless_uniform([2], t[:2]),
    "a loop": lambda t, x: tf.foldl(lambda a, b: (a + b) % 1000003, t),
    "a branch": lambda t, x: tf.cond(x[0] > 0, lambda: t % 7, lambda: tf.zeros_like(t)),
    "a string": lambda t, x: x * floats(tf.strings.length(tf.as_string(t + tf.argmax(x)))),
}


@pytest.mark.parametrize("name", SENSITIVE)
def test_an_input_whose_high_bits_matter(name):
    theirs, ours = both(SENSITIVE[name], TIMES, ROWS)
    np.testing.assert_array_equal(ours(TIMES, ROWS), theirs(TIMES, ROWS))
    with pytest.raises(errors.PrecisionError, match=r"'t'.*preprocess.*assume_32_bit_inputs"):
        jax.jit(ours)(TIMES, ROWS)
    with tf2jax.override_config("assume_32_bit_inputs", True):
        np.testing.assert_array_equal(jax.jit(ours)(IDS, ROWS), theirs(IDS, ROWS))
    if name != "an output":
        features = pickle.loads(pickle.dumps(ours.preprocess(TIMES, ROWS)))
        for given in (features, pickle.loads(pickle.dumps(jax.device_put(features)))):
            np.testing.assert_array_equal(jax.jit(ours.core)({}, given)[0], theirs(TIMES, ROWS))


def test_a_mask_that_turns_out_to_be_a_quantity_is_refused():
    fn = jax.jit(both(lambda t, x: x * floats(t), IDS, ROWS)[1])
    assert_raises_when_compiled(fn, IDS + 2**32 + 4, ROWS, kind=errors.PrecisionError, match="'t'")


def test_large_integers_for_a_float_input_are_refused():
    fn = jax.jit(both(lambda x: x / 2, ROWS)[1])
    assert fn(IDS).tolist() == [0.5, 0, 0.5]
    times = IDS + 1_700_000_000_000
    assert_raises_when_compiled(fn, times, kind=errors.PrecisionError, match="Pass floats")


def test_forward_mode_in_a_float64_numpy_array():
    x = np.float64([1, 2])
    fn = both(lambda x: tf.reduce_sum(x**3), x)[1]
    np.testing.assert_allclose(jax.hessian(fn)(x), np.diag(6 * x))


def test_the_check_turns_x64_on_for_a_gradient_that_needs_it():
    square = tf.function(lambda t: (t - 1.7e9) ** 2)
    assert test_util.compare(square, np.float64([1.7e9 + 3]), grad=True)


@pytest.mark.parametrize(
    "move",
    [np.ravel, np.flip, lambda x: x[..., :1], lambda x: np.pad(x, 1), lambda x: x[..., None]],
)
def test_the_leaves_of_a_feature_may_be_moved_but_not_computed_on(move):
    times = np.stack([TIMES, -TIMES])
    ours = tf2jax.convert_functional(lambda t: t % 1000, tf.TensorSpec(None, tf.int64))
    core, features = jax.jit(ours.core), ours.preprocess(times)
    np.testing.assert_array_equal(core({}, jax.tree.map(move, features))[0], move(times) % 1000)
    changed = jax.tree.map(lambda x: x + 1, features)
    assert_raises_when_compiled(core, {}, changed, kind=errors.PrecisionError, match="only move")


def test_a_flax_module_keeps_a_count_that_outgrows_32_bits():
    seen = tf.Variable(np.int64(2 * 10**9), name="seen")
    fn, params = tf2jax.convert(lambda n: seen.assign_add(10**9) // 10**9 + 0 * n, np.int64(0))
    module = tf2jax.nnx.Module(fn, fn(params, 0)[1])
    assert [module(0), nnx.jit(lambda module: module(0))(module), module(0)] == [4, 5, 6]


def test_features_are_numpy_arrays_that_slice_and_stack():
    theirs, ours = both(lambda t, d: (t % 1000, d - 1e300), TIMES, np.float64([1e300] * 3))
    features = ours.preprocess(TIMES, np.float64([1e300] * 3))
    assert isinstance(features["t"], np.ndarray)
    assert features["t"].tolist() == TIMES.tolist()
    batch = jax.tree.map(lambda x: np.stack([x[:2], x[1:]]), features)
    (rest, zeros), _ = jax.jit(jax.vmap(lambda features: ours.core({}, features)))(batch)
    assert rest[1].tolist() == theirs(TIMES, np.zeros(3))[0].numpy()[1:].tolist()
    assert not zeros.any()


@pytest.mark.parametrize("size", [3, 20_000])
def test_a_result_that_does_not_fit(size):
    x = np.full(size, 2**20, np.int32)
    _, fn = both(lambda x: tf.cast(x, tf.int64) ** 2, x)
    assert isinstance(fn(x), np.ndarray)
    assert fn(x).tolist() == [2**40] * size
    assert fn(x // 2**10).dtype == jax.jit(fn)(x // 2**10).dtype == np.int32
    assert_raises_when_compiled(jax.jit(fn), x, kind=errors.PrecisionError, match="output")


def test_a_float64_result_that_does_not_fit():
    theirs, ours = both(lambda x: tf.exp(tf.cast(x, tf.float64)), ROWS)
    assert ours(ROWS).dtype == np.float32
    for x in (ROWS * 30, ROWS * -30):
        np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-13)
    assert_raises_when_compiled(jax.jit(ours), ROWS * 30, kind=errors.PrecisionError)


def test_a_float64_input_is_refused_once_float32_loses_its_whole_numbers():
    times = np.float64([1_700_000_001, 1_700_000_000])
    _, gap = both(lambda t: t[0] - t[1], times)
    assert gap(times) == jax.jit(gap.core)({}, gap.preprocess(times))[0] == 1
    assert jax.jit(gap)(times - 1_699_000_000) == 1
    assert_raises_when_compiled(jax.jit(gap), times, kind=errors.PrecisionError, match="'t'")
    assert jax.jit(both(floats, times)[1])(times).tolist() == np.float32(times).tolist()


@pytest.mark.parametrize("door", DOORS)
def test_a_float64_weight_keeps_its_digits_until_it_is_changed(door, tmp_path):
    offset = tf.Variable(np.float64([1e6 + 1e-3, 1e6 + 2e-3]), name="offset")
    fn, params = door(lambda x: x * floats(offset - 1e6), [ROWS[:2]], [offset], tmp_path)
    fn, key = pickle.loads(pickle.dumps(fn)), key_of(offset)
    params = jax.device_put(params)
    assert params[key].dtype == np.float32
    for call in (fn.apply, jax.jit(fn.apply)):
        np.testing.assert_allclose(call(params, ROWS[:2]), [5e-3, 12e-3], rtol=1e-6)
        changed = {key: params[key].at[1].add(1)}
        np.testing.assert_allclose(call(changed, ROWS[:2]), [5e-3, 6], rtol=1e-6)
        gradient = jax.grad(lambda p, call=call: call(p, ROWS[:2]).sum())(params)[key]
        assert (gradient.dtype, gradient.tolist()) == (np.float32, [5, 6])


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_variable_that_outgrows_32_bits(dtype):
    seen = tf.Variable(dtype(2), name="seen")
    fn, params = tf2jax.convert(lambda n: seen.assign_add(tf.cast(n, dtype)) % 10, np.int32(0))
    step = np.int32(2**31 - 1)
    assert jax.jit(fn)(params, 1)[1]["seen"].dtype.itemsize == 4
    assert_raises_when_compiled(jax.jit(fn), params, step, kind=errors.PrecisionError, match="seen")
    _, params = fn(params, step)
    assert params["seen"] == 2**31 + 1
    rest, params = jax.jit(fn)(params, step)
    assert (rest, np.asarray(params["seen"])) == (2**32 % 10, 2**32)
    fn.assign(params)
    assert seen.numpy() == 2**32


def test_64_bits_pass_from_the_core_to_the_host():
    scale = tf.Variable(np.int64(2**30), name="scale")
    fn, params = tf2jax.convert(
        lambda s: tf.as_string(tf.strings.to_number(s, tf.int64) * scale),
        tf.TensorSpec([1], tf.string),
    )
    want = [b"%d" % 2**62]
    assert fn.apply(params, [str(2**32)]).tolist() == want
    results, _ = jax.jit(fn.core)(params, fn.preprocess([str(2**32)]))
    assert fn.postprocess(results).tolist() == want
