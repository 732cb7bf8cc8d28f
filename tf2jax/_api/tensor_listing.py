"""The shapes of a function's inner tensors, found by tracing it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.params import open_variables, used_params
from tf2jax._api.program import Program
from tf2jax._api.structure import TensorSpec
from tf2jax._api.tensor_names import TensorNames
from tf2jax._api.traces import Trace
from tf2jax._eval.captures import bind_capture
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function, Shape, Tensor
from tf2jax._passes.inline import inline_calls
from tf2jax._values.tensors import is_tensor
from tf2jax.errors import Tf2JaxError

# Two sizes for a batch and for other dimensions. What differs between them is unknown.
_TRIAL_SIZES = ((2, 128), (3, 256))


def _shapes(
    closure: Closure, function: Function, params: Mapping[str, Any], inputs: Sequence[Any]
) -> dict[Tensor, Shape]:
    """Each tensor of the inlined function that can be traced from the inputs that are not None."""
    shapes: dict[Tensor, Shape] = {}
    strings = {i: x for i, x in enumerate(inputs) if x is not None and x.dtype == STRING}
    params = used_params(closure.variables, params)
    numeric = {v.key: params[v.key] for v in closure.variables if v.dtype != STRING}

    def run(traced_params: dict[str, Any], traced: Sequence[Any]) -> None:
        handles = open_variables(closure.variables, {**params, **traced_params}, {})
        ctx = Context(Interpreter(), rng=jax.random.key(0), scope=dict(handles.items()))
        given = [strings.get(position, x) for position, x in enumerate(traced)]
        given += [bind_capture(ctx, capture) for capture in closure.captures]
        values = {arg: x for arg, x in zip(function.args, given, strict=True) if x is not None}
        for node in function.nodes:
            args = tuple(dict.fromkeys(node.inputs))
            count = len(node.dtypes) if node.dtypes is not None else (node.groups or (0,))[0]
            outputs = tuple(Tensor(node.name, port) for port in range(count or 0))
            if all(arg in values for arg in args):
                with contextlib.suppress(Tf2JaxError):
                    step = Function(function.name, args, (node,), outputs)
                    results = ctx.call(step, [values[arg] for arg in args])
                    values.update(zip(outputs, results, strict=True))
        shapes.update({t: tuple(x.shape) if is_tensor(x) else None for t, x in values.items()})

    with jax.enable_x64(True):
        jax.eval_shape(run, numeric, [None if i in strings else x for i, x in enumerate(inputs)])
    return shapes


def traceable(trace: Trace, params: Mapping[str, Any], inputs: Sequence[Any]) -> Trace:
    """The part of a trace that comes after no node which fails. It returns what the rest reads."""
    function = inline_calls(trace.closure.function)
    specs = [x if x.dtype == STRING else jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
    traced = _shapes(trace.closure, function, params, specs)
    nodes = tuple(node for node in function.nodes if node.output in traced)
    read = (x for node in function.nodes if node.output not in traced for x in node.inputs)
    results = tuple(x for x in dict.fromkeys([*read, *function.results]) if x in traced)
    part = Closure(Function(function.name, function.args, nodes, results), trace.closure.captures)
    return Trace(part, trace.inputs, [TensorSpec(None, STRING) for _ in results])


def _trial(spec: TensorSpec, batch: int, other: int) -> jax.ShapeDtypeStruct | None:
    if spec.shape is None or spec.dtype == STRING:
        return None
    sizes = [(other if axis else batch) if n is None else n for axis, n in enumerate(spec.shape)]
    return jax.ShapeDtypeStruct(tuple(sizes), spec.dtype)


def _common(shapes: Sequence[Shape]) -> Shape:
    first, last = shapes[0], shapes[-1]
    if first is None or last is None or len(first) != len(last):
        return None
    return tuple(a if a == b else None for a, b in zip(first, last, strict=True))


def list_tensors(
    program: Program, params: Mapping[str, Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, TensorSpec]:
    with _config.overridden(program.options):
        if args or kwargs:
            trace, examples = program.choose(args, kwargs)
            specs = [TensorSpec(example.shape, example.dtype) for example in examples]
        else:
            trace = program.traces[0]
            specs = structure.specs(list(trace.inputs.values()))
        names = TensorNames(trace.closure)
        trials = dict.fromkeys(tuple(_trial(s, *sizes) for s in specs) for sizes in _TRIAL_SIZES)
        found = [_shapes(trace.closure, names.function, params, inputs) for inputs in trials]
    return {
        name: TensorSpec(_common([shapes.get(tensor) for shapes in found]), names.dtypes[tensor])
        for name, tensor in names.listed().items()
    }
