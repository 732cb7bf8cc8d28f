"""Pooling over small windows, which a CPU does faster axis by axis."""

from __future__ import annotations

import numpy as np

from tf2jax._graph.ir import Node
from tf2jax._ops.nn.common import is_fixed
from tf2jax._ops.nn.pooling import CPU_POOL, pool_of
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

# Each place along a window is one more op to compile.
_MAX_WIDTH = 4


@node_pass(Stage.LOWER, "AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D")
def cpu_pooling(graph: Rewriter, node: Node) -> Replacement:
    attrs, shape = node.attrs, graph.shape(node.inputs[0])
    if node.dtypes != (np.float32,) or not (graph.is_dense(*node.inputs) and is_fixed(*shape[1:])):
        return None
    layout = attrs["padding"].decode(), attrs["data_format"].decode()
    pool = pool_of(
        shape, attrs["ksize"], attrs["strides"], *layout, attrs.get("explicit_paddings", ())
    )
    lines = zip(shape[1:], pool.pads[1:], pool.window[1:], strict=True)
    fits = all(size and width <= min(size + sum(pad), _MAX_WIDTH) for size, pad, width in lines)
    # XLA is quick to sum windows that lie side by side.
    gains = node.op.startswith("Max") or pool.window != pool.strides
    return graph.add(CPU_POOL, node.inputs[0], kind=node.op, pool=pool) if fits and gains else None
