"""Shardings and collectives. A converted function is one replica, and sees whole arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._eval.registry import Array, Forwarded, Static, Value, op
from tf2jax._graph.ir import Shape
from tf2jax._ops.arrays.arguments import as_axis, expect
from tf2jax._ops.xla import messages
from tf2jax._stablehlo.sharding import tilings
from tf2jax._values.tensors import is_host, to_device
from tf2jax.errors import UnsupportedError

_ONE_REPLICA = "Only in groups of one replica."
_WHOLE = "Only with a sharding that does not split the tensor."


def _check_alone(group_size: int) -> None:
    if group_size != 1:
        raise UnsupportedError(
            f"This op combines {group_size} replicas, and a converted function is only one. Export"
            " the model without its distribution strategy, and shard the JAX function instead."
        )


def _check_groups(groups: np.ndarray) -> None:
    expect(groups.ndim == 2, f"The group assignment must be a matrix, not of shape {groups.shape}.")
    _check_alone(groups.shape[1])


@op("XlaReplicaId", limits="A converted function is replica 0.")
def replica_id() -> int:
    return 0


@op("XlaAllReduce", ignore=["reduce_op", "mode"], limits=_ONE_REPLICA)
def all_reduce(x: Value, groups: Static) -> Any:
    _check_groups(groups)
    return x


@op("XlaReduceScatter", ignore=["reduce_op"], limits=_ONE_REPLICA)
def reduce_scatter(x: Array, groups: Static, axis: Static) -> Array:
    _check_groups(groups)
    as_axis(axis, x.ndim)
    return x


@op(
    "CollectiveReduceV2",
    ignore=[
        *("merge_op", "final_op", "communication_hint", "timeout_seconds"),
        *("is_stateless", "max_subdivs_per_device"),
    ],
    limits=_ONE_REPLICA,
)
def collective_reduce(
    x: Value, group_size: Static, group_key: Value, instance_key: Value, tokens: list[Forwarded]
) -> Any:
    _check_alone(group_size.item())
    return x


@op("CollectiveAssignGroupV2")
def assign_group(groups: Static, device: Static, base_key: Static) -> tuple[int, int]:
    expect(groups.ndim == 2, f"The group assignment must be a matrix, not of shape {groups.shape}.")
    rows = np.flatnonzero((groups == device.item()).any(1))
    expect(rows.size, f"The device {device} is in none of the groups.")
    key = base_key.item() + int(rows[0])
    expect(key != 0, "The group key 0 is reserved.")
    return groups.shape[1], key


@op("XlaSharding", limits="It takes effect only under a matching mesh.")
def shard(x: Value, *, sharding: bytes, unspecified_dims: tuple[int, ...]) -> Any:
    if is_host(x) or not hasattr(x, "ndim"):
        return x
    return tilings.constrain(to_device(x), messages.tiling(sharding, x.ndim, unspecified_dims))


@op("XlaSpmdFullToShardShape", ignore=["dim", "unspecified_dims"], limits=_WHOLE)
def full_to_shard(x: Array, *, manual_sharding: bytes) -> Array:
    if not messages.is_whole(manual_sharding):
        tiling = messages.tiling(manual_sharding, x.ndim, ())
        if tiling is None or max(tiling.counts, default=1) > 1:
            raise UnsupportedError(
                "A TensorFlow graph that works on shards by hand cannot be converted. Export the"
                " model without manual sharding, or from `jax.shard_map` with a current jax2tf."
            )
    return x


@op("XlaSpmdShardToFullShape", ignore=["dim", "unspecified_dims"], limits=_WHOLE)
def shard_to_full(x: Array, *, manual_sharding: bytes, full_shape: Shape) -> Array:
    full = full_to_shard(x, manual_sharding=manual_sharding)
    expect(full.shape == full_shape, f"The shape {x.shape} is not the full shape {full_shape}.")
    return full
