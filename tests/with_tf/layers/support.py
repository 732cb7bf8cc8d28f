"""Finding the layers of a TensorFlow function, and holding each record against its nodes."""

import dataclasses

import jax
import numpy as np
import tensorflow as tf

import tf2jax
from tests.with_tf.layers.reference import compute
from tf2jax._api.layer_search import Search
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Closure, Function, Tensor
from tf2jax._graph.rewriting import with_callees
from tf2jax._passes.cuts import downstream

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def variable(*shape):
    return tf.Variable(floats(*shape))


def _values(ctx, graph, args, tensors):
    results = ctx.call(dataclasses.replace(graph, results=tuple(tensors)), args)
    return dict(zip(tensors, map(ctx.dereference, results), strict=True))


def _check_nodes(layer, data):
    """They read no data but the layer's inputs, or what is known of those."""
    nodes = {node.name: node for node in layer.graph.nodes}
    assert {x.node for x in layer.outputs.values()} <= set(layer.nodes)
    for x in (x for name in layer.nodes for x in nodes[name].inputs):
        is_data = (x in data or x.node in data) and layer.graph.types[x].value is None
        assert not is_data or x.node in layer.nodes or x in layer.inputs.values(), (layer, x)


def _widened(x):
    return jax.numpy.asarray(x, np.float32 if x.dtype == np.float16 else None)


def _check_numbers(layer, params, values, tolerance, reference):
    inputs = {role: _widened(values[x]) for role, x in layer.inputs.items()}
    wanted = compute(layer, params, inputs, reference)
    sizes = zip(layer.output_shape, values[layer.output].shape, strict=True)
    assert all(listed in (None, size) for listed, size in sizes)
    for role, tensor in layer.outputs.items():
        got = np.asarray(values[tensor], np.float32)
        want = np.asarray(wanted[role], np.float32)
        want = want.reshape(got.shape) if role.startswith("batch_") else want
        if not np.isfinite(got).all():
            raise FloatingPointError(f"{role} of {layer} is not finite.")
        bound = tolerance * max(abs(got).max(), 1)
        np.testing.assert_allclose(want, got, 0, bound, err_msg=f"{role} of {layer}", strict=True)


def verified(fn, params, *args, tolerance=2e-5, reference=None, **kwargs):
    """The layers. Those outside loops and branches must give the numbers that their nodes do."""
    layers, program = fn.layers(params, *args, **kwargs), fn._program
    trace, tensors = program.choose(args, kwargs)
    parts = [part for layer in layers.values() for part in layer.walk()]
    outer = [layer for layer in parts if not layer.within]
    graph = outer[0].graph if outer else Search(program, trace, params).typed(tensors)
    ctx = Context(Interpreter(), rng=jax.random.key(0))

    def ends(layers):
        return [x for layer in layers for x in (*layer.inputs.values(), *layer.outputs.values())]

    modules = [node for node in graph.nodes if node.op == "XlaCallModule"]
    with jax.enable_x64(True):
        given = program.runner(trace).arguments(ctx, params, tensors)
        values = _values(ctx, graph, given, ends(outer) + [x for n in modules for x in n.inputs])
    inputs = set(graph.args[: len(tensors)])
    for layer in outer:
        _check_nodes(layer, inputs | downstream(graph.nodes, inputs))
        _check_numbers(layer, params, values, tolerance, reference)
    for node in modules:
        inner = [layer for layer in parts if layer.within == ((node.name, "module"),)]
        its = _values(ctx, inner[0].graph, [values[x] for x in node.inputs], ends(inner))
        for layer in inner:
            _check_numbers(layer, params, its, tolerance, reference)
    return layers


def renamed(fn):
    """The function with a random name for each node."""

    def scrambled(function):
        old = [*(arg.node for arg in function.args), *(node.name for node in function.nodes)]
        names = {name: f"n{RANDOM.integers(1 << 62):x}" for name in old}

        def rename(tensor):
            return Tensor(names[tensor.node], tensor.port)

        nodes = (
            n.rewired(rename, map(names.get, n.controls)).replace(name=names[n.name])
            for n in function.nodes
        )
        ends = (tuple(map(rename, x)) for x in (function.args, function.results))
        return with_callees(
            Function(function.name, next(ends), tuple(nodes), next(ends)), scrambled
        )

    traces = [
        dataclasses.replace(x, closure=Closure(scrambled(x.closure.function), x.closure.captures))
        for x in fn._program.traces
    ]
    return dataclasses.replace(fn, fn=dataclasses.replace(fn._program, traces=traces))


def converted(function, *args):
    """With random params, since ones and zeros would hide a mistake."""
    function(*map(tf.constant, args))
    fn, params = tf2jax.convert(tf.function(lambda *xs: function(*xs), autograph=False), *args)
    for key, value in params.items():
        if value.dtype == np.float32:
            random = floats(*value.shape) / 2
            params[key] = abs(random) + 0.1 if "variance" in key else random
    return fn, params


def found(function, *args, **options):
    """A TensorFlow function's verified layers. Their weights must not depend on names."""
    fn, params = converted(function, *args)
    layers = verified(fn, params, *args, **options)
    again = renamed(fn).layers(params, *args)
    assert _weighted(again) == _weighted(layers)
    return list(layers.values())


def _weighted(layers):
    parts = (part for layer in layers.values() for part in layer.walk() if part.weights)
    return [(part.kind, part.params) for part in parts]


def only(function, *args, **options):
    (layer,) = found(function, *args, **options)
    return layer


def kinds(function, *args):
    return [layer.kind for layer in found(function, *args)]
