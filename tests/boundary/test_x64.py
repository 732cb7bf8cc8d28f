"""64-bit arithmetic inside a function with x64 off, against the same function with it on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.stablehlo.support import assert_same, reimported
from tf2jax._eval.edge import boundary

X, I = np.float32([0.1, 0.9, 0.7]), np.int32([3, 5])  # noqa: E741


def original(x, i):
    """In 32 bits, the offset would wipe out x and the product would overflow."""
    y = jnp.maximum(x.astype(np.float64) + 1e9, 1e9 + 0.15) - 1e9
    part = lax.dynamic_slice(y, (i[0].astype(np.int64) % 2,), (2,))
    part = lax.scan(lambda c, _: (jnp.maximum(c * c, 0.01), None), part, length=2)[0]
    part = lax.cond(y[0] > 0.2, jnp.sin, jax.nn.relu, part)
    hashed = jnp.argmax(y) + i.astype(np.int64) * (2**40 + 7) % 1000003
    picked = jnp.take(y, hashed % 3, mode="clip")
    return (jnp.max(y) * part.sum() + picked.prod()).astype(np.float32), hashed.astype(np.int32)


def at_the_edge(function):
    return lambda *args: boundary.call(
        lambda *xs: function(*map(jnp.asarray, xs)), *args, needs_x64=True
    )


def loss(f):
    return lambda x: f(x, I)[0]


def looped(f):
    return lambda x: lax.scan(lambda c, _: (c * 0.9, loss(f)(c)), x, length=2)[1].sum()


def branched(f):
    return lambda x: lax.cond(x[0] > 0, loss(f), jnp.sum, x)


def exported(f):
    (n,) = jax.export.symbolic_shape("n", constraints=["n >= 2"])
    return jax.export.export(jax.jit(f))(jax.ShapeDtypeStruct((n,), X.dtype), I).call(X, I)


TRANSFORMATIONS = {
    "plain": lambda f: f(X, I),
    "jit": lambda f: jax.jit(f)(X, I),
    "grad": lambda f: jax.grad(loss(f))(X),
    "jvp": lambda f: jax.jvp(loss(f), (X,), (X,)),
    "vmap": lambda f: jax.vmap(f)(X[None], I[None]),
    "grad(grad)": lambda f: jax.grad(lambda x: jax.grad(loss(f))(x).sum())(X),
    "grad(vmap)": lambda f: jax.grad(lambda x: jax.vmap(loss(f))(x).sum())(X[None]),
    "vmap(grad)": lambda f: jax.vmap(jax.grad(loss(f)))(X[None]),
    "jit(grad)": lambda f: jax.jit(jax.grad(loss(f)))(X),
    "grad(jit)": lambda f: jax.grad(jax.jit(loss(f)))(X),
    "vmap(jit)": lambda f: jax.vmap(jax.jit(f))(X[None], I[None]),
    "vmap(grad(jit))": lambda f: jax.vmap(jax.grad(jax.jit(loss(f))))(X[None]),
    "grad(scan)": lambda f: jax.grad(looped(f))(X),
    "vmap(grad(scan))": lambda f: jax.jit(jax.vmap(jax.grad(looped(f))))(X[None]),
    "grad(cond)": lambda f: jax.jit(jax.grad(branched(f)))(X),
    "vmap(grad(cond))": lambda f: jax.jit(jax.vmap(jax.grad(branched(f))))(X[None]),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(loss(f)))(X),
    "hessian": lambda f: jax.jit(jax.hessian(jax.jit(loss(f))))(X),
    "hessian(scan)": lambda f: jax.jit(jax.hessian(looped(f)))(X),
    "export": exported,
    "export(grad)": lambda f: exported(jax.grad(lambda x, i: f(x, i)[0])),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations(name):
    with jax.enable_x64(True):
        want = jax.device_get(TRANSFORMATIONS[name](lambda *xs: original(*map(jnp.asarray, xs))))
    assert_same(TRANSFORMATIONS[name](at_the_edge(original)), want)


@pytest.mark.parametrize("name", ["plain", "jit", "grad", "jit(grad)", "vmap(grad(jit))"])
def test_a_module_with_64_bit_types(name):
    with jax.enable_x64(True):
        imported, want = reimported(original, X, I), TRANSFORMATIONS[name](jax.jit(original))
    assert_same(TRANSFORMATIONS[name](imported), want)


def test_only_what_needs_64_bits_is_computed_in_them():
    def function(x, i):
        wide = i.astype(np.int64)
        return jnp.where(x > 0.5, jnp.sin(x), 0.0)[wide % 3], (wide * 2**40 % 7).astype(np.int32)

    equations = jax.make_jaxpr(at_the_edge(function))(X, I).eqns
    inside = [
        e
        for eqn in equations
        if eqn.primitive.name == "tf2jax_x64"
        for e in eqn.params["jaxpr"].eqns
    ]
    assert "mul" in {eqn.primitive.name for eqn in inside}
    assert not [eqn for eqn in inside if eqn.outvars[0].aval.dtype.kind == "f"]
