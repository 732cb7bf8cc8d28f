"""Reading axes and shapes from an op's static inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax.errors import InvalidArgumentError

Dims = tuple[Any, ...]


def expect(condition: Any, message: str) -> None:
    """Refuse shapes or static inputs that TensorFlow's kernel refuses."""
    if not condition:
        raise InvalidArgumentError(message)


def is_negative(size: Any) -> bool:
    """Whether a size is a negative number. Symbolic sizes are left for JAX to check."""
    return isinstance(size, int) and size < 0


def can_broadcast(x: Any, y: Any) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


def as_axis(axis: Any, rank: int) -> int:
    """An axis, which may count from the end, as a position."""
    axis = np.asarray(axis).item()
    expect(-rank <= axis < rank, f"The axis {axis} is out of range for rank {rank}.")
    return axis % rank


def as_vector(values: np.ndarray) -> Dims:
    expect(values.ndim <= 1, f"A vector is needed, not a tensor of shape {values.shape}.")
    return tuple(values.ravel().tolist())


def as_shape(values: np.ndarray) -> Dims:
    shape = as_vector(values)
    expect(not any(map(is_negative, shape)), f"The sizes {shape} must not be negative.")
    return shape


def as_pairs(values: np.ndarray, count: int) -> list[Dims]:
    """Paddings or crops: a size before and a size after each of `count` axes."""
    expect(values.shape == (count, 2), f"{count} pairs are needed, not the shape {values.shape}.")
    return [as_shape(pair) for pair in values]


def replaced(shape: Dims, axis: int, *sizes: Any) -> Dims:
    """The shape with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
