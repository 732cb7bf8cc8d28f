"""A derivative of a saved VJP is the original's, or it is refused."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf

import tf2jax
from tests.stablehlo.support import assert_same
from tests.with_tf.round_trip.support import through_function, through_saved_model
from tests.with_tf.round_trip.test_gradients import THROUGH, X, steep_sine
from tf2jax.errors import GradientError

REFUSAL = "only the first derivative.*raise_on_prevent_gradient=False"
each_order = pytest.mark.parametrize(
    ("outer", "inner"),
    list(itertools.product([jax.jacrev, jax.jacfwd], repeat=2)),
    ids=lambda mode: mode.__name__,
)
each_way = pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "plain"])


def hidden(x):
    # The last term has the value and the gradient of zero, and yet a second derivative.
    return (x * x * lax.stop_gradient(x) + steep_sine(x) + (x - lax.stop_gradient(x)) ** 2).sum()


def save(function, folder):
    module = tf.Module()
    module.call = tf.function(function, [tf.TensorSpec(X.shape)], autograph=False)
    tf.saved_model.save(module, str(folder))


@each_way
@each_order
def test_a_live_function_has_the_originals(outer, inner, wrap):
    def second(f):
        return wrap(outer(inner(lambda x: jnp.sin(f(x)))))(X)

    assert_same(second(through_function(hidden, X)), second(hidden), 32)


@pytest.mark.slow
@each_order
@pytest.mark.parametrize(
    ("route", "how"),
    [
        (through_function, {}),
        (through_function, {"polymorphic_shapes": ["b"]}),
        (through_saved_model, {"options": THROUGH}),
    ],
    ids=["live", "polymorphic", "saved, on request"],
)
def test_through_a_loop(route, how, outer, inner):
    def function(x):
        return lax.scan(lambda h, y: (jnp.tanh(h * y + 1), h), x.sum(), x)[1] @ jax.nn.relu(x)

    got, want = (jax.jit(outer(inner(f)))(X) for f in (route(function, X, **how), function))
    assert_same(got, want, 32)


def test_a_saved_model_has_the_derivative_of_its_ops_on_request():
    imported = through_saved_model(lambda x: x * x * lax.stop_gradient(x), X[3], options=THROUGH)
    assert jax.grad(jax.grad(imported))(X[3]) == 8


def repeated(f, x, w, in_scan):
    def step(h, _):
        return jnp.sin(w * f(h)) + h, None

    return (lax.scan(step, x, length=2)[0] if in_scan else step(*step(x, None))[0]).sum()


@pytest.mark.parametrize("outer", [jax.jacrev, jax.jacfwd], ids=lambda mode: mode.__name__)
def test_inside_a_scan(outer):
    def second(f, in_scan):
        return jax.jit(outer(jax.grad(lambda x: repeated(f, x, 0.1, in_scan))))(X)

    # JAX 0.10 is itself wrong for the original in a scan.
    assert_same(second(through_function(hidden, X), True), second(hidden, False), 256)


def test_inside_a_scan_whose_first_derivative_does_not_reach_the_module():
    def second(f):
        def loss(w, xs):
            return lax.scan(lambda total, x: (total + jnp.sin(w * f(x)), None), 0.0, xs)[0]

        return jax.jit(jax.grad(jax.grad(loss), 1))(0.1, np.stack([X, -X]))

    xs = np.stack([X, -X])
    want = jax.grad(jax.grad(lambda w, xs: jnp.sin(w * jax.vmap(hidden)(xs)).sum()), 1)(0.1, xs)
    assert_same(second(through_saved_model(hidden, X)), want, 32)
    with pytest.raises(GradientError):
        second(through_saved_model(hidden, X, with_gradient=False))


def test_a_third_derivative():
    def function(x):
        return x**4 * lax.stop_gradient(x)

    x = np.float32(2)
    assert jax.grad(jax.grad(jax.grad(through_function(function, x))))(x) == 96


def test_the_next_order_is_traced_in_the_mode_of_the_conversion():
    x = np.float32(2)
    imported = through_function(lambda x: x**3 * jnp.ones(()), x)
    with jax.enable_x64(True):
        assert jax.grad(jax.grad(imported))(x) == 12


@each_way
@each_order
def test_a_saved_model_refuses(outer, inner, wrap):
    with pytest.raises(GradientError, match=REFUSAL):
        wrap(outer(inner(through_saved_model(hidden, X))))(X)


def test_a_pickled_function_refuses():
    converted = tf2jax.convert(tf.function(jax2tf.convert(hidden), autograph=False), X)
    fn, params = pickle.loads(pickle.dumps(converted))
    assert_same(jax.jacfwd(lambda x: fn(params, x)[0])(X), jax.grad(hidden)(X))
    with pytest.raises(GradientError, match=REFUSAL):
        jax.hessian(lambda x: fn(params, x)[0])(X)


def test_a_model_that_tensorflow_loaded_refuses(tmp_path):
    save(jax2tf.convert(hidden), tmp_path)
    imported = tf2jax.convert_functional(tf.saved_model.load(str(tmp_path)).call, X)
    assert_same(jax.grad(imported)(X), jax.grad(hidden)(X))
    with pytest.raises(GradientError, match=REFUSAL):
        jax.hessian(imported)(X)


def test_a_gradient_inside_a_custom_gradient_refuses():
    traced = tf.function(tf.recompute_grad(jax2tf.convert(hidden)), autograph=False)
    imported = tf2jax.convert_functional(traced, X)
    assert_same(jax.grad(imported)(X), jax.grad(hidden)(X))
    with pytest.raises(GradientError, match="no VJP"):
        jax.grad(lambda x: jax.grad(imported)(x).sum())(X)


def test_a_cut_before_the_vjp_refuses(tmp_path):
    save(jax2tf.convert(hidden), tmp_path)
    fn, params = tf2jax.load(tmp_path, function="call", outputs="XlaCallModule")
    with pytest.raises(GradientError, match="no VJP"):
        jax.grad(lambda x: fn(params, x)[0]["XlaCallModule"])(X)


@each_order
def test_a_saved_model_gives_those_that_need_only_its_vjp(outer, inner):
    def second(f):
        def penalty(w):
            return (inner(lambda x: jnp.sin(w * f(x)))(X) ** 2).sum()

        return jax.jit(outer(penalty))(np.float32(0.5))

    assert_same(second(through_saved_model(hidden, X)), second(hidden), 32)


@each_order
def test_a_saved_model_gives_those_of_a_linear_layer(outer, inner):
    def function(w, x):
        return jnp.tanh(w) * x

    def second(f):
        return jax.jit(outer(inner(lambda x: jnp.sin(f(X, x)).sum())))(X)

    assert_same(second(through_saved_model(function, X, X)), second(function), 32)


def test_a_saved_jvp_is_differentiated_in_its_tangent():
    imported = through_saved_model(hidden, X)
    assert_same(jax.grad(lambda t: jax.jvp(imported, (X,), (t,))[1])(X), jax.grad(hidden)(X))


def test_a_gradient_that_the_model_itself_takes_has_its_vjp_saved(tmp_path):
    def force(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            energy = jax2tf.convert(hidden)(x)
        return tape.gradient(energy, x)

    save(force, tmp_path)
    fn, params = tf2jax.load(tmp_path, function="call")
    for mode in (jax.jacrev, jax.jacfwd):
        assert_same(mode(lambda x: fn(params, x)[0])(X), jax.hessian(hidden)(X))


@each_order
def test_a_module_with_float64_steps(outer, inner):
    def function(x):
        return hidden(jnp.sin(x.astype(np.float64))).astype(np.float32)

    with jax.enable_x64(True):
        live, saved = through_function(function, X), through_saved_model(function, X)
        want, slope = outer(inner(function))(X), jax.grad(function)(X)
    assert_same(jax.jit(outer(inner(live)))(X), want, 32)
    assert_same(jax.jit(inner(saved))(X), slope, 32)
    with pytest.raises(GradientError):
        jax.jit(outer(inner(saved)))(X)
