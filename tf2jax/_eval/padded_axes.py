"""Running a rule on tensors with several padded axes, as the scores of attention have.

A handler labels the axes of the inputs and of the result, as in an einsum.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from tf2jax._eval.context import Context
from tf2jax._eval.padded_calls import Handler, PaddedCall
from tf2jax._eval.registry import Rule, extend, rule_of
from tf2jax._values import checks, padded, sizes
from tf2jax._values.padded import MultiPadded, PaddedTensor, sizes_by_axis
from tf2jax._values.symbolic_ints import is_number
from tf2jax.errors import DynamicShapeError

F = TypeVar("F", bound=Handler)
Labels = Sequence[Hashable]
_DIFFER = "Sizes that the data decide differ, and a tensor that has two of them cannot broadcast."


def takes_several(names: str) -> Callable[[F], F]:
    """Register a handler for several padded axes. It returns None if there is only one."""

    def register(handler: F) -> F:
        extend(names.split(), on_several_axes=handler)
        return handler

    return register


def has_several(call: PaddedCall, labels: Sequence[Labels] = ()) -> bool:
    """Whether an input has two padded axes, or such axes of these first inputs have two labels."""
    pairs = zip(call.inputs, labels, strict=False)
    found = {own[axis] for x, own in pairs for axis in sizes_by_axis(x)}
    return len(found) > 1 or any(isinstance(x, MultiPadded) for x in call.inputs)


def _common_sizes(
    inputs: Sequence[Any], labels: Sequence[Labels], stretches: bool
) -> dict[Hashable, Any]:
    """For each label of a padded axis: its size, which may be a number, and its bound."""
    found: dict[Hashable, Any] = {}
    axes = [
        (x, i, name) for x, own in zip(inputs, labels, strict=True) for i, name in enumerate(own)
    ]
    for x, axis, label in axes:
        if axis in (own := sizes_by_axis(x)):
            size, bound = found.get(label, (own[axis], 0))
            found[label] = size, jax.core.max_dim(bound, x.shape[axis])
    for x, axis, label in axes:
        if (
            label in found
            and axis not in sizes_by_axis(x)
            and (x.shape[axis] != 1 or not stretches)
        ):
            found[label] = x.shape[axis], x.shape[axis]
    for x, axis, label in axes:
        if (size := sizes_by_axis(x).get(axis)) is not None and size != found[label][0]:
            is_same = sizes.value_of(size) == sizes.value_of(found[label][0])
            checks.require(is_same, _DIFFER, DynamicShapeError)
    return found


def run_labelled(
    call: PaddedCall,
    labels: Sequence[Labels],
    result: Labels,
    fillers: dict[Hashable, Any] | None = None,
    **changes: Any,
) -> Any:
    """`labels` are those of the first inputs. `fillers` give the padding along some of them."""
    call.expect(not any(map(sizes_by_axis, call.inputs[len(labels) :])))
    given, fillers = call.inputs[: len(labels)], fillers or {}
    common = _common_sizes(given, labels, rule_of(call.node).broadcasts)
    traced = {label: size for label, (size, _) in common.items() if not is_number(size)}
    least = jnp.array([1, *map(sizes.value_of, traced.values())]).min()
    arrays = []
    for x, own in zip(given, labels, strict=True):
        array = x.array if (axes := sizes_by_axis(x)) else x
        for axis, size in axes.items():
            array = PaddedTensor(array, axis, size, call.origin).harmless(common[own[axis]][1])
        for axis in (axis for axis in axes if own[axis] in fillers):
            array = PaddedTensor(array, axis, axes[axis], call.origin).filled(fillers[own[axis]])
        if isinstance(array, jax.Array) and array.dtype.kind not in "biu":
            # Without a real element, the op may have a NaN derivative on what stands in for it.
            array = jnp.where(least > 0, array, lax.stop_gradient(array))
        arrays.append(array)
    inner = PaddedCall(call.ctx.at_node(call.node.replace(**changes)), call.inputs)
    rows = sizes.ranged(least, 0, 1) if traced else 1
    (y,) = inner.run_on_rows(rows, [*arrays, *call.inputs[len(labels) :]])
    kept = {axis: traced[label] for axis, label in enumerate(result) if label in traced}
    return padded.with_sizes(y, kept, call.origin)


def from_the_end(x: Any) -> Labels:
    """Labels for axes that broadcast."""
    return range(-len(x.shape), 0)


def _elementwise(call: PaddedCall) -> Any:
    labels = list(map(from_the_end, call.inputs))
    if not has_several(call, labels):
        return None
    call.expect(call.node.attrs.get("incompatible_shape_error", True))
    return run_labelled(call, labels, max(labels, key=len))


def call_on_several(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any] | None:
    """None if the handlers for one padded axis will do."""
    is_elementwise = rule.elementwise and not rule.on_host
    handler = rule.on_several_axes or (_elementwise if is_elementwise else None)
    call = PaddedCall(ctx, list(map(ctx.dereference, inputs)) if handler else list(inputs))
    if (found := handler(call) if handler else None) is not None:
        return found if isinstance(found, list) else [found]
    for x in inputs:
        if isinstance(x, MultiPadded):
            raise x.refusal()
    return None
