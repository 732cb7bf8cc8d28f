"""The part of an inlined function that lies between some of its tensors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from tf2jax._eval.registry import has_effect
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.order import build_function


def downstream(nodes: Iterable[Node], sources: Collection[Tensor]) -> set[str]:
    """The nodes, given in running order, that read any of `sources`, directly or not."""
    reached: set[str] = set()
    for node in nodes:
        if any(tensor in sources or tensor.node in reached for tensor in node.inputs):
            reached.add(node.name)
    return reached


def between(
    function: Function,
    feeds: Mapping[Tensor, Tensor],
    results: Sequence[Tensor],
    lacking: Collection[Tensor],
) -> Function:
    """The function that computes `results`, with each key of `feeds` replaced by its value.

    Writes such as batch norm's updates stay, unless they come after the last of the results or
    need the arguments in `lacking`. The caller must check whether the results need those.
    """
    nodes = [node.rewired(lambda t: feeds.get(t, t), ()) for node in function.nodes]
    wanted = [feeds.get(tensor, tensor) for tensor in results]
    cut_off = set(lacking)
    if not set(results) & set(function.results):
        producers = {tensor.node for tensor in wanted}
        cut_off.update(t for t in wanted if not downstream(nodes, {t}) & producers)
    dropped = downstream(nodes, cut_off)
    effects = [node.name for node in nodes if node.name not in dropped and has_effect(node)]
    return build_function(function.name, function.args, nodes, wanted, effects)
