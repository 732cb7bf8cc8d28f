"""Rewrites for a core that takes ragged and sparse batches padded, with their indices traced."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE
from tf2jax._eval.registry import has_effect, rule_of
from tf2jax._eval.rule_calls import hashable
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._ops.padded.ragged import DENSE_ROWS, SEGMENT_IDS, SEGMENTS, TAKE_ROWS

_INT32 = np.dtype(np.int32)
_SORTED_SEGMENTS = re.compile(r"(Sparse)?Segment(Sum|Prod|Mean|Max|Min|SqrtN)")


def _part(node: Node, op: str, inputs: Sequence[Tensor], **fields: object) -> Node:
    """A node that errors call by the name of the one that it is a part of."""
    fields = {"name": f"{node.name}/{op}", "groups": None, "attrs": {}, **fields}
    return node.replace(op=op, inputs=tuple(inputs), **fields)


def _halves(node: Node, late: Collection[str]) -> Iterator[Node]:
    kinds = [dtype.kind for dtype in node.dtypes or ()]
    is_for_core = kinds == ["f"] or (node.name in late and kinds != [STRING.kind])
    if rule_of(node).is_users or not is_for_core:
        yield node
    elif (match := _SORTED_SEGMENTS.fullmatch(node.op)) and node.inputs[-1].node not in late:
        data = node.inputs[0]
        if match[1]:
            yield (rows := _part(node, "Gather", node.inputs[:2], groups=(None, None)))
            data = rows.output
        yield (ids := _part(node, SEGMENT_IDS, node.inputs[-1:], dtypes=(_INT32,) * 2))
        inputs: Sequence[Tensor] = (data, ids.output, Tensor(ids.name, 1))
        yield _part(node, SEGMENTS, inputs, name=node.name, attrs={"kind": match[2]})
    elif node.op == "RaggedTensorToTensor" and not any(
        tensor.node in late for tensor in (node.inputs[0], *node.inputs[3:])
    ):
        inputs = (node.inputs[0], *node.inputs[3:])
        yield (rows := _part(node, DENSE_ROWS, inputs, attrs=node.attrs, dtypes=(_INT32,) * 3))
        inputs = (*node.inputs[1:3], *(Tensor(rows.name, port) for port in range(3)))
        yield _part(node, TAKE_ROWS, inputs, name=node.name)
    else:
        yield node


def _likeness(node: Node) -> Hashable | None:
    rule, value = rule_of(node), node.attrs.get("value", np.empty(0))
    is_known = rule.in_numpy or rule.needs_structure or rule.dynamic_size or node.op == SEGMENT_IDS
    if not is_known or rule.parameters.wants_context or has_effect(node):
        return None
    is_small = value.size <= MAX_PARTIAL_SIZE
    return (node.op, node.inputs, hashable(list(node.attrs.items()))) if is_small else None


def with_indices_apart(
    nodes: Iterable[Node], late: Collection[str], kept: Collection[Tensor]
) -> list[Node]:
    """The nodes, such that the host can do all work on indices, and does none of it twice.

    `late` are the names of those that must be in the core. The `kept` tensors keep their names.
    """
    firsts: dict[Hashable, str] = {}
    names: dict[str, str] = {}
    found, stays = [], {*late, *(tensor.node for tensor in kept)}
    for node in (half for whole in nodes for half in _halves(whole, late)):
        node = node.rewired(lambda t: Tensor(names.get(t.node, t.node), t.port), ())
        if node.name not in stays and (key := _likeness(node)) is not None:
            names[node.name] = firsts.setdefault(key, node.name)
        if names.get(node.name, node.name) == node.name:
            found.append(node)
    return found


def taking_lengths(core: Function, axes: Mapping[int, int]) -> Function:
    """Its new first argument has the true size of each of these arguments, on its axis."""
    lengths, count = Tensor("(lengths)"), len(axes)
    sizes = Node(
        "(sizes)", "Unpack", (lengths,), (), {"num": count, "axis": 0}, (None,), (_INT32,) * count
    )
    nodes, trimmed = [sizes], {}
    for port, (position, axis) in enumerate(axes.items()):
        arg, attrs = core.args[position], {"value": np.asarray(axis, _INT32)}
        nodes.append(Node(f"{arg}/axis", "Const", attrs=attrs, dtypes=(_INT32,)))
        inputs = (arg, nodes[-1].output, Tensor(sizes.name, port))
        nodes.append(Node(f"{arg}/unpadded", "XlaSetDynamicDimensionSize", inputs))
        trimmed[arg] = nodes[-1].output
    nodes += (node.rewired(lambda t: trimmed.get(t, t), ()) for node in core.nodes)
    results = tuple(trimmed.get(tensor, tensor) for tensor in core.results)
    return dataclasses.replace(
        core, args=(lengths, *core.args), nodes=tuple(nodes), results=results
    )
