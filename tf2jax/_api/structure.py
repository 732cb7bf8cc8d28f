"""Nested arguments and results, in the order in which TensorFlow flattens them."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._formats.dtypes import dtype_name
from tf2jax._graph.ir import Shape
from tf2jax._pickles import reduced, stored


@stored
@dataclasses.dataclass(frozen=True, repr=False)
class TensorSpec:
    """The shape and dtype of a tensor. None is an unknown dimension, or an unknown rank."""

    shape: Shape
    dtype: np.dtype
    name: str | None = None

    def __repr__(self) -> str:
        dims = ["..."] if self.shape is None else ["?" if d is None else str(d) for d in self.shape]
        return f"{dtype_name(self.dtype)}[{', '.join(dims)}]"


@functools.cache
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> type:
    safe_name = name if name.isidentifier() else "Result"
    base = collections.namedtuple("Base", fields, rename=True)  # type: ignore[misc]

    def reduce(self: tuple[Any, ...]) -> tuple[Any, ...]:
        return reduced(named_tuple, name, fields, tuple(self))

    return type(safe_name, (base,), {"__slots__": (), "__reduce__": reduce})


@stored
def named_tuple(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    """An instance of a stand-in, which can be pickled, for a saved namedtuple class."""
    return _named_tuple_class(name, fields)(*values)


def children(nest: Any) -> dict[Any, Any] | None:
    """The items of a container by key, or None for a leaf."""
    if isinstance(nest, Mapping):
        return {key: nest[key] for key in sorted(nest)}
    if isinstance(nest, list | tuple):
        return dict(enumerate(nest))
    if fields := getattr(type(nest), "__attrs_attrs__", None):
        return {field.name: getattr(nest, field.name) for field in fields}
    return None


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """Rebuild a nest from containers that JAX knows; leaves are visited in TensorFlow's order."""
    items = children(nest)
    if items is None:
        return function(nest)
    mapped = {key: map_leaves(function, item) for key, item in items.items()}
    if isinstance(nest, Mapping):
        kind = collections.OrderedDict if type(nest) is collections.OrderedDict else dict
        return kind((key, mapped[key]) for key in nest)
    if hasattr(nest, "_fields") or not isinstance(nest, list | tuple):
        return nest.__class__(*mapped.values())
    return (list if isinstance(nest, list) else tuple)(mapped.values())


def leaves(nest: Any) -> list[Any]:
    items = children(nest)
    return [nest] if items is None else [leaf for item in items.values() for leaf in leaves(item)]


def specs(nest: Any) -> list[TensorSpec]:
    return [leaf for leaf in leaves(nest) if isinstance(leaf, TensorSpec)]


def keyed(nest: Any, flat: Sequence[Any]) -> dict[Any, tuple[Any, TensorSpec]]:
    """For each entry of a dict that is one spec: its item of `flat`, and that spec.

    `flat` has an item for each spec, in the dict's own order.
    """
    found, rest = {}, iter(flat)
    for key, entry in nest.items() if isinstance(nest, Mapping) else ():
        for spec in specs(entry):
            item = next(rest)
            if spec is entry:
                found[key] = (item, spec)
    return found
