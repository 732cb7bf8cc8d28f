"""Whether the source needs JAX's 64-bit mode."""

from __future__ import annotations

from collections.abc import Iterable

import jax
import numpy as np

from tf2jax._port.equations import Body, Equation, Var
from tf2jax._values.precision import is_64_bit

# From integers that fit in 32 bits, these make no others.
_KEEPS_RANGE = frozenset(
    """argmax argmin broadcast clamp concatenate cond dynamic_slice dynamic_update_slice gather iota
    max min pad reduce_max reduce_min repeat reshape rev scan select_n slice sort split take
    transpose where while""".split()  # noqa: SIM905
)
_SMALL = 1 << 24


def _is_index(x: Var) -> bool:
    """A size, or a position along an axis."""
    if x.value is not None:
        return jax.export.is_symbolic_dim(x.value) or bool(np.all(abs(x.value) < _SMALL))
    source = x.source
    if source and source.name in ("broadcast", "reshape", "convert_element_type"):
        return _is_index(source.inputs[0])
    return x.dtype == bool or (source is not None and source.name in ("argmax", "argmin", "iota"))


def _fits(equation: Equation) -> bool:
    if equation.name == "convert_element_type":
        return np.can_cast(equation.inputs[0].dtype, np.int32)
    if equation.name in ("add", "sub"):
        return all(map(_is_index, equation.inputs))
    return equation.name in _KEEPS_RANGE


def _is_wide(x: Var) -> bool:
    return isinstance(x.dtype, np.dtype) and is_64_bit(x.dtype)


def needs_x64(body: Body, given: Iterable[Var]) -> bool:
    """Not if all that has 64 bits is an integer that cannot need them."""
    if any(map(_is_wide, given)):
        return True
    for x in filter(_is_wide, body.uses()):
        if x.dtype != np.int64 or (x.source and not _fits(x.source)):
            return True
        if isinstance(x.value, np.ndarray) and np.any(x.value != x.value.astype(np.int32)):
            return True
    return any(x.name == "bitcast_convert_type" and _is_wide(x.inputs[0]) for x in body.walk())
