"""Recognising lookup tables in a graph."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from tf2jax._formats import dtypes
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import Table, Variable
from tf2jax._ops.variables import ANONYMOUS

_KINDS = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
MAKING_OPS = tuple(name for kind in _KINDS for name in (kind, f"{kind}V2", f"Anonymous{kind}"))
IMPORTING_OPS = frozenset({"LookupTableImport", "LookupTableImportV2"})
FILLING_OPS = IMPORTING_OPS | {
    f"InitializeTable{source}{version}" for source in ("", "FromTextFile") for version in ("", "V2")
}
WRITING_OPS = frozenset({"LookupTableInsert", "LookupTableInsertV2", "LookupTableRemoveV2"})


def shared_as(maker: Message) -> tuple[bytes, bytes] | None:
    """The container and the name under which any node finds this node's table or variable."""
    container, name = (
        maker.attr[attr].s if attr in maker.attr else b"" for attr in ("container", "shared_name")
    )
    if name == ANONYMOUS.encode():
        return None
    if not name and (maker.op not in MAKING_OPS or shares_node_name(maker)):
        name = maker.name.encode()
    return (container or b"localhost", name) if name else None


def shares_node_name(maker: Message) -> bool:
    return "use_node_name_sharing" in maker.attr and maker.attr["use_node_name_sharing"].b


def is_static(maker: Message) -> bool:
    return "Mutable" not in maker.op


def empty_contents(maker: Message) -> tuple[np.ndarray, np.ndarray]:
    attrs = maker.attr
    key, value = (dtypes.from_enum(attrs[f"{part}_dtype"].type) for part in ("key", "value"))
    shape = decode_shape(attrs["value_shape"].shape) if "value_shape" in attrs else ()
    return np.zeros(0, key), np.zeros((0, *(size or 0 for size in shape or ())), value)


def can_change(table: Table, ops: Collection[str]) -> bool:
    return not table.is_static and not (WRITING_OPS | IMPORTING_OPS).isdisjoint(ops)


def table_variables(name: str, keys: np.ndarray, values: np.ndarray) -> tuple[Variable, Variable]:
    """Users checkpoint these keys, so they must never change."""
    return (
        Variable(f"{name}/keys", (None,), keys.dtype),
        Variable(f"{name}/values", (None, *values.shape[1:]), values.dtype),
    )
