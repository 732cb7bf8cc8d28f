"""Choosing a function's implementation for a CPU, as Grappler's implementation selector does.

Functions with one `api_implements` are interchangeable, and a call runs the one whose
`api_preferred_device` is its device. Each may have a forward function, which also returns
intermediate values, and a backward function, which takes those as its last arguments.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping

import numpy as np

from tf2jax._formats import dtypes
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.inline import CALLS
from tf2jax._sources.graph_def.undecoded import Body
from tf2jax.errors import UnsupportedError

_FORWARD, _BACKWARD = "backward_function_name", "forward_function_name"


def _text(function: Message, attr: str) -> bytes:
    return function.attr[attr].s if attr in function.attr else b""


def _types(args: Iterable[Message]) -> list[int]:
    return [arg.type for arg in args]


def interface(function: Message) -> tuple[object, ...] | None:
    """What a function has in common with those that can replace it."""
    if not (name := _text(function, "api_implements")):
        return None
    signature = function.signature
    inputs = None if _BACKWARD in function.attr else tuple(_types(signature.input_arg))
    outputs = None if _FORWARD in function.attr else tuple(_types(signature.output_arg))
    return name, inputs, outputs


def is_for_cpu(function: Message) -> bool:
    return _text(function, "api_preferred_device") == b"CPU"


def is_compiled(function: Message) -> bool:
    """XLA compiles what has `jit_compile=True` as it was written, and for no device's name."""
    return "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b


def cpu_implementations(functions: Mapping[str, Message]) -> dict[str, str]:
    """For each function that a CPU does not run, the one that it runs instead."""
    interfaces = {name: key for name, f in functions.items() if (key := interface(f))}
    for_cpu = collections.defaultdict(list)
    for name, key in interfaces.items():
        if is_for_cpu(functions[name]):
            for_cpu[key].append(name)

    def best(name: str, candidates: list[str]) -> str:
        # Of several traces TensorFlow takes any, and only one for the same shapes is sure to fit.
        shapes = functions[name].attr.get("_input_shapes")
        fitting = (c for c in candidates if functions[c].attr.get("_input_shapes") == shapes)
        return next(fitting, candidates[0])

    chosen = {
        name: best(name, for_cpu[key])
        for name, key in interfaces.items()
        if key in for_cpu and not is_for_cpu(functions[name])
    }
    # A backward function only fits the intermediate values of its own forward function.
    for name, other in list(chosen.items()):
        pair = [_text(functions[x], _FORWARD).decode(errors="replace") for x in (name, other)]
        if pair[0] in chosen and pair[1] in functions:
            chosen[pair[0]] = pair[1]
    return chosen


def _refusal(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"A CPU runs another implementation of {name!r}, and its gradient is taken in another"
        " function than its call. Export the function without the gradient, and use jax.grad."
    )


def _backward_inputs(node: Node, old: Message, new: Message, body: Body) -> tuple[Tensor, ...]:
    """The cotangents, and then the intermediate values of the other forward function."""
    added = len(new.signature.input_arg) - len(old.signature.input_arg)
    last = node.inputs[-1] if node.inputs else Tensor("")
    if body.op_of(last.node) not in CALLS:
        raise _refusal(old.signature.name)
    more = (Tensor(last.node, last.port + 1 + index) for index in range(added))
    return (*node.inputs, *more)[: len(new.signature.input_arg)]


def _with_callee(node: Node, old: Message, new: Message, body: Body) -> Node:
    theirs, ours = old.signature, new.signature
    if _types(theirs.input_arg) != _types(ours.input_arg):
        inputs = _backward_inputs(node, old, new, body)
        node = node.replace(inputs=inputs, groups=(len(inputs),))
    if _types(theirs.output_arg) != _types(ours.output_arg):
        last = Tensor(node.name, len(theirs.output_arg) - 1)
        returned = getattr(body.library.protos.get(body.name), "ret", {}).values()
        if last in map(body.tensor, returned):
            raise _refusal(theirs.name)
        node = node.replace(dtypes=tuple(map(dtypes.from_enum, _types(ours.output_arg))))
    return node.replace(attrs={**node.attrs, "f": body.library.function(ours.name)})


def selected(node: Node, body: Body) -> Node:
    """The node as a CPU runs it."""
    library = body.library
    if node.op == "DeviceIndex" and library.is_compiled:
        value = np.asarray(len(node.attrs["device_names"]), np.int32)
        return node.replace(op="Const", attrs={"value": value})
    callee = getattr(node.attrs.get("f"), "name", "") if node.op in CALLS else ""
    if library.is_compiled or callee not in library.for_cpu:
        return node
    return _with_callee(node, library.protos[callee], library.protos[library.for_cpu[callee]], body)
