"""TensorFlow's run-time errors in compiled code: in loops, branches and gradients too."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.with_tf.support import assert_close
from tf2jax import errors

X = np.float32([1, 2, 3, 4])


def both(function, *examples):
    traced = tf.function(function, autograph=False)
    return traced, tf2jax.convert_functional(traced, *examples)


def asserted(x, i):
    with tf.control_dependencies([tf.debugging.assert_less(i, 4, "too large")]):
        return x * 2


def in_a_loop(x, i):
    return tf.map_fn(lambda j: x[j], tf.stack([0, i, 1]), fn_output_signature=tf.float32)


def endless_after_the_failure(x, i):
    return tf.while_loop(
        lambda j, y: y < 5.0, lambda j, y: (j + 1, y + tf.gather(x * [1, 1, 9, 0], j)), (i, 0.0)
    )[1]


def parsed(x, i):
    return x * tf.strings.to_number(tf.strings.regex_replace(tf.strings.as_string(i), "7", "x"))


FAILING = {
    "Assert": asserted,
    "CheckNumerics": lambda x, i: tf.debugging.check_numerics(x / tf.cast(i - 7, tf.float32), "x"),
    "FloorDiv": lambda x, i: x * tf.cast(10 // (i - 7), tf.float32),
    "ScatterNd": lambda x, i: tf.scatter_nd([[i]], x[:1], [4]),
    "TopKV2": lambda x, i: tf.math.top_k(tf.boolean_mask(x, x > tf.cast(i, tf.float32)), 1)[0],
    "StridedSlice": in_a_loop,
    "GatherV2": endless_after_the_failure,
    "StringToNumber": parsed,
    "Reshape": lambda x, i: tf.cond(i < 4, lambda: x[None], lambda: tf.reshape(x, [3, -1])),
}


@pytest.mark.parametrize("op", FAILING)
def test_it_raises_where_tensorflow_does_and_only_there(op):
    def guarded(x, i):
        return tf.cond(i < 4, lambda: tf.reduce_sum(FAILING[op](x, i)), lambda: -1.0)

    specs = tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)
    theirs, ours = both(FAILING[op], *specs)
    theirs = theirs.get_concrete_function(*specs)
    assert_close(jax.jit(ours)(X, 1), theirs(X, 1))
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs(X, 7)
    assert_raises_when_compiled(jax.jit(ours), X, 7, match=rf"\({op}\)")

    theirs, ours = both(guarded, *specs)
    theirs = theirs.get_concrete_function(*specs)
    assert_close(
        jax.jit(jax.vmap(ours, (None, 0)))(X, np.int32([1, 7])), np.stack([theirs(X, 1), -1])
    )


def test_a_function_that_only_asserts():
    _, fn = both(lambda x: tf.debugging.assert_positive(x) and None, X)

    def call(x):
        jax.jit(fn)(x)
        jax.effects_barrier()

    call(X)
    assert_raises_when_compiled(call, -X, match="Assert")
    call(X)


def test_a_slice_that_crosses_the_edge_is_refused():
    theirs, ours = both(lambda x, i: x[i : i + 3], X, np.int32(0))
    assert_close(jax.jit(ours)(X, 1), X[1:])
    assert_close(ours(X, 2), theirs(X, 2))
    assert_raises_when_compiled(jax.jit(ours), X, 2, kind=errors.DynamicShapeError, match="edge")


def test_a_loop_that_is_not_entered_does_not_raise():
    def total(x, n):
        return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y + x[i]), (0, 0.0))[1]

    _, fn = both(total, tf.TensorSpec([None]), np.int32(0))
    assert jax.jit(fn)(X[:0], 0) == 0
    assert_raises_when_compiled(jax.jit(fn), X[:0], 1, match="StridedSlice")


def test_a_check_in_a_custom_gradient():
    def function(x, i):
        @tf.custom_gradient
        def scaled(x):
            return x * 2, lambda dy: dy * tf.gather([5.0, 6.0], i)

        return tf.cond(i < 9, lambda: tf.reduce_sum(scaled(x)), lambda: tf.reduce_sum(x))

    gradient = jax.jit(jax.vmap(jax.grad(both(function, X, np.int32(0))[1]), (None, 0)))
    assert gradient(X, np.int32([1, 9]))[:, 0].tolist() == [6, 1]
    assert_raises_when_compiled(gradient, X, np.int32([1, 2]), match="GatherV2")


def test_the_indices_of_a_scan_need_no_check():
    _, fn = both(lambda x: tf.scan(lambda a, b: a * b, x, 1.0) > 0, tf.TensorSpec([None]))
    assert "callback" not in jax.jit(fn).lower(X).as_text()
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), X.dtype)
    assert jax.export.export(jax.jit(fn))(spec).call(X).all()


def test_float32_products_ask_for_full_precision():
    def text(x=np.ones((9, 9), np.float32)):  # noqa: B008
        _, fn = both(lambda x: tf.reduce_sum(x @ x), x)
        return jax.jit(jax.grad(fn)).trace(x).lower(lowering_platforms=("cuda",)).as_text()

    assert text().count("[HIGHEST, HIGHEST]") == text().count("dot_general") > 0
    with jax.default_matmul_precision("bfloat16"):
        assert "HIGHEST" not in text()
    with tf2jax.override_config("mixed_precision", True):
        assert "HIGHEST" not in text()


def test_check_numerics_checks_the_gradient_too():
    _, fn = both(lambda x: tf.reduce_sum(tf.sqrt(tf.debugging.check_numerics(x, "mine"))), X)
    for gradient in (jax.grad(fn), jax.jit(jax.grad(fn))):
        assert_close(gradient(X), 0.5 / np.sqrt(X))
        assert_raises_when_compiled(gradient, X - 1, match="mine : The gradient had NaN")
