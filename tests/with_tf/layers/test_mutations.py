"""Near misses by the hundred: whatever is found in a graph with one fault must still be true."""

import contextlib
import dataclasses

import keras
import numpy as np
import pytest
import tf_keras

from tests.with_tf.layers import test_attention as attention
from tests.with_tf.layers import test_recurrent as recurrent
from tests.with_tf.layers.support import converted, floats, verified
from tf2jax._api.layer_search import Search
from tf2jax._graph.ir import Closure, Function
from tf2jax._graph.rewriting import with_callees
from tf2jax.errors import Tf2JaxError

OTHER_OPS = [
    ("AddV2", "Sub", "Mul", "RealDiv", "Maximum"),
    ("Sigmoid", "Tanh", "Square", "Neg"),
    ("Mean", "Sum", "Max"),
]
CUBE, MASK = floats(4, 4, 4), floats(4, 4) > -0.5


def of_keras(library):
    layers = library.layers
    stack = [
        layers.Conv1D(4, 2, padding="same", dilation_rate=2, activation="gelu"),
        layers.BatchNormalization(),
        layers.LayerNormalization(),
        layers.GroupNormalization(2),
        layers.Dense(4),
    ]
    return library.Sequential(stack), CUBE


def masked(layer):
    return (lambda x, mask: layer(x, mask=mask)), CUBE, MASK


MODELS = {
    "keras2": lambda: of_keras(tf_keras),
    "keras3": lambda: of_keras(keras),
    "gpt2": lambda: (attention.gpt2, attention.X, attention.MEMORY, attention.MASK),
    "whisper": lambda: (attention.whisper, attention.X, attention.MEMORY, attention.MASK),
    "lstm": lambda: masked(tf_keras.layers.LSTM(4, return_sequences=True, go_backwards=True)),
    "gru": lambda: masked(tf_keras.layers.GRU(4)),
    "unrolled": lambda: (
        lambda *xs: recurrent.unrolled(recurrent.peephole_lstm, *xs),
        *(recurrent.X[:, :2], recurrent.H, recurrent.C),
    ),
}


def changes(function, node, random):
    """Another op, other operands, or other numbers."""
    types = function.types
    if node.output in types and (types[node.output].shape, types[node.output].dtype) == (
        (),
        np.int32,
    ):
        return  # A loop might never end.
    for group in (group for group in OTHER_OPS if node.op in group):
        yield node.replace(op=str(random.choice(group)))
        yield node.replace(inputs=node.inputs[::-1] if len(group) == 5 else node.inputs)
    if (
        node.op == "Const"
        and 0 < (value := node.attrs["value"]).size < 5
        and value.dtype.kind in "if"
    ):
        other = random.permutation(value) if value.ndim else value + value.dtype.type(1)
        yield node.replace(attrs={**node.attrs, "value": np.asarray(other)})
    earlier = [
        *function.args,
        *(x for n in function.nodes[: function.nodes.index(node)] for x in function.outputs_of(n)),
    ]
    for position, old in enumerate(node.inputs):
        if types[old].shape and (
            alike := [
                x
                for x in earlier
                if x != old
                and x in types
                and (types[x].shape, types[x].dtype) == (types[old].shape, types[old].dtype)
            ][-4:]
        ):
            new = alike[random.integers(len(alike))]
            yield node.replace(inputs=(*node.inputs[:position], new, *node.inputs[position + 1 :]))


def with_node(function, old, new):
    nodes = tuple(new if node is old else node for node in function.nodes)
    untyped = Function(function.name, function.args, nodes, function.results)
    return with_callees(untyped, lambda callee: with_node(callee, old, new))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("count", [8, pytest.param(80, marks=pytest.mark.slow)])
def test_a_graph_with_one_fault(name, count):
    function, *args = MODELS[name]()
    fn, params = converted(function, *args)
    trace, random = fn.fn.traces[0], np.random.default_rng(count)
    graph, checked = Search(fn.fn, trace, params).typed(args), 0
    faults = [(n, new) for f, n in graph.walk() if f.types for new in changes(f, n, random)]
    for index in random.permutation(len(faults))[:count]:
        closure = Closure(with_node(graph, *faults[index]), trace.closure.captures)
        traces = [dataclasses.replace(trace, closure=closure)]
        program = dataclasses.replace(fn.fn, traces=traces)
        with contextlib.suppress(Tf2JaxError, FloatingPointError):
            verified(dataclasses.replace(fn, fn=program), params, *args, tolerance=1e-3)
            checked += 1
    assert checked > min(count, len(faults)) / 3
