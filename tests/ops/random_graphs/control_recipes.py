"""Recipes for loops and lists. Each is one node, which calls a function."""

import functools

import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.draws import need
from tests.ops.random_graphs.recipes import recipe

_INTEGERS = [tf.int32, tf.int64]
_FLOATS = [tf.float32, tf.float64]
_ARITHMETIC = ["AddV2", "AddV2", "Sub", "Mul", "Maximum"]


def _apply(op, x, y):
    return getattr(tf.raw_ops, op)(x=x, y=y)


def _repeated(step, first, limit, goes_on=tf.less):
    def body(i, carry):
        return i + 1, step(i, carry)

    start, shapes = tf.zeros((), limit.dtype), (tf.TensorShape(None),) * 2
    return tf.while_loop(lambda i, _: goes_on(i, limit), body, (start, first), shapes)[::-1]


def with_constant(first, other, limit, *, op):
    return _repeated(lambda _, carry: _apply(op, carry, other), first, limit)


def with_squared_counter(first, other, limit, *, op):
    """Only running the condition tells how many steps this takes."""
    return _repeated(lambda _, y: _apply(op, y, other), first, limit, lambda i, n: i * i < n * n)


def with_rows(first, rows, limit, *, op):
    return _repeated(lambda i, carry: _apply(op, carry, rows[i]), first, limit)


def with_gathered_rows(first, rows, limit, *, op):
    return _repeated(lambda i, carry: _apply(op, carry, tf.gather(rows, i)), first, limit)


def while_positive(first, stride, limit):
    """This ends early if the sum wraps around."""
    return tf.while_loop(
        lambda y, i: (y > 0) & (i < limit), lambda y, i: (y + stride, i + 1), (first, limit * 0)
    )


def growing(first, limit):
    return _repeated(lambda i, carry: tf.concat([carry, [i]], 0), first, limit)


def projected(first, rows, weights, limit):
    return _repeated(lambda i, y: tf.maximum(y, tf.matmul(rows[i], weights)), first, limit)


def listed(rows, place, row, other_place):
    items = tf.raw_ops.TensorListFromTensor(tensor=rows, element_shape=tf.shape(row))
    items = tf.raw_ops.TensorListSetItem(input_handle=items, index=place, item=row)
    common = {"input_handle": items, "element_shape": tf.shape(row), "element_dtype": row.dtype}
    read = tf.raw_ops.TensorListGetItem(index=other_place, **common)
    return tf.raw_ops.TensorListStack(**common), read


def _limit(g, steps):
    # Reverse mode needs a bound.
    is_constant = g.mode.transformation == "gradient" or g.flip(0.6)
    return g.leaf(np.array(steps, g.choice(["int32", "int64"])), is_constant, "end")


def _loop(g, op, first, steps, bodies):
    body = g.choice(bodies)
    other = g.like(first, [steps] * body.__name__.endswith("rows") + list(first.shape))
    divisions = ["FloorMod", "FloorDiv"] * (first.dtype.kind == "i")
    function = functools.partial(body, op=g.choice(_ARITHMETIC + divisions))
    g.call(op, function, first, other, _limit(g, steps), is_slow=steps > 1000)


@recipe("ShortLoop", 1.5, exact=True)
def short_loop(g, op):
    first = g.pick(op, dtypes=_INTEGERS + _FLOATS)
    _loop(g, op, first, g.randint(0, 4), [with_constant, with_rows, with_gathered_rows])


def _small_integers(g):
    return g.leaf(g.values(g.choice([(), (), (2,)]), g.choice(_INTEGERS)), g.flip(0.7))


@recipe("LongLoop", 0.6, exact=True)
def long_loop(g, op):
    steps = g.near(g.choice(["_STEPS_WORTH_A_COMPILATION", "_MAX_FOLLOWED_STEPS"]))
    _loop(g, op, _small_integers(g), steps, [with_constant, with_squared_counter, with_rows])


@recipe("CountingLoop", 0.5, exact=True)
def counting_loop(g, op):
    dtype, steps = g.choice(_INTEGERS), g.choice([5, g.near("_STEPS_WORTH_A_COMPILATION") + 3])
    stride = g.choice([1, 3, 2**20, dtype.max // 40])
    first = g.choice([1, dtype.max - stride * g.randint(0, steps)])
    ends = (g.leaf(np.array(n, dtype.name), g.flip(0.8)) for n in (first, stride))
    g.call(op, while_positive, *ends, _limit(g, steps))


@recipe("SimulatedLoop", 0.03, exact=True)
def simulated_loop(g, op):
    _loop(g, op, _small_integers(g), g.near("MAX_SIMULATED_STEPS"), [with_squared_counter])


@recipe("UnrolledLoop", 0.7, exact=True)
def unrolled_loop(g, op):
    need(g.mode.is_dynamic and g.mode.is_traced)
    steps = g.near("_MAX_UNROLLED_STEPS")
    first, limit = g.leaf(np.int32([7]), True), g.leaf(np.int32(steps), True)
    g.call(op, growing, first, limit, is_slow=True)


@recipe("ProjectingLoop", 0.03, exact=True)
def projecting_loop(g, op):
    steps, total = 64, g.near("_MAX_ELEMENTS")
    width = total // steps + (total % steps == 1)
    shapes = [1, width], [steps, 1, 2], [2, width]
    # Sums of whole numbers are exact, but their gradients have too many terms to compare.
    need(g.mode.transformation != "gradient")
    tensors = [g.leaf(np.float32(g.numpy.integers(-9, 9, shape)), False) for shape in shapes]
    g.call(op, projected, *tensors, g.leaf(np.int32(steps), True), is_slow=True)


@recipe("List", 0.6, exact=True)
def list_(g, op):
    row = g.pick(op, dtypes=_INTEGERS + _FLOATS)
    count = g.near("_MAX_ITEMS") if row.value.size < 4 and g.flip(0.2) else g.size()
    g.max_size += 4 * count
    place, other_place = (g.indices((), count, dtype=np.int32) for _ in range(2))
    g.call(op, listed, g.like(row, [count, *row.shape]), place, row, other_place)
