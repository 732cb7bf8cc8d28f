"""Running a closure on a caller's params, and handing back its outputs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api import dtype_conversion, structure
from tf2jax._api import params as params_
from tf2jax._api.compiled import CompiledCalls
from tf2jax._api.composites import Ragged, Sparse
from tf2jax._api.dtype_conversion import may_be_cut
from tf2jax._api.inputs import as_key
from tf2jax._api.meshes import run_on_any_mesh
from tf2jax._api.padded_outputs import as_output
from tf2jax._api.structure import TensorSpec
from tf2jax._config import get_config
from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.edge.status import Status, are_checks_wanted
from tf2jax._eval.host_interpreter import HostInterpreter
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.jax_internals import ArrayImpl
from tf2jax._eval.registry import has_effect, rule_of
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function
from tf2jax._graph.stack import stack_guard
from tf2jax._passes import demanded_bits
from tf2jax._passes.demanded_bits import Need, Use
from tf2jax._passes.pipeline import prepare
from tf2jax._values.precision import NARROWER, is_64_bit, is_x64_on
from tf2jax._values.tensors import is_staging, is_transforming

# From the values of a function's results, and whether the caller has x64 on, to a pytree.
Finish = Callable[[list[Any], bool], Any]

_ON_HOST = HostInterpreter(prepare)
# By the number of a field. Row splits always fit, but a sparse axis may be as long as a hash.
_POSITIONS: dict[type, dict[int, Need]] = {
    Ragged: {1: Need.LOW_BITS},
    Sparse: {0: Need.SMALL, 2: Need.SMALL},
}


def in_jax_dtype(value: Any, what: str, is_x64: bool) -> Any:
    if type(value) is ArrayImpl and value.dtype not in NARROWER:
        return value
    convert = (
        dtype_conversion.as_jax
        if is_x64
        else functools.partial(dtype_conversion.narrowed, what=what)
    )
    return as_output(value, what, convert)


def outputs_like(specs: Any) -> Finish:
    """Gives the nest of specs, with a value in place of each."""
    names = [f"The output {spec.name or spec!r}" for spec in structure.specs(specs)]
    is_flat = type(specs) is dict and list(specs) == sorted(specs)
    is_flat = is_flat and all(isinstance(spec, TensorSpec) for spec in specs.values())

    def finish(values: Sequence[Any], is_x64: bool) -> Any:
        rest = (in_jax_dtype(x, what, is_x64) for x, what in zip(values, names, strict=True))
        if is_flat:  # As a signature's are. It saves a small model a tenth of its time.
            return dict(zip(specs, rest, strict=True))
        return structure.map_leaves(lambda x: next(rest) if isinstance(x, TensorSpec) else x, specs)

    return finish


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    # Whatever the function does with it, it needs no more than this.
    limit: Need = Need.ALL_BITS
    # It decides shapes, or holds strings, so a compiled function has its value built in.
    is_static: bool = False
    # If it has a row for each value of a ragged or sparse tensor: how many more it has.
    extra_rows: int | None = None


def inputs_in(name: str, nest: Any, limit: Need = Need.ALL_BITS) -> list[Input]:
    """For each spec of an argument. The positions in a ragged or sparse tensor are indices."""
    if isinstance(nest, TensorSpec):
        return [Input(name, nest.dtype, limit)]
    limits = _POSITIONS.get(type(nest), {})
    items = (structure.children(nest) or {}).items()
    parts = [found for key, x in items for found in inputs_in(name, x, limits.get(key, limit))]
    extras = {Ragged: [0, None, *[1] * len(parts)], Sparse: [0, 0, None]}.get(type(nest))
    return (
        [x._replace(extra_rows=n) for x, n in zip(parts, extras, strict=False)] if extras else parts
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Runner:
    """A closure as JAX calls it."""

    closure: Closure
    inputs: Sequence[Input]
    # The stored values of those float64 variables that lose digits in float32, by key.
    originals: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # Those that the function was loaded with.
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # How the results are used. By default they are outputs.
    result_uses: Sequence[Use] | None = None
    # A stage on the host is given the captures of the whole function, and uses no variable.
    is_on_host: bool = False
    drops_writes: bool = False

    @functools.cached_property
    def without_writes(self) -> Runner:
        """For `apply`. A function that writes nothing stays itself, so is compiled only once."""
        nodes = (node for _, node in self.closure.function.walk() if not node.callees)
        may_write = any(
            has_effect(node) and rule_of(node).parameters.wants_context for node in nodes
        )
        return dataclasses.replace(self, drops_writes=True) if may_write else self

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
        variables = () if self.is_on_host else self.closure.variables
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
        handles = {
            v: ctx.scope[v]
            for v in self.closure.variables
            if not (self.is_on_host or self.drops_writes)
        }
        found = (
            ctx.call(prepared, args)
            if prepared
            else ctx.interpreter.run_whole(ctx, self.closure.function, args)
        )
        results = list(map(ctx.dereference, found))
        return results, {v.key: ctx.read(h) for v, h in handles.items() if h in ctx.state.written}

    def _check_uncut(self, tensors: Sequence[Any]) -> None:
        for position, (value, given) in enumerate(zip(tensors, self.inputs, strict=True)):
            if may_be_cut(value, given.dtype):
                need, node = self.uses[position]
                use = Use(min(need, given.limit), node)
                dtype_conversion.check_uncut(value, given.dtype, f"The input {given.name!r}", use)

    def _without_edge(
        self, ctx: Context, params: Mapping[str, Any], tensors: Sequence[Any]
    ) -> tuple[Function | None, bool]:
        """The graph after the passes, if it can be had first, and whether it then needs no edge.

        With neither checks nor 64-bit types, JAX need not trace the function twice.
        """
        if self.needs_x64:
            return None, False
        with stack_guard():
            prepared = prepare(ctx, self.closure.function, self.arguments(ctx, params, tensors))
        return prepared, not prepared.has_checks

    def _trace_plain_call(
        self, params: dict[str, Any], tensors: list[Any], rng: Any, is_x64: bool, finish: Any
    ) -> tuple[Any, Any]:
        context = functools.partial(
            Context, Interpreter(prepare), rng=as_key(rng), is_callers_x64=is_x64
        )
        # A plain call makes every check, whatever the options say of compiled code.
        with (
            _config.overridden({**self.options, "runtime_checks": True}),
            boundary.full_precision(),
        ):
            prepared, needs_no_edge = self._without_edge(context(), params, tensors)

            def compute() -> Any:
                return finish(*self.evaluate(context(), params, tensors, prepared))

            status = Status()
            results = compute() if needs_no_edge else boundary.with_status(compute, status)
        return results, status.number if status.failures else None

    @functools.cached_property
    def compiled(self) -> CompiledCalls:
        return CompiledCalls(self._trace_plain_call, [v.key for v in self.closure.variables])

    @functools.cached_property
    def _takes_only_numbers(self) -> bool:
        """Strings in params are built into the compiled function, so must not change each call."""
        may_write = self.without_writes is not self
        has_strings = any(may_write and x.dtype == STRING for x in self.closure.variables) or any(
            given.dtype == STRING and not given.is_static for given in self.inputs
        )
        return not (has_strings or any(table.variables for table in self.closure.tables))

    @functools.cached_property
    def has_loops(self) -> bool:
        return any(
            rule_of(node).embedded or "body" in node.attrs
            for _, node in self.closure.function.walk()
        )

    @property
    def can_compile(self) -> bool:
        """Outside `jit`, a loop of unknown length can be differentiated only step by step."""
        if self.is_on_host or not (get_config("optimize") and self._takes_only_numbers):
            return False
        return not (is_transforming() and self.has_loops)

    def run_in_numpy(self, tensors: Sequence[Any], *, reads: bool = True) -> list[Any]:
        """The results of a stage on the host, outside any transformation.

        Unless it `reads`, a reference variable or a dead tensor is returned as it is.
        """
        ctx = Context(_ON_HOST, is_callers_x64=is_x64_on())
        # The result of an op without a definition is declared a string, whatever it is.
        args = [
            np.asarray(x, None if given.dtype == STRING else given.dtype)
            for x, given in zip(tensors, self.inputs, strict=True)
        ]
        args += [bind_capture(ctx, capture) for capture in self._used_captures]
        with np.errstate(all="ignore"):
            found = _ON_HOST.run_whole(ctx, self.closure.function, args)
        return list(map(ctx.dereference, found)) if reads else found

    @functools.cached_property
    def _used_captures(self) -> list[Any]:
        """With None for each of the others."""
        used = set(map(id, self.closure.pruned().captures))
        return [x if id(x) in used else None for x in self.closure.captures]

    def run(
        self,
        params: Mapping[str, Any],
        tensors: Sequence[Any],
        rng: Any,
        finish: Finish,
        interpreter: Interpreter | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """What `finish` makes of the results, and the params that were written.

        `params` is what `used_params` returns. An `interpreter` meets each node as it was stored.
        """
        is_x64, is_staged = is_x64_on(), is_staging()
        if self.is_on_host and not is_transforming() and get_config("optimize"):
            return finish(self.run_in_numpy(tensors), is_x64), {}
        may_compile = not (interpreter or is_staged) and self.can_compile
        precision = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
        static = [position for position, given in enumerate(self.inputs) if given.is_static]

        def context(rng: Any) -> Context:
            chosen = interpreter or Interpreter(prepare)
            return Context(chosen, rng=rng, makes_checks=are_checks_wanted(), is_callers_x64=is_x64)

        def compute(prepared: Function | None, params: Any, tensors: Any, rng: Any) -> Any:
            if not is_x64:
                self._check_uncut(tensors)
            found = None
            if may_compile and not is_staging():
                values = params_.for_jit(self.closure.variables, params)
                # JAX must find the function again when a shortcut calls it, outside of the edge.
                with jax.default_matmul_precision(precision):
                    found = self.compiled(
                        values, tensors, static, rng, is_x64, self.result_uses is None
                    )
            results, written = found or self.evaluate(context(rng), params, tensors, prepared)
            written = params_.as_written(self.closure.variables, params, written, is_x64)
            return finish(results, is_x64), written

        def with_placed(params: Any, tensors: Any) -> tuple[Any, dict[str, Any]]:
            prepared = None
            if is_staged and not interpreter:
                with boundary.full_precision():
                    prepared, needs_no_edge = self._without_edge(context(rng), params, tensors)
                    pairs = zip(tensors, self.inputs, strict=True)
                    if needs_no_edge and not any(may_be_cut(x, its.dtype) for x, its in pairs):
                        return compute(prepared, params, tensors, rng)
            run = functools.partial(compute, prepared)
            return boundary.call(run, params, tensors, rng, needs_x64=self.needs_x64)

        return run_on_any_mesh(with_placed, params, tensors)
