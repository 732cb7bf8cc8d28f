"""Giving a function a derivative other than the one that JAX would work out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from tf2jax._eval import manual_axes
from tf2jax._eval.jax_internals import linear_map
from tf2jax.errors import GradientError

Arrays = list[jax.Array]
ArrayFunction = Callable[..., Arrays]
# From a function's arguments and a cotangent for each result (zeros for those that have none)
# to a cotangent or None for each argument.
Gradient = Callable[[Sequence[jax.Array], Arrays], Sequence[jax.Array | None]]
# From the arguments, the positions of those that vary, and either their tangents or the results'
# cotangents, to the results' tangents or those arguments' cotangents.
_Map = Callable[[Sequence[Any], list[int], Arrays], list[Any]]


def is_inexact(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def replaced(items: Sequence[Any], positions: Sequence[int], new: Sequence[Any]) -> list[Any]:
    by_position = dict(zip(positions, new, strict=True))
    return [by_position.get(position, item) for position, item in enumerate(items)]


def partial_jvp(
    function: ArrayFunction, args: Sequence[Any], moving: Sequence[int], tangents: Sequence[Any]
) -> tuple[Arrays, Arrays]:
    """`jax.jvp` in the arguments at the positions `moving`."""
    chosen = tuple(args[position] for position in moving)
    return jax.jvp(lambda *xs: function(*replaced(args, moving, xs)), chosen, tuple(tangents))


def pull_back(
    function: ArrayFunction, args: Sequence[Any], cotangents: Arrays
) -> tuple[Arrays, list[Any]]:
    """The results, and a cotangent for each argument; None for one that is not inexact."""
    moving = [position for position, arg in enumerate(args) if is_inexact(arg)]

    def inexact_results(*xs: jax.Array) -> tuple[Arrays, Arrays]:
        results = function(*replaced(args, moving, xs))
        return list(filter(is_inexact, results)), results

    _, pull, results = jax.vjp(inexact_results, *(args[i] for i in moving), has_aux=True)
    pulled = pull(list(filter(is_inexact, cotangents)))
    return results, replaced([None] * len(args), moving, pulled)


def with_jvp(
    function: ArrayFunction,
    jvp: Callable[[Sequence[Any], list[int], Arrays], tuple[Arrays, Arrays]],
) -> ArrayFunction:
    """`jvp` takes the arguments, the positions of those that vary, and their tangents."""
    wrapped = jax.custom_jvp(lambda *args: function(*args))

    def rule(args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Arrays, Arrays]:
        moving = [
            i
            for i, t in enumerate(tangents)
            if not isinstance(t, SymbolicZero) and is_inexact(args[i])
        ]
        return jvp(args, moving, [tangents[position] for position in moving])

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped


def with_gradient(
    function: ArrayFunction, gradient: Gradient, equivalent: ArrayFunction | None = None
) -> ArrayFunction:
    """A function with its own derivative in forward mode, and `gradient` in reverse mode.

    Both are traced late, so all that they need of traced values must be among the arguments.
    Forward mode differentiates `equivalent` instead, if it is given.
    """

    return with_maps(function, _own_push(equivalent or function), _pull_by(gradient))


def shielded(function: ArrayFunction, args: Sequence[Any], like: Sequence[Any]) -> Arrays:
    """`function(*args)`, whose results are like these, with its custom derivative kept safe.

    Older JAX drops every `custom_jvp` from a `scan` when it takes a gradient, so that a further
    derivative misses them. It does not look inside a primitive.
    """
    if jax.__version_info__ >= (0, 12, 1):
        return function(*args)

    def transpose(*_: Any) -> Any:
        raise GradientError("jax.linear_transpose cannot pass a stored gradient. Use jax.vjp.")

    return linear_map(lambda args, _: function(*args), transpose, args, [], like)


def refused(value: Any, explanation: str) -> Any:
    """The same value. If it is traced, a derivative that needs it raises."""
    if not (isinstance(value, jax.core.Tracer) and is_inexact(value)):
        return value

    def refuse(*_: Any) -> Any:
        raise GradientError(explanation)

    identity = with_maps(lambda x: [x], refuse, refuse, is_shielded=True)
    return shielded(identity, [value], [value])[0]


def lazily_differentiated(function: ArrayFunction) -> ArrayFunction:
    """A function whose own derivatives are not traced unless something uses them."""

    def pull(args: Sequence[Any], moving: list[int], cotangents: Arrays) -> list[Any]:
        chosen = [args[position] for position in moving]
        return pull_back(lambda *xs: function(*replaced(args, moving, xs)), chosen, cotangents)[1]

    return with_maps(function, _own_push(function), pull)


def _own_push(function: ArrayFunction) -> _Map:
    return lambda args, moving, tangents: partial_jvp(function, args, moving, tangents)[1]


def _pull_by(gradient: Gradient) -> _Map:
    def pull(args: Sequence[Any], moving: list[int], cotangents: Arrays) -> list[Any]:
        pulled = gradient(args, cotangents)
        return [pulled[position] for position in moving]

    return pull


def with_maps(
    function: ArrayFunction, push: _Map, pull: _Map, is_shielded: bool = False
) -> ArrayFunction:
    """A function with `push` in forward mode and `pull` in reverse mode, both traced late.

    `is_shielded` is for a cheap function whose own derivative would be wrong: see `shielded`.
    """

    def jvp(args: Sequence[Any], moving: list[int], tangents: Arrays) -> tuple[Arrays, Arrays]:
        results = shielded(wrapped, args, function(*args)) if is_shielded else wrapped(*args)
        specs = [(result.shape, result.dtype) for result in results]
        inexact = [position for position, result in enumerate(results) if is_inexact(result)]

        def forward(args: Sequence[Any], tangents: Sequence[Any]) -> Arrays:
            pushed = push(args, moving, list(tangents))
            return [pushed[position] for position in inexact]

        def backward(args: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
            filled = replaced([jnp.zeros(*spec) for spec in specs], inexact, cotangents)
            return [
                None if found is None else manual_axes.cotangent_of(args[i], found)
                for i, found in zip(moving, pull(args, moving, filled), strict=True)
            ]

        like = [results[position] for position in inexact]
        zeros = zero_from_primal(results, symbolic_zeros=True)
        if not (moving and inexact):
            return results, zeros
        return results, replaced(
            zeros, inexact, linear_map(forward, backward, args, tangents, like)
        )

    wrapped = with_jvp(function, jvp)
    return wrapped
