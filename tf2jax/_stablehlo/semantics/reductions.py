"""Reductions over axes and over windows."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.gradients import derivatives
from tf2jax._stablehlo.semantics import terms
from tf2jax._stablehlo.semantics.terms import Computation
from tf2jax._values.precision import kind_of
from tf2jax._values.tensors import is_traced, to_device

Arrays = Sequence[jax.Array]

_CUMULATIVE: dict[Any, Any] = {
    lax.add: lax.cumsum,
    lax.mul: lax.cumprod,
    lax.max: lax.cummax,
    lax.min: lax.cummin,
}


@dataclasses.dataclass(frozen=True)
class Window:
    sizes: Sequence[Any]
    strides: Sequence[Any]
    padding: Sequence[tuple[Any, Any]]
    base_dilations: Sequence[Any]
    dilations: Sequence[Any]

    @staticmethod
    def of(
        sizes: Any,
        strides: Any = None,
        padding: Any = None,
        base_dilations: Any = None,
        dilations: Any = None,
    ) -> Window:
        """From arrays or tuples. One that is empty or None has its default."""

        def listed(given: Any, default: Any) -> tuple[Any, ...]:
            items = [] if given is None else np.asarray(given, object).tolist()
            return tuple(items or [default] * len(sizes))

        pairs = tuple(map(tuple, listed(padding, (0, 0))))
        ones = [listed(given, 1) for given in (sizes, strides, base_dilations, dilations)]
        return Window(ones[0], ones[1], pairs, ones[2], ones[3])


def _initial(value: Any) -> Any:
    """JAX knows an identity only while it is a NumPy value."""
    return value if isinstance(value, np.ndarray) else to_device(value)


def _is_identity(function: Callable[..., Any], initial: Any) -> bool:
    if is_traced(initial) or kind_of(initial.dtype) not in "if":
        return False
    limits = jnp.iinfo(initial.dtype) if kind_of(initial.dtype) == "i" else None
    low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    identities = {lax.add: 0, lax.mul: 1, lax.max: low, lax.min: high}
    return initial.item() == identities.get(function)


def _on_tuples(computation: Computation) -> Callable[..., tuple[Any, ...]]:
    return lambda first, second: tuple(computation(*first, *second))


def _pick_extreme(beats: Callable[..., Any], a: Any, i: Any, b: Any, j: Any) -> list[Any]:
    keeps_value = lax.bitwise_or(beats(a, b), lax.ne(a, a))
    keeps_index = lax.bitwise_or(keeps_value, lax.bitwise_and(lax.eq(a, b), lax.lt(i, j)))
    return [lax.select(keeps_value, a, b), lax.select(keeps_index, i, j)]


def _as_arg_extreme(computation: Computation, arrays: Arrays) -> Computation | None:
    """The reducer of `argmax` or of `argmin`, if the computation is one of them."""
    if [kind_of(x.dtype) for x in arrays] != ["f", "i"]:
        return None
    dtypes = [x.dtype for x in arrays] * 2
    found = terms.terms_of(computation, dtypes)
    reducers = (functools.partial(_pick_extreme, beats) for beats in (lax.gt, lax.lt))
    return next((known for known in reducers if found == terms.terms_of(known, dtypes)), None)


def _arg_extreme(
    arrays: Arrays, initials: Sequence[Any], reducer: Computation, axes: tuple[int, ...]
) -> list[jax.Array]:
    """JAX cannot differentiate a reduction of indices. The value's tangent is its element's."""

    def reduced(*arrays: jax.Array) -> list[jax.Array]:
        return list(lax.reduce(arrays, initials, _on_tuples(reducer), axes))

    def jvp(args: Sequence[Any], _: list[int], tangents: list[Any]) -> Any:
        value, index = differentiable(*args)
        is_picked = args[1] == lax.expand_dims(index, axes)
        tangent = jnp.where(is_picked, tangents[0], 0).sum(axes, value.dtype)
        return [value, index], [tangent, np.zeros(index.shape, jax.dtypes.float0)]

    differentiable = derivatives.with_jvp(reduced, jvp)
    return differentiable(*arrays)


def reduce(
    arrays: Arrays, initials: Sequence[Any], computation: Computation, axes: Sequence[int]
) -> list[jax.Array]:
    initials, axes = tuple(map(_initial, initials)), tuple(sorted(axes))
    if len(arrays) == 1 and (function := terms.monoid(computation, arrays[0].dtype)):
        return [lax.reduce(arrays[0], initials[0], function, axes)]
    if not any(map(is_traced, initials)) and (reducer := _as_arg_extreme(computation, arrays)):
        return _arg_extreme(arrays, initials, reducer, axes)
    return list(lax.reduce(tuple(arrays), initials, _on_tuples(computation), axes))


def _as_cumulative(shape: Sequence[Any], window: Window) -> tuple[int, bool] | None:
    """The axis and direction, if the window is the one that makes a cumulative reduction."""
    axes = [i for i, size in enumerate(window.sizes) if size != 1 or window.padding[i] != (0, 0)]
    steps = (*window.strides, *window.base_dilations, *window.dilations)
    if len(axes) != 1 or any(step != 1 for step in steps):
        return None
    (axis,), rest = axes, shape[axes[0]] - 1
    if window.sizes[axis] != rest + 1 or window.padding[axis] not in ((rest, 0), (0, rest)):
        return None
    return axis, window.padding[axis] == (0, rest)


def reduce_window(
    arrays: Arrays, initials: Sequence[Any], computation: Computation, window: Window
) -> list[jax.Array]:
    x, initials = arrays[0], tuple(map(_initial, initials))
    layout = window.sizes, window.strides, window.padding, window.base_dilations, window.dilations
    function = terms.monoid(computation, x.dtype) if len(arrays) == 1 else None
    if function is None:
        return list(lax.reduce_window(tuple(arrays), initials, _on_tuples(computation), *layout))
    if (
        _is_identity(function, initials[0])
        and (cumulative := _as_cumulative(x.shape, window))
        and get_config("infer_cumulative_reduction_from_jax2tf")
    ):
        return [_CUMULATIVE[function](x, *cumulative)]
    return [lax.reduce_window(x, initials[0], function, *layout)]
