"""Control flow that also works inside `shard_map`.

There, a value's type says over which mesh axes it varies, and JAX wants a loop's carry, or the
results of all branches, to have one type. Elsewhere these functions act as those of `lax`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax

from tf2jax._eval.sealing import sealed

Axes = frozenset[Any]


def is_tracked() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def axes_of(aval: Any) -> Axes:
    return frozenset(aval.manual_axis_type.varying)


def vary(x: Any, axes: Axes) -> Any:
    """`x`, typed as varying over at least these axes."""
    missing = axes and axes - axes_of(jax.typeof(x))
    return lax.pcast(x, tuple(sorted(missing)), to="varying") if missing else x


def like(values: Any, others: Any) -> Any:
    """Each leaf of `values`, varying at least as the same leaf of `others` does."""
    leaves, tree = jax.tree.flatten(values)
    pairs = zip(leaves, jax.tree.leaves(others), strict=True)
    return jax.tree.unflatten(tree, [vary(x, axes_of(jax.typeof(other))) for x, other in pairs])


def _result_axes(function: Callable[..., Any], *args: Any) -> list[Axes]:
    return [axes_of(aval) for aval in jax.make_jaxpr(function)(*args).out_avals]


def settled(carry: Any, after: Callable[[Any], Sequence[Axes]]) -> Any:
    """`carry`, varying as it does once `after` has nothing to add."""
    leaves, tree = jax.tree.flatten(carry)
    while True:
        wanted = after(jax.tree.unflatten(tree, leaves))
        widened = [vary(x, axes) for x, axes in zip(leaves, wanted, strict=True)]
        if all(new is old for new, old in zip(widened, leaves, strict=True)):
            return jax.tree.unflatten(tree, leaves)
        leaves = widened


def plain_scan(step: Callable[..., Any], carry: Any, xs: Any, **options: Any) -> Any:
    carry, ys = lax.scan(sealed(step), carry, xs, **options)
    if jax.__version_info__ < (0, 12, 1):
        # These fail to transpose a scan if a cotangent of its `ys` is a symbolic zero, as it is
        # under a custom gradient. The barrier makes it an array.
        ys = jax.tree.map(lax.optimization_barrier, ys)
    return carry, ys


def scan(step: Callable[..., Any], carry: Any, xs: Any = None, **options: Any) -> Any:
    if not is_tracked():
        return plain_scan(step, carry, xs, **options)

    def first_step(carry: Any) -> Any:
        return step(carry, jax.tree.map(lambda x: lax.full_like(x, 0, shape=x.shape[1:]), xs))[0]

    def typed_step(carry: Any, x: Any) -> Any:
        after, y = step(carry, x)
        return like(after, carry), y

    carry = settled(carry, functools.partial(_result_axes, first_step))
    return plain_scan(typed_step, carry, xs, **options)


def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], carry: Any) -> Any:
    if not is_tracked():
        return lax.while_loop(goes_on, step, carry)

    def after(carry: Any) -> list[Axes]:
        (deciding,) = _result_axes(goes_on, carry)
        return [axes | deciding for axes in _result_axes(step, carry)]

    return lax.while_loop(goes_on, lambda carry: like(step(carry), carry), settled(carry, after))


def fori_loop(
    start: Any, stop: Any, step: Callable[[Any, Any], Any], carry: Any, **options: Any
) -> Any:
    if not is_tracked():
        return lax.fori_loop(start, stop, step, carry, **options)
    deciding = axes_of(jax.typeof(start)) | axes_of(jax.typeof(stop))
    start = vary(start, deciding)
    carry = settled(carry, lambda c: [axes | deciding for axes in _result_axes(step, start, c)])
    return lax.fori_loop(start, stop, lambda i, c: like(step(i, c), c), carry, **options)


def switch(index: Any, branches: Sequence[Callable[[], list[Any]]]) -> list[Any]:
    if not is_tracked():
        return lax.switch(index, branches)
    deciding = axes_of(jax.typeof(index))
    joined = [deciding.union(*axes) for axes in zip(*map(_result_axes, branches), strict=True)]

    def typed(branch: Callable[[], list[Any]]) -> list[Any]:
        return [vary(x, axes) for x, axes in zip(branch(), joined, strict=True)]

    return lax.switch(index, [functools.partial(typed, branch) for branch in branches])


def cotangent_of(primal: Any, cotangent: Any) -> Any:
    """A value that devices share gets the sum of what each of them contributes."""
    own = axes_of(jax.typeof(primal))
    shared = axes_of(jax.typeof(cotangent)) - own
    return vary(lax.psum(cotangent, tuple(sorted(shared))) if shared else cotangent, own)
