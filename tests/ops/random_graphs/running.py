"""Running many graphs through tf2jax as one program, which saves most of the fixed costs."""

import dataclasses
import pathlib
import tempfile
import zlib

import jax
import numpy as np

import tf2jax
from tests.ops.random_graphs.graphs import Node, Tensor, graph_def, is_inexact, leaf

# "host" passes NumPy arrays, so that ops are folded; "plain" passes JAX arrays.
MODES = ("host", "plain", "jit", "gradient")


@dataclasses.dataclass
class Results:
    """What tf2jax gave each tensor, and in gradient mode what flowed back along each edge."""

    values: dict
    is_compiled: bool
    # By (node, position of the input).
    edge_gradients: dict = dataclasses.field(default_factory=dict)
    # By tensor: the sum of what its readers sent back.
    cotangents: dict = dataclasses.field(default_factory=dict)


def _outputs(nodes):
    return [y for node in nodes if not node.is_leaf for y in node.outputs]


def _feeds(nodes):
    return {n.outputs[0].name: n.outputs[0].value for n in nodes if n.op == "Placeholder"}


def _load(nodes, outputs):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "graph.pb")
        path.write_bytes(graph_def(nodes).SerializeToString())
        fn, params = tf2jax.load(
            path,
            inputs=list(_feeds(nodes)),
            outputs=[y.name for y in outputs],
            assume_32_bit_inputs=True,
        )
    return lambda feeds: fn(params, feeds)[0]


def _is_differentiable(x):
    return is_inexact(x) and not x.is_static


def _with_taps(nodes):
    """Subtract a fed zero on each edge. Its gradient is the negated cotangent on that edge.

    A sum would not keep the sign of a zero, as XLA drops a constant zero from it.
    """
    tapped, taps = [], {}
    for node in nodes:
        inputs = node.inputs
        for position, x in enumerate(inputs):
            if _is_differentiable(x):
                name = f"{node.name}_{position}"
                zero = leaf(f"{name}_tap", np.zeros_like(x.value), False)
                taps[node, position] = zero.outputs[0]
                inputs[position] = Tensor(f"{name}:0", x.value, False)
                tapped += [zero, Node(name, "Sub", [x, *zero.outputs], {}, [inputs[position]])]
        arguments = jax.tree.unflatten(jax.tree.structure(node.arguments), inputs)
        tapped.append(dataclasses.replace(node, arguments=arguments))
    return tapped, taps


def _seed_cotangent(y):
    """Random numbers with some zeros, as where a loss masks elements."""
    draw = np.random.default_rng(zlib.crc32(repr(y.shape).encode()))
    real, imag = draw.standard_normal((2, *y.shape)) * (draw.random(y.shape) < 0.8)
    return np.asarray(real + 1j * imag if y.dtype.kind == "c" else real).astype(y.dtype)


def _run_with_gradients(nodes):
    tapped, taps = _with_taps(nodes)
    outputs, feeds = _outputs(nodes), _feeds(tapped)
    function = _load(tapped, outputs)
    seeds = {node.outputs[0]: None for node in nodes if node.inputs}
    seeds = {y: _seed_cotangent(y) for y in seeds if _is_differentiable(y)}

    @jax.jit
    def differentiate(feeds, cotangents):
        def seeded(zeros):
            values = function(feeds | zeros)
            return [values[y.name] for y in seeds], values

        zeros = {tap.name: feeds[tap.name] for tap in taps.values()}
        _, pull_back, values = jax.vjp(seeded, zeros, has_aux=True)
        return values, pull_back(cotangents)[0]

    # TensorFlow's gradient of a complex function is the conjugate of JAX's.
    values, gradients = differentiate(feeds, [seed.conj() for seed in seeds.values()])
    results = Results(
        {y: np.asarray(values[y.name]) for y in outputs}, True, cotangents=dict(seeds)
    )
    for (node, position), tap in reversed(taps.items()):
        gradient = np.asarray(-np.asarray(gradients[tap.name]).conj())
        results.edge_gradients[node, position] = gradient
        x = node.inputs[position]
        results.cotangents[x] = np.asarray(results.cotangents.get(x, 0) + gradient, x.dtype)
    return results


def run(nodes, mode):
    if mode == "gradient":
        return _run_with_gradients(nodes)
    outputs, feeds = _outputs(nodes), _feeds(nodes)
    function = _load(nodes, outputs)
    if mode == "plain":
        feeds = jax.device_put(feeds)
    values = (jax.jit(function) if mode == "jit" else function)(feeds)
    return Results({y: np.asarray(values[y.name]) for y in outputs}, mode == "jit")
