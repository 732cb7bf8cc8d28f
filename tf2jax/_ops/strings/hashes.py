"""TensorFlow's hash functions, bit for bit."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats.dtypes import STRING
from tf2jax._formats.tensors import little_endian_bytes
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, library, scalar, vector

Hash = Callable[[bytes], int]
MASK = 2**64 - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_SEED = 0xDECAFCAFFE


def farm_hash() -> Hash:
    fingerprint: Hash = library("farmhash").fingerprint64
    return fingerprint


def sip_hash(key: Sequence[int]) -> Hash:
    expect(len(key) == 2, f"The key must have two parts, not {len(key)}.")
    hasher, secret = library("siphash24").siphash24, struct.pack("<2Q", *(k & MASK for k in key))
    return lambda data: hasher(data, key=secret).intdigest() & MASK


def _times(value: Any) -> Any:
    return value * _MULTIPLIER & MASK


def _mixed(value: Any) -> Any:
    return value ^ value >> 47


def _murmur_hash(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    whole = len(data) // 8 * 8
    state = _SEED ^ _times(len(data))
    for (word,) in struct.iter_unpack("<Q", data[:whole]):
        state = _times(state ^ _times(_mixed(_times(word))))
    if data[whole:]:
        state = _times(state ^ int.from_bytes(data[whole:], "little"))
    return _mixed(_times(_mixed(state)))


def combined(first: Any, second: np.ndarray) -> Any:
    """One fingerprint for each pair in two uint64 vectors, as TensorFlow's FingerprintCat64."""
    state = first ^ _MULTIPLIER ^ _times(_mixed(_times(second)))
    return _mixed(_times(_mixed(_times(state))))


def _buckets(function: Hash, x: np.ndarray, count: int) -> np.ndarray:
    return np.asarray(each(function, x, dtype=np.uint64) % np.uint64(count), np.int64)


@host_op("StringToHashBucket", fixed_shapes=True)
def bucket(x: Static, *, num_buckets: int) -> np.ndarray:
    return _buckets(_murmur_hash, x, num_buckets)


@host_op("StringToHashBucketFast", fixed_shapes=True)
def fast_bucket(x: Static, *, num_buckets: int) -> np.ndarray:
    return _buckets(farm_hash(), x, num_buckets)


@host_op("StringToHashBucketStrong", fixed_shapes=True)
def strong_bucket(x: Static, *, num_buckets: int, key: tuple[int, ...]) -> np.ndarray:
    return _buckets(sip_hash(key), x, num_buckets)


@host_op("Fingerprint", fixed_shapes=True)
def fingerprint(data: Static, method: Static, *, T: np.dtype) -> np.ndarray:
    expect(scalar(method, "method") == b"farmhash64", "The only method is 'farmhash64'.")
    expect(data.ndim > 0, "The data must have a batch axis.")
    function, rows = farm_hash(), data.reshape(len(data), math.prod(data.shape[1:]))
    if data.dtype == STRING:
        rows = each(function, rows, dtype=np.uint64)
    if data.dtype != STRING or rows.shape[1] != 1:
        # The bytes are those of TensorFlow's dtype, which JAX may have narrowed.
        rows = rows if data.dtype == STRING else rows.astype(T)
        rows = vector((function(little_endian_bytes(row).tobytes()) for row in rows), np.uint64)
    return little_endian_bytes(rows).reshape(len(data), 8)
