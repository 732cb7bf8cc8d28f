"""Changing one leaf of a sound graph, so that TensorFlow raises."""

import dataclasses

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.graphs import KERNEL_ERRORS, Tensor, is_cast_defined

_TRIALS = 8


@dataclasses.dataclass
class Variant:
    """A graph with another value for one leaf."""

    leaf: Tensor
    value: np.ndarray
    # The nodes that raise, of those that get their inputs.
    raising: list


def can_spoil(x):
    return x.value.size and (x.role or not x.is_static)


def is_defined(node, inputs):
    """Whether TensorFlow has a result or an error for these inputs that we should follow."""
    if node.op == "Range":
        return abs(int(inputs[1]) - int(inputs[0])) < 10**6
    # TensorFlow's own check overflows.
    if node.op == "Slice":
        return sum(int(x.max(initial=0)) for x in inputs[1:3]) < 2**63
    # This kernel looks only at the low 32 bits of a negative number.
    if node.op == "DenseBincount":
        return np.all(inputs[0] >= -(2**31))
    # Some kernels refuse an empty image, and some stop the process.
    if inputs[0].ndim >= 4 and 0 in inputs[0].shape[1:]:
        return False
    # Whether TensorFlow finds a matrix with a NaN singular depends on where that is.
    if node.op in ("MatrixInverse", "MatrixSolve", "MatrixTriangularSolve"):
        return np.isfinite(inputs[0]).all()
    return node.op != "Cast" or is_cast_defined(inputs[0], node.attrs["DstT"])


def _variant(nodes, leaf, value):
    """None if TensorFlow's result is not defined."""
    changed, missing, raising = {leaf: value}, set(), []
    for node in nodes:
        if not missing.isdisjoint(node.inputs):
            missing.update(node.outputs)
        elif not changed.keys().isdisjoint(node.inputs):
            inputs = [changed.get(x, x.value) for x in node.inputs]
            if not is_defined(node, inputs):
                return None
            try:
                changed.update(zip(node.outputs, node.values(*inputs), strict=False))
            except KERNEL_ERRORS:
                raising.append(node)
                missing.update(node.outputs)
            except tf.errors.OpError:
                return None
    return Variant(leaf, value, raising)


def variants(draws, nodes):
    read = {x for node in nodes for x in node.inputs}
    leaves = [x for node in nodes if node.is_leaf for x in node.outputs if x in read]
    leaves = list(filter(can_spoil, leaves))
    if not leaves or any(node.is_slow for node in nodes):
        return []
    weights = [6 if x.role else 3 if x.dtype.kind in "biu" else 1 for x in leaves]
    chosen = draws.choices(leaves, weights, k=min(_TRIALS, 2 * len(leaves)))
    return list(filter(None, (_variant(nodes, x, draws.spoiled(x.value, x.role)) for x in chosen)))
