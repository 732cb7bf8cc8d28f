"""Modules with 64-bit types, run while JAX's x64 mode is off."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.stablehlo.support import assert_same, normal, reimported

NUMBERS = [0, 1, 31, 32, 33, 63, 64, 2**32 - 1, 2**32, 2**63 + 12345, 2**64 - 1]


def exported_with_x64(function, *args):
    with jax.enable_x64(True):
        return reimported(function, *args), jax.jit(function)(*args)


@pytest.mark.filterwarnings("error")
def test_unsigned_arithmetic_is_exact():
    def arithmetic(words):
        a, b = lax.bitcast_convert_type(words, np.uint64)
        wide = [a + b, a - b, a * b, a << b, a >> b, ~a & b | a ^ 2**40, jnp.maximum(a, b)]
        wide += [jnp.where(a < b, a, 2**50), lax.reduce_xor(jnp.stack([a, b]), [0])]
        wide += [(words[0, :, 0].astype(np.float32) * 999).astype(np.uint64)]
        narrow = [a >= b, a == b, a.astype(np.uint8), a.astype(bool), a.astype(np.float32)]
        return lax.bitcast_convert_type(jnp.stack(wide), np.uint16), narrow

    pairs = np.array(list(itertools.product(NUMBERS, NUMBERS)), np.uint64)
    words = np.ascontiguousarray(pairs.T).view(np.uint32).reshape(2, -1, 2)
    imported, want = exported_with_x64(arithmetic, words)
    assert_same(imported(words), want, roundings=1)


def test_signed_products_are_exact():
    x = np.int32([3, 2**30])
    imported, want = exported_with_x64(lambda x: (x.astype(int) * 5 // 6).astype(np.int32), x)
    assert_same(jax.jit(imported)(x), want)


def test_doubles_are_rounded_only_at_the_end():
    x = normal(3, dtype=np.float64) + 1e6
    imported, want = exported_with_x64(jnp.sin, x)
    assert_same(imported(x), np.asarray(want, np.float32), roundings=0)
    with jax.enable_x64(True):
        assert_same(imported(x), want, roundings=0)


def test_the_bits_of_a_double():
    x = normal(3)
    imported, want = exported_with_x64(lambda x: x.astype(float).view(np.uint32), x)
    assert_same(jax.jit(imported)(x), want)
