"""What the neural-network rules share: argument checks and transposes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.registry import Array
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import limits


def check_shape(x: Any, shape: Sequence[Any], name: str) -> None:
    expect(x.shape == tuple(shape), f"{name} must have shape {tuple(shape)}, not {x.shape}.")


def check_rank(x: Any, rank: int, name: str) -> None:
    expect(len(x.shape) == rank, f"{name} must have rank {rank}, not shape {x.shape}.")


def is_fixed(*dims: Any) -> bool:
    """Whether none of these sizes is symbolic or traced."""
    return all(isinstance(dim, int | np.integer) for dim in dims)


def lowest(dtype: Any) -> np.ndarray:
    """The identity of `maximum`."""
    return limits(dtype)[0]


def transposed(linear: Callable[[Array], Array], shape: Sequence[Any], grad: Array) -> Array:
    """The gradient of a linear function whose argument has this shape."""
    argument = jax.ShapeDtypeStruct(tuple(shape), grad.dtype)
    check_shape(grad, jax.eval_shape(linear, argument).shape, "The incoming gradient")
    return jax.linear_transpose(linear, argument)(grad)[0]
