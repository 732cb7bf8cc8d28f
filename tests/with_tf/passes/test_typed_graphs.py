"""Specialising, printing and verifying."""

import dataclasses

import jax
import numpy as np
import pytest
import tensorflow as tf

from tests.with_tf.passes.support import floats, typed
from tf2jax._graph.printer import print_graph
from tf2jax._graph.types import Kind
from tf2jax._graph.verifier import verify
from tf2jax._passes.pipeline import optimize


def test_a_printed_graph():
    w = tf.Variable(floats(3, 2), name="w")

    def dense(x):
        return tf.reshape(tf.matmul(x, w, name="product"), [tf.shape(x)[0] * 2], name="flat")

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3"), np.float32)
    assert print_graph(optimize(typed(dense, spec))).split("\n")[1:] == [
        "  %product/ReadVariableOp: float32[3,2] (param 'w') = ReadVariableOp("
        "%product/ReadVariableOp/resource)",
        "  %product: float32[b,2] = MatMul(%x, %product/ReadVariableOp)",
        "  %flat/shape:Const: host int32[1] = Const(value=[2*b])",
        "  %flat: float32[2*b] = Reshape(%product, %flat/shape:Const)",
        "  return %flat",
    ]


def test_each_kind_of_value():
    w = tf.Variable(1.0)

    def function(x):
        kept = tf.boolean_mask(x, x > 0) * w
        listed = tf.TensorArray(tf.float32, 4).unstack(x)
        return kept, listed.stack(), tf.strings.length(tf.as_string(x))

    types = typed(function, floats(4)).types.values()
    assert {type_.kind for type_ in types} == set(Kind) - {Kind.NONE}
    assert {"padded float32[<=4]", "host string[4]", "list"} <= set(map(str, types))


def doubled_three_times(x):
    return tf.while_loop(
        lambda i, _: i < 3, lambda i, y: (i + 1, y * tf.cast(tf.size(y), y.dtype)), (0, x)
    )[1]


def test_the_body_of_a_compiled_loop_is_typed_and_optimized():
    (loop,) = (n for n in optimize(typed(doubled_three_times, floats(4))).nodes if n.callees)
    text = print_graph(loop.attrs["body"])
    assert "Size" not in text and "Const(value=4.0)" in text


def test_the_body_of_an_unrolled_loop_has_no_one_type():
    def growing(x):
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        step = lambda i, y: (i + 1, tf.concat([y, y], 0))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 3, step, (0, x), shapes)[1]

    graph = typed(growing, floats(2))
    (loop,) = (node for node in graph.nodes if node.callees)
    assert not loop.attrs["body"].types and graph.types[graph.results[0]].shape == (16,)


def test_a_node_that_may_raise_is_no_dead_code():
    def sizes(x, i):
        return tf.size(tf.gather(x, i)), tf.size(tf.sin(x))

    ops = [node.op for node in optimize(typed(sizes, floats(4), np.int32([1, 2]))).nodes]
    assert "GatherV2" in ops and "Sin" not in ops


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda f: {"nodes": f.nodes[::-1]}, "before anything gives it"),
        (lambda f: {"nodes": f.nodes[:-1]}, "nothing gives the result"),
        (lambda f: {"nodes": (*f.nodes, f.nodes[0])}, "two things are named"),
        (lambda f: {"effects": frozenset({"gone"})}, "has been dropped"),
        (lambda f: {"types": {f.args[0]: f.types[f.args[0]]}}, "has no type"),
        (lambda f: {"nodes": tuple(n.replace(dtypes=(np.dtype(bool),)) for n in f.nodes)}, "bool"),
    ],
)
def test_the_verifier_names_what_a_pass_broke(damage, fault):
    graph = typed(lambda x: tf.sin(tf.cos(x)), floats(2))
    with pytest.raises(AssertionError, match=fault):
        verify(dataclasses.replace(graph, **damage(graph)))
