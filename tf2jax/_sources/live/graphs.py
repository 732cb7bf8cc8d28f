"""From a live concrete function to our graph, with its custom gradients traced."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import tensorflow as tf

from tf2jax._formats import protos
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Closure, Cotangent, Function, Node, OuterTensor, StoredGradient, Tensor
from tf2jax._ops.xla.modules import modules_with_vjps
from tf2jax._sources.graph_def.decode import Body, Library, names_in
from tf2jax._sources.graph_def.implementations import interface, is_for_cpu
from tf2jax._sources.graph_def.undecoded import FindGradient
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.captures import Captures
from tf2jax._sources.saved_model.first_call import fill_on_first_call
from tf2jax.errors import GradientError


def _op_definition(op: str) -> Message | None:
    data = tf_internals.op_definition(op)
    return None if data is None else protos.parse(protos.OpDef, data, f"the op {op}")


def _add_cpu_implementations(library: Message) -> None:
    """TensorFlow chooses among all functions of the process, not only those that a graph calls."""
    known = {function.signature.name: function for function in library.function}
    on_cpu = {interface(function) for function in known.values() if is_for_cpu(function)}
    lacking = set(map(interface, known.values())) - on_cpu - {None}
    others = {
        name: protos.parse(protos.FunctionDef, data, name)
        for name, data in (tf_internals.registered_functions() if lacking else ())
    }
    pending = [name for name, f in others.items() if is_for_cpu(f) and interface(f) in lacking]
    while pending:
        if (name := pending.pop()) in others and name not in known:
            known[name] = others[name]
            library.function.append(others[name])
            pending += (callee for node in others[name].node_def for callee in names_in(node))


def _body(concrete: Any, captures: Captures, find_gradient: FindGradient | None) -> Body:
    graph = concrete.graph
    proto = protos.parse(protos.GraphDef, graph.as_graph_def().SerializeToString(), graph.name)
    _add_cpu_implementations(proto.library)
    library = Library(proto.library, _op_definition, find_gradient, captures.find)
    if tf_internals.must_compile(concrete):
        library = library.compiled
    return Body(library, graph.name, proto.node)


def _decode(graph: Any, body: Body) -> Function:
    feeds = [Tensor.parse(tensor.name) for tensor in graph.inputs]
    # Once a tape has differentiated a function, its graph also returns intermediate values.
    leaves = tf.nest.flatten(graph.structured_outputs, expand_composites=True)
    count = sum(isinstance(leaf, tf.Tensor | tf.TensorSpec) for leaf in leaves)
    results = [Tensor.parse(tensor.name) for tensor in graph.outputs[:count]]
    return body.cut(feeds, results, [getattr(op, "op", op).name for op in graph.control_outputs])


def _next_order(concrete: Any) -> Callable[[], Function | None] | None:
    """For the VJP of a function from jax2tf, a way to decode it with its own VJP, when needed."""
    graph = concrete.graph
    # A model that TensorFlow loaded has the module in a callee, and has lost that VJP.
    if not any(op.type == "XlaCallModule" for op in graph.get_operations()):
        return None
    is_x64 = jax.config.read("jax_enable_x64")

    def decode() -> Function | None:
        with jax.enable_x64(is_x64):
            captures = Captures()
            function = _decode(graph, _body(concrete, captures, _GradientTracer(graph, captures)))
        return function if modules_with_vjps(function) else None

    @functools.cache
    def next_order() -> Function | None:
        # jax2tf refuses to run inside a transformation, and a new thread is outside of them all.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, decode).result()

    return next_order


class _GradientTracer:
    """Traces the Python gradient functions that a graph's nodes name."""

    def __init__(self, graph: Any, captures: Captures) -> None:
        self._graphs = tf_internals.function_graphs(graph) | {graph.name: graph}
        self._root, self._captures = graph, captures

    def __call__(self, function: str, node: Node, name: str) -> StoredGradient | None:
        python_gradient = tf_internals.registered_gradient(name)
        if python_gradient is None or function not in self._graphs:
            return None
        op = self._graphs[function].get_operation_by_name(node.name)
        layout: list[int] = []

        def gradient(*cotangents: Any) -> list[Any]:
            results = python_gradient(op, *cotangents)
            results = list(results) if isinstance(results, list | tuple) else [results]
            layout[:] = [int(result is not None) for result in results]
            return [tf.convert_to_tensor(result) for result in results if result is not None]

        specs = [tf.TensorSpec(output.shape, output.dtype) for output in op.outputs]
        try:
            concrete = tf.function(gradient).get_concrete_function(*specs)
        except Exception as error:
            raise GradientError(f"Tracing it raised {type(error).__name__}: {error}") from error
        self._captures.learn(concrete.variables)
        captured = [self._source(tensor, function, name) for tensor in concrete.captured_inputs]
        args = (*map(Cotangent, range(len(specs))), *captured)
        decoded = _decode(concrete.graph, _body(concrete, self._captures, lambda *_: None))
        return StoredGradient(decoded, args, tuple(layout), next_order=_next_order(concrete))

    def _source(self, tensor: Any, function: str, gradient: str) -> Any:
        """Where a tensor that a gradient captured is found when `function` runs."""
        if tf_internals.is_eager(tensor):
            return self._captures.capture(tensor)
        graph = tensor.graph
        # TensorFlow copies some functions, and then the gradient captures from the original.
        is_local = graph is self._graphs[function] or any(
            _named_gradient(op) == gradient for op in graph.get_operations()
        )
        owners = [name for name, other in self._graphs.items() if other is graph]
        if not (is_local or owners):
            raise GradientError(f"It captures {tensor.name!r}, which is outside of the function.")
        owner = function if is_local else owners[0]
        name = self._name_in(owner, tensor)
        return Tensor.parse(name) if is_local else OuterTensor(owner, name)

    def _name_in(self, function: str, tensor: Any) -> str:
        """A FunctionDef renames its arguments, so those go by position."""
        positions = [i for i, arg in enumerate(tensor.graph.inputs) if arg is tensor]
        names = tf_internals.argument_names(self._root, function)
        return f"{names[positions[0]]}:0" if positions and names is not None else tensor.name


def _named_gradient(op: Any) -> str | None:
    try:
        return op.get_attr("_gradient_op_type").decode()
    except ValueError:
        return None


def to_closure(concrete: Any, captures: Captures, with_gradients: bool) -> Closure:
    captures.learn(concrete.variables)
    tracer = _GradientTracer(concrete.graph, captures) if with_gradients else None
    body = _body(concrete, captures, tracer)
    own = body.protos.values()
    captures.ops = {node.op for node in own} | {
        node.op for _, node in body.library.nodes_below(own)
    }
    captured = tuple(captures.capture(tensor) for tensor in concrete.captured_inputs)
    closure = Closure(_decode(concrete.graph, body), captured)
    fill_on_first_call([closure], readable=())
    return closure
