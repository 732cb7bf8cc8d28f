"""Quantization parameters, which hold for a whole tensor or for each slice along one axis."""

from __future__ import annotations

from typing import Any

from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_shape


def along_axis(parameter: Any, shape: tuple[Any, ...], axis: int, name: str) -> Any:
    """A parameter shaped to broadcast against a tensor. An axis of -1 stands for none."""
    expect(-1 <= axis < len(shape), f"The axis {axis} is out of range for shape {shape}.")
    if axis == -1:
        expect(parameter.size == 1, f"{name} must be one number, not of shape {parameter.shape}.")
        return parameter.reshape(())
    check_shape(parameter, [shape[axis]], name)
    return parameter.reshape(shape[axis], *[1] * (len(shape) - axis - 1))
