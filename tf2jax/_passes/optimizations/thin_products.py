"""A few rows times a large transposed matrix, as in a language model's last layer."""

from __future__ import annotations

import math

import numpy as np

from tf2jax._eval import mixed_precision
from tf2jax._graph.ir import Node
from tf2jax._ops.linalg.products import THIN_PRODUCT
from tf2jax._ops.nn.common import is_fixed
from tf2jax._passes.rewriter import Replacement, Rewriter, Stage, node_pass

_FEW_ROWS, _MANY_WEIGHTS = 32, 1 << 20


@node_pass(Stage.LOWER, "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def thin_products(graph: Rewriter, node: Node) -> Replacement:
    attrs, (rows, matrix) = node.attrs, map(graph.shape, node.inputs)
    if not (attrs.get("transpose_b") or attrs.get("adj_y")) or mixed_precision.is_on():
        return None
    if attrs.get("transpose_a") or attrs.get("adj_x") or any(size != 1 for size in matrix[:-2]):
        return None
    dtypes = {graph.type(tensor).dtype for tensor in (*node.inputs, node.output)}
    if dtypes != {np.dtype(np.float32)} or not (
        graph.is_dense(*node.inputs) and is_fixed(*rows, *matrix)
    ):
        return None
    gains = 1 < math.prod(rows[:-1]) <= _FEW_ROWS and math.prod(matrix) >= _MANY_WEIGHTS
    return graph.add(THIN_PRODUCT, *node.inputs) if gains and len(rows) >= len(matrix) else None
