"""XLA's generator of random bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap

from tf2jax._values.precision import from_words, to_words
from tf2jax._values.tensors import to_device
from tf2jax.errors import UnsupportedError


def generate(state: Any, shape: Sequence[Any], dtype: np.dtype, algorithm: str) -> tuple[Any, Any]:
    """The next state and the bits, with the algorithm DEFAULT, THREE_FRY or PHILOX."""
    if state.shape != (2,):
        raise UnsupportedError(f"The generator's state must have shape (2,), not {state.shape}.")
    unsigned = np.dtype(f"uint{8 * dtype.itemsize}")
    chosen = lax.RandomAlgorithm[f"RNG_{algorithm}"]
    # JAX's own rule for `vmap` would draw the whole batch from its first state.
    draw = sequential_vmap(lambda key: lax.rng_bit_generator(key, shape, unsigned, chosen))
    key, bits = draw(to_words(to_device(state)).ravel())
    return from_words(key.reshape(2, 2), state.dtype), lax.bitcast_convert_type(bits, dtype)
