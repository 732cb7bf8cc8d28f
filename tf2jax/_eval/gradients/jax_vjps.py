"""Every derivative of a function from jax2tf, out of the VJP that was saved with it.

Reverse mode runs the VJP and forward mode its transpose. Higher orders differentiate the VJP,
whose ops have lost the original's `stop_gradient`s and custom derivatives. So they use the VJP's
own VJP where there is one, and otherwise trust those ops only as a linear map of the cotangents.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import zero_from_primal

from tf2jax._config import get_config
from tf2jax._eval.gradients.derivatives import (
    ArrayFunction,
    Arrays,
    is_inexact,
    partial_jvp,
    pull_back,
    refused,
    replaced,
    with_jvp,
    with_maps,
)
from tf2jax._eval.jax_internals import leaf_equations
from tf2jax._graph.ir import Function, StoredGradient
from tf2jax.errors import GradientError

# As `derivatives.Gradient`, but it may also be given another function of the model to run.
Backward = Callable[[Sequence[Any], Sequence[Any], Function | None], Sequence[Any]]

# Ops whose slope is the same everywhere, though they are not linear.
_STEPS = ("bitcast_convert_type", "ceil", "floor", "round", "sign")
# A size of batch that marks the values which `vmap` has reached. Nothing is computed at that size.
_TELLTALE = 65_521
_NOT_LINEAR = (
    "Forward mode through {} transposes the VJP that jax2tf saved, which is not seen to be linear:"
    " it may clip a gradient, or solve by iteration. Use reverse mode."
)
_ONLY_FIRST = (
    "The model holds only the first derivative of {}, which jax2tf exported. The ops of that VJP"
    " keep no trace of stop_gradient or custom derivatives. If the original had none, load or"
    " convert with the option raise_on_prevent_gradient=False, which differentiates those ops."
)


class SavedVjp:
    """In its methods, `moving` lists the arguments whose cotangents are wanted."""

    def __init__(self, gradient: StoredGradient, backward: Backward, subject: str) -> None:
        self._gradient, self._backward, self._subject = gradient, backward, subject
        self._is_strict = get_config("raise_on_prevent_gradient")

    def attached_to(self, function: ArrayFunction) -> ArrayFunction:
        def push(args: Sequence[Any], moving: list[int], tangents: Arrays) -> Arrays:
            zeros = list(map(jnp.zeros_like, function(*args)))
            linear = functools.partial(self._differentiable(len(args), moving), *args)
            plain = functools.partial(self._running(None, len(args), moving), *args)
            # The ops of a solver are not linear, but the next order shows that the solver is.
            if not (
                _is_linear(plain, zeros, tangents)
                or (self._next_order() and _has_one_slope(linear, zeros, tangents, nonzero=True))
            ):
                raise GradientError(_NOT_LINEAR.format(self._subject))
            # Unlike `linear_transpose`, this copes with loops that carry other values too.
            return pull_back(linear, zeros, tangents)[1]

        return with_maps(function, push, self._pull, is_shielded=True)

    def _pull(self, args: Sequence[Any], moving: list[int], cotangents: Arrays) -> Arrays:
        count = len(args)

        def jvp(arrays: Sequence[Any], changing: list[int], tangents: Arrays) -> Any:
            run = self._differentiable(count, moving)
            if self._needs_guard() and any(position >= count for position in changing):
                linear = functools.partial(run, *arrays[:count])
                if not _is_linear(linear, arrays[count:], [arrays[i] for i in moving]):
                    raise GradientError(_ONLY_FIRST.format(self._subject))
            return partial_jvp(run, arrays, changing, tangents)

        return with_jvp(self._running(None, count, moving), jvp)(*args, *cotangents)

    def _next_order(self) -> Function | None:
        return self._gradient.next_order() if self._gradient.next_order else None

    def _needs_guard(self) -> bool:
        return self._is_strict and self._next_order() is None

    def _running(self, function: Function | None, count: int, moving: list[int]) -> ArrayFunction:
        """The VJP, as a function of `count` arguments and then the cotangents."""

        def run(*arrays: Any) -> Arrays:
            pulled = self._backward(arrays[:count], arrays[count:], function)
            return [jnp.zeros_like(arrays[i]) if (x := pulled[i]) is None else x for i in moving]

        return run

    def _differentiable(self, count: int, moving: list[int]) -> ArrayFunction:
        """The same, in a form whose derivative in the arguments is right or refused."""
        run = self._running(self._next_order() or self._gradient.standalone, count, moving)
        if not self._needs_guard():
            return run

        def guarded(*arrays: Any) -> Arrays:
            floats = [i for i in range(count) if is_inexact(jax.typeof(arrays[i]))]

            def pick(*arrays: Any) -> Arrays:
                return [arrays[position] for position in floats]

            def refuse(*arrays: Any) -> Arrays:
                return [refused(x, _ONLY_FIRST.format(self._subject)) for x in pick(*arrays)]

            def jvp(arrays: Sequence[Any], changing: list[int], tangents: Arrays) -> Any:
                if _depends(run, arrays, [i for i in changing if i < count]):
                    return partial_jvp(refuse, arrays, changing, tangents)
                results = guard(*arrays)
                return results, zero_from_primal(results, symbolic_zeros=True)

            guard = with_jvp(pick, jvp)
            return run(*replaced(arrays, floats, guard(*arrays)))

        return guarded


def _depends(function: ArrayFunction, args: Sequence[Any], positions: Sequence[int]) -> bool:
    """Whether any result may depend on these arguments. `vmap` tracks that, through loops too."""
    found: list[bool] = []
    probe = custom_vmap(lambda results: results)

    @probe.def_vmap
    def note(_: int, is_batched: Sequence[Any], results: Arrays) -> Any:
        found.extend(is_batched[0])
        return results, is_batched[0]

    def run(*chosen: Any) -> Any:
        return probe(function(*replaced(args, positions, chosen)))

    if positions:
        jax.eval_shape(jax.vmap(run), *(jnp.asarray(args[i])[None] for i in positions))
    return any(found)


def _has_one_slope(
    function: ArrayFunction, args: Sequence[Any], results_like: Arrays, nonzero: bool = False
) -> bool:
    """Whether the function's derivative is seen to be the same at every point."""
    count, arrays = len(args), [*args, *results_like]

    def transposed(*arrays: Any) -> Arrays:
        return pull_back(function, arrays[:count], list(arrays[count:]))[1]

    try:
        if _depends(transposed, arrays, range(count)):
            return False
    except GradientError:  # It has a loop of unknown length.
        return False
    return not nonzero or _depends(transposed, arrays, range(count, len(arrays)))


def _has_steps(function: ArrayFunction, args: Sequence[Any]) -> bool:
    """Whether it rounds, compares or takes the bits of anything that its arguments lead to."""

    def mapped() -> Arrays:
        return jax.vmap(function)(*(jax.lax.broadcast(x, (_TELLTALE,)) for x in args))

    return any(
        eqn.primitive.name in _STEPS or not all(is_inexact(y.aval) for y in eqn.outvars)
        for eqn in leaf_equations(jax.make_jaxpr(mapped)())
        if any(_TELLTALE in getattr(x.aval, "shape", ()) and is_inexact(x.aval) for x in eqn.invars)
    )


def _is_linear(function: ArrayFunction, args: Sequence[Any], results_like: Arrays) -> bool:
    return not _has_steps(function, args) and _has_one_slope(function, args, results_like)
