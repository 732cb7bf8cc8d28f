"""Sharding constraints, `shard_map`, and the collectives inside it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, Value, op
from tf2jax._graph.ir import Function
from tf2jax._stablehlo.records import Type
from tf2jax._stablehlo.rewriting.shardings import CONSTRAIN, PER_DEVICE
from tf2jax._stablehlo.rules.regions import computation, promoted
from tf2jax._stablehlo.semantics import terms
from tf2jax._stablehlo.semantics.terms import Computation
from tf2jax._stablehlo.sharding import tilings
from tf2jax._stablehlo.sharding.devices import Devices, Groups, per_device
from tf2jax._stablehlo.sharding.tilings import Tiling
from tf2jax._values.tensors import is_host, to_device
from tf2jax.errors import InvalidArgumentError

_NATIVE_REDUCTIONS = {lax.add: lax.psum, lax.max: lax.pmax, lax.min: lax.pmin}
# With one replica, each way of numbering devices gives the same numbers.
_CHANNEL = ["channel_handle", "use_global_device_ids"]


def _devices(ctx: Context) -> Devices:
    return ctx.scope.get(Devices) or Devices()


@op(CONSTRAIN)
def constrain(ctx: Context, x: Value, *, tiling: Tiling | None) -> Any:
    is_free = isinstance(x, jax.Array) and Devices not in ctx.scope
    return tilings.constrain(x, tiling) if is_free else x


@op(PER_DEVICE)
def shard_map(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    body: Function,
    inputs: tuple[Tiling, ...],
    outputs: tuple[Tiling, ...],
    members: np.ndarray,
) -> list[Array]:
    # Symbolic dimensions and the platform's index come in as operands, and must stay on the host.
    split = {
        position: tiling
        for position, (x, tiling) in enumerate(zip(operands, inputs, strict=True))
        if tiling.positions.any() or not is_host(x)
    }
    for position, tiling in split.items():
        shape = operands[position].shape
        if any(size % count != 0 for size, count in zip(shape, tiling.counts, strict=True)):
            raise InvalidArgumentError(f"The shape {shape} cannot be split into {tiling.counts}.")

    def run(devices: Devices, shards: Sequence[Array]) -> list[Array]:
        inner = dataclasses.replace(ctx, scope=ctx.scope | {Devices: devices}, makes_checks=False)
        args = dict(enumerate(operands)) | dict(zip(split, shards, strict=True))
        return [to_device(x) for x in inner.layered().call(body, [*args.values(), *captured])]

    arrays = [to_device(operands[position]) for position in split]
    return per_device(run, arrays, [*split.values()], outputs, members, ctx.scope.get(Devices))


@op("stablehlo.partition_id")
def partition_id(ctx: Context) -> Any:
    return _devices(ctx).index().astype(np.uint32)


@op("stablehlo.replica_id")
def replica_id() -> int:
    return 0


def _all_reduce(x: Array, groups: Groups, combine: Computation) -> Array:
    native = _NATIVE_REDUCTIONS.get(terms.monoid(combine, x.dtype))  # type: ignore[arg-type]
    if native and (names := groups.mesh_axes()):
        return native(x, names)
    pairwise = jnp.vectorize(lambda a, b: combine(a, b)[0])
    return groups.combined(x, lambda members: functools.reduce(pairwise, members))


@op("stablehlo.all_reduce", ignore=_CHANNEL)
def all_reduce(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function],
    replica_groups: np.ndarray,
    result_types: tuple[Type, ...],
) -> list[Array]:
    groups, combine = Groups.of(_devices(ctx), replica_groups), computation(ctx, *regions, captured)
    return [_all_reduce(x, groups, combine) for x in promoted(operands, result_types)]


@op("stablehlo.cross-replica-sum")
def cross_replica_sum(ctx: Context, x: Array, *, replica_groups: np.ndarray) -> Array:
    return _all_reduce(x, Groups.of(_devices(ctx), replica_groups), lambda a, b: [a + b])


def _own_part(x: Array, axis: int, groups: Groups) -> Array:
    size = x.shape[axis] // groups.size
    return lax.dynamic_slice_in_dim(x, groups.position() * size, size, axis)


@op("stablehlo.reduce_scatter", ignore=_CHANNEL)
def reduce_scatter(
    ctx: Context,
    operands: list[Value],
    captured: list[Value],
    *,
    regions: tuple[Function],
    scatter_dimension: int,
    replica_groups: np.ndarray,
    result_types: tuple[Type, ...],
) -> Array:
    groups, combine = Groups.of(_devices(ctx), replica_groups), computation(ctx, *regions, captured)
    (x,) = promoted(operands, result_types)
    if (names := groups.mesh_axes()) and terms.monoid(combine, x.dtype) is lax.add:
        return lax.psum_scatter(x, names, scatter_dimension=scatter_dimension, tiled=True)
    return _own_part(_all_reduce(x, groups, combine), scatter_dimension, groups)


@op("stablehlo.all_gather", ignore=_CHANNEL)
def all_gather(
    ctx: Context, *arrays: Array, all_gather_dim: int, replica_groups: np.ndarray
) -> list[Array]:
    groups = Groups.of(_devices(ctx), replica_groups)
    return [groups.combined(x, lambda xs: jnp.concatenate(xs, all_gather_dim)) for x in arrays]


@op("stablehlo.all_to_all", ignore=[*_CHANNEL, "split_count"])
def all_to_all(
    ctx: Context,
    *arrays: Array,
    split_dimension: int,
    concat_dimension: int,
    replica_groups: np.ndarray,
) -> list[Array]:
    groups = Groups.of(_devices(ctx), replica_groups)
    if names := groups.mesh_axes():
        axes = split_dimension, concat_dimension
        return [lax.all_to_all(x, names, *axes, tiled=True) for x in arrays]
    offered = (groups.combined(x, lambda xs: xs) for x in arrays)
    parts = (_own_part(xs, split_dimension + 1, groups) for xs in offered)
    return [jnp.concatenate(xs, concat_dimension) for xs in parts]


def _sent(devices: Devices, x: Array, pairs: Sequence[Sequence[int]]) -> Array:
    """What this device gets from its source, or zeros if it has none."""
    sources = np.full(devices.count, -1)
    for source, target in pairs:
        sources[target] = source
    if sources.max() >= devices.count:
        raise InvalidArgumentError(f"There is no device {sources.max()} among {devices.count}.")
    own = devices.lookup(sources)
    return jnp.where(own < 0, jnp.zeros_like(x), devices.everyones(x)[own])


@op("stablehlo.collective_permute", ignore=_CHANNEL)
def permute(ctx: Context, x: Array, *, source_target_pairs: np.ndarray) -> Array:
    devices, pairs = _devices(ctx), list(map(tuple, source_target_pairs.tolist()))
    return lax.ppermute(x, devices.axis_names, pairs) if devices.mesh else _sent(devices, x, pairs)


@op("stablehlo.collective_broadcast", ignore=_CHANNEL)
def broadcast(ctx: Context, x: Array, *, replica_groups: np.ndarray) -> Array:
    pairs = [(group[0], member) for group in replica_groups.tolist() for member in group]
    return _sent(_devices(ctx), x, pairs)
