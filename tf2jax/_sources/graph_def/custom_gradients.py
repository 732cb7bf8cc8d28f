"""Giving a node the gradient function that TensorFlow stored for it.

`tf.custom_gradient` leaves an IdentityN of the function's results and inputs, which names its
gradient. That node becomes a CustomGradient, whose further inputs are what the gradient
captures. Any other node that names a gradient is put in front of such a CustomGradient.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from tf2jax._graph.ir import (
    CUSTOM_GRADIENT,
    EXPOSE,
    Cotangent,
    Function,
    Node,
    Operand,
    StoredGradient,
    Tensor,
)
from tf2jax._graph.order import in_running_order, reachable
from tf2jax._ops.xla.modules import AROUND_A_MODULE
from tf2jax._sources.graph_def.undecoded import Body
from tf2jax.errors import Tf2JaxError

NOT_STORED = "its gradient was not saved with the model."


_PASS_THROUGH = StoredGradient(
    Function("Identity", (Tensor("gradient"),), (), (Tensor("gradient"),)), (Cotangent(0),), (1,)
)


def gradient_name(op: str, named: bytes) -> str | None:
    """The name of the gradient that replaces an op's own, from its `_gradient_op_type`."""
    name = named.decode(errors="replace")
    # Calls name the gradient that TensorFlow derives for them, which is the natural one.
    return None if name in ("", op) or name.startswith("PartitionedCall") else name


def _find(node: Node, body: Body) -> StoredGradient | str | None:
    """The node's stored gradient, or why it cannot be had; None if it keeps its own."""
    library, attrs = body.library, body.protos[node.name].attr
    if library.find_gradient is None:
        return None
    callee = node.attrs.get("f") if node.op.endswith("PartitionedCall") else None
    named = attrs["_gradient_op_type"].s if "_gradient_op_type" in attrs else b""
    name = gradient_name(node.op, named)
    try:
        if isinstance(callee, Function) and callee.name in library.gradient_of:
            args: tuple[Any, ...] = (
                *map(Operand, range(len(node.inputs))),
                *map(Cotangent, range(len(callee.results))),
            )
            function = library.function(library.gradient_of[callee.name])
            return StoredGradient(function, args, (1,) * len(node.inputs))
        if name is None:
            return None
        if name == "Identity" and len(node.inputs) == 1:
            return _PASS_THROUGH
        return library.find_gradient(body.name, node, name) or NOT_STORED
    except Tf2JaxError as error:
        # Inference does not need the gradient, so its faults wait until it is asked for.
        return f"its gradient cannot be used. {error}"


def _jax_function(node: Node, body: Body) -> Function | None:
    """The function that jax2tf wrote, if this IdentityN ends one. Only a module's has its nodes."""
    args = [x for x in node.inputs if x.node.rpartition("/")[2].startswith("jax2tf_arg_")]
    results = node.inputs[: len(node.inputs) - len(args)]
    if not args:
        return None
    given = {arg.node for arg in args}

    def find(name: str) -> Node | None:
        is_inside = name not in given and body.op_of(name) in AROUND_A_MODULE
        return body.node(name).replace(controls=()) if is_inside else None

    nodes = reachable((tensor.node for tensor in results), find)
    read = {*results, *(tensor for found in nodes.values() for tensor in found.inputs)}
    is_closed = all(tensor.node in nodes for tensor in read.difference(args))
    listed = in_running_order(nodes.values(), repr(body.name)) if is_closed else ()
    return Function(body.name, tuple(args), tuple(listed), results)


def _attach(node: Node, gradient: StoredGradient | str, body: Body) -> list[Node]:
    is_bare = node.op == "IdentityN"
    forward = node.replace(name=f"{node.name}:forward")
    results = [] if is_bare else [Tensor(forward.name, i) for i in range(len(node.dtypes or ()))]
    passed, captured = [*results, *node.inputs], []

    def as_operand(arg: Any) -> Any:
        if isinstance(arg, Operand):
            return Operand(len(results) + arg.position)
        if isinstance(arg, Tensor):
            is_own = arg.node == node.name
            captured.append(passed[arg.port] if is_own else arg)
            return Operand(len(passed) + len(captured) - 1)
        return arg

    if isinstance(gradient, StoredGradient):
        if lost := [arg for arg in gradient.args if isinstance(arg, Tensor) and not body.has(arg)]:
            gradient = f"its gradient needs the tensor '{lost[0]}', which the graph has lost."
        else:
            layout = (0,) * len(results) + gradient.layout
            gradient = dataclasses.replace(
                gradient,
                args=tuple(map(as_operand, gradient.args)),
                layout=layout,
                jax_function=_jax_function(node, body) if is_bare else None,
            )
    custom = Node(
        node.name,
        CUSTOM_GRADIENT,
        (*passed, *captured),
        node.controls,
        {"gradient": gradient},
        (len(passed), len(captured)),
    )
    return [custom] if is_bare else [forward, custom]


def _exposures(node: Node, body: Body) -> list[Node]:
    """Nodes that put this function's tensors in reach of gradients stored in its callees."""
    needed = {tensor for callee in node.callees for tensor in callee.outer_tensors}
    return [
        Node(
            f"{node.name}:{outer.name}:", EXPOSE, (Tensor.parse(outer.name),), attrs={"as_": outer}
        )
        for outer in sorted(needed, key=lambda tensor: tensor.name)
        if outer.function == body.name and body.has(Tensor.parse(outer.name))
    ]


def with_stored_gradients(node: Node, body: Body) -> list[Node]:
    """The nodes that stand for `node`; one of them keeps its name."""
    exposures = _exposures(node, body)
    if exposures:
        node = node.replace(controls=(*node.controls, *(other.name for other in exposures)))
    gradient = _find(node, body)
    return exposures + ([node] if gradient is None else _attach(node, gradient, body))
