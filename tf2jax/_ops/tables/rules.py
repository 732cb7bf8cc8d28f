"""The ops that make, fill and read lookup tables."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval import host_calls
from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.host_interpreter import in_numpy
from tf2jax._eval.padded_calls import PaddedCall, takes_padded
from tf2jax._eval.registry import Forwarded, Static, Value, op
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._graph.ir import Shape, Table
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.tables import search
from tf2jax._values.checks import require
from tf2jax._values.resources import Resource
from tf2jax._values.tables import TableHandle, frozen
from tf2jax._values.tensors import known, to_device, to_static
from tf2jax.errors import InvalidArgumentError, UnsupportedError

# Decoding turns these into the attribute `table`. Only an anonymous table is new at each run.
_SHARING = ["container", "shared_name", "use_node_name_sharing"]
_SIZING = ["initial_num_buckets", "max_load_factor"]
_ON_HOST = "It runs on the host, so under `jit` its inputs and the table must be known."


def _handle(
    ctx: Context, table: Table | None, dtypes: tuple[np.dtype, np.dtype], value_shape: Shape
) -> TableHandle:
    if table is not None:
        handle = as_table(bind_capture(ctx, table))
        is_alike = (handle.keys.dtype, handle.values.dtype) == dtypes
        expect(is_alike, f"Another node makes {handle!r} with other dtypes.")
        return handle
    shape: Any = (0, *(value_shape or ()))
    empty = {"keys": np.zeros(0, dtypes[0]), "values": np.zeros(shape, dtypes[1])}
    parts = {
        name: Resource(ctx.node.name, x.dtype, depth=ctx.state.depth, initial=frozen(x))
        for name, x in empty.items()
    }
    is_static = "Mutable" not in ctx.node.op
    return as_table(ctx.new_resource(kind=TableHandle, children=parts, is_static=is_static))


@op("HashTable", "HashTableV2", "MutableHashTable", "MutableHashTableV2", ignore=_SHARING)
@op("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", ignore=_SHARING)
@op("AnonymousHashTable", "AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors")
def hash_table(
    ctx: Context, *,
    key_dtype: np.dtype, value_dtype: np.dtype, value_shape: Shape = (), table: Table | None = None,
) -> Resource:  # fmt: skip
    return _handle(ctx, table, (key_dtype, value_dtype), value_shape)


@op(
    "MutableDenseHashTableV2",
    "AnonymousMutableDenseHashTable",
    ignore=[*_SHARING, *_SIZING],
    limits="Keys are scalars. It cannot be exported.",
)
def dense_table(
    ctx: Context, *reserved: Static,
    key_dtype: np.dtype, value_dtype: np.dtype, value_shape: Shape, table: Table | None = None,
) -> Resource:  # fmt: skip
    if any(key.shape != () for key in reserved):
        raise UnsupportedError("A table whose keys are vectors is not supported.")
    keys = tuple(key.item() for key in reserved)
    expect(len(set(keys)) == len(keys), "The empty and the deleted key must differ.")
    handle = _handle(ctx, table, (key_dtype, value_dtype), value_shape)
    handle.reserved = keys
    return handle


def as_table(handle: Any) -> TableHandle:
    if not isinstance(handle, TableHandle):
        raise InvalidArgumentError(f"A lookup table is needed here, not {handle!r}.")
    return handle


def is_filled(ctx: Context, table: TableHandle) -> bool:
    return not table.is_static or ctx.read(table.keys).shape[0] > 0


def _readable(ctx: Context, handle: Any) -> TableHandle:
    table = as_table(handle)
    expect(is_filled(ctx, table), f"Nothing has filled {table!r}.")
    return table


def _contents(ctx: Context, table: TableHandle) -> list[np.ndarray]:
    parts = (table.keys, table.values)
    return [to_static(ctx.read(part), "table").astype(part.dtype, copy=False) for part in parts]


def contents_of(ctx: Context, handle: Any) -> list[np.ndarray]:
    """The keys and the values, for an op that searches a table on the host."""
    return _contents(ctx, _readable(ctx, handle))


def _check_keys(table: TableHandle, keys: Any) -> None:
    expect(
        (keys.dtype == STRING) == (table.keys.dtype == STRING),
        f"The table's keys are {dtype_name(np.dtype(table.keys.dtype))}, and these are not.",
    )
    elements = known(keys)
    for key in table.reserved if not isinstance(keys, host_calls.Pending) else ():
        is_free = (to_device(keys) if elements is None else elements) != np.array(key, keys.dtype)
        require(is_free, "The empty and the deleted key cannot be used.")


def _entries(ctx: Context, table: TableHandle, keys: np.ndarray, values: np.ndarray) -> list[Any]:
    shape = ctx.read(table.values).shape[1:]
    expect(
        values.shape == keys.shape + shape, f"{values.shape} values do not fit {keys.shape} keys."
    )
    return [keys.ravel(), values.reshape(keys.size, *shape)]


def _store(ctx: Context, table: TableHandle, keys: np.ndarray, values: np.ndarray) -> None:
    """Of equal keys, the last one stays."""
    rows = list({key: row for row, key in enumerate(keys.tolist())}.values())
    for part, array in ((table.keys, keys), (table.values, values)):
        ctx.write(part, frozen(array[rows].astype(part.dtype)))


@op("LookupTableImport", "LookupTableImportV2", limits=_ON_HOST)
@op("InitializeTable", "InitializeTableV2", limits=_ON_HOST)
def fill(ctx: Context, handle: Forwarded, keys: Static, values: Static) -> None:
    table = as_table(handle)
    if table.reserved:
        # A dense table is stored as its buckets, one row each.
        shape = ctx.read(table.values).shape[1:]
        rows = [row for row, key in enumerate(keys.ravel().tolist()) if key not in table.reserved]
        keys, values = keys.ravel()[rows], values.reshape(keys.size, *shape)[rows]
    keys, values = _entries(ctx, table, keys, values)
    _check_keys(table, keys)
    if table.is_static:
        expect(keys.size > 0, "A static table cannot be filled with no keys.")
        if count := ctx.read(table.keys).shape[0]:
            expect(count == len(set(keys.tolist())), "The table is already filled with other data.")
            return
        chosen = values[search.rows_on_host(keys, keys)]
        is_same = (chosen == values) | ((chosen != chosen) & (values != values))
        if not is_same.all():
            raise InvalidArgumentError(f"The key {keys[is_same.argmin()]!r} has two values.")
    _store(ctx, table, keys, values)


@op("LookupTableInsert", "LookupTableInsertV2", limits=_ON_HOST)
def insert(ctx: Context, handle: Forwarded, keys: Static, values: Static) -> None:
    table = as_table(handle)
    expect(not table.is_static, "A static table cannot be changed.")
    _check_keys(table, keys)
    pairs = zip(_contents(ctx, table), _entries(ctx, table, keys, values), strict=True)
    _store(ctx, table, *map(np.concatenate, pairs))


@op("LookupTableRemoveV2", limits=_ON_HOST)
def remove(ctx: Context, handle: Forwarded, keys: Static) -> None:
    table = as_table(handle)
    expect(not table.is_static, "A static table cannot be changed.")
    _check_keys(table, keys)
    own, values = _contents(ctx, table)
    stays = search.rows_on_host(keys.ravel(), own) < 0
    _store(ctx, table, own[stays], values[stays])


@op("LookupTableExport", "LookupTableExportV2", limits="TensorFlow leaves the order open.")
def export(ctx: Context, handle: Forwarded) -> list[Any]:
    table = _readable(ctx, handle)
    if table.reserved:
        raise UnsupportedError("TensorFlow exports a dense table as its buckets, which we lack.")
    return [ctx.read(table.keys), ctx.read(table.values)]


@op("LookupTableSize", "LookupTableSizeV2")
def size(ctx: Context, handle: Forwarded) -> int:
    return int(ctx.read(as_table(handle).keys).shape[0])


def _found_on_host(keys: np.ndarray, values: np.ndarray, wanted: Any, default: Any) -> np.ndarray:
    if not len(values):
        return np.broadcast_to(default, (*wanted.shape, *values.shape[1:]))
    rows = search.rows_on_host(keys, wanted)
    is_found = np.asarray(rows >= 0).reshape(rows.shape + (1,) * (values.ndim - 1))
    found = values.take(rows.ravel(), 0).reshape(rows.shape + values.shape[1:])
    return np.where(is_found, found, default)


@op("LookupTableFind", "LookupTableFindV2")
def find(ctx: Context, handle: Forwarded, wanted: Value, default: Value) -> Any:
    table = _readable(ctx, handle)
    keys, values = ctx.read(table.keys), ctx.read(table.values)
    _check_keys(table, wanted)
    shapes = (values.shape[1:], (*wanted.shape, *values.shape[1:]))
    expect(default.shape in shapes, f"The default must have one of the shapes {shapes}.")
    is_traced = any(known(x) is None for x in (keys, values, wanted, default))
    if is_traced and STRING not in (keys.dtype, values.dtype):
        rows = search.rows_on_device(
            keys if isinstance(keys, np.ndarray) else to_device(keys), to_device(wanted)
        )
        if not values.shape[0]:
            return jnp.broadcast_to(to_device(default), shapes[1])
        is_found = (rows >= 0).reshape(*rows.shape, *[1] * len(shapes[0]))
        return jnp.where(is_found, to_device(values)[rows], to_device(default))
    inputs = [keys, values, wanted, default]
    return host_calls.now_or_later(lambda arrays: [_found_on_host(*arrays)], inputs)


@in_numpy("LookupTableFind LookupTableFindV2")
def find_in_numpy(ctx: Context, handle: Value, wanted: np.ndarray, default: np.ndarray) -> Any:
    keys, values = ctx.state.read(handle.keys), ctx.state.read(handle.values)
    is_usual = type(keys) is type(values) is np.ndarray and len(keys) and not handle.reserved
    if is_usual and keys.dtype == wanted.dtype and default.shape == values.shape[1:]:
        return _found_on_host(keys, values, wanted, default)
    return None


@takes_padded("LookupTableFind LookupTableFindV2")
def find_padded(call: PaddedCall) -> Any:
    call.only(1)
    call.expect(call.node.dtypes != (STRING,))
    wanted = call.first
    return wanted.like(*call.run(call.inputs[0], wanted.harmless(), call.inputs[2]))
