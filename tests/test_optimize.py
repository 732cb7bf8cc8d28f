"""The ops that are written differently for a CPU, against JAX's own."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.graphs import one_op
from tests.stored import CLASSIFIER, assert_close, recorded
from tf2jax._ops.nn import cpu_convolution

RANDOM = np.random.default_rng(0)


def whole(*shape):
    """Whole numbers tie often, and their sums are exact in any order."""
    return RANDOM.integers(-3, 4, shape).astype(np.float32)


def convolution(strides=(1, 1), rates=(1, 1), pads=None):
    padding = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *pads, 0, 0)} if pads else {}
    steps = {"strides": (1, *strides, 1), "dilations": (1, *rates, 1)}
    return one_op("Conv2D", **{"padding": "SAME", **padding}, **steps, data_format="NHWC")


def in_three_axes(x, kernel):
    steps = {"strides": (1, 3, 1, 1, 1), "dilations": (1,) * 5}
    return one_op("Conv3D", padding="VALID", data_format="NDHWC", **steps)(x, kernel)


SMALL, LARGE = (2, 7, 4, 4), (2, 17, 14, 4)
CONVOLUTIONS = {
    "depthwise": (convolution((2, 1), (1, 2)), SMALL, (3, 2, 1, 4)),
    "strided depthwise": (convolution((2, 3), pads=(1, 2, 3, 0)), SMALL, (3, 2, 1, 4)),
    "depth multiplier": (convolution(), SMALL, (2, 2, 1, 8)),
    "groups": (convolution((1, 2)), SMALL, (2, 3, 2, 6)),
    "pointwise": (convolution((2, 1)), LARGE, (1, 1, 4, 5)),
    "small image": (convolution((2, 1), (1, 2)), SMALL, (3, 3, 4, 5)),
    "tiles": (convolution((2, 3), pads=(0, 0, 1, 1)), LARGE, (2, 3, 4, 5)),
    "strided": (convolution((2, 2)), LARGE, (3, 4, 4, 5)),
    "few filters": (convolution((1, 2), (2, 1)), (2, 9, 14, 5), (3, 2, 5, 3)),
    "two filters": (convolution((1, 1), (2, 1)), (2, 9, 14, 5), (3, 2, 5, 2)),
    "colours": (convolution((1, 2)), (3, 17, 14, 3), (3, 3, 3, 6)),
    "many filters": (convolution((2, 1), (2, 3), (3, 0, 1, 2)), (3, 18, 14, 5), (2, 3, 5, 32)),
    "Winograd": (convolution(pads=(1, 0, 3, 1)), (4, 18, 15, 128), (3, 3, 128, 130)),
    "three axes": (in_three_axes, (2, 9, 1, 2, 4), (2, 1, 1, 1, 4)),
}


def with_gradients(function, *args):
    y, pull_back = jax.vjp(function, *args)
    return y, pull_back((jnp.arange(y.size, dtype=y.dtype) % 7 - 2).reshape(y.shape))


def lowered(function, args, platform):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,)).as_text()


def check_against_plain(function, *args):
    """Other platforms get the ops that they get without the option, and a CPU the same numbers."""

    def elsewhere():
        texts = [lowered(function, args, platform) for platform in ("cuda", "tpu")]
        ops = ("convolution", "reduce_window", "slice", "optimization_barrier")
        return [text.count(f"stablehlo.{op}") for text in texts for op in ops]

    native, text, got = elsewhere(), lowered(function, args, "cpu"), jax.jit(function)(*args)
    with tf2jax.override_config("optimize", False):
        assert elsewhere() == native
        assert lowered(function, args, "cpu") != text
        jax.tree.map(assert_close, got, jax.jit(function)(*args))


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_and_their_gradients(name, monkeypatch):
    monkeypatch.setattr(cpu_convolution, "_GROUP_SIZE", 1000)
    monkeypatch.setattr(cpu_convolution, "_LARGE_INPUT", 1000)
    function, *shapes = CONVOLUTIONS[name]
    check_against_plain(functools.partial(with_gradients, function), *(whole(*s) for s in shapes))


def test_gradients_have_the_layout_that_xla_is_fast_at_inside_a_loop():
    function, *shapes = CONVOLUTIONS["many filters"]
    text = lowered(functools.partial(with_gradients, function), [whole(*s) for s in shapes], "cpu")
    layouts = re.findall(r"dim_numbers = (\S+ \S+ \S+ \S+ \S+ \S+ \S+ \S+ \S+ \S+),", text)
    assert layouts == ["[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"] * 3


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x, k: jax.vmap(f, (1, None))(jnp.stack([x, -x], 1), k),
        lambda f: lambda x, k: jax.vmap(f, (None, 0))(x, jnp.stack([k, 2 * k])),
        lambda f: lambda x, k: jax.vmap(lambda x: with_gradients(f, x[None], k))(x),
        lambda f: lambda x, k: jax.jvp(functools.partial(with_gradients, f), (x, k), (x + 1, -k)),
        lambda f: functools.partial(with_gradients, lambda x, k: with_gradients(f, x, k)[1][1]),
    ],
    ids=["mapped input", "mapped kernel", "per example", "forward", "second order"],
)
def test_a_convolution_under_transformations(transform):
    function, arguments = transform(convolution((1, 2))), (whole(*SMALL), whole(1, 2, 1, 4))
    got = jax.jit(function)(*arguments)
    with tf2jax.override_config("optimize", False):
        jax.tree.map(assert_close, got, jax.jit(function)(*arguments))


def test_a_convolution_exports_for_any_batch_and_several_platforms():
    function, kernel = functools.partial(with_gradients, convolution((1, 2))), whole(1, 3, 1, 4)
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 7, 4, 4"), np.float32)
    exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda"))(x, kernel)
    x = whole(*SMALL)
    with tf2jax.override_config("optimize", False):
        jax.tree.map(assert_close, exported.call(x, kernel), jax.jit(function)(x, kernel))


def test_a_convolution_keeps_the_precision_that_held_when_it_was_called():
    def precise(x, kernel):
        with jax.default_matmul_precision("float32"):
            return convolution()(x, kernel)

    with jax.default_matmul_precision("bfloat16"):
        text = lowered(
            functools.partial(with_gradients, precise), (whole(*SMALL), whole(1, 1, 4, 4)), "cuda"
        )
    assert text.count("precision HIGHEST") == 6


@pytest.mark.parametrize(
    ("pool", "window", "strides", "padding"),
    [
        ("MaxPool", (2, 2), (2, 2), "VALID"),
        ("MaxPool", (3, 2), (2, 3), "SAME"),
        ("AvgPool", (3, 2), (1, 3), "SAME"),
    ],
)
def test_pooling_with_ties(pool, window, strides, padding):
    attrs = {"ksize": (1, *window, 1), "strides": (1, *strides, 1), "padding": padding}
    function = one_op(pool, **attrs, data_format="NHWC")
    check_against_plain(functools.partial(with_gradients, function), whole(*LARGE))


def test_a_few_rows_times_a_large_transposed_matrix():
    function = one_op("BatchMatMulV2", adj_x=False, adj_y=True)
    check_against_plain(
        functools.partial(with_gradients, function), whole(3, 2, 64), whole(1, 1 << 14, 64)
    )


def test_apply_returns_only_the_outputs():
    fn, params = tf2jax.load(CLASSIFIER)
    want = recorded(CLASSIFIER)
    assert_close(jax.jit(fn.apply)(params, x=want["x"], scale=1.0)["logits"], want["logits"])
