import numpy as np
import tensorflow as tf

from tests.ops.sample import f32, graph, integers, normal, uniform

raw = tf.raw_ops
SCALES, ZEROS = [0.1, 0.25, 0.013], [3, -7, 0]
BYTES = integers(4, 3, 5, low=-128, high=128, dtype=np.int8)
WORDS = integers(4, 3, 5, low=-9000, high=9000)
UNSIGNED = {"quantization_min_val": 0, "quantization_max_val": 255}
# Batch 0, features 3, space 1 and 2; the kernel is HWIO.
CHANNELS_LAST = bytes([16, 3, 26, 2, 1, 2, 32, 2, 40, 3, 50, 2, 0, 1, 64, 3, 74, 2, 1, 2])


def quantized(x):
    return tf.bitcast(x, {tf.int8: tf.qint8, tf.uint8: tf.quint8, tf.int32: tf.qint32}[x.dtype])


def described(prefix, scales, zeros, axis=-1, bits=8):
    return {
        f"{prefix}scales": scales,
        f"{prefix}zero_points": zeros,
        f"{prefix}quantization_axis": axis,
        f"{prefix}quantization_min_val": -(2 ** (bits - 1)),
        f"{prefix}quantization_max_val": 2 ** (bits - 1) - 1,
    }


def unary(name, x, **attrs):
    def function(x):
        return getattr(raw, name)(input=x if x.dtype.is_floating else quantized(x), **attrs)

    return graph(name, function, x, exact=True)


def binary(name, lhs, rhs, **attrs):
    op = getattr(raw, name)
    return graph(name, lambda a, b: op(lhs=quantized(a), rhs=quantized(b), **attrs), lhs, rhs)


def clip(x, low, high):
    x, low, high = map(quantized, (x, low, high))
    return raw.UniformQuantizedClipByValue(
        operand=x, min=low, max=high, **described("", SCALES, ZEROS, 1, 32)
    )


def random_bytes(*shape):
    return integers(*shape, low=-128, high=128, dtype=np.int8)


def convolution(lhs, rhs, rhs_axis, output_axis, **attrs):
    count = rhs[rhs_axis]
    scales, zeros = uniform(count, low=0.1).tolist(), integers(count).tolist()
    return binary(
        "UniformQuantizedConvolution",
        random_bytes(*lhs),
        random_bytes(*rhs),
        Tout=tf.qint32,
        **described("lhs_", 0.3, 5),
        **described("rhs_", scales, zeros, rhs_axis),
        **(
            described("output_", 0.7, -2, bits=32)
            if output_axis is None
            else described("output_", scales[::-1], zeros, output_axis, 32)
        ),
        **attrs,
    )


# Factors from 2^-40 to 2^40 reach every shift. TF overflows where it saturates upwards.
FACTORS = f32(2.0 ** np.linspace(-40, 40, 101)).tolist()
WIDE = integers(20, 101, low=-(2**31), high=2**31) >> integers(20, 101, high=31)
WIDE = np.where(WIDE * np.array(FACTORS) > 2**30, -WIDE, WIDE)

SAMPLES = [
    unary(
        "UniformQuantize", f32(np.arange(-300, 300) * 0.05), Tout=tf.qint8, **described("", 0.1, 3)
    ),
    unary(
        "UniformQuantize",
        normal(4, 3, 5) * 9,
        Tout=tf.qint32,
        **described("", SCALES, ZEROS, 1, 10),
    ),
    unary("UniformDequantize", BYTES, Tout=tf.float32, **described("", SCALES, ZEROS, 1)),
    unary(
        "UniformRequantize",
        BYTES,
        Tout=tf.qint8,
        **described("input_", 0.1, 3),
        **described("output_", 0.2, -4),
    ),
    unary(
        "UniformRequantize",
        WORDS,
        Tout=tf.qint8,
        **described("input_", 0.003, 3, bits=32),
        **described("output_", SCALES, ZEROS, 1),
    ),
    graph(
        "UniformQuantizedClipByValue",
        clip,
        WORDS,
        integers(3, low=-5000, high=0),
        integers(3, high=5000),
    ),
    binary(
        "UniformQuantizedAdd",
        WORDS,
        WORDS[0],
        **described("lhs_", SCALES, ZEROS, 1, 32),
        **described("rhs_", SCALES[::-1], ZEROS, 0, 32),
        **described("output_", [0.3, 0.1, 0.02], ZEROS, 1, 14),
    ),
    binary(
        "UniformQuantizedAdd",
        WIDE,
        WIDE * 0,
        **described("lhs_", FACTORS, [0] * 101, 1, 32),
        **described("rhs_", 1.0, 0, bits=32),
        **described("output_", 1.0, 0, bits=32),
    ),
    binary(
        "UniformQuantizedDot",
        random_bytes(4, 5),
        random_bytes(5, 3),
        Tout=tf.qint32,
        **described("lhs_", 0.3, 5),
        **described("rhs_", SCALES, ZEROS, 1),
        **described("output_", 0.07, -2, bits=32),
    ),
    convolution(
        (2, 4, 5, 6),
        (6, 2, 2, 3),
        0,
        1,
        padding="SAME",
        window_strides=[2, 1],
        lhs_dilation=[1, 2],
        rhs_dilation=[2, 1],
        feature_group_count=2,
    ),
    convolution(
        (2, 5, 6, 3),
        (2, 2, 3, 4),
        3,
        None,
        padding="EXPLICIT",
        explicit_padding=[1, 0, 2, 1],
        batch_group_count=2,
        dimension_numbers=CHANNELS_LAST,
    ),
    unary("UniformQuantize", normal(9) * 9, Tout=tf.quint8, **described("", 0.1, 99) | UNSIGNED),
    unary("UniformDequantize", WORDS, Tout=tf.float32, **described("", 0.1, 3, bits=32)),
    unary(
        "UniformDequantize",
        BYTES.view(np.uint8),
        Tout=tf.float32,
        **described("", 0.1, 3) | UNSIGNED,
    ),
]
