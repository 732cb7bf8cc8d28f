"""The porter's own form of a jaxpr, which it is free to change."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

# Those that are written with operators or `jax.numpy`, which broadcast.
BROADCASTING = frozenset(
    "add add_any sub mul and or xor eq ne lt le gt ge max min pow atan2 where".split()  # noqa: SIM905
)


@dataclasses.dataclass(eq=False)
class Var:
    shape: tuple[Any, ...]
    dtype: Any
    # An array or a symbolic dimension, if it is known.
    value: Any = None
    source: Equation | None = None

    @property
    def is_number(self) -> bool:
        return self.value is not None and not self.shape

    def made_by(self, name: str) -> Equation | None:
        return self.source if self.source and self.source.name == name else None


@dataclasses.dataclass(eq=False)
class Equation:
    name: str
    inputs: list[Var]
    params: dict[str, Any]
    outputs: list[Var]
    # The node that it comes from.
    scope: str = ""
    bodies: list[Body] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Body:
    """It may read the variables of the bodies around it."""

    args: list[Var]
    equations: list[Equation]
    results: list[Var]

    def walk(self) -> Iterator[Equation]:
        for equation in self.equations:
            yield equation
            for body in equation.bodies:
                yield from body.walk()

    def prune(self, live: set[Var]) -> None:
        live.update(self.results)
        kept = []
        for equation in reversed(self.equations):
            if not live.isdisjoint(equation.outputs):
                kept.append(equation)
                live.update(equation.inputs)
                for body in equation.bodies:
                    body.prune(live)
        self.equations = kept[::-1]

    def uses(self) -> collections.Counter[Var]:
        counts = collections.Counter(self.results)
        for equation in self.walk():
            counts.update([*equation.inputs, *(x for b in equation.bodies for x in b.results)])
        return counts


def without_ones(longer: tuple[Any, ...], shorter: tuple[Any, ...]) -> list[int] | None:
    """The axes of size 1 that are all the difference."""
    rest, axes = list(shorter), []
    for axis, size in enumerate(longer):
        if rest and rest[0] == size:
            rest.pop(0)
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes
