"""Looking up the rows of a table."""

from __future__ import annotations

from collections.abc import Iterator

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, pattern


def _unwrapped(graph: Graph, ids: Tensor, rows: int) -> Iterator[Tensor]:
    """Keras 3 writes `where(x < 0, x + rows, x)`."""
    if select := graph.producer(ids, "SelectV2"):
        test, shifted, x = select.inputs
        less = graph.producer(test, "Less")
        is_test = less and less.inputs[0] == x and graph.fill(less.inputs[1]) == 0
        sums = graph.operands(shifted, "Add")
        if is_test and any(a == x and graph.fill(b) == rows for a, b in sums):
            yield x


@pattern("ResourceGather", "Gather", "GatherV2")
def embedding(graph: Graph, node: Node) -> Matches:
    table, ids, y = graph.weight(node.inputs[0]), node.inputs[1], node.output
    is_rows = node.op != "GatherV2" or graph.ints(node.inputs[2]) in ([0], [-2])
    if not (table and len(table.shape) == 2 and is_rows and graph.is_float(y)):
        return
    if not node.attrs.get("batch_dims") and (table.key or graph.shape(ids)):
        config = {"num_embeddings": table.shape[0], "features": table.shape[1]}
        for x in [*_unwrapped(graph, ids, table.shape[0]), ids]:
            wraps = {"wraps_negative": x != ids}
            yield Match("embedding", x, y, {"embedding": table}, config | wraps)


@pattern("stablehlo.gather")
def module_embedding(graph: Graph, node: Node) -> Matches:
    table, numbers = graph.weight(node.inputs[0]), node.attrs["dimension_numbers"]
    ids, rank = graph.producer(node.inputs[1], "Reshape"), len(graph.shape(node.output))
    wanted = {"offset_dims": (rank - 1,), "collapsed_slice_dims": (0,), "start_index_map": (0,)}
    if not (table and ids and len(table.shape) == 2):
        return
    is_rows = all(tuple(numbers.get(name, ())) == axes for name, axes in wanted.items())
    if is_rows and graph.shape(node.output) == (*graph.shape(ids.inputs[0]), table.shape[1]):
        config = {"num_embeddings": table.shape[0], "features": table.shape[1]}
        config |= {"wraps_negative": False, "clips": True}
        yield Match("embedding", ids.inputs[0], node.output, {"embedding": table}, config)
