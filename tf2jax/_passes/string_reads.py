"""Gathering from a string variable in two steps, which can then lie in different stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Capture, Node, Tensor, Variable

READ = "ReadVariableOp"
_ON_VALUES = {"ResourceGather": "GatherV2", "ResourceGatherNd": "GatherNd"}
# A TF1 variable goes to these as it is.
_ON_VALUES |= {op: op for op in ("Gather", "GatherV2", "GatherNd")}


def with_string_reads(nodes: Iterable[Node], captured: Mapping[Tensor, Capture]) -> Iterator[Node]:
    for node in nodes:
        source = captured.get(node.inputs[0]) if node.op in _ON_VALUES else None
        if not (isinstance(source, Variable) and source.dtype == STRING):
            yield node
            continue
        read = Node(
            f"{node.name}/read", READ, node.inputs[:1], node.controls, {}, (None,), (STRING,)
        )
        yield read.replace(origin=node.origin)
        inputs = [read.output, *node.inputs[1:]]
        if node.op == "ResourceGather":
            axis = np.array(node.attrs["batch_dims"], np.int32)
            yield Node(f"{node.name}/axis", "Const", (), (), {"value": axis}, (), (axis.dtype,))
            inputs.append(Tensor(f"{node.name}/axis"))
        yield node.replace(
            op=_ON_VALUES[node.op], inputs=tuple(inputs), groups=(None,) * len(inputs)
        )
