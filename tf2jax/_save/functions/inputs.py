"""What a saved function takes: names, dtypes, and which sizes stay open."""

from __future__ import annotations

import collections
import dataclasses
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._formats.dtypes import STRING
from tf2jax._save.functions.leaves import check_dtype
from tf2jax._values.precision import NARROWER, canonical, is_narrowed
from tf2jax._values.x64_arrays import WidePair
from tf2jax.errors import InputError, InputTypeError

BATCH = "batch"


@dataclasses.dataclass(frozen=True)
class Open:
    """A size that is not fixed. Those with one label may have to be equal."""

    label: Hashable
    # The size that it had in each example, if that was always the same.
    usual: int | None = None


@dataclasses.dataclass(frozen=True)
class Input:
    """An array that the function is given, as TensorFlow has it."""

    shape: tuple[Any, ...]
    dtype: np.dtype
    # With x64 off, whether it keeps its 64 bits, as a `WidePair`.
    is_whole: bool = False

    @property
    def parts(self) -> list[jax.ShapeDtypeStruct]:
        """The arrays that it is to JAX."""
        parts = [jax.ShapeDtypeStruct(self.shape, canonical(self.dtype))]
        words = jax.ShapeDtypeStruct((*self.shape, self.dtype.itemsize // 4), np.uint32)
        return parts + [words] * (self.is_whole and is_narrowed(self.dtype))

    def joined(self, parts: Sequence[Any]) -> Any:
        return WidePair.of_bits(parts[0], parts[1], self.dtype) if len(parts) > 1 else parts[0]


Inputs = dict[str, Input]


def declared(name: Any, spec: Any) -> Input:
    """From a spec, in which None is an open size, or from an example array."""
    if not (isinstance(name, str) and name and hasattr(spec, "shape") and hasattr(spec, "dtype")):
        raise InputTypeError(
            "inputs= takes a dict from each input's name to a `jax.ShapeDtypeStruct` or an array,"
            f" and has {name!r}: {type(spec).__name__}."
        )
    if spec.shape is None or getattr(spec.shape, "rank", 0) is None:
        raise InputError(f"The rank of the input {name!r} is unknown. Give its shape in inputs=.")
    dtype = getattr(spec.dtype, "as_numpy_dtype", spec.dtype)
    if isinstance(dtype, np.dtype | type) and np.dtype(dtype).kind in "OSUT":
        raise InputTypeError(
            f"The input {name!r} holds strings, which JAX does not take. To put a loaded model's"
            " host stage in front of the function, pass preprocess=fn."
        )
    check_dtype(dtype, f"The input {name!r}")
    dtype = np.dtype(dtype)
    shape = (Open(axis or BATCH) if n is None else n for axis, n in enumerate(spec.shape))
    is_rounded = isinstance(spec, np.ndarray | np.generic) and dtype.kind in "fc"
    return Input(tuple(shape), canonical(dtype) if is_rounded else dtype)


def by_position(function: Callable[..., Any], specs: Sequence[Any], skipped: int) -> list[str]:
    """The names of the parameters that these specs stand for."""
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"input_{i}" for i in range(len(specs))]


def observed(
    runs: Sequence[Mapping[str, Any]], batches: Sequence[int], dtypes: Mapping[str, Any]
) -> Inputs:
    """From the arrays that several batches have given."""

    def size(sizes: tuple[int, ...]) -> Any:
        if len({*sizes}) > 1:
            return Open(BATCH if list(sizes) == list(batches) else sizes)
        # An axis of size 1 may be squeezed or broadcast, which an open one would not be.
        return Open(sizes, sizes[0]) if sizes[0] > 1 else sizes[0]

    found = {}
    for name, dtype in dtypes.items():
        arrays = [run[name] for run in runs]
        if dtype == STRING or len({len(x.shape) for x in arrays}) > 1:
            raise InputError(
                f"The host stage gives {name!r}, which is no array of numbers with a fixed rank,"
                " so it cannot be passed to a JAX function."
            )
        shape = tuple(map(size, zip(*(x.shape for x in arrays), strict=True)))
        found[name] = Input(shape, dtype, any(x.dtype in NARROWER for x in arrays))
    return found


def most_general(inputs: Inputs, traces: Callable[[Inputs], bool]) -> Inputs:
    """With a symbol for each `Open` size that the function allows, its own where that works."""
    sizes = {(name, axis): n for name, x in inputs.items() for axis, n in enumerate(x.shape)}
    symbolic = {place: n for place, n in sizes.items() if jax.export.is_symbolic_dim(n)}
    scope = next((n.scope for n in symbolic.values()), None) or jax.export.SymbolicScope()
    # Each call of `symbolic_shape` makes a scope of its own, but one name means one size.
    sizes |= {p: jax.export.symbolic_shape(str(n), scope=scope)[0] for p, n in symbolic.items()}
    made = list[Any]()

    def symbol(label: Hashable = None) -> Any:
        made.extend(
            jax.export.symbolic_shape(BATCH if label == BATCH else f"size{len(made)}", scope=scope)
        )
        return made[-1]

    def filled(sizes: Mapping[Any, Any]) -> Inputs:
        return {
            name: dataclasses.replace(x, shape=tuple(sizes[name, i] for i in range(len(x.shape))))
            for name, x in inputs.items()
        }

    def attempt(changes: dict[Any, Any]) -> bool:
        if works := traces(filled(sizes | changes)):
            sizes.update(changes)
        return works

    groups: dict[Open, list[tuple[str, int]]] = collections.defaultdict(list)
    for place, size in sizes.items():
        if isinstance(size, Open):
            groups[size].append(place)
    for size, places in groups.items():
        sizes |= dict.fromkeys(places, size.usual or symbol(size.label))
    for size, places in groups.items():
        if size.label == BATCH:
            continue
        is_settled = not size.usual and len(places) == 1
        if not (is_settled or attempt({place: symbol() for place in places})):
            if size.usual and len(places) > 1:
                attempt(dict.fromkeys(places, symbol()))
            for place in places if len(places) > 1 else ():
                attempt({place: symbol()})
    return filled(sizes)
