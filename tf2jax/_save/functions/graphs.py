"""The TensorFlow functions around an exported module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._eval.gradients.derivatives import is_inexact
from tf2jax._formats.dtypes import RESOURCE, STRING
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Variable
from tf2jax._save.functions.bodies import Body, FunctionBody, Value
from tf2jax._save.functions.host_stage import HostStage, Tables
from tf2jax._save.functions.inputs import Input, Inputs
from tf2jax._save.functions.modules import Exported, Module, Output
from tf2jax._stablehlo.writing import CALLING_CONVENTION

_GRADIENT = "CustomGradient-1"
HANDLE = Value("", RESOURCE, ())


class Gradient(NamedTuple):
    function: FunctionBody
    # The tensors of the forward function that are its last arguments.
    captures: Sequence[str]
    # A result for each input of the node, or None.
    layout: Sequence[Value | None]


class Functions(NamedTuple):
    # It takes the inputs in their own order, and the signature takes them sorted by name.
    forward: FunctionBody
    signature: FunctionBody
    gradient: Gradient | None
    tables: Tables


def _assert(body: Body, condition: Value, message: str) -> None:
    text = body.constant(message.encode(errors="replace"), STRING)
    body.node("Assert", [condition, [text]], {})


def _parts(body: Body, name: str, value: Value, its: Input) -> list[Value]:
    """As `Input.parts`."""
    first, *words = its.parts
    if first.dtype == value.dtype:
        return [value]
    narrow = body.add("Cast", value, DstT=first.dtype)
    if words:
        return [narrow, body.add("Bitcast", value, type=np.dtype(np.uint32))]
    if value.dtype.kind in "iu":
        fits = body.add("Equal", body.add("Cast", narrow, DstT=value.dtype), value)
        everywhere = body.add("All", fits, body.constant(range(len(its.shape)), np.int32))
        advice = "Save the function with JAX's x64 mode on."
        _assert(body, everywhere, f"{name!r} has a value that {first.dtype} cannot hold. {advice}")
    return [narrow]


def _call(body: Body, module: Module, args: Sequence[Value]) -> list[Value]:
    attrs = {
        "version": CALLING_CONVENTION,
        "module": module.data,
        "platforms": [platform.upper() for platform in module.platforms],
        "Sout": [aval.shape for aval in module.results],
        "Tout": [aval.dtype for aval in module.results],
    }
    outputs = body.node("XlaCallModule", [[args[i] for i in module.kept]], attrs)[1]
    return [x._replace(shape=aval.shape) for x, aval in zip(outputs, module.results, strict=True)]


def _named(body: Body, value: Value, name: str, like: Any) -> Value:
    return body.add("Identity", value, name=name)._replace(shape=like.shape)


def _gradient(
    library: Message, forward: Body, module: Module, args: Sequence[Value], results: Sequence[Value]
) -> Gradient:
    body = FunctionBody(library, "gradient")
    given = [body.argument(x) for x in [*results, *args]]
    operands, captures = [body.argument(x) for x in args], [f"{x.node}:0" for x in args]
    floats = [port for port, x in enumerate(results) if is_inexact(x)]
    for port in floats:
        cotangent, shape = given[port], results[port].shape or ()
        # For an output that a loss does not use, TensorFlow makes each open size of the zeros 1.
        if len(floats) > 1 and not all(isinstance(size, int) for size in shape):
            size = forward.add("Shape", results[port])._replace(shape=[len(shape)])
            cotangent = body.add("BroadcastTo", cotangent, body.argument(size))
            captures.append(f"{size.node}:0")
        operands.append(cotangent)
    body.finish(_call(body, module, operands))
    rest = iter(body.results)
    layout = [next(rest) if is_inexact(x) else None for x in args]
    library.registered_gradients.add(gradient_func=body.name, registered_op_type=_GRADIENT)
    return Gradient(body, captures, [*[None] * len(results), *layout])


def _output(body: Body, results: Sequence[Value], output: Output) -> Value:
    value = results[output.position]
    if output.axis is None:
        return value
    length, shape = results[output.position + 1], list(value.shape or ())
    start, step = (body.constant(n, length.dtype) for n in (0, 1))
    rows, axis = body.add("Range", start, length, step), output.axis % len(shape)
    shape[axis] = None
    return body.add("GatherV2", value, rows, body.constant(axis, np.int32))._replace(shape=shape)


def write_functions(
    library: Message,
    exported: Exported,
    variables: Sequence[Variable],
    inputs: Inputs,
    stage: HostStage | None,
) -> Functions:
    specs: dict[str, Any] = dict(stage.inputs if stage else inputs)
    body, tables, gradient = FunctionBody(library, "forward"), Tables(), None
    values = [body.argument(spec) for spec in specs.values()]
    handles = [body.argument(HANDLE, variable) for variable in variables]
    if stage:
        values, tables = stage.write(body, values, library)
    args = [
        body.add("ReadVariableOp", x, dtype=v.dtype)
        for x, v in zip(handles, variables, strict=True)
    ]
    for (name, its), value in zip(inputs.items(), values, strict=True):
        args += _parts(body, name, value, its)
    # By these names, a reader knows that the stored gradient is one of JAX's.
    pairs = enumerate(zip(args, exported.args, strict=True))
    args = [_named(body, x, f"jax2tf_arg_{i}", aval) for i, (x, aval) in pairs]
    results = _call(body, exported.forward, args)
    if exported.backward:
        gradient = _gradient(library, body, exported.backward, args, results)
        node, passed = body.node("IdentityN", [[*results, *args]], {})
        node.attr["_gradient_op_type"].s = _GRADIENT.encode()
        results = [x._replace(shape=like.shape) for x, like in zip(passed, results, strict=False)]
    if exported.messages:
        flags = body.node("Unpack", results[-1:], {"num": len(exported.messages)})[1]
        for flag, message in zip(flags, exported.messages, strict=True):
            _assert(body, flag, message)
    body.finish([_output(body, results, output) for output in exported.outputs.values()])

    signature = FunctionBody(library, "signature_wrapper")
    given = {name: signature.argument(specs[name]) for name in sorted(specs)}
    handles = [signature.argument(HANDLE, variable) for variable in variables]
    signature.finish(signature.call(body, [*map(given.__getitem__, specs), *handles])[1])
    return Functions(body, signature, gradient, tables)
