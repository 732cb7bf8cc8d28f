"""Rewriting TF1's dataflow loops and branches to While and If, innermost first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.order import build_function, reachable
from tf2jax._graph.size_limits import check_nesting
from tf2jax._passes.v1_branches import kind, without_branches
from tf2jax.errors import ModelFormatError, UnsupportedError

# The names of the loops around a node, the outermost first.
Frame = tuple[bytes, ...]


def _frames(where: str, nodes: Sequence[Node]) -> dict[str, Frame]:
    """The frame in which each node runs. Enter and Exit count as inside of their loop."""
    by_name, readers = {node.name: node for node in nodes}, defaultdict(list)
    pending: list[tuple[Node, Frame]] = []
    for node in nodes:
        for source in node.sources:
            readers[source].append(node)
        if not node.sources or any(source not in by_name for source in node.sources):
            pending.append((node, ()))
    frames: dict[str, Frame] = {}
    while pending:
        node, frame = pending.pop()
        if kind(node) == "Enter":
            frame = (*frame, node.attrs["frame_name"])
            check_nesting(node.name, len(frame))
        if node.name not in frames:
            frames[node.name] = frame
            pending += [
                (reader, frame[:-1] if kind(node) == "Exit" else frame)
                for reader in readers[node.name]
            ]
        elif frames[node.name] != frame:
            raise UnsupportedError(
                f"In {where!r}, {node} reads from both inside and outside of a loop."
                " A tensor in a loop cannot be fed."
            )
    return frames


def _function(
    name: str,
    args: Sequence[Tensor],
    nodes: dict[str, Node],
    results: Sequence[Tensor],
    targets: Sequence[str] = (),
) -> Function:
    needed = reachable([*(tensor.node for tensor in results), *targets], nodes.get)
    kept, outputs = without_branches(
        name, [node for node in nodes.values() if node.name in needed], results, in_loop=True
    )
    return build_function(name, args, kept, outputs, [node.name for node in kept])


def _loop(nodes: Sequence[Node]) -> list[Node]:
    """A While for the nodes of one frame, and an Identity in place of each Exit."""
    by_name = {node.name: node for node in nodes}
    conditions = [node for node in nodes if node.op == "LoopCond"]
    if len(conditions) != 1:
        raise ModelFormatError(
            f"The loop of {nodes[0]} has {len(conditions)} conditions."
            " A tensor inside of a loop cannot be an output."
        )
    name = conditions[0].name
    enters = [node for node in nodes if kind(node) == "Enter"]
    position = {Tensor(node.name): index for index, node in enumerate(enters)}
    args = list(position)
    successors: dict[int, Node] = {}
    skeleton = {name, *(node.name for node in enters)}
    for merge in nodes:
        sources = {
            kind(by_name[tensor.node]): by_name[tensor.node]
            for tensor in merge.inputs
            if tensor.node in by_name
        }
        if kind(merge) == "Merge" and sources.keys() == {"Enter", "NextIteration"}:
            index = position[Tensor(merge.name)] = position[Tensor(sources["Enter"].name)]
            successors[index] = sources["NextIteration"]
            skeleton.add(merge.name)
    leaving: dict[Tensor, int] = {}
    for switch in nodes:
        if (
            kind(switch) == "Switch"
            and switch.inputs[1].node == name
            and switch.inputs[0] in position
        ):
            leaving[Tensor(switch.name, 0)] = position[Tensor(switch.name, 1)] = position[
                switch.inputs[0]
            ]
            skeleton.add(switch.name)

    def rename(tensor: Tensor) -> Tensor:
        if tensor.node in skeleton and tensor not in position and tensor != Tensor(name):
            raise UnsupportedError(
                f"The loop {name!r} uses '{tensor}' in a way that `tf.while_loop` does not."
            )
        return args[position[tensor]] if tensor in position else tensor

    inner: dict[str, Node] = {}
    exits = [node for node in nodes if kind(node) == "Exit"]
    for node in nodes:
        if kind(node) == "Exit" or (node.name in skeleton and node.name != name):
            continue
        if node.op in ("LoopCond", "NextIteration", "RefNextIteration"):
            node = node.replace(op="Identity" if node.op.startswith("Ref") else "Snapshot")
        inner[node.name] = node.rewired(rename, (c for c in node.controls if c not in skeleton))
    waits_for = [
        c
        for node in nodes
        if node.name in skeleton and kind(node) != "Enter"
        for c in node.controls
        if c in inner
    ]
    results = [Tensor(successors[i].name) if i in successors else arg for i, arg in enumerate(args)]
    attrs = {
        "cond": _function(f"{name}/cond", args, inner, [Tensor(name)], waits_for),
        "body": _function(f"{name}/body", args, inner, results),
    }
    if strays := [node for node in exits if node.inputs[0] not in leaving]:
        raise UnsupportedError(
            f"{strays[0]} leaves its loop in a way that `tf.while_loop` does not."
        )
    # A loop variable starts with a value, where an invariant may be a reference.
    copies = [
        node.replace(
            op="Snapshot" if i in successors and node.op == "Enter" else "Identity", attrs={}
        )
        for i, node in enumerate(enters)
    ]
    dtypes: tuple[np.dtype, ...] = tuple(node.attrs["T"] for node in enters)
    loop = Node(name, "While", tuple(args), (), attrs, (len(args),), dtypes)
    outputs = [
        node.replace(op="Identity", inputs=(Tensor(name, leaving[node.inputs[0]]),), controls=())
        for node in exits
    ]
    return [*copies, loop, *outputs]


def _without_loops(where: str, nodes: Sequence[Node], results: Sequence[Tensor]) -> list[Node]:
    frames, members = _frames(where, nodes), defaultdict(list)
    for node in nodes:
        members[frames.get(node.name, ())].append(node)
    exits = {node.name for node in nodes if kind(node) == "Exit"}
    for tensor in results:
        if len(frames.get(tensor.node, ())) > (tensor.node in exits):
            raise UnsupportedError(f"'{tensor}' is inside of a loop, so it cannot be an output.")
    order = {node.name: index for index, node in enumerate(nodes)}
    for frame in sorted(set(frames.values()) - {()}, key=lambda frame: (-len(frame), frame)):
        members[frame[:-1]] += _loop(sorted(members.pop(frame), key=lambda node: order[node.name]))
    return sorted(members[()], key=lambda node: order[node.name])


def functionalize(
    where: str, nodes: list[Node], results: list[Tensor]
) -> tuple[list[Node], list[Tensor]]:
    """The same computation without Switch, Merge, Enter, Exit and NextIteration."""
    if any(kind(node) == "Enter" for node in nodes):
        nodes = _without_loops(where, nodes, results)
    return without_branches(where, nodes, results)
