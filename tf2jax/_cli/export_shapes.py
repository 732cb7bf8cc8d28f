"""The shapes that `--shape` gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tf2jax._api.binding import suggestion
from tf2jax._api.open_dimensions import Shapes
from tf2jax._api.structure import TensorSpec
from tf2jax.errors import InputError


def given_shapes(items: Sequence[str], specs: Mapping[str, TensorSpec]) -> Shapes:
    shapes = {}
    for item in items:
        name, equals, dims = item.rpartition("=")
        if not equals:
            raise InputError(f"--shape takes NAME=DIMS, such as x=batch,16, not {item!r}.")
        name = name if name in specs or f"{name}:0" not in specs else f"{name}:0"
        if name not in specs:
            hint = suggestion(name, specs)
            raise InputError(f"There is no input {name!r}. The inputs are {list(specs)}.{hint}")
        shapes[name] = [dims.strip("()[] ")] if dims.strip("()[] ") else []
    return shapes
