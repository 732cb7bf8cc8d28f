"""XlaRngBitGenerator."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Static, Value, op
from tf2jax._ops.arrays.arguments import Dims, as_shape, expect
from tf2jax._ops.random import streams, words
from tf2jax._stablehlo.semantics import random_bits
from tf2jax._values.precision import from_words

_ALGORITHMS = {
    streams.PHILOX: "PHILOX",
    streams.THREEFRY: "THREE_FRY",
    streams.AUTO_SELECT: "DEFAULT",
}


def _with_long_counter(state: Any, shape: Dims, dtype: np.dtype) -> tuple[Any, Any]:
    """Philox from a key and a 128-bit counter, a state that `lax` does not take."""
    parts, width = words.concatenated(state), max(dtype.itemsize // 4, 1)
    stream, count = streams.Stream(parts[:2], parts[2:]), math.prod(shape) * width
    drawn = stream.words(count).reshape(*shape, width)
    if width == 2:
        bits = from_words(drawn, dtype)
    else:
        bits = lax.bitcast_convert_type(drawn[..., 0].astype(f"uint{8 * dtype.itemsize}"), dtype)
    after = jnp.stack([*stream.key, *stream.skip((count + 3) // 4).counter])
    return from_words(after.reshape(3, 2), np.uint64), bits


@op("XlaRngBitGenerator")
def generate(algorithm: Static, state: Value, shape: Static, *, dtype: np.dtype) -> tuple[Any, Any]:
    expect(algorithm.item() in _ALGORITHMS, f"There is no random algorithm {algorithm}.")
    if state.shape == (3,) and algorithm != streams.THREEFRY:
        return _with_long_counter(state, as_shape(shape), dtype)
    return random_bits.generate(state, as_shape(shape), dtype, _ALGORITHMS[algorithm.item()])
