"""Naming the unknown dimensions of a model's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tf2jax._api.structure import TensorSpec
from tf2jax.errors import InputError

# Each input's dimensions, in the words of `jax.export.symbolic_shape`.
Shapes = dict[str, list[str]]


def most_general(
    specs: Mapping[str, TensorSpec], given: Shapes, traces: Callable[[Shapes], bool]
) -> Shapes:
    """A signature does not say which dimensions are equal, so find out by tracing.

    Start with one name for each axis, and then give each dimension its own where that works too.
    """
    open_dims, shapes = [], dict(given)
    for number, (name, spec) in enumerate(specs.items()):
        if name in given:
            continue
        if spec.shape is None:
            raise InputError(
                f"The rank of the input {name!r} is unknown. Pass --shape {name}=DIMS."
            )
        shared = ["batch" if axis == 0 else f"dim{axis}" for axis in range(len(spec.shape))]
        shapes[name] = [shared[axis] if n is None else str(n) for axis, n in enumerate(spec.shape)]
        open_dims += [
            (name, axis, f"{shared[axis]}_{number}")
            for axis, n in enumerate(spec.shape)
            if n is None
        ]

    def with_own(shapes: Shapes, dims: Sequence[tuple[str, int, str]]) -> Shapes:
        changed = {name: list(shape) for name, shape in shapes.items()}
        for name, axis, own in dims:
            changed[name][axis] = own
        return changed

    def is_shared(name: str, axis: int) -> bool:
        others = (shape[axis : axis + 1] for other, shape in shapes.items() if other != name)
        return [shapes[name][axis]] in others

    repeated = [dim for dim in open_dims if is_shared(*dim[:2])]
    if repeated and traces(apart := with_own(shapes, repeated)):
        return apart
    for dim in reversed(repeated):
        if is_shared(*dim[:2]) and traces(trial := with_own(shapes, [dim])):
            shapes = trial
    return shapes
