"""Telling what a function of scalars computes, such as a reducer or a comparator.

JAX differentiates `reduce_max` or `sort`, but not always a reduction with any function. So the
function is traced into terms, which are interned: equal terms are the same object.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._eval.jax_internals import is_variable
from tf2jax._values.tensors import is_traced

# From scalars to a list of scalars.
Computation = Callable[..., Sequence[Any]]

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_MOST_EQUATIONS = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A primitive of other terms, or an "argument", a "constant" or something "opaque"."""

    name: str
    # An argument's position, a constant's value, or the equation to which the term is like.
    detail: Any = None
    operands: tuple[Term, ...] = ()

    @functools.cached_property
    def arguments(self) -> frozenset[int]:
        """The positions of the arguments that it reads, and -1 if it reads anything else."""
        if self.name in ("argument", "opaque"):
            return frozenset([self.detail if self.name == "argument" else -1])
        return frozenset().union(*(operand.arguments for operand in self.operands))

    @functools.cached_property
    def mirrored(self) -> Term:
        """The term with arguments 0 and 1 swapped, and 2 and 3, and so on."""
        if self.name == "argument":
            return argument(self.detail ^ 1)
        if not self.operands:
            return self
        return _applied(self.detail, [operand.mirrored for operand in self.operands])

    def evaluate(self, args: Sequence[Any], done: dict[Term, Any]) -> Any:
        if self.name in ("argument", "constant"):
            return args[self.detail] if self.name == "argument" else self.detail
        if self not in done:
            operands = [operand.evaluate(args, done) for operand in self.operands]
            done[self] = self.detail.primitive.bind(*operands, **self.detail.params)
        return done[self]


_interned: weakref.WeakValueDictionary[Any, Term] = weakref.WeakValueDictionary()
# Terms are compared by identity, and a weak dictionary's `setdefault` is not atomic.
_interning = threading.Lock()


def _intern(name: str, key: Any, detail: Any, operands: Sequence[Term] = ()) -> Term:
    with _interning:
        return _interned.setdefault((name, key, *operands), Term(name, detail, tuple(operands)))


def argument(position: int) -> Term:
    return _intern("argument", position, position)


def _applied(eqn: Any, operands: Sequence[Term]) -> Term:
    return _intern(eqn.primitive.name, repr(eqn.params), eqn, operands)


def _constant(value: Any, aval: Any) -> Term:
    if is_traced(value) or aval.shape:
        return Term("opaque")
    scalar = np.asarray(value, aval.dtype)
    return _intern("constant", (scalar.dtype, scalar.tobytes()), scalar)


def _read(jaxpr: Any, args: Sequence[Term]) -> list[Term]:
    if len(jaxpr.eqns) > _MOST_EQUATIONS:
        return [Term("opaque") for _ in jaxpr.outvars]
    terms = dict(zip(jaxpr.invars, args, strict=True))
    for var, value in zip(jaxpr.constvars, jaxpr.consts, strict=True):
        terms[var] = _constant(value, var.aval)

    def find(atom: Any) -> Term:
        return terms[atom] if is_variable(atom) else _constant(atom.val, atom.aval)

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, list(map(find, eqn.invars))
        if name in _CALLS and _CALLS[name] in eqn.params:
            results = _read(eqn.params[_CALLS[name]], operands)
        elif eqn.primitive.multiple_results or eqn.effects:
            results = [Term("opaque") for _ in eqn.outvars]
        else:
            results = [_applied(eqn, operands)]
        terms.update(zip(eqn.outvars, results, strict=True))
    return list(map(find, jaxpr.outvars))


def terms_of(computation: Computation, dtypes: Sequence[Any]) -> list[Term]:
    """The results of a computation on scalars of these dtypes."""
    specs = [jax.ShapeDtypeStruct((), dtype) for dtype in dtypes]
    closed = jax.make_jaxpr(lambda *args: list(computation(*args)))(*specs)
    return _read(closed, list(map(argument, range(len(dtypes)))))


_COMMUTATIVE = {
    "add": lax.add,
    "mul": lax.mul,
    "max": lax.max,
    "min": lax.min,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
}
_ORDERED = {"sub": lax.sub, "ge": lax.ge, "le": lax.le}


def second(_: Any, b: Any) -> Any:
    return b


def binary_function(computation: Computation, dtype: Any) -> Callable[[Any, Any], Any] | None:
    """The function of `lax`, or `second`, that a computation on two scalars is, if any."""
    (term,), a, b = terms_of(computation, [dtype, dtype]), argument(0), argument(1)
    if term is b:
        return second
    if term.operands == (a, b):
        return (_COMMUTATIVE | _ORDERED).get(term.name)
    return _COMMUTATIVE.get(term.name) if term.operands == (b, a) else None


def monoid(computation: Computation, dtype: Any) -> Callable[[Any, Any], Any] | None:
    function = binary_function(computation, dtype)
    return function if function in _COMMUTATIVE.values() else None
