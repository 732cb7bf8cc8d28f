"""What a random op with a seed draws on its first run, as a stateless op."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax.errors import UnsupportedError

_PHILOX = 1
_STATELESS = {
    "RandomUniform": "StatelessRandomUniformV2",
    "RandomStandardNormal": "StatelessRandomNormalV2",
    "TruncatedNormal": "StatelessTruncatedNormalV2",
    "RandomUniformInt": "StatelessRandomUniformIntV2",
}


def _is_seeded(node: Node) -> bool:
    return bool(node.attrs.get("seed") or node.attrs.get("seed2"))


def _first_draw(node: Node) -> Iterator[Node]:
    values = {
        "key": np.array([node.attrs["seed"]], np.int64).view(np.uint64),
        "counter": np.array([0, node.attrs["seed2"]], np.int64).view(np.uint64),
        "algorithm": np.array(_PHILOX, np.int32),
    }
    constants = [Node(f"{node.name}:{x}:", "Const", attrs={"value": values[x]}) for x in values]
    inputs = (node.inputs[0], *(Tensor(constant.name) for constant in constants), *node.inputs[1:])
    yield from constants
    attrs = {"dtype": node.attrs.get("dtype", node.attrs.get("Tout"))}
    yield node.replace(op=_STATELESS[node.op], inputs=inputs, attrs=attrs, groups=None)


def with_seeds_applied(function: Function) -> Function:
    """For a function that runs once, and whose calls are inlined."""
    nodes: list[Node] = []
    for node in function.nodes:
        nodes += _first_draw(node) if _is_seeded(node) and node.op in _STATELESS else [node]
    function = dataclasses.replace(function, nodes=tuple(nodes))
    for _, node in function.walk():
        if _is_seeded(node):
            raise UnsupportedError(
                f"The model draws seeded values at {node} when it is loaded, and tf2jax cannot"
                " repeat them. Export it with these values in its checkpoint."
            )
    return function
