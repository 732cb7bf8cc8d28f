"""Finding the products of a step's input with weights, which can be taken for all steps at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tf2jax._eval.jax_internals import is_variable

_CHEAP = frozenset(
    "broadcast_in_dim convert_element_type mul reshape slice split squeeze transpose".split()  # noqa: SIM905
)
# A loop may be there to save memory.
_MAX_ELEMENTS = 1 << 24


def projections(
    equations: Sequence[Any], invariants: Iterable[Any], rows: Iterable[Any], steps: Any
) -> list[Any]:
    """The matrix products of something that follows from `rows` with something constant."""
    is_row = dict.fromkeys(invariants, False) | dict.fromkeys(rows, True)
    found, room = [], _MAX_ELEMENTS
    for eqn in equations:
        sources = [is_row.get(atom) for atom in eqn.invars if is_variable(atom)]
        if None in sources:
            continue
        sizes = [var.aval.size * steps for var in eqn.outvars if hasattr(var.aval, "size")]
        if not all(isinstance(size, int) and size <= room for size in sizes):
            continue
        if eqn.primitive.name in _CHEAP:
            is_row |= dict.fromkeys(eqn.outvars, any(sources))
        elif eqn.primitive.name == "dot_general" and sorted(map(bool, sources)) == [False, True]:
            found.append(eqn)
            room -= sum(sizes)
    return found
