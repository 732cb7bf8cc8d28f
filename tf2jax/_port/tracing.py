"""Tracing a core to a jaxpr in which each stock layer is one equation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive

from tf2jax._api.watched_layers import LayerWatcher, typed_for_layers
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import CUSTOM_GRADIENT, Function, Node
from tf2jax._ops.xla.modules import program_of
from tf2jax._passes.layers.records import Layer
from tf2jax._port.cores import Core
from tf2jax._port.idioms import idiom_for
from tf2jax._port.parts import Stock
from tf2jax._values.padded import PaddedTensor
from tf2jax._values.tensors import is_tensor, is_traced, to_device
from tf2jax.errors import UnsupportedError

# The scope of the equations that carry a gradient which the model's author wrote.
AUTHORS_GRADIENT = "tf2jax_authors_gradient"

layer_p = Primitive("layer")
layer_p.multiple_results = True
layer_p.def_abstract_eval(lambda *_, stock, avals: avals)

idiom_p = Primitive("idiom")
idiom_p.def_abstract_eval(lambda _, *, idiom, aval: aval)

Specs = Sequence[jax.ShapeDtypeStruct]


@dataclasses.dataclass(frozen=True)
class Traced:
    # From the params, the inputs and a key to the outputs, their lengths and the written params.
    jaxpr: Any
    # For each output whose size the data decide: its position, and that axis.
    padded: dict[int, int]
    written: list[str]


def _trace(core: Core, specs: Specs, run: Callable[..., Any]) -> Any:
    def flat(values: list[Any], inputs: list[Any], key: Any) -> Any:
        return run(dict(zip(core.params, values, strict=True)), core.tensors(inputs), key)

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in core.params.values()]
    return jax.make_jaxpr(flat)(shapes, list(specs), jax.random.key(0))


def typed(core: Core, specs: Specs) -> Function:
    found = []

    def run(params: Any, tensors: Any, key: Any) -> None:
        ctx = Context(Interpreter(), rng=key, is_callers_x64=True)
        found.append(typed_for_layers(core.runner, ctx, params, tensors))

    _trace(core, specs, run)
    return found[0]


def _is_from_jax(node: Node) -> bool:
    """Whether it attaches the VJP that jax2tf saved."""
    return node.op == CUSTOM_GRADIENT and bool(getattr(node.attrs["gradient"], "jax_function", 0))


class _Replacing(LayerWatcher):
    def __init__(self, stocks: Sequence[Stock], is_plain: bool) -> None:
        """If `is_plain`, an op may have JAX's derivative in place of its own. The proof decides."""
        self._stocks, self.is_plain = {stock.layer: stock for stock in stocks}, is_plain
        super().__init__(self._stocks, self._replace)

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        if ctx.node.op != CUSTOM_GRADIENT or _is_from_jax(ctx.node):
            return super().run_node(ctx, inputs)
        with jax.named_scope(AUTHORS_GRADIENT):
            return super().run_node(ctx, inputs)

    def computed(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
        node = ctx.node
        if self.is_plain and node.op == "XlaCallModule" and all(map(is_tensor, inputs)):
            return list(program_of(node)(ctx, list(inputs)))
        if self.is_plain and _is_from_jax(node):
            return list(inputs[: (node.groups or (0,))[0]])
        results = super().computed(ctx, inputs)
        if self.is_plain and results:
            y = results[0]
            if idiom := idiom_for(node.op, node.attrs, inputs, y):
                aval = jax.core.ShapedArray(y.shape, y.dtype)
                return [idiom_p.bind(inputs[0], idiom=idiom, aval=aval)]
        return results

    def _replace(self, layer: Layer, role: str, value: Any, tensors: dict[Any, Any]) -> Any:
        types = [layer.graph.types.get(tensor) for tensor in layer.outputs.values()]
        inputs = [tensors.get(tensor) for tensor in layer.inputs.values()]
        if not (is_traced(value) and all(map(is_tensor, inputs))):
            return value
        if len(types) == 1:
            avals = [jax.core.ShapedArray(value.shape, value.dtype)]
        else:
            avals = [jax.core.ShapedArray(x.shape, x.dtype) for x in types if x]
        if layer not in tensors:
            arrays = map(to_device, inputs)
            tensors[layer] = layer_p.bind(*arrays, stock=self._stocks[layer], avals=tuple(avals))
        return tensors[layer][list(layer.outputs).index(role)]


def trace(
    core: Core, specs: Specs, graph: Function, stocks: Sequence[Stock], is_plain: bool
) -> Traced:
    interpreter = _Replacing(stocks, is_plain)
    padded: dict[int, int] = {}
    keys: list[str] = []

    def run(params: Any, tensors: Any, key: Any) -> list[Any]:
        ctx = Context(interpreter, rng=key, is_callers_x64=True)
        results, written = core.runner.evaluate(ctx, params, tensors, graph)
        keys.extend(written)
        lengths = []
        for position, (name, result) in enumerate(zip(core.outputs, results, strict=True)):
            if isinstance(result, PaddedTensor):
                padded[position], results[position] = result.axis, result.array
                lengths.append(result.length)
            elif not is_tensor(result):
                raise UnsupportedError(f"The result {name!r} is no array that JAX can return.")
        return list(map(to_device, (*results, *lengths, *written.values())))

    jaxpr = _trace(core, specs, run)
    interpreter.is_plain = False  # It still runs the stored gradients, which JAX may transform.
    return Traced(jaxpr, padded, keys)
