"""A ragged tensor as a variant for each row, which is how `map_fn` loops over one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Static, Value, op
from tf2jax._ops.arrays.arguments import as_shape, expect
from tf2jax._ops.sparse.rows import joined, row_lengths, sliced
from tf2jax._ops.strings.common import splits_of
from tf2jax._values import variants
from tf2jax._values.variants import Boxed

_UNROLLED = (
    "Under `jit`, the row splits must be known at trace time, and a loop over the rows is unrolled."
)


def _row(values: Any, nested_splits: Sequence[np.ndarray], row: int) -> Boxed:
    if not nested_splits:
        return Boxed(sliced(values, (row, ...)))
    (start, end), inner = nested_splits[0][row : row + 2], []
    for splits in nested_splits[1:]:
        inner.append(splits[start : end + 1] - splits[start])
        start, end = splits[start], splits[end]
    return Boxed(sliced(values, slice(int(start), int(end))), tuple(inner))


@op("RaggedTensorToVariant", limits=_UNROLLED)
def to_variant(nested_splits: list[Static], values: Value, *, batched_input: bool) -> Any:
    expect(values.shape or not (nested_splits or batched_input), "The values are a scalar.")
    counts = [*(splits.size - 1 for splits in nested_splits), *values.shape[:1]]
    for splits, count in zip(nested_splits, counts[1:], strict=True):
        row_lengths(splits, count)
    if not batched_input:
        return Boxed(values, tuple(nested_splits))
    return variants.stacked([_row(values, nested_splits, row) for row in range(counts[0])])


@op("RaggedTensorFromVariant", ignore=["input_ragged_rank"], limits=_UNROLLED)
def from_variant(encoded: Value, *, output_ragged_rank: int, Tvalues: np.dtype) -> list[Any]:
    items, shape = variants.unshaped(encoded)
    rank = max(output_ragged_rank - len(shape), 0)
    expect(
        all(isinstance(x, Boxed) and len(x.splits) == rank for x in items),
        f"Each variant must hold a tensor of ragged rank {rank}.",
    )
    parts = [item.values for item in items]
    expect(all(x.dtype.kind == Tvalues.kind for x in parts), f"The values are not {Tvalues}.")
    if not shape:
        return [*items[0].splits, parts[0]]
    if output_ragged_rank == 0:
        expect(len(shape) == 1, "Only a vector of dense tensors can be stacked.")
        return [joined([sliced(x, None) for x in parts], Tvalues)]
    expect(output_ragged_rank >= len(shape), "The ragged rank is less than the variants' rank.")
    expect(all(x.shape for x in parts), "A variant holds a scalar, and not rows.")
    outer = [np.arange(math.prod(shape[:i]) + 1) * shape[i] for i in range(1, len(shape))]
    rows = splits_of(len(x.splits[0]) - 1 if rank else x.values.shape[0] for x in items)
    inner = [
        splits_of(itertools.chain.from_iterable(np.diff(x.splits[level]) for x in items))
        for level in range(rank)
    ]
    return [*outer, rows, *inner, joined(parts, Tvalues)]


@op("RaggedTensorToVariantGradient", limits=_UNROLLED)
def values_gradient(gradient: Value, splits: Static, shape: Static, *, Tvalues: np.dtype) -> Any:
    items, sizes = variants.unshaped(gradient)[0], as_shape(shape)
    width, parts = math.prod(sizes[1:]), []
    for row, item in enumerate(items):
        if isinstance(item, Boxed):
            parts.append(item.values.reshape(-1))
        else:  # Nothing was computed from this row.
            count = splits[row + 1] - splits[row] if splits.size else sizes[0] // len(items)
            parts.append(jnp.zeros(int(count) * width, Tvalues))
    expect(sum(x.size for x in parts) == math.prod(sizes), f"The gradient does not fill {sizes}.")
    return joined(parts, Tvalues).reshape(sizes)
