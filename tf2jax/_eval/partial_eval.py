"""Running a jaxpr in NumPy, as far as its inputs are known.

This is how one JAX rule per op also serves for shape arithmetic: the rule is traced, and
its few primitives are run here. A value is a NumPy array, which has dtype object if some
elements are not plain numbers, or None if nothing is known of it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from tf2jax._eval.jax_internals import called_jaxpr
from tf2jax._eval.numpy_primitives import ARITHMETIC, LOGICAL, MODULAR, MOVEMENT, NeedsXlaError
from tf2jax._values import symbolic_ints
from tf2jax._values.symbolic_ints import UNKNOWN
from tf2jax._values.tensors import is_traced

HostValue = np.ndarray | None

# Larger results stay on the device: they are not shapes, and would bloat the trace.
MAX_HOST_SIZE = 1 << 14
# Elements are Python objects, so only tensors as small as a shape are tracked one by one.
MAX_PARTIAL_SIZE = 32


def fits(shape: Sequence[Any], limit: int) -> bool:
    return all(isinstance(dim, int | np.integer) for dim in shape) and math.prod(shape) <= limit


def is_index_like(dtype: Any) -> bool:
    return dtype in (np.bool_, np.int32, np.int64)


def is_complete(value: HostValue) -> bool:
    """Whether every element is a number or a symbolic dimension."""
    if value is None:
        return False
    return value.dtype != object or all(map(symbolic_ints.is_number, value.flat))


def _as_elements(value: HostValue, aval: Any) -> HostValue:
    if value is None and is_index_like(aval.dtype) and fits(aval.shape, MAX_PARTIAL_SIZE):
        return np.full(aval.shape, UNKNOWN)
    return value


def _each(function: Callable[[Any], Any], array: np.ndarray) -> np.ndarray:
    return np.array(list(map(function, array.flat)), object).reshape(array.shape)


def _exact(value: HostValue, dtypes: Sequence[np.dtype]) -> HostValue:
    """Without the elements that may wrap around in one of the dtypes."""
    if value is None or value.dtype != object:
        return value
    integers = {dtype for dtype in dtypes if dtype.kind in "iu"}
    return _each(
        lambda item: UNKNOWN if any(symbolic_ints.may_wrap(item, d) for d in integers) else item,
        value,
    )


def _settle(value: Any, aval: Any) -> HostValue:
    array = np.asarray(value, None if isinstance(value, np.ndarray | np.generic) else object)
    if array.dtype != object:
        return array.astype(aval.dtype, copy=False)
    if aval.dtype.kind in "iu":
        array = _each(lambda item: symbolic_ints.wrapped(item, aval.dtype), array)
    if all(item is UNKNOWN for item in array.flat) and array.size:
        return None
    if all(isinstance(item, int | np.integer | np.bool_) for item in array.flat):
        return array.astype(aval.dtype)
    return array if is_index_like(aval.dtype) else None


def _run_conditional(eqn: Any, index: HostValue, args: Sequence[HostValue]) -> list[HostValue]:
    branches = eqn.params["branches"]
    if index is not None and index.dtype != object:
        return run(branches[int(index)], args)
    results: list[HostValue] = []
    outcomes = zip(*(run(branch, args) for branch in branches), strict=True)
    for var, cases in zip(eqn.outvars, outcomes, strict=True):
        filled = [_as_elements(case, var.aval) for case in cases]
        if index is None or not is_index_like(var.aval.dtype) or any(c is None for c in filled):
            results.append(None)
        else:
            results.append(_settle(MOVEMENT["select_n"](index, *filled), var.aval))
    return results


def _run_equation(eqn: Any, args: list[HostValue]) -> list[HostValue]:
    name, unknown = eqn.primitive.name, [None] * len(eqn.outvars)
    if args and all(arg is None for arg in args):
        return list(unknown)
    if (called := called_jaxpr(eqn)) is not None:
        return run(called, args)
    if name == "cond":
        return _run_conditional(eqn, args[0], args[1:])
    function = MOVEMENT.get(name) or ARITHMETIC.get(name)
    if function is None or not all(fits(var.aval.shape, MAX_HOST_SIZE) for var in eqn.outvars):
        return list(unknown)
    dtypes = [var.aval.dtype for var in [*eqn.invars, *eqn.outvars]]
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return list(unknown)
    if name in ARITHMETIC and not all(
        dtype.kind in "biuf" and dtype.isbuiltin == 1 for dtype in dtypes
    ):
        return list(unknown)
    if not (name in LOGICAL and dtypes[0] != np.bool_):
        args = [_as_elements(arg, var.aval) for arg, var in zip(args, eqn.invars, strict=True)]
    elif any(arg is None or arg.dtype == object for arg in args):
        return list(unknown)
    if any(arg is None for arg in args):
        return list(unknown)
    if name in ARITHMETIC and name not in MODULAR:
        args = [_exact(arg, dtypes) for arg in args]
    try:
        with np.errstate(all="ignore"):
            result = function(*args, **eqn.params)
    except NeedsXlaError:
        return list(unknown)
    results = result if eqn.primitive.multiple_results else [result]
    return [_settle(item, var.aval) for item, var in zip(results, eqn.outvars, strict=True)]


class Environment:
    """The host values of a jaxpr's variables."""

    def __init__(self, variables: Iterable[Any], values: Iterable[HostValue]) -> None:
        self._values = dict(zip(variables, values, strict=True))

    def __getitem__(self, atom: Any) -> HostValue:
        if isinstance(atom, Literal):
            return constant(atom.val, atom.aval)
        return self._values.get(atom)

    def run(self, equations: Iterable[Any]) -> Environment:
        for eqn in equations:
            results = _run_equation(eqn, [self[atom] for atom in eqn.invars])
            self._values.update(zip(eqn.outvars, results, strict=True))
        return self


def constant(value: Any, aval: Any) -> HostValue:
    """A jaxpr's constant as a host value, unless it is traced or large."""
    is_plain = isinstance(getattr(aval, "dtype", None), np.dtype) and not is_traced(value)
    return np.asarray(value, aval.dtype) if is_plain and fits(aval.shape, MAX_HOST_SIZE) else None


def bind(closed: Any, args: Sequence[HostValue]) -> Environment:
    """An environment that holds a closed jaxpr's constants and arguments."""
    consts = [constant(c, var.aval) for c, var in zip(closed.consts, closed.constvars, strict=True)]
    return Environment([*closed.constvars, *closed.invars], [*consts, *args])


def run(closed: Any, args: Sequence[HostValue]) -> list[HostValue]:
    environment = bind(closed, args).run(closed.eqns)
    return [environment[atom] for atom in closed.outvars]
