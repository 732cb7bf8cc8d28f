"""Attention, as Hugging Face's models write it."""

import numpy as np
import pytest
import tensorflow as tf

from tests.with_tf.layers.support import floats, found, kinds, only, variable

# The sizes are equal, so that no mistake in an axis can hide behind a shape.
X, MEMORY, MASK = floats(3, 3, 9), floats(3, 3, 9), floats(3, 1, 1, 3)
Q, K, V, OUT, QKV, BIAS = *(variable(9, 9) for _ in range(4)), variable(9, 27), variable(27)
CAUSAL = np.tril(np.ones((1, 1, 3, 3), np.float32))


def split(x, order=(0, 2, 1, 3)):
    return tf.transpose(tf.reshape(x, [3, -1, 3, 3]), order)


def merged(x, order=(0, 2, 1, 3)):
    return tf.reshape(tf.transpose(x, order), [3, -1, 9])


def bert(x, memory, mask, key=split, softmax=tf.nn.softmax, merge=merged):
    logits = tf.matmul(split(x @ Q), key(memory @ K), transpose_b=True) / 1.7 + mask + 1e-9
    return merge(softmax(logits) @ split(memory @ V)) @ OUT


def gpt2(x, memory, mask):
    q, k, v = map(split, tf.split(x @ QKV + BIAS, 3, 2))
    logits = tf.matmul(q, k, transpose_b=True) / 1.7 * CAUSAL - 1e4 * (1 - CAUSAL) + mask
    return merged(tf.nn.dropout(tf.nn.softmax(logits), 0.1) @ v) @ OUT


def t5(x, memory, mask):
    logits = tf.einsum("bnqd,bnkd->bnqk", split(x @ Q), split(memory @ K))
    return merged(tf.nn.softmax(mask + logits) @ split(memory @ V)) @ OUT


def whisper(x, memory, mask):
    q, k, v = (tf.reshape(split(y), [9, -1, 3]) for y in (x @ Q * 0.6, memory @ K, memory @ V))
    logits = tf.reshape(tf.matmul(q, k, transpose_b=True), [3, 3, 3, 3]) + mask
    return merged(tf.reshape(tf.nn.softmax(tf.reshape(logits, [9, 3, 3])) @ v, [3, 3, 3, 3])) @ OUT


@pytest.mark.parametrize(
    ("function", "parts"),
    [
        (bert, ["query", "key", "value", "output"]),
        (t5, ["query", "key", "value", "output"]),
        (whisper, ["query", "key", "value", "output"]),
        (gpt2, ["query_key_value", "dropout", "output"]),
    ],
)
def test_attention_with_its_projections(function, parts):
    layer = only(function, X, MEMORY, MASK)
    assert (layer.kind, list(layer.layers), layer.config["heads"]) == ("attention", parts, 3)
    assert layer.weights["key_kernel"].shape == (9, 3, 3)


@pytest.mark.parametrize(
    "change",
    [
        {"key": lambda x: split(x, (0, 3, 1, 2))},
        {"key": lambda x: split(x, (2, 0, 1, 3))},
        {"key": lambda x: tf.sin(split(x))},
        {"merge": lambda x: merged(x, (0, 2, 3, 1))},
        {"merge": lambda x: merged(x, (0, 1, 2, 3))},
    ],
)
def test_heads_that_are_moved_otherwise_leave_the_projections_out(change):
    layers = found(lambda *xs: bert(*xs, **change), X, MEMORY, MASK)
    assert sorted(layer.kind for layer in layers) == ["attention", *["dense"] * 4]


def test_a_softmax_over_another_axis_is_no_attention():
    assert "attention" not in kinds(
        lambda *xs: bert(*xs, softmax=lambda x: tf.nn.softmax(x, 1)), X, MEMORY, MASK
    )


def test_probabilities_that_escape_are_no_attention():
    def function(*xs):
        kept = []
        return bert(*xs, softmax=lambda x: kept.append(tf.nn.softmax(x)) or kept[0]), kept

    assert "attention" not in kinds(function, X, MEMORY, MASK)


def test_one_head_without_projections():
    def function(x, memory, mask):
        logits = tf.where(mask[:, 0] > 0, tf.matmul(x, memory, transpose_b=True), -1e9)
        return tf.nn.softmax(logits) @ memory

    layer = only(function, X, MEMORY, MASK)
    assert layer.config["steps"] == (("where", "mask", -1e9), ("softmax",))
    assert (layer.config["heads"], layer.config["scores"]) == (1, "bts")
