"""Random shapes, dtypes and values."""

import math
import random

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.thresholds import TENSOR_SIZES, THRESHOLDS

MAX_SIZE = 400
_WEIGHTS = {
    tf.float32: 20,
    tf.float64: 12,
    tf.int64: 12,
    tf.int32: 6,
    tf.uint64: 3,
    tf.bool: 2,
    tf.float16: 2,
    tf.bfloat16: 2,
    tf.complex64: 2,
    tf.complex128: 2,
    tf.uint8: 1,
    tf.int8: 1,
    tf.int16: 0.5,
    tf.uint16: 0.5,
    tf.uint32: 0.5,
}
_SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]
# Where float32, int32, uint32, float64 and int64 run out of digits or of range, and a timestamp.
_WHOLE_LIMITS = [
    sign * (2**bits + step)
    for bits in (24, 31, 32, 53, 63)
    for step in (-1, 0, 1)
    for sign in (1, -1)
] + [1_700_000_000_123]
_REAL_LIMITS = [3.4e38, 3.5e38, -1e39, 1e-39, -1e-46, 1e300, -1e308, 1e-300, 1 + 2**-40]


class RefusedError(Exception):
    """This node cannot be part of the graph."""


def need(condition):
    if not condition:
        raise RefusedError


def _within(numbers, dtype):
    limits = np.iinfo(dtype)
    return [n for n in numbers if limits.min <= n <= limits.max]


class Draws(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(seed)
        # The name and value of each threshold that is aimed at, and -1, 0 or 1 for the side.
        self.thresholds = []
        # Some graphs are about tensors of this many elements.
        self.large = self.near(self.choice(TENSOR_SIZES)) if self.flip(0.2) else 0
        self.max_size = MAX_SIZE + 4 * self.large
        # Whether a size may yet be large. Two of them in one op would multiply.
        self.has_room = False

    def flip(self, chance=0.5):
        return self.random() < chance

    def near(self, name):
        limit, side = self.choice(THRESHOLDS[name]), self.choice([-1, 0, 1])
        self.thresholds.append((name, limit, side))
        return limit + side

    def size(self):
        if self.has_room and self.flip(0.3):
            self.has_room = False
            return self.large
        return self.choices(range(6), [1, 8, 12, 12, 5, 2])[0]

    def shape(self, low=0, high=4):
        rank = self.choices(range(low, high + 1), [2, 5, 6, 3, 1, 1][low : high + 1])[0]
        if rank and self.has_room and self.flip(0.7):
            self.has_room = False
            return self.factors(self.large, rank)
        return [self.size() for _ in range(rank)]

    def factors(self, size, rank):
        """A shape of this size and rank."""
        need(rank or size == 1)
        if size == 0:
            return self.sample([0, *self.shape(rank - 1, rank - 1)], rank)
        shape, prime = [1] * rank, 2
        while size > 1:
            prime = prime if prime * prime <= size else size
            if size % prime:
                prime += 1
            else:
                size //= prime
                shape[self.randrange(rank)] *= prime
        return shape

    def dtype(self, allowed=None):
        options = [dtype for dtype in _WEIGHTS if allowed is None or dtype in allowed]
        need(options)
        return self.choices(options, [_WEIGHTS[dtype] for dtype in options])[0]

    def axis(self, rank):
        need(rank)
        return self.randrange(-rank, rank)

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(0, rank))
        return [axis - rank * self.flip(0.3) for axis in chosen]

    def _reals(self, shape):
        draw = self.numpy
        return self.choice([
            lambda: draw.standard_normal(shape),
            lambda: draw.standard_normal(shape),
            lambda: draw.uniform(0.05, 1, shape),
            lambda: draw.integers(-4, 7, shape) / 2,
            lambda: draw.standard_normal(shape) * 10 ** draw.uniform(-3, 2, shape),
        ])()  # fmt: skip

    def _sprinkled(self, values, others, share):
        others = self.numpy.choice(np.array(others, values.dtype), values.shape)
        return np.where(self.numpy.random(values.shape) < share, others, values)

    def _integers(self, shape, dtype):
        high = self.choice([4, 4, 10, 100])
        low = 0 if dtype.is_unsigned else self.choice([-high, 1])
        values = np.asarray(self.numpy.integers(low, high, shape), dtype.name)
        if not self.flip(0.5 if dtype.size == 8 else 0.12):
            return values
        ends = [dtype.min, dtype.max, dtype.max - 1, dtype.max // 3]
        limits = _within(_WHOLE_LIMITS, dtype.name) if dtype.size == 8 else []
        return self._sprinkled(values, ends + limits, self.choice([0.3, 0.8, 1]))

    def values(self, shape, dtype):
        need(math.prod(shape) <= self.max_size)
        dtype = tf.as_dtype(dtype)
        if dtype.is_integer:
            return self._integers(shape, dtype)
        if dtype.is_bool:
            return np.asarray(self.numpy.random(shape) < 0.5)
        values = np.asarray(self._reals(shape))
        if dtype.real_dtype == tf.float64 and self.flip(0.25):
            values = self._sprinkled(values, self.choice([_WHOLE_LIMITS, _REAL_LIMITS]), 0.5)
        if dtype.is_complex:
            values = values + 1j * self._reals(shape)
        elif self.flip(0.25):
            values = self._sprinkled(values, _SPECIAL, 0.3)
        return np.asarray(values).astype(dtype.as_numpy_dtype)

    def _odd_number(self, value, role, own):
        if value.dtype == bool:
            return not own
        if value.dtype.kind not in "iu":
            return self.choice([0, -1, np.nan, np.inf])
        options = [0, -1]
        if role is not None:
            above = int(value.max()) + 1
            options += [own + 1, own - 1, above, above + 1, above + 5, -above - 1, -above - 6]
        if role in ("index", "size"):
            options += [-(2**31), own - 2**32, own - 2**32, -(2**63)]
        # TensorFlow would try to make a tensor of such a size.
        if role == "index":
            options += [2**31 - 1, 2**31, own + 2**32, own + 2**32, 2**63 - 1]
        return self.choice(_within(options, value.dtype))

    def spoiled(self, value, role):
        """A copy with one element that an op may well refuse."""
        value, place = value.copy(), self.randrange(value.size)
        value.flat[place] = self._odd_number(value, role, value.item(place))
        return value
