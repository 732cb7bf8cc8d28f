"""A check that fails on one of several devices. `test_checks.py` runs these in another process."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from tests.boundary.graphs import INT, LONG, TABLE, lookup
from tests.compiled import assert_raises_when_compiled

GOOD = np.arange(16, dtype=np.int32) % 3
BAD = np.where(np.arange(16) == 11, 5, GOOD)


def assert_checked(function, mesh, want):
    def run(indices):
        return function(TABLE, jax.device_put(indices, NamedSharding(mesh, P("rows"))))

    assert_raises_when_compiled(run, BAD, match="'pick'")
    np.testing.assert_allclose(run(GOOD), want)


@pytest.mark.parametrize("index", [INT, LONG], ids=str)
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch(kind, index):
    mesh, fn = jax.make_mesh((8,), ("rows",), (kind,)), lookup(index=index)
    with jax.set_mesh(mesh):
        assert_checked(jax.jit(fn), mesh, TABLE[GOOD])
        assert_checked(jax.jit(jax.grad(lambda x, i: fn(x, i).sum())), mesh, np.bincount(GOOD))


@pytest.mark.parametrize("check_vma", [True, False])
def test_under_shard_map_no_device_is_left_waiting(check_vma):
    mesh, fn = jax.make_mesh((8,), ("rows",), (AxisType.Auto,)), lookup(index=LONG)
    total = jax.shard_map(
        lambda x, i: lax.psum(fn(x, i).sum(), "rows"),
        mesh=mesh,
        in_specs=(P(), P("rows")),
        out_specs=P(),
        check_vma=check_vma,
    )
    assert_checked(jax.jit(total), mesh, TABLE[GOOD].sum())
    assert_checked(jax.jit(jax.grad(total)), mesh, np.bincount(GOOD))


def test_devices_that_take_different_branches_do_not_wait_for_each_other():
    mesh, fn = jax.make_mesh((8,), ("rows",), (AxisType.Auto,)), lookup()

    def some(x, i):
        return lax.cond(i[0] > 0, lambda: fn(x, i), lambda: i * np.float32(0))

    mapped = jax.shard_map(some, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P("rows"))
    want = np.where(np.repeat(GOOD[::2], 2) > 0, TABLE[GOOD], 0)
    np.testing.assert_array_equal(jax.jit(mapped)(TABLE, GOOD), want)
