"""Reading the cotangent on each edge of a graph, as the gradient of a zero that is fed there."""

import dataclasses
from unittest import mock

import jax
import numpy as np

from tests.ops.random_graphs.graphs import Node, Tensor, is_inexact, leaf
from tf2jax._eval.registry import RULES, Rule

_WIDE_TAP = "WideTap"


@jax.custom_vjp
def _wide_tap(x, zeros):
    """With x64 off a gradient has 32 bits, so this gives a 64-bit one in pieces of 16."""
    return x


_wide_tap.defvjp(
    lambda x, _: (x, None), lambda _, dy: (dy, dy[..., None].view(np.uint16).astype(np.float32))
)


def registered():
    rule = Rule(lambda x, zeros: _wide_tap(x, zeros), is_users=True)
    return mock.patch.dict(RULES, {_WIDE_TAP: rule})


def is_differentiable(x):
    return is_inexact(x) and not x.is_static


def tapped(nodes, is_wide):
    """The graph with a tap on each edge, and the fed zeros by (node, position of the input)."""
    graph, taps = [], {}
    for node in nodes:
        inputs = node.inputs
        for position, x in enumerate(inputs):
            if is_differentiable(x):
                # A sum would not keep the sign of a zero, as XLA drops a constant zero from it.
                name, op, zeros = f"{node.name}_{position}", "Sub", np.zeros_like(x.value)
                if is_wide(x):
                    op, zeros = _WIDE_TAP, np.zeros((*x.shape, x.dtype.itemsize // 2), np.float32)
                zero = leaf(f"{name}_tap", zeros, False)
                taps[node, position] = zero.outputs[0]
                inputs[position] = Tensor(f"{name}:0", x.value, False)
                graph += [zero, Node(name, op, [x, *zero.outputs], {}, [inputs[position]])]
        arguments = jax.tree.unflatten(jax.tree.structure(node.arguments), inputs)
        graph.append(dataclasses.replace(node, arguments=arguments))
    return graph, taps


def cotangent(x, gradient):
    """TensorFlow's cotangent on an edge from `x`, given JAX's gradient of that edge's zero."""
    if gradient.shape == x.shape:
        return np.asarray(-gradient.conj())
    return np.asarray(np.ascontiguousarray(gradient, np.uint16).view(x.dtype)[..., 0].conj())
