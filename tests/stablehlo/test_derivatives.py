"""Differentiating a module itself, where no VJP was saved beside it."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from tests.stablehlo.support import assert_same, normal, reimported
from tf2jax import errors

X = normal(4, 3)
X[0, 0] = 0


def pooling(x):
    return lax.reduce_window(jax.nn.relu(x), -jnp.inf, lax.max, (2, 2), (1, 1), "SAME").cumsum(0)


def picking(x):
    picked = jnp.take_along_axis(x, x.argmax(0)[None], 0) + jnp.sort(x, 0) + lax.top_k(x, 3)[0]
    return picked.at[jnp.array([1, 1])].add(x[:2]) * jax.nn.relu(x)


def loops(x):
    steps = lax.scan(lambda h, row: (jnp.tanh(h * row + x[1]), h), x[2], x, reverse=True)[1]
    return lax.fori_loop(0, 3, lambda i, y: lax.cond(i > 0, jnp.sin, jnp.exp, y), steps)


def qr(x):
    factors = *jnp.linalg.qr(x), *jnp.linalg.qr(x.T), jnp.linalg.qr(x, "r")
    return jnp.concatenate([y.ravel() for y in factors])


def spectra(x):
    square = x.T @ x + jnp.eye(3)
    values = jnp.linalg.eigvalsh(square) + jnp.linalg.svd(x, compute_uv=False)
    return jnp.linalg.solve(jnp.linalg.cholesky(square), values)


@pytest.mark.parametrize("function", [pooling, picking, loops, qr, spectra])
def test_both_modes_match_the_original(function):
    def derivatives(function):
        def loss(x):
            return jnp.sin(function(x)).sum()

        return jax.jit(lambda x: (jax.grad(loss)(x), jax.jvp(function, (x,), (x + 1,))))(X)

    assert_same(derivatives(reimported(function, X)), derivatives(function), 64)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "plain"])
def test_by_default_it_is_refused(derivative, wrap):
    imported = reimported(
        lambda x: x * lax.stop_gradient(x), 0.0, options={"raise_on_prevent_gradient": True}
    )
    with pytest.raises(errors.GradientError, match=r"no VJP.*raise_on_prevent_gradient=False"):
        wrap(derivative(imported))(2.0)
    assert wrap(derivative(lambda w: w * imported(3.0)))(2.0) == 9


def test_raw_reflectors_have_no_derivative_as_in_jax():
    imported = reimported(lambda x: jnp.linalg.qr(x, "raw")[0].sum(), X)
    with pytest.raises(NotImplementedError, match="geqrf"):
        jax.grad(imported)(X)


def test_relu_is_a_plain_maximum_if_it_is_not_to_be_inferred():
    imported = reimported(jax.nn.relu, 0.0, options={"infer_relu_from_jax2tf": False})
    assert jax.grad(imported)(0.0) == 0.5
