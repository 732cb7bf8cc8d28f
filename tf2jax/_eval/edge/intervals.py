"""Interval analysis of jaxprs: the least and greatest value that an integer or a bool can have.

It shows that a check cannot fail, as for an index that `argmax` made, and that a 64-bit integer
fits in 32 bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.jax_internals import called_jaxpr, is_variable

# Both ends are included, and a bool is 0 or 1. None is for a value of any other dtype.
Interval = tuple[int, int] | None

# A larger constant is not worth reading.
_MAX_CONSTANT_SIZE = 1 << 20
# The result has only elements of the first operand.
_REARRANGING = frozenset(
    """broadcast_in_dim copy dynamic_slice gather reshape rev slice split squeeze stop_gradient
    tile transpose unstack pvary convert_element_type reduce_max reduce_min""".split()  # noqa: SIM905
)


def of_dtype(dtype: Any) -> Interval:
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return None
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _of_aval(aval: Any) -> Interval:
    return of_dtype(getattr(aval, "dtype", None))


def of_value(value: Any, aval: Any) -> Interval:
    """For a constant of a jaxpr, which may be traced."""
    whole = _of_aval(aval)
    if whole is None or isinstance(value, jax.core.Tracer):
        return whole
    is_readable = getattr(value, "is_fully_addressable", True)
    if not is_readable or not 0 < math.prod(aval.shape) <= _MAX_CONSTANT_SIZE:
        return whole
    elements = np.asarray(value)
    return int(elements.min()), int(elements.max())


def contains(outer: Interval, inner: Interval) -> bool:
    return outer is not None and inner is not None and outer[0] <= inner[0] <= inner[1] <= outer[1]


def _union(*intervals: Any) -> Any:
    return None if None in intervals else (min(intervals)[0], max(end for _, end in intervals))


def _product(a: Any, b: Any) -> Any:
    ends = [x * y for x in a for y in b]
    return min(ends), max(ends)


def _less(a: Any, b: Any) -> Any:
    return int(a[1] < b[0]), int(a[0] < b[1])


def _negation(a: Any) -> Any:
    return 1 - a[1], 1 - a[0]


def _minimum(a: Any, b: Any) -> Any:
    return min(a[0], b[0]), min(a[1], b[1])


def _maximum(a: Any, b: Any) -> Any:
    return max(a[0], b[0]), max(a[1], b[1])


def _equal(a: Any, b: Any) -> Any:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _remainder(a: Any, b: Any) -> Any:
    return (max(min(a[0], 0), 1 - b[1]), min(max(a[1], 0), b[1] - 1)) if b[0] > 0 else None


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "clamp": lambda low, a, high: _minimum(_maximum(a, low), high),
    "concatenate": _union,
    "eq": _equal,
    "ge": lambda a, b: _negation(_less(a, b)),
    "gt": lambda a, b: _less(b, a),
    "le": lambda a, b: _negation(_less(b, a)),
    "lt": _less,
    "max": _maximum,
    "min": _minimum,
    "mul": _product,
    "ne": lambda a, b: _negation(_equal(a, b)),
    "neg": lambda a: (-a[1], -a[0]),
    "pad": _union,
    "rem": _remainder,
    "select_n": lambda which, *cases: _union(*cases[max(which[0], 0) : which[1] + 1] or cases),
    "stack": _union,
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "and": _minimum,
    "not": _negation,
    "or": _maximum,
    # An empty operand gives the identity.
    "reduce_and": lambda a: (a[0], 1),
    "reduce_or": lambda a: (0, a[1]),
}


def _below(size: Any) -> Interval:
    return (0, max(size - 1, 0) if isinstance(size, int) else 2**31 - 2)


def _through_loop(body: Any, fixed: Sequence[Interval], carry: list[Interval]) -> list[Interval]:
    """What a step keeps within its first interval stays there. All else may be anything."""
    avals = body.in_avals[len(fixed) :]
    while True:
        rest = [_of_aval(aval) for aval in avals[len(carry) :]]
        after = of_jaxpr(body, [*fixed, *carry, *rest])
        triples = zip(carry, after, avals, strict=False)
        widened = [old if contains(old, new) else _of_aval(aval) for old, new, aval in triples]
        if widened == carry:
            return [*carry, *after[len(carry) :]]
        carry = widened


def _same_rank(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))


def _unchecked(eqn: Any, args: Sequence[Any]) -> Sequence[Interval]:
    """The results' intervals, if nothing overflows. Those that are left out are not known."""
    name, params = eqn.primitive.name, eqn.params
    if (called := called_jaxpr(eqn)) is not None:
        return of_jaxpr(called, args)
    if name == "cond":
        branches = params["branches"]
        reached = branches[max(args[0][0], 0) : args[0][1] + 1] or branches
        return list(map(_union, *(of_jaxpr(branch, args[1:]) for branch in reached)))
    if name == "while":
        fixed = args[params["cond_nconsts"] :][: params["body_nconsts"]]
        return _through_loop(params["body_jaxpr"], fixed, list(args[-len(eqn.outvars) :]))
    if name == "scan":
        # The operands are constants, the carry, and then arrays with one more axis than in a step.
        body = params["jaxpr"]
        end, carried = _same_rank(eqn.invars, body.invars), _same_rank(eqn.outvars, body.outvars)
        return _through_loop(body, args[: end - carried], list(args[end - carried : end]))
    if name == "iota":
        return [_below(params["shape"][params["dimension"]])]
    if name in ("argmax", "argmin"):
        return [_below(eqn.invars[0].aval.shape[params["axes"][0]])]
    if name == "top_k":
        return [args[0], _below(eqn.invars[0].aval.shape[params["axis"]])]
    if name == "dim_as_value":
        return [of_dtype(np.dtype(np.int32))]
    if not args or None in args:
        return []
    if name == "gather" and params["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP:
        return []
    if name in _REARRANGING:
        return [args[0]] * len(eqn.outvars)
    is_logic = name in _LOGIC and eqn.outvars[0].aval.dtype == np.bool_
    rule = _LOGIC[name] if is_logic else _ARITHMETIC.get(name)
    return [rule(*args)] if rule else []


def of_equation(eqn: Any, args: Sequence[Interval]) -> list[Interval]:
    wholes = [_of_aval(var.aval) for var in eqn.outvars]
    found = dict(enumerate(_unchecked(eqn, args))) if any(wholes) else {}
    return [found[i] if contains(w, found.get(i)) else w for i, w in enumerate(wholes)]


def of_jaxpr(closed: Any, args: Sequence[Interval]) -> list[Interval]:
    pairs = zip(closed.constvars, closed.consts, strict=True)
    found = {var: of_value(const, var.aval) for var, const in pairs}
    found.update(zip(closed.invars, args, strict=True))

    def read(atom: Any) -> Interval:
        return found[atom] if is_variable(atom) else of_value(atom.val, atom.aval)

    for eqn in closed.eqns:
        found.update(zip(eqn.outvars, of_equation(eqn, list(map(read, eqn.invars))), strict=True))
    return list(map(read, closed.outvars))
