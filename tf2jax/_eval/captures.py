"""The values of what a function captured."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._graph.ir import Capture, Opaque, OuterTensor, StoredForest, Table
from tf2jax._values import bfloat16
from tf2jax._values.forests import ForestHandle
from tf2jax._values.resources import Resource
from tf2jax._values.tables import table_handle


def bind_capture(ctx: Context, capture: Capture | OuterTensor) -> Any:
    """A capture's value, or None if it is not in scope."""
    if isinstance(capture, np.ndarray):
        return bfloat16.demoted(capture)
    if isinstance(capture, Opaque):
        return Resource(capture.description, initial=capture.contents)
    if isinstance(capture, StoredForest):
        stored = Resource(capture.name, capture.values.dtype, initial=capture.values)
        leaves = ctx.scope.get(capture.leaves, stored)
        return ForestHandle(capture.name, children={"leaves": leaves}, contents=capture.contents)
    if isinstance(capture, Table):
        # A table is in scope only while the model's set-up fills it.
        parts = [ctx.scope[v] for v in capture.variables if v in ctx.scope] or capture.contents
        return ctx.scope.get(capture) or table_handle(capture, parts or ())
    return ctx.scope.get(capture)
