"""A sharded model with its saved gradient. test_sharding.py runs this in a process of its own."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from tests.stablehlo.on_eight_devices import MESH, PLACES
from tests.stablehlo.support import assert_same, normal
from tests.with_tf.round_trip.support import through_saved_model

X, W = normal(8, 4), normal(4, 6)


@jax.jit(in_shardings=(NamedSharding(MESH, P("x")), NamedSharding(MESH, P("y"))))
def loss(x, w):
    def product(x, w):
        return lax.psum(x @ w, "y")

    y = jax.shard_map(product, mesh=MESH, in_specs=(P("x", "y"), P("y")), out_specs=P("x"))(x, w)
    return lax.with_sharding_constraint(jnp.tanh(y), NamedSharding(MESH, P("y"))).sum()


@pytest.fixture(scope="module")
def imported():
    return through_saved_model(loss, X, W)


@pytest.mark.parametrize("place", PLACES)
def test_value_and_gradient(imported, place):
    want, (enter, is_used) = jax.value_and_grad(loss, (0, 1))(X, W), PLACES[place]
    with enter():
        step = jax.jit(jax.value_and_grad(imported, (0, 1)))
        assert ("all_reduce" in step.lower(X, W).as_text()) == is_used
        assert_same(step(X, W), want, 32)
        assert_same(imported(X, W), want[0], 32)


@pytest.mark.parametrize("place", PLACES)
def test_forward_mode(imported, place):
    def push(function):
        return jax.jit(lambda *args: jax.jvp(function, args, args)[1])(X, W)

    want = push(loss)
    with PLACES[place][0]():
        assert_same(push(imported), want, 256)
