"""Sorting with any comparator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._stablehlo.semantics import terms
from tf2jax._stablehlo.semantics.terms import Computation, Term
from tf2jax._values.precision import kind_of


def total_order(x: jax.Array) -> jax.Array:
    """Integers in the order of these floats, where -NaN < -inf, -0 < 0, and inf < NaN."""
    if kind_of(x.dtype) != "f":
        return x
    if x.dtype.itemsize < 2:
        x = x.astype(np.float32)
    signed = np.dtype(f"int{8 * x.dtype.itemsize}")
    bits = lax.bitcast_convert_type(x, signed)
    return lax.select(bits < 0, bits ^ np.iinfo(signed).max, bits)


def _keys(term: Term) -> list[tuple[Term, bool]] | None:
    """The keys of a lexicographic comparator, each with whether it descends."""
    if term.name in ("lt", "gt"):
        left, right = term.operands
        sides = {position % 2 for position in left.arguments}
        if left.mirrored is not right or len(sides) != 1 or -1 in left.arguments:
            return None
        return [(right, term.name == "lt") if sides == {1} else (left, term.name == "gt")]
    if term.name != "or" or term.operands[1].name != "and":
        return None
    first, (tie, rest) = term.operands[0], term.operands[1].operands
    if tie.name != "eq" or tie.operands != first.operands or first.name not in ("lt", "gt"):
        return None
    head, tail = _keys(first), _keys(rest)
    return head + tail if head and tail else None


def _key_array(key: Term, descends: bool, arrays: Sequence[jax.Array]) -> jax.Array:
    doubled = [lax.stop_gradient(x) for x in arrays for _ in range(2)]
    values = jnp.vectorize(lambda *scalars: key.evaluate(scalars, {}))(*doubled)
    if not descends:
        return values
    return -values if kind_of(values.dtype) == "f" else ~values


def _bitonic_order(rows: Sequence[jax.Array], is_less: Computation) -> jax.Array:
    """The stable order of vectors, by a sorting network: it needs nothing but the comparator."""
    length = rows[0].shape[0]
    places = lax.iota(np.int32, length)

    def precedes(i: jax.Array, j: jax.Array) -> jax.Array:
        return jax.vmap(is_less)(*(row[k] for row in rows for k in (i, j)))[0]

    def exchange(state: Any) -> Any:
        order, half, gap = state
        partners = places ^ jnp.where(gap == half, 2 * half - 1, gap)
        partners = jnp.where(partners < length, partners, places)
        low, high = order[jnp.minimum(places, partners)], order[jnp.maximum(places, partners)]
        forward, backward = precedes(low, high), precedes(high, low)
        order = jnp.where(
            jnp.where(forward == backward, high < low, backward), order[partners], order
        )
        return order, jnp.where(gap == 1, 2 * half, half), jnp.where(gap == 1, 2 * half, gap // 2)

    start = places, np.int32(1), np.int32(1)
    return lax.while_loop(lambda state: state[1] < length, exchange, start)[0]


def sort(
    arrays: Sequence[jax.Array], is_less: Computation, axis: int, is_stable: bool
) -> list[jax.Array]:
    """`is_less` takes two elements of the first array, then two of the second, and so on."""
    if arrays[0].size == 0:
        return list(arrays)
    if keys := _keys(terms.terms_of(is_less, [x.dtype for x in arrays for _ in range(2)])[0]):
        operands = [*(_key_array(*key, arrays) for key in keys), *arrays]
        return list(lax.sort(operands, axis, is_stable, len(keys))[len(keys) :])
    rows = [jnp.moveaxis(lax.stop_gradient(x), axis, -1) for x in arrays]
    signature = ",".join(["(n)"] * len(rows)) + "->(n)"
    order = jnp.vectorize(lambda *rows: _bitonic_order(rows, is_less), signature=signature)(*rows)
    return [jnp.take_along_axis(x, jnp.moveaxis(order, -1, axis), axis) for x in arrays]
