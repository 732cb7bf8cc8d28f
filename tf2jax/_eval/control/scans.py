"""A step's jaxpr as a `lax.scan`, in which rows read or written at a counter are `xs` or `ys`.

Left in the carry, such a buffer would be copied at each step of the backward pass.
"""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.control.projections import projections
from tf2jax._eval.jax_internals import as_function, is_variable
from tf2jax._eval.manual_axes import plain_scan
from tf2jax._eval.partial_eval import Environment
from tf2jax._values import symbolic_ints
from tf2jax._values.symbolic_ints import Linear


@dataclasses.dataclass(frozen=True)
class _Rows:
    """An equation that reaches the next row of an array at each step."""

    eqn: Any
    axis: int
    lowest: Any
    is_reversed: bool

    def of(self, array: jax.Array, steps: Any) -> jax.Array:
        rows = lax.slice_in_dim(array, self.lowest, self.lowest + steps, axis=self.axis)
        rows = jnp.expand_dims(jnp.moveaxis(rows, self.axis, 0), self.axis + 1)
        return lax.rev(rows, [0]) if self.is_reversed else rows

    def into(self, array: jax.Array, rows: jax.Array) -> jax.Array:
        rows = (lax.rev(rows, [0]) if self.is_reversed else rows).squeeze(self.axis + 1)
        rows = jnp.moveaxis(rows, 0, self.axis)
        is_whole = rows.shape == array.shape
        return (
            rows
            if is_whole
            else lax.dynamic_update_slice_in_dim(array, rows, self.lowest, self.axis)
        )


def _find_rows(eqn: Any, part: Any, known: Environment, steps: Any) -> _Rows | None:
    shape = eqn.invars[0].aval.shape
    axes = [axis for axis, (m, n) in enumerate(zip(part.shape, shape, strict=True)) if m != n]
    if len(axes) != 1 or part.shape[axes[0]] != 1:
        return None
    start = known[eqn.invars[axes[0] - len(shape)]]
    index = None if start is None else start.item()
    if not isinstance(index, Linear) or abs(index.scale) != 1:
        return None
    lowest = index.offset if index.scale > 0 else index.offset - steps + 1
    leaves_array = symbolic_ints.logical_or(
        symbolic_ints.less(lowest, 0), symbolic_ints.less(shape[axes[0]], lowest + steps)
    )
    return _Rows(eqn, axes[0], lowest, index.scale < 0) if leaves_array is False else None


class Scan:
    """A masked scan skips its steps once the first leaf is false."""

    def __init__(self, jaxpr: Any, known: Environment, steps: Any, *, is_masked: bool) -> None:
        self._jaxpr, self._steps, self._is_masked = jaxpr, steps, is_masked
        pairs = list(zip(jaxpr.invars, jaxpr.outvars, strict=True))
        unchanged = [before for before, after in pairs if before is after]
        self._invariants = [*jaxpr.constvars, *unchanged]
        atoms = [*(atom for eqn in jaxpr.eqns for atom in eqn.invars), *jaxpr.outvars]
        uses = collections.Counter(filter(is_variable, atoms))
        invariant, successor = set(self._invariants), dict(pairs)
        self._reads: list[_Rows] = []
        self._writes: dict[Any, _Rows] = {}
        for eqn in jaxpr.eqns:
            if not (eqn.invars and is_variable(array := eqn.invars[0])):
                continue
            if eqn.primitive.name == "dynamic_slice" and array in invariant:
                if rows := _find_rows(eqn, eqn.outvars[0].aval, known, steps):
                    self._reads.append(rows)
            elif (
                eqn.primitive.name == "dynamic_update_slice"
                and successor.get(array) is eqn.outvars[0]
            ):
                is_only_written = uses[array] == uses[eqn.outvars[0]] == 1
                if is_only_written and (rows := _find_rows(eqn, eqn.invars[1].aval, known, steps)):
                    self._writes[array] = rows
        self._carried = [
            var for var, _ in pairs if var not in invariant and var not in self._writes
        ]
        lifted = {id(rows.eqn) for rows in (*self._reads, *self._writes.values())}
        equations = [eqn for eqn in jaxpr.eqns if id(eqn) not in lifted]
        read = [rows.eqn.outvars[0] for rows in self._reads]
        # A row that a masked scan skips may hold NaN, which would reach the weights' gradient.
        may_hoist = get_config("optimize") and not is_masked
        early = projections(equations, self._invariants, read, steps) if may_hoist else []
        products = [eqn.outvars[0] for eqn in early]
        pure = [eqn for eqn in equations if not eqn.effects]
        self._project = as_function(jaxpr, [*self._invariants, *read], pure, products)
        self._step = as_function(
            jaxpr,
            [*self._invariants, *self._carried, *read, *products],
            [eqn for eqn in equations if not any(eqn is hoisted for hoisted in early)],
            [
                *map(successor.get, self._carried),
                *(rows.eqn.invars[1] for rows in self._writes.values()),
            ],
        )

    def run(self, *args: jax.Array) -> list[jax.Array]:
        """From the jaxpr's constants and first leaves to its last leaves."""
        is_masked = self._is_masked
        values = dict(zip([*self._jaxpr.constvars, *self._jaxpr.invars], args, strict=True))
        invariants, count = [values[var] for var in self._invariants], len(self._carried)
        read = [rows.of(values[rows.eqn.invars[0]], self._steps) for rows in self._reads]
        if read:
            read += jax.vmap(lambda *rows: self._project(*invariants, *rows))(*read)
        old = [rows.of(values[var], self._steps) for var, rows in self._writes.items() if is_masked]

        def step(carry: list[Any], xs: Any) -> tuple[list[Any], list[Any]]:
            results = list(map(jnp.asarray, self._step(*invariants, *carry, *xs[0])))
            return results[:count], results[count:]

        # Without the checkpoint, each step of the conditional would save a copy of the weights.
        @jax.checkpoint
        def masked_step(carry: list[Any], xs: Any) -> tuple[list[Any], list[Any]]:
            return lax.cond(carry[0], step, lambda carry, xs: (carry, xs[1]), carry, xs)

        first = [values[var] for var in self._carried]
        # Some versions of JAX take a symbolic length only from the shape of an array.
        xs = (read, old, jnp.empty((self._steps, 0)))
        last, written = plain_scan(masked_step if is_masked else step, first, xs)
        values.update(zip(self._carried, last, strict=True))
        for (var, rows), stacked in zip(self._writes.items(), written, strict=True):
            values[var] = rows.into(values[var], stacked)
        return [values[var] for var in self._jaxpr.invars]
