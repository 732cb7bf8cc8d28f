"""Models from TFLite's converter, against its reference kernels."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tf2jax._check.tensorflow import lite
from tf2jax._cli import main
from tf2jax.errors import UnsupportedError
from tools.make_format_models import X, converted, small, weight

nn = tf.nn
LAYERS = {
    "conv": lambda x: nn.relu6(nn.conv2d(x, weight(3, 2, 8, 32), 2, "SAME") + weight(32)),
    "depthwise": lambda x: nn.depthwise_conv2d(x, weight(5, 5, 8, 6), [1] * 4, "SAME"),
    "transposed": lambda x: nn.conv2d_transpose(x, weight(3, 3, 16, 8), [2, 24, 24, 16], 2),
    "dense": lambda x: tf.reshape(x, [-1, 576]) @ weight(576, 99) + weight(99),
    "matmul": lambda x: tf.matmul(x, x[:, ::-1], transpose_b=True),
    "arithmetic": lambda x: (x + weight(8)) * x - x[:, :1],
    "squared": lambda x: tf.math.squared_difference(x, weight(8)),
    "pools": lambda x: nn.avg_pool2d(nn.max_pool2d(x, 2, 1, "SAME"), 3, 2, "SAME"),
    "mean": lambda x: tf.reduce_mean(x, [1, 2]),
    "sum": lambda x: tf.reduce_sum(x, 2),
    "resize": lambda x: tf.image.resize(tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]]), [19, 7]),
    "moves": lambda x: tf.concat(tf.split(tf.transpose(x, [0, 2, 1, 3]), 2, 3), 1),
    "hard_swish": lambda x: x * nn.relu6(x + 3) * (1 / 6),
    **{f.__name__: f for f in (nn.softmax, tf.sigmoid, tf.tanh, tf.exp, nn.gelu, nn.leaky_relu)},
    "relu": nn.relu,
}


def written(tmp_path, function, form):
    (path := tmp_path / "model.tflite").write_bytes(converted(function, form))
    return path


@pytest.mark.parametrize("form", ["float32", "float16", "dynamic", "int8"])
def test_layers_match_the_reference_kernels(tmp_path, form):
    path = written(tmp_path, lambda x: {key: f(x) for key, f in LAYERS.items()}, form)
    fn, params = tf2jax.load(path)
    got = jax.jit(fn.apply)(params, x=X)
    with lite.opened(path, "serving_default") as runner:
        want = {key: y for (_, key), y in runner.values({"x": X}, {}).items()}
    share = 0 if form == "int8" else 1e-5
    errors = {key: abs(got[key] - y).max() / abs(y).max() for key, y in want.items()}
    assert want.keys() == LAYERS.keys()
    assert {key: float(error) for key, error in errors.items() if not error <= share} == {}


def test_a_dequantised_model_is_near_the_original_and_trains(tmp_path):
    fn, params = tf2jax.load(written(tmp_path, small, "int8"), dequantize=True)
    np.testing.assert_allclose(fn.apply(params, X)["y"], small(X)["y"], atol=0.02)
    gradients = jax.grad(lambda p: fn.apply(p, X)["y"][..., 0].sum())(params)
    assert len(gradients) == 2 and all(g.any() for g in gradients.values())


def test_an_op_without_a_rule_is_named(tmp_path):
    path = written(tmp_path, lambda x: {"y": nn.log_softmax(x)}, "int8")
    with pytest.raises(UnsupportedError, match="LOG_SOFTMAX with INT8"):
        tf2jax.load(path)


def test_the_commands(tmp_path):
    path = str(written(tmp_path, small, "int8"))
    for command in (["inspect"], ["run", "--dequantize"], ["check"]):
        assert main([*command, path]) == 0
    assert main(["export", path, str(tmp_path / "out")]) == 0
