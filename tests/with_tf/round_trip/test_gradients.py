"""What only the saved VJP knows, and what happens without one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.stablehlo.support import assert_same, normal
from tests.with_tf.round_trip.support import ROUTES, check, through_function, through_saved_model
from tf2jax import errors

X = np.float32([0, 1e-20, -1.5, 2, 0.5])
THROUGH = {"raise_on_prevent_gradient": False}


@jax.custom_jvp
def steep_sine(x):
    return jnp.sin(x)


steep_sine.defjvps(lambda tangent, _, x: 3 * tangent * x)


def hidden_in_the_module(x):
    kinks = jax.nn.relu(x) + abs(x) + jnp.clip(x, 0, 2) + jax.nn.gelu(x, approximate=False)
    steps = lax.scan(lambda h, y: (steep_sine(h) + y, h * y), x[2], x)[1]
    return (
        kinks,
        x * lax.stop_gradient(x),
        steps,
        lax.cond(x[3] > 0, steep_sine, jnp.cos, x),
        jnp.linalg.qr(jnp.outer(x, x[2:4]) + jnp.eye(5, 2)),
    )


@pytest.mark.parametrize("route", ROUTES)
def test_custom_derivatives_and_kinks_survive_in_both_modes(route):
    check(hidden_in_the_module, X, route=route, transformations=["grad", "jvp"], roundings=32)


def test_a_custom_vjp_survives_outside_jit():
    clipped = jax.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.clip(gradient, -1, 1),))
    imported = through_saved_model(lambda x: clipped(x) ** 2, X)
    assert_same(jax.grad(lambda x: imported(x).sum())(X), np.clip(2 * X, -1, 1))


def test_complex_gradients_keep_jaxs_convention():
    z = normal(3, dtype=np.complex64)
    check(lambda z, x: (jnp.sin(z) * x[:3], abs(z)), z, X, transformations=["grad", "jvp"])


@pytest.mark.parametrize("route", ROUTES)
def test_an_export_without_a_gradient_is_differentiated_only_on_request(route):
    def function(x):
        return (jax.nn.relu(x) + x * lax.stop_gradient(x)).sum()

    with pytest.raises(errors.GradientError, match="raise_on_prevent_gradient=False"):
        jax.grad(route(function, X, with_gradient=False))(X)
    imported = route(function, X, with_gradient=False, options=THROUGH)
    # The module has no trace of `stop_gradient`.
    assert_same(jax.grad(imported)(X), (X > 0) + 2 * X)


@pytest.mark.parametrize("route", ROUTES)
def test_a_loop_of_unknown_length_has_a_forward_derivative_only_on_request(route):
    def function(x):
        return lax.while_loop(lambda y: y < 50, lambda y: y * x, x)

    x = np.float32(3)
    # TensorFlow would fail to save the gradient.
    saving = {"saves_gradients": False} if route is through_saved_model else {}
    with pytest.raises(errors.GradientError, match=r"no VJP.*raise_on_prevent_gradient=False"):
        jax.jvp(route(function, x, **saving), (x,), (x,))
    imported = route(function, x, options=THROUGH, **saving)
    assert_same(jax.jvp(imported, (x,), (x,)), jax.jvp(function, (x,), (x,)))
    with pytest.raises(errors.GradientError, match=r"Reverse-mode differentiation|was not saved"):
        jax.grad(imported)(x)


def solve(b):
    return jax.scipy.sparse.linalg.cg(lambda x: x * (2 + X), b)[0]


def test_forward_mode_through_a_live_iterative_solver():
    assert_same(jax.jvp(through_function(solve, X), (X,), (X,))[1], solve(X), 32)


@pytest.mark.parametrize("options", [{}, {"max_loop_iterations": 60}], ids=str)
def test_forward_mode_through_a_saved_iterative_solver_says_what_to_do(options):
    # Its VJP takes no step for a cotangent of zero, so the transpose there would be zero.
    with pytest.raises(errors.GradientError, match=r"not seen to be linear.*reverse mode"):
        jax.jvp(through_saved_model(solve, X, options=options), (X,), (X,))


@pytest.mark.parametrize("route", ROUTES)
def test_the_saved_vjp_is_ignored_on_request(route):
    imported = route(steep_sine, X, options={"convert_custom_gradient": False})
    assert_same(jax.jvp(imported, (X,), (X,))[1], jnp.cos(X) * X)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "change",
    [jnp.square, jnp.sign, jnp.round, lambda g: g.astype(int) * 1.0, lambda g: jnp.clip(g, -1, 1)],
    ids=["square", "sign", "round", "truncate", "clip"],
)
def test_a_vjp_that_is_not_linear_has_no_forward_mode_as_in_jax(route, change):
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, gradient: (change(gradient),))
    with pytest.raises(errors.GradientError, match="not seen to be linear"):
        jax.jvp(route(identity, X), (X,), (X,))


@pytest.mark.parametrize("exporting", [{}, {"polymorphic_shapes": [None, "b, 4"]}], ids=str)
def test_the_backward_pass_does_not_repeat_the_forward_pass(exporting):
    def function(w, x):
        keep = jax.random.bernoulli(jax.random.key(x.argmax()), shape=x.shape)
        return jnp.tanh(jax.nn.standardize(jax.nn.relu(x * keep @ w)) @ w).sum()

    def products(function):
        return (
            jax.jit(jax.value_and_grad(function, (0, 1)))
            .lower(*args)
            .as_text()
            .count("dot_general")
        )

    args = normal(4, 4), normal(3, 4)
    assert products(through_saved_model(function, *args, **exporting)) == products(function) == 6
