"""Einsum, which in TensorFlow broadcasts only an ellipsis and may repeat an output label."""

from __future__ import annotations

import functools
import string
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import mixed_precision
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect

# An axis is named by its letter, or by its distance from the end of the ellipsis.
Label = str | int


def _labels(subscripts: str, ellipsis_rank: int) -> list[Label]:
    before, ellipsis, after = subscripts.partition("...")
    expect("." not in before + after, f"The subscripts {subscripts!r} hold a stray dot.")
    return [*before, *range(ellipsis_rank if ellipsis else 0, 0, -1), *after]


def _operand_labels(subscripts: str, x: Array) -> list[Label]:
    labels = _labels(subscripts, x.ndim - len(subscripts.replace("...", "")))
    expect(len(labels) == x.ndim, f"The subscripts {subscripts!r} do not fit shape {x.shape}.")
    return labels


def _check_sizes(labelled: list[list[Label]], operands: list[Array]) -> None:
    sizes: dict[Label, Any] = {}
    for labels, x in zip(labelled, operands, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if isinstance(label, str) or size != 1:
                first = sizes.setdefault(label, size)
                name = label if isinstance(label, str) else "..."
                expect(first == size, f"The axis {name!r} has both sizes {first} and {size}.")


def _on_diagonals(x: Array, unique: list[Label], output: list[Label]) -> Array:
    """Spread `x` over the axes of `output`, with zeros where those of one label disagree."""
    shape = [x.shape[unique.index(label)] for label in output]
    x = lax.broadcast_in_dim(x, shape, [output.index(label) for label in unique])
    for axis, label in enumerate(output):
        if (first := output.index(label)) != axis:
            rows, columns = (lax.broadcasted_iota(np.int32, shape, i) for i in (first, axis))
            x = jnp.where(rows == columns, x, 0)
    return x


@op("Einsum", is_heavy=True)
def einsum(operands: list[Array], *, equation: str) -> Array:
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    expect(
        arrow and len(terms) == len(operands) <= 2,
        f"{equation!r} must have an arrow, and subscripts for each of one or two inputs.",
    )
    labelled = [_operand_labels(term, x) for term, x in zip(terms, operands, strict=True)]
    _check_sizes(labelled, operands)
    given = list(dict.fromkeys(label for labels in labelled for label in labels))
    broadcast = {label for label in given if isinstance(label, int)}
    output = _labels(right, len(broadcast))
    expect(
        broadcast <= set(output) <= set(given),
        f"The output of {equation!r} must keep the inputs' ellipsis and have no new label.",
    )
    unique = list(dict.fromkeys(output))

    def spelled(labels: list[Label]) -> str:
        return "".join(string.ascii_letters[given.index(label)] for label in labels)

    contract = functools.partial(
        jnp.einsum, f"{','.join(map(spelled, labelled))}->{spelled(unique)}"
    )
    # With one operand, it is a transposition or a reduction.
    is_product = len(operands) > 1
    result = mixed_precision.product(contract, *operands) if is_product else contract(*operands)
    return result if unique == output else _on_diagonals(result, unique, output)
