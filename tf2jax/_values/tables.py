"""Lookup tables: a handle to two resources, a vector of keys and a row of values for each."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf2jax._graph.ir import Table
from tf2jax._values.resources import Resource, State


@dataclasses.dataclass(eq=False)
class TableHandle(Resource):
    # Keys that a dense table keeps for itself, to mark its empty and deleted buckets.
    reserved: tuple[Any, ...] = ()
    # A static table can be filled only once.
    is_static: bool = False

    @property
    def keys(self) -> Resource:
        return self.children["keys"]

    @property
    def values(self) -> Resource:
        return self.children["values"]

    def __repr__(self) -> str:
        return f"the table {self.name!r}"


def table_handle(table: Table, parts: Sequence[np.ndarray | Resource]) -> TableHandle:
    """`parts` are its keys and its values, or the resources that hold them."""
    children = {
        name: Resource(table.name, x.dtype, initial=x) if isinstance(x, np.ndarray) else x
        for name, x in zip(("keys", "values"), parts, strict=False)
    }
    return TableHandle(
        table.name, children=children, reserved=table.reserved, is_static=table.is_static
    )


def keep_contents(state: State, handle: TableHandle, table: Table) -> None:
    table.contents = (state.read(handle.keys), state.read(handle.values))
    table.reserved = handle.reserved


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only copy, for which an index may be kept."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy
