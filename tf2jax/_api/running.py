"""Running a closure on a caller's params, and handing back its outputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._api import dtype_conversion, structure
from tf2jax._api import params as params_
from tf2jax._api.composites import Ragged, Sparse
from tf2jax._api.meshes import run_on_any_mesh
from tf2jax._api.padded_outputs import Padded
from tf2jax._api.structure import TensorSpec
from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.edge.status import are_checks_wanted
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Closure, Function
from tf2jax._graph.stack import stack_guard
from tf2jax._passes import demanded_bits
from tf2jax._passes.demanded_bits import Need, Use
from tf2jax._passes.pipeline import prepare
from tf2jax._values.padded import PaddedTensor
from tf2jax._values.precision import is_64_bit, is_x64_on
from tf2jax._values.tensors import Restricted, is_staging, is_tensor
from tf2jax.errors import UnsupportedError

# From the values of a function's results, and whether the caller has x64 on, to a pytree.
Finish = Callable[[list[Any], bool], Any]

# By the number of a field. Row splits always fit, but a sparse axis may be as long as a hash.
_POSITIONS: dict[type, dict[int, Need]] = {
    Ragged: {1: Need.LOW_BITS},
    Sparse: {0: Need.SMALL, 2: Need.SMALL},
}


def as_output(value: Any, what: str, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, PaddedTensor):
        return Padded(convert(value.filled(0)), value.length, value.axis - len(value.shape))
    if isinstance(value, Restricted):
        raise value.refusal()
    if not is_tensor(value):
        raise UnsupportedError(f"{what} is {value!r}, and only tensors can be returned.")
    return convert(value)


def in_jax_dtype(value: Any, what: str, is_x64: bool) -> Any:
    convert = (
        dtype_conversion.as_jax
        if is_x64
        else functools.partial(dtype_conversion.narrowed, what=what)
    )
    return as_output(value, what, convert)


def as_outputs(specs: Any, values: Sequence[Any], is_x64: bool) -> Any:
    """The nest of specs, with a value in place of each."""
    rest = iter(values)

    def output(leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec):
            return leaf
        return in_jax_dtype(next(rest), f"The output {leaf.name or leaf!r}", is_x64)

    return structure.map_leaves(output, specs)


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    # Whatever the function does with it, it needs no more than this.
    limit: Need = Need.ALL_BITS


def inputs_in(name: str, nest: Any, limit: Need = Need.ALL_BITS) -> list[Input]:
    """For each spec of an argument. The positions in a ragged or sparse tensor are indices."""
    if isinstance(nest, TensorSpec):
        return [Input(name, nest.dtype, limit)]
    limits = _POSITIONS.get(type(nest), {})
    items = (structure.children(nest) or {}).items()
    return [found for key, x in items for found in inputs_in(name, x, limits.get(key, limit))]


@dataclasses.dataclass(frozen=True, eq=False)
class Runner:
    """A closure as JAX calls it."""

    closure: Closure
    inputs: Sequence[Input]
    # The stored values of those float64 variables that lose digits in float32, by key.
    originals: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # How the results are used. By default they are outputs.
    result_uses: Sequence[Use] | None = None
    # A stage on the host is given the captures of the whole function, and uses no variable.
    has_params: bool = True

    @functools.cached_property
    def uses(self) -> list[Use]:
        if not any(is_64_bit(given.dtype) for given in self.inputs):
            return [demanded_bits.RETURNED] * len(self.inputs)
        return demanded_bits.uses(self.closure.function, self.result_uses)[: len(self.inputs)]

    @functools.cached_property
    def needs_x64(self) -> bool:
        held = (
            getattr(x, "dtype", None) for x in (*self.closure.captures, *self.closure.variables)
        )
        dtypes = [*held, *(given.dtype for given in self.inputs)]
        return any(map(is_64_bit, dtypes)) or boundary.needs_x64(self.closure.function)

    def arguments(
        self, ctx: Context, params: Mapping[str, Any], tensors: Sequence[Any]
    ) -> list[Any]:
        """Those of the closure's function. The variables' handles go into the context's scope."""
        variables = self.closure.variables if self.has_params else ()
        ctx.scope.update(params_.open_variables(variables, params, self.originals).items())
        args = [
            dtype_conversion.widened(x, i.dtype) for x, i in zip(tensors, self.inputs, strict=True)
        ]
        return args + [bind_capture(ctx, capture) for capture in self.closure.captures]

    def evaluate(
        self,
        ctx: Context,
        params: Mapping[str, Any],
        tensors: Sequence[Any],
        prepared: Function | None = None,
    ) -> tuple[list[Any], dict[str, Any]]:
        """The results and the variables that were written, in TensorFlow's dtypes."""
        args = self.arguments(ctx, params, tensors)
        handles = {v: ctx.scope[v] for v in self.closure.variables if self.has_params}
        found = (
            ctx.call(prepared, args)
            if prepared
            else ctx.interpreter.run_whole(ctx, self.closure.function, args)
        )
        results = list(map(ctx.dereference, found))
        return results, {v.key: ctx.read(h) for v, h in handles.items() if h in ctx.state.written}

    def _check_uncut(self, tensors: Sequence[Any]) -> None:
        for position, (value, given) in enumerate(zip(tensors, self.inputs, strict=True)):
            if dtype_conversion.may_be_cut(value, given.dtype):
                need, node = self.uses[position]
                use = Use(min(need, given.limit), node)
                dtype_conversion.check_uncut(value, given.dtype, f"The input {given.name!r}", use)

    def run(
        self,
        params: Mapping[str, Any],
        tensors: Sequence[Any],
        rng: Any,
        finish: Finish,
        interpreter: Interpreter | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """What `finish` makes of the results, and the params that were written.

        `params` is what `used_params` returns.
        """
        is_x64 = is_x64_on()

        def context(rng: Any) -> Context:
            chosen = interpreter or Interpreter(prepare)
            return Context(chosen, rng=rng, makes_checks=are_checks_wanted(), is_callers_x64=is_x64)

        def compute(prepared: Function | None, params: Any, tensors: Any, rng: Any) -> Any:
            if not is_x64:
                self._check_uncut(tensors)
            results, written = self.evaluate(context(rng), params, tensors, prepared)
            written = params_.as_written(self.closure.variables, params, written, is_x64)
            return finish(results, is_x64), written

        def with_placed(params: Any, tensors: Any) -> tuple[Any, dict[str, Any]]:
            prepared = None
            if not (interpreter or self.needs_x64) and is_staging():
                # With neither checks nor 64-bit types, JAX need not trace the function twice.
                with boundary.full_precision(), stack_guard():
                    args = self.arguments(ctx := context(rng), params, tensors)
                    prepared = prepare(ctx, self.closure.function, args)
                    if not prepared.has_checks:
                        return compute(prepared, params, tensors, rng)
            run = functools.partial(compute, prepared)
            return boundary.call(run, params, tensors, rng, needs_x64=self.needs_x64)

        return run_on_any_mesh(with_placed, params, tensors)
