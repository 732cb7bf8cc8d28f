"""Making the dense, sparse, resource and reference ops of an optimiser from its update."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays import scatter
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.arrays.gather import check_indices, take_slices
from tf2jax._ops.updates.indexed import update_result
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import known

# The new values of a variable and of its slots, in the order of the op's inputs.
Updated = tuple[Array, ...]
Step = Callable[[Sequence[Array], Array], Updated]
Update = TypeVar("Update", bound=Callable[..., Updated])


def _apply_to_rows(step: Step, arrays: Sequence[Array], grad: Array, indices: Array) -> Updated:
    shape = arrays[0].shape
    expect(
        shape and indices.ndim == 1 and grad.shape == (*indices.shape, *shape[1:]),
        f"A gradient of shape {grad.shape} at indices of shape {indices.shape} does not fit"
        f" a variable of shape {shape}.",
    )
    check_indices(indices[:, None], shape[:1])
    numbers = known(indices)
    if numbers is not None and len(np.unique(numbers)) == len(numbers):
        rows = step([take_slices(array, indices[:, None]) for array in arrays], grad)
    else:
        indices, rows = _steps_in_turn(step, arrays, grad, indices)
    pairs = zip(arrays, rows, strict=True)
    return tuple(scatter.overwrite(array, indices[:, None], new) for array, new in pairs)


def _steps_in_turn(
    step: Step, arrays: Sequence[Array], grad: Array, indices: Array
) -> tuple[Array, Updated]:
    """The indices and rows after each step. An index is -1 at all but its last step."""
    order = jnp.argsort(indices, stable=True)
    indices, grad = indices[order], grad[order]
    is_first = (indices != jnp.roll(indices, 1)) | (lax.iota(np.int32, indices.shape[0]) == 0)

    # Only one row of each variable is carried; XLA would copy whole variables at every step.
    def one_step(latest: Updated, inputs: Any) -> tuple[Updated, Updated]:
        is_first, stored, grad = inputs
        new = step([jnp.where(is_first, *pair) for pair in zip(stored, latest, strict=True)], grad)
        return new, new

    stored = [take_slices(array, indices[:, None]) for array in arrays]
    start = tuple(jnp.zeros(array.shape[1:], array.dtype) for array in arrays)
    rows = manual_axes.scan(one_step, start, (is_first, stored, grad))[1]
    return jnp.where(jnp.roll(is_first, -1), indices, -1), rows


def _make_rule(
    update: Callable[..., Updated], count: int, check: Callable[..., None] | None, is_sparse: bool
) -> Callable[..., Any]:
    parameters = inspect.signature(update).parameters.values()
    names = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    form = {p.name: is_sparse for p in parameters if p.name == "is_sparse"}
    if is_sparse:
        names.insert(names.index("grad") + 1, "indices")

    def rule(ctx: Context, *inputs: Any, **attrs: Any) -> Resource | None:
        variables = inputs[:count]
        scalars = dict(zip(names[count:], inputs[count:], strict=True))
        grad, indices = scalars.pop("grad"), scalars.pop("indices", None)
        for name, scalar in scalars.items():
            expect(scalar.ndim == 0, f"{name} must be a scalar, not of shape {scalar.shape}.")
        if check is not None:
            check(is_sparse, **scalars, **attrs)
        arrays = [ctx.read_array(variable) for variable in variables]
        shapes = [array.shape for array in arrays] + [grad.shape] * (not is_sparse)
        expect(len(set(shapes)) == 1, f"The shapes {shapes} must all be the variable's.")

        def step(arrays: Sequence[Array], grad: Array) -> Updated:
            return update(*arrays, grad=grad, **scalars, **attrs, **form)

        new = _apply_to_rows(step, arrays, grad, indices) if is_sparse else step(arrays, grad)
        for variable, value in zip(variables, new, strict=True):
            ctx.write(variable, value)
        return update_result(ctx, variables[0])

    positional = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    rule.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            positional("ctx"),
            *(positional(name, annotation=Resource) for name in names[:count]),
            *(positional(name, annotation=Array) for name in names[count:]),
            *(p for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in form),
        ]
    )
    return rule


def optimizer(
    name: str,
    *,
    variables: int,
    has_sparse_form: bool = True,
    has_reference_form: bool = True,
    check: Callable[..., None] | None = None,
) -> Callable[[Update], Update]:
    """Register the `Apply` ops called `name`.

    The update takes the dense op's inputs, of which the first `variables` are read from
    variables and written back, one is called `grad`, and the rest are scalars. `check`
    gets whether the op is sparse, and those scalars and the attributes as keywords. An update
    gets the same if it has the keyword `is_sparse`.
    """

    def register(update: Update) -> Update:
        for form in ("Apply", "SparseApply") if has_sparse_form else ("Apply",):
            names = [f"Resource{form}{name}", *[f"{form}{name}"] * has_reference_form]
            op(*names, has_effect=True, ignore=["use_locking"])(
                _make_rule(update, variables, check, form != "Apply")
            )
        return update

    return register
