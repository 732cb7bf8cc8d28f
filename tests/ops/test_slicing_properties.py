"""Strided slices with random bounds and masks, against TensorFlow's kernel."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.ops.sample import normal

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@st.composite
def slices(draw):
    count = draw(st.integers(1, 4))
    bounds = st.lists(st.integers(-6, 6), min_size=count, max_size=count)
    strides = st.lists(st.sampled_from([1, 1, 1, 2, 3, -1, -2]), min_size=count, max_size=count)
    masks = {name: draw(st.sampled_from([0, 0, *range(2**count)])) for name in MASKS}
    masks["ellipsis_mask"] = draw(st.sampled_from([0, *(1 << i for i in range(count))]))
    return {"begin": draw(bounds), "end": draw(bounds), "strides": draw(strides), **masks}


@settings(max_examples=120, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 5), max_size=4), slices())
def test_slice_and_update_match_tensorflow(shape, spec):
    def both(x):
        part = tf.raw_ops.StridedSlice(input=x, **spec)
        return part, tf.raw_ops.TensorStridedSliceUpdate(input=x, value=-part, **spec)

    x = normal(*shape)
    try:
        want = both(tf.constant(x))
    except tf.errors.InvalidArgumentError:
        want = None
    fn = tf2jax.convert_functional(tf.function(both, autograph=False), tf.TensorSpec(None))
    if want is None:
        with pytest.raises(tf2jax.Tf2JaxError):
            fn(x)
        return
    for ours, theirs in zip(jax.jit(fn)(x), want, strict=True):
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


def test_traced_slice_across_an_edge_is_refused_under_jit_and_exact_outside():
    x = np.arange(5, dtype=np.float32)
    fn = tf2jax.convert_functional(tf.function(lambda x, i: x[i : i + 3]), x, np.int32(0))
    np.testing.assert_array_equal(fn(x, 3), [3, 4])
    assert_raises_when_compiled(jax.jit(fn), x, 3, match="crosses an edge")


def test_slice_of_traced_length_is_padded():
    x = np.arange(5, dtype=np.float32)
    fn = tf2jax.convert_functional(tf.function(lambda x, i: x[i:]), x, np.int32(0))
    np.testing.assert_array_equal(tf2jax.trim(jax.jit(fn)(x, 3)), x[3:])
