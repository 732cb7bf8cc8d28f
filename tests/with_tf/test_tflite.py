"""Models from TFLite's converter, against its reference kernels."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import Builder, flexbuffers
from tensorflow.lite.python import schema_py_generated as schema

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
    "prelu": lambda x: nn.relu(x) + -weight(8) * nn.relu(-x),
    "resize": lambda x: tf.image.resize(tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]]), [19, 7]),
    "moves": lambda x: tf.concat(tf.split(tf.transpose(x, [0, 2, 1, 3]), 2, 3), 1),
    "hard_swish": lambda x: x * nn.relu6(x + 3) * (1 / 6),
    **{f.__name__: f for f in (nn.softmax, tf.sigmoid, tf.tanh, tf.exp, nn.gelu, nn.leaky_relu)},
    "relu": nn.relu,
}


def written(tmp_path, function, form):
    (path := tmp_path / "model.tflite").write_bytes(converted(function, form))
    return path


FLOAT_ONLY = {
    "reductions": lambda x: tf.reduce_sum(x, 2) + tf.reduce_max(x, 1) * tf.reduce_prod(x, 1),
    "indices": lambda x: tf.one_hot(tf.argmax(x, 1), 12) + tf.cast(tf.argmin(x[0, 0, 0]), "float"),
    "top": lambda x: tf.gather(tf.cumsum(nn.top_k(x, 3)[0], 1, True), [1, 0], axis=2),
    "norms": lambda x: nn.lrn(x, 2) + nn.l2_normalize(x, -1) + nn.log_softmax(x),
    "rounding": lambda x: tf.where(x > 0, x // 0.3, tf.round(x) % 3),
    "mirror": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], "SYMMETRIC"),
    "blocks": lambda x: tf.image.resize(nn.depth_to_space(x, 2), [7, 31], "nearest"),
    "volume": lambda x: nn.conv3d(x[None], weight(2, 3, 2, 8, 3), [1, 1, 2, 3, 1], "SAME"),
    "branch": lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: tf.sin(x), lambda: x * x),
}
IN_16_BITS = "conv depthwise transposed dense arithmetic pools mean resize leaky_relu relu"
FORMS = {
    **dict.fromkeys(("float16", "dynamic", "int8"), LAYERS),
    "float32": LAYERS | FLOAT_ONLY,
    "int16": {key: LAYERS[key] for key in IN_16_BITS.split()},
    "without a reference kernel": {"elu": nn.elu},
    "sparse": {"dense": lambda x: tf.reshape(x, [-1, 64]) @ (weight(64, 64) > 0.4).astype("f")},
}


def test_a_flex_op(tmp_path):
    fn, params = tf2jax.load(written(tmp_path, lambda x: {"y": tf.math.erf(x)}, "flex"))
    np.testing.assert_allclose(fn.apply(params, X)["y"], tf.math.erf(X), atol=1e-6)


def test_the_end_of_a_detector(tmp_path):
    options = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, "y_scale": 10.0}
    options |= {"x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    given = {"a": weight(1, 40, 4), "b": weight(1, 40, 3), "c": abs(weight(40, 4))}
    model, graph, op = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
    graph.tensors = [schema.TensorT(name=k, shape=v.shape) for k, v in given.items()]
    graph.tensors += [schema.TensorT(name=k, shape=[]) for k in "wxyz"]
    graph.inputs, graph.outputs = op.inputs, op.outputs = [0, 1, 2], [3, 4, 5, 6]
    op.customOptions, graph.operators = list(flexbuffers.Dumps(options)), [op]
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    model.operatorCodes = [schema.OperatorCodeT(32, "TFLite_Detection_PostProcess", 1, 32)]
    (builder := Builder()).Finish(model.Pack(builder), b"TFL3")
    (path := tmp_path / "m.tflite").write_bytes(builder.Output())
    fn, params = tf2jax.load(path)
    got = jax.jit(fn.apply)(params, given)
    with lite.opened(path, "serving_default") as runner:
        for (_, key), want in runner.values(given, {}).items():
            np.testing.assert_allclose(got[key], want, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "form",
    [x if x in ("float32", "int8") else pytest.param(x, marks=pytest.mark.slow) for x in FORMS],
)
def test_layers_match_the_reference_kernels(tmp_path, form):
    path = written(tmp_path, lambda x: {key: f(x) for key, f in FORMS[form].items()}, form)
    fn, params = tf2jax.load(path)
    got = jax.jit(fn.apply)(params, x=X)
    with lite.opened(path, "serving_default") as runner:
        want = {key: y for (_, key), y in runner.values({"x": X}, {}).items()}
    share = 0 if form.startswith("int") else 1e-5
    errors = {key: abs(got[key] - y).max() / abs(y).max() for key, y in want.items()}
    assert want.keys() == FORMS[form].keys()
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
