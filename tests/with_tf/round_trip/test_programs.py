"""Small programs, through TensorFlow and back."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf

import tf2jax
from tests.stablehlo.support import assert_same, normal
from tests.with_tf.round_trip import networks
from tests.with_tf.round_trip.support import ROUTES, check, through_function, through_saved_model

X, W = normal(3, 4), normal(4, 4)


def test_mixed_dtypes():
    def function(x, half, small, flag, unused):
        promoted = x + small, half * small, half + x, flag * 2.5, small // 2, flag ^ (small > 0)
        return promoted, jnp.concatenate([x, half, small, flag]), jnp.where(flag, half, small)

    check(function, X, X.astype(jnp.bfloat16), np.int8(9 * X), X > 0, X)


def test_indexing():
    def function(x, rows, mask):
        gathered = x[rows], x[rows[0], None, ::-2], x[..., rows, rows], mask[rows], x[X > 0]
        changed = x.at[rows].add(1.5), x.at[1, rows[0]].set(x[0, 0]), mask.at[rows].max(True)
        return gathered, changed, jnp.take(x, rows + 2, 0, mode="fill"), x[:1].squeeze()

    check(function, X, np.int32([[2, -1], [0, 2]]), X > 0)


def test_control_flow_with_captures_under_nested_vmap():
    def function(x, w):
        def step(h, row):
            branches = [lambda h: h @ w, lambda h: h * row + W[0], jax.jit(jax.jit(jnp.sin))]
            h = lax.switch(row.argmax() % 3, branches, h)
            return lax.cond(h.sum() > 0, jnp.tanh, lambda h: h - w[0], h), h

        size = lax.stop_gradient(abs(x).sum())
        return lax.scan(step, x[0], x), lax.while_loop(lambda n: n < 99, lambda n: n * size, 1.0)

    imported, xs = through_function(function, X, W), normal(2, 3, *X.shape)

    def nested(function):
        gradient = jax.grad(lambda x, w: function(x, w)[0][1].sum(), (0, 1))
        both = jax.vmap(lambda x: (function(x, W), gradient(x, W)))
        return jax.jit(jax.vmap(both))(xs)

    assert_same(nested(imported), nested(function), 32)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_random_keys_bit_for_bit(impl):
    def function(data):
        keys = jax.random.split(jax.random.wrap_key_data(data, impl=impl), 3)
        folded = jax.random.fold_in(keys[2], np.uint32(2**32 - 1))
        return (
            jax.random.key_data(keys),
            jax.random.bits(folded, (5,)),
            jax.random.normal(keys[0], (2, 3)),
        )

    keys = np.tile(
        np.uint32([[0, 0], [0, 2**32 - 1], [2**32 - 1, 0], [2**32 - 1] * 2]), 1 + (impl == "rbg")
    )
    imported, original = through_function(function, keys[0]), jax.jit(function)
    for key in keys:
        assert_same(imported(key), original(key), roundings=0)


@pytest.mark.parametrize("route", ROUTES)
def test_polymorphic_shapes_for_several_platforms(route):
    def function(x):
        return jax.nn.relu(x - x.mean(0)).reshape(-1)[1:], jnp.arange(x.shape[0])

    exporting = {"polymorphic_shapes": ["b, n"], "native_serialization_platforms": ["tpu", "cuda"]}
    imported = route(function, X, **exporting)
    gradients = [
        jax.jit(jax.grad(lambda x, f=f: (f(x)[0] ** 2).sum())) for f in (imported, function)
    ]
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 2*half"), np.float32)
    x = normal(5, 2)
    assert_same(imported(x), function(x))
    assert_same(jax.export.export(gradients[0])(spec).call(x), gradients[1](x))


def test_variables_become_params(tmp_path):
    module = tf.Module()
    module.w = tf.Variable(W, name="w")
    converted = jax2tf.convert(lambda w, x: jnp.tanh(x @ w).sum())
    module.call = tf.function(
        lambda x: converted(module.w, x), [tf.TensorSpec(X.shape)], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path))
    want = jax.grad(lambda w: jnp.tanh(X @ w).sum())(2 * W)
    for fn, params in (tf2jax.load(tmp_path, function="call"), tf2jax.convert(module.call, X)):
        assert_same(params, {"w": W})
        assert_same(jax.grad(lambda params, fn=fn: fn(params, X)[0])({"w": 2 * W}), {"w": want})


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("ordered", [False, True])
def test_tensorflow_functions_inside_a_module(route, ordered):
    def in_tf(x):
        tf.debugging.assert_greater(tf.reduce_max(x), 0.0, message="all negative")
        return tf.sin(x) @ W

    def function(x):
        spec = jax.ShapeDtypeStruct(x.shape, x.dtype)
        call = jax2tf.call_tf(in_tf, call_tf_graph=True, ordered=ordered, output_shape_dtype=spec)
        return lax.fori_loop(0, 2, lambda _, y: call(y) + 9, x)

    options = {"raise_on_prevent_gradient": False}
    imported = route(function, X, with_gradient=False, options=options)

    def want(x):
        return jnp.sin(jnp.sin(x) @ W + 9) @ W + 9

    assert_same(jax.jit(imported)(X), want(X))
    assert_same(*(jax.grad(lambda x, f=f: f(x).sum())(X) for f in (imported, want)), 32)
    with pytest.raises(tf2jax.errors.InvalidArgumentError, match="all negative"):
        imported(-abs(X))


@pytest.mark.slow
def test_resnet50():
    model, variables, images = networks.resnet50(batch=2, size=32, width=4)
    check(model, variables, images, route=through_saved_model, transformations=["grad"])


def test_a_tensorflow_function_goes_to_jax_and_back():
    kernel, steps = tf.Variable(W, name="kernel"), tf.Variable(0, name="steps", trainable=False)

    @tf.function
    def layer(x):
        steps.assign_add(1)
        return tf.nn.softmax(tf.nn.relu(x @ kernel))

    fn, params = tf2jax.convert(layer, tf.TensorSpec([None, 4]))
    variables = {key: tf.Variable(value) for key, value in params.items()}
    converted = jax2tf.convert(fn, polymorphic_shapes=[None, "b, 4"])
    back = tf.function(
        lambda x: converted(variables, x), [tf.TensorSpec([None, 4])], autograph=False
    )
    with tf.GradientTape(persistent=True) as tape:
        (got, after), want = back(X), layer(X)
        losses = [tf.reduce_sum(y * X) for y in (got, want)]
    gradients = [
        tape.gradient(*pair) for pair in zip(losses, [variables["kernel"], kernel], strict=True)
    ]
    assert_same([got.numpy(), gradients[0].numpy()], [want.numpy(), gradients[1].numpy()], 32)
    assert after["steps"] == steps == 1
