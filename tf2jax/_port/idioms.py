"""Ops that JAX has one function for, though their rules take many steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._values.tensors import known

# A template for the op's first input and these values.
Idiom = tuple[str, tuple[Any, ...]]
# From the attributes, the shapes of the first input and of the result, and the other inputs.
_Finder = Callable[[Mapping[str, Any], Any, Any, Sequence[Any]], Idiom | None]


def _integers(value: Any) -> Any:
    array = known(value)
    return None if array is None or array.dtype.kind != "i" else array


def _resize(method: str) -> _Finder:
    def find(attrs: Mapping[str, Any], old: Any, new: Any, _: Any) -> Idiom | None:
        if attrs["align_corners"] or old == new:
            return None
        is_centred = attrs["half_pixel_centers"]
        factor = next((n for n in range(2, 33) if new[1:3] == (n * old[1], n * old[2])), None)
        # Without centring, positions fall on the edges of pixels, where rounding decides.
        if factor and (is_centred or (method == "nearest" and factor.bit_count() == 1)):
            return "upsample({}, {}, {})", (factor, method)
        # For other factors, JAX may round to another neighbour.
        if is_centred and method != "nearest":
            return "jax.image.resize({}, {}, {}, antialias=False)", (new, method)
        return None

    return find


def _reduction(name: str) -> _Finder:
    def find(attrs: Mapping[str, Any], old: Any, _: Any, others: Sequence[Any]) -> Idiom | None:
        if (given := _integers(others[0])) is None or not (given.size and old) or 0 in old:
            return None
        axes = tuple(sorted({axis % len(old) for axis in given.ravel().tolist()}))
        chosen = -1 if axes == (len(old) - 1,) else axes[0] if len(axes) == 1 else axes
        return f"{{}}.{name}({{}}{', keepdims=True' * attrs['keep_dims']})", (chosen,)

    return find


def _mirror(attrs: Mapping[str, Any], _: Any, __: Any, others: Sequence[Any]) -> Idiom | None:
    if (sizes := _integers(others[0])) is None:
        return None
    mode = "reflect" if attrs["mode"] == b"REFLECT" else "symmetric"
    return "jnp.pad({}, {}, {})", (tuple(map(tuple, sizes.tolist())), mode)


_FINDERS: dict[str, _Finder] = {
    "ResizeBilinear": _resize("bilinear"),
    "ResizeNearestNeighbor": _resize("nearest"),
    "Mean": _reduction("mean"),
    "Sum": _reduction("sum"),
    "Max": _reduction("max"),
    "Min": _reduction("min"),
    "MirrorPad": _mirror,
    "Softmax": lambda *_: ("nnx.softmax({})", ()),
    "LogSoftmax": lambda *_: ("nnx.log_softmax({})", ()),
}


def idiom_for(op: str, attrs: Mapping[str, Any], inputs: Sequence[Any], y: Any) -> Idiom | None:
    """Only in float32: for other dtypes, JAX and TensorFlow keep different digits on the way."""
    if op not in _FINDERS or not all(
        isinstance(x, jax.core.Tracer) and x.dtype == np.float32 for x in (inputs[0], y)
    ):
        return None
    return _FINDERS[op](attrs, tuple(inputs[0].shape), tuple(y.shape), inputs[1:])
