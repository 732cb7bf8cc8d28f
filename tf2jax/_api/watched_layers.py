"""Tracing a function with a hand on the output of each of its layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tf2jax._api.running import Runner
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.specialize import specialize
from tf2jax._graph.ir import Function, Tensor
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.pipeline import normalize, optimize
from tf2jax._passes.rewriter import Stage

# From a layer, the role and value of one of its outputs, and the tensors so far, to a value.
Hook = Callable[[Layer, str, Any, dict[Any, Any]], Any]


def typed_for_layers(
    runner: Runner, ctx: Context, params: Mapping[str, Any], tensors: Sequence[Any]
) -> Function:
    """The graph to look for layers in. Call it while JAX traces."""
    args = runner.arguments(ctx, params, tensors)
    return optimize(specialize(ctx, normalize(runner.closure.function), args), Stage.INLINE)


class LayerWatcher(Interpreter):
    """Runs the graph that the layers were found in. A hook may replace their outputs."""

    def __init__(self, layers: Iterable[Layer], hook: Hook) -> None:
        super().__init__()
        self._hook = hook
        self._outputs = {
            (tuple(node for node, _ in layer.within), layer.graph.name, tensor): (layer, role)
            for layer in layers
            for role, tensor in layer.outputs.items()
        }
        self._frames: list[tuple[tuple[str, ...], str, dict[Any, Any]]] = []

    def run_function(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]:
        within = (*self._frames[-1][0], ctx.caller.node.name) if self._frames and ctx.caller else ()
        self._frames.append((within, function.name, dict(zip(function.args, args, strict=True))))
        try:
            return super().run_function(ctx, function, args)
        finally:
            self._frames.pop()

    def computed(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        """A node's results before the hook sees them."""
        return list(super().run_node(ctx, inputs))

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        results = self.computed(ctx, inputs)
        within, name, tensors = self._frames[-1]
        for port, value in enumerate(results):
            tensor = Tensor(ctx.node.name, port)
            if found := self._outputs.get((within, name, tensor)):
                results[port] = self._hook(*found, value, tensors)
            tensors[tensor] = results[port]
        return results
