"""Models from TFLite's converter, against its reference kernels."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import Builder, flexbuffers
from tensorflow.lite.python import schema_py_generated as schema

import tf2jax
from tf2jax._cli import main
from tf2jax.errors import UnsupportedError
from tools.check_tflite import interpreted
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
    # The table of reference kernels lacks the version for int8.
    "tile": lambda x: tf.tile(x, [1, 2, 1, 1]),
}


def written(tmp_path, function, form):
    (path := tmp_path / "model.tflite").write_bytes(converted(function, form))
    return path


RARE = {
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
    "float32": LAYERS | RARE,
    "int16": {key: LAYERS[key] for key in IN_16_BITS.split()},
    "without a reference kernel": {"elu": nn.elu},
    "sparse": {"dense": lambda x: tf.reshape(x, [-1, 64]) @ (weight(64, 64) > 0.4).astype("f")},
}


def whole(x):
    return tf.cast(x * 9, tf.int32)


def spectrum(x):
    y = tf.signal.rfft2d(x, [8, 8])
    return tf.stack([tf.math.real(y), tf.math.imag(y), tf.abs(y)])


def suppressed(x):
    corners = x[0, 0, :, :2] / 9
    boxes = tf.concat([corners, corners + 1], 1)
    settings = boxes, x[0, 1, :, 0], 8, 0.5, -1.0
    hard = tf.raw_ops.NonMaxSuppressionV4(
        **dict(zip(NMS_ARGUMENTS, settings, strict=True)), pad_to_max_output_size=True
    )
    return tf.concat([hard[0], hard[1][None]], 0)


NMS_ARGUMENTS = "boxes", "scores", "max_output_size", "iou_threshold", "score_threshold"
SEGMENTS, raw = [0, 2, 2, 1, 0, 0, 1, 2, 2, 0, 1, 1], tf.raw_ops
ONE_TO_ONE = {
    **{f.__name__: f for f in (tf.abs, tf.math.ceil, tf.cos, tf.floor, tf.negative, tf.sign)},
    **{f.__name__: f for f in (tf.square, tf.linalg.diag, spectrum, suppressed)},
    **{f.__name__: lambda x, f=f: f(abs(x)) for f in (tf.math.log, tf.sqrt, tf.math.rsqrt)},
    **{
        f.__name__: lambda x, f=f: f(abs(x), x[::-1])
        for f in (tf.atan2, tf.pow, tf.maximum, tf.minimum, tf.divide)
    },
    **{
        f"int {f.__name__}": lambda x, f=f: f(whole(x), whole(x[::-1]) * 2 + 1)
        for f in (
            tf.equal,
            tf.not_equal,
            tf.less,
            tf.less_equal,
            tf.greater_equal,
            tf.math.floordiv,
            tf.math.floormod,
            tf.bitwise.bitwise_xor,
            tf.multiply,
        )
    },
    **{
        f"segment {name}": lambda x, name=name: getattr(tf.math, f"unsorted_segment_{name}")(
            x[0], SEGMENTS, 4
        )
        for name in ("max", "min", "prod", "sum")
    },
    "segment": lambda x: tf.math.segment_sum(x[0], sorted(SEGMENTS)),
    "shift": lambda x: tf.bitwise.right_shift(whole(x), abs(whole(x[::-1])) % 5),
    "halves": lambda x: tf.round(tf.cast(whole(x), "float") / 2),
    "logic": lambda x: ((x > 1) | ~(x[::-1] > 0)) & (x < 2),
    "any": lambda x: tf.stack([tf.reduce_any(x > 3, 1), tf.reduce_all(x > -3, 2)], -1),
    "least": lambda x: tf.reduce_min(x, [0, -1], keepdims=True),
    "add_n": lambda x: tf.add_n([x, x[::-1], x * x]),
    "bitcast": lambda x: tf.bitcast(x, tf.uint8),
    "buckets": lambda x: raw.Bucketize(input=tf.round(x), boundaries=[-1.0, 0.0, 2.5]),
    "to batch": lambda x: tf.space_to_batch(x, [2, 3], [[1, 1], [0, 3]]),
    "from batch": lambda x: tf.batch_to_space(x, [2, 1], [[1, 2], [0, 3]]),
    "to depth": lambda x: nn.space_to_depth(x, 3),
    "broadcast": lambda x: tf.broadcast_to(x[:, :1], [3, 2, 5, 12, 8]),
    "fill": lambda x: tf.fill([2, 3], x[0, 0, 0, 0]),
    "gather_nd": lambda x: tf.gather_nd(x, abs(whole(x[0, 0, :, :2])) % 2),
    "batch gather": lambda x: tf.gather(x, abs(whole(x[:, 0, 0])) % 12, axis=2, batch_dims=1),
    "scatter": lambda x: tf.scatter_nd([[i] for i in SEGMENTS], x[0], [4, 12, 8]),
    "to dense": lambda x: raw.SparseToDense(
        sparse_indices=[[0, 1], [2, 0]],
        output_shape=[3, 2],
        sparse_values=x[0, 0, 0, :2],
        default_value=7.0,
    ),
    "set diagonal": lambda x: tf.linalg.set_diag(x, x[:, 0]),
    "pad with": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 1]], constant_values=3.0),
    "reflect": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 1]], "REFLECT"),
    "reverse": lambda x: tf.reverse(x, [2]),
    "sequences": lambda x: tf.reverse_sequence(x, [5, 9], 2, 0),
    "slice": lambda x: tf.slice(x, [1, 2, 3, 0], [1, -1, 4, 5]),
    "strided": lambda x: x[..., None, -2:1:-3, 3],
    "split": lambda x: tf.split(x, [3, -1, 2], -2)[1],
    "unpack": lambda x: tf.unstack(x, axis=-1)[5],
    "tile": lambda x: tf.tile(x, [1, 2, 1, 3]),
    "ties": lambda x: nn.top_k(tf.round(x), 5)[1],
    "first": lambda x: tf.argmax(tf.round(x), -1, tf.int32),
    "backwards": lambda x: tf.cumsum(x, -2, reverse=True),
    "corners": lambda x: tf.compat.v1.image.resize_bilinear(x, [17, 5], True),
    "old resize": lambda x: tf.compat.v1.image.resize_nearest_neighbor(x, [18, 34]),
    "volume": lambda x: nn.conv3d_transpose(
        x[None], weight(2, 3, 2, 3, 8), [1, 2, 24, 24, 3], [1, 1, 2, 2, 1]
    ),
    "loop": lambda x: tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * x), (0, x))[1],
}


IN_INT8 = "abs, log, sqrt, set diagonal, to dense, indices, norms, least, pad with"
IN_INT8 += ", reflect, to batch, from batch, ties, first, gather_nd, maximum, corners, old resize"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["float32", "int8"])
def test_one_to_one_ops_match_their_kernels(tmp_path, form):
    every = ONE_TO_ONE | RARE
    keys = IN_INT8.split(", ") if form == "int8" else ONE_TO_ONE
    path = written(tmp_path, lambda x: {key: every[key](x) for key in keys}, form)
    want, (fn, params) = interpreted(path, {"x": X}), tf2jax.load(path)
    got = jax.jit(fn.apply)(params, x=X)

    def matches(a, b):
        error = 1e-5 if b.dtype.kind == "f" else 0
        return a.shape == b.shape and np.allclose(a, b, error, error)

    assert [key for key in keys if not matches(got[key], want[key])] == []


@pytest.mark.slow
def test_a_variable_lasts_from_call_to_call(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(weight(8))
    module.call = tf.function(lambda x: {"y": module.total.assign_add(x) * 2}, autograph=False)
    concrete = module.call.get_concrete_function(tf.TensorSpec([8], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
    (path := tmp_path / "m.tflite").write_bytes(converter.convert())
    fn, params = tf2jax.load(path)
    runner = tf.lite.Interpreter(str(path)).get_signature_runner()
    for x in X[0, 0, :3]:
        got, params = fn(params, x=x)
        np.testing.assert_allclose(got["y"], runner(x=x)["y"], atol=1e-6)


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
    for key, want in interpreted(path, given).items():
        np.testing.assert_allclose(got[key], want, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "form",
    [x if x in ("float32", "int8") else pytest.param(x, marks=pytest.mark.slow) for x in FORMS],
)
def test_layers_match_the_reference_kernels(tmp_path, form):
    path = written(tmp_path, lambda x: {key: f(x) for key, f in FORMS[form].items()}, form)
    fn, params = tf2jax.load(path)
    got = jax.jit(fn.apply)(params, x=X)
    want = interpreted(path, {"x": X})
    share = 0 if form.startswith("int") else 1e-5
    errors = {key: abs(got[key] - y).max() / abs(y).max() for key, y in want.items()}
    assert want.keys() == FORMS[form].keys()
    assert {key: float(error) for key, error in errors.items() if not error <= share} == {}


@pytest.mark.slow
def test_an_int8_model_takes_any_batch(tmp_path):
    def model(x):
        y = tf.sigmoid(LAYERS["depthwise"](x))
        return {"y": nn.conv2d(y, weight(3, 3, 48, 4), 2, "SAME")}

    (path := tmp_path / "m.tflite").write_bytes(converted(model, "int8", (None, *X.shape[1:])))
    fn, params = tf2jax.load(path)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 12, 12, 8"), X.dtype)
    exported, want = jax.export.export(jax.jit(fn.apply))(params, spec), interpreted(path, {"x": X})
    np.testing.assert_array_equal(exported.call(params, X)["y"], want["y"])
    mapped = jax.vmap(fn.apply, (None, 0))(params, X[:, None])
    np.testing.assert_array_equal(mapped["y"][:, 0], want["y"])
    assert fn.apply(params, X[:0])["y"].shape == (0, 6, 6, 4)
    assert main(["port", str(path), str(tmp_path / "out")]) == 0


def test_a_dequantised_model_is_near_the_original_and_trains(tmp_path):
    fn, params = tf2jax.load(written(tmp_path, small, "int8"), dequantize=True)
    np.testing.assert_allclose(fn.apply(params, X)["y"], small(X)["y"], atol=0.02)
    gradients = jax.grad(lambda p: fn.apply(p, X)["y"][..., 0].sum())(params)
    assert len(gradients) == 2 and all(g.any() for g in gradients.values())


def test_an_op_without_a_rule_is_named(tmp_path):
    path = written(tmp_path, lambda x: {"y": tf.reduce_prod(x, 1)}, "int8")
    with pytest.raises(UnsupportedError, match="REDUCE_PROD with INT8"):
        tf2jax.load(path)


def test_the_commands(tmp_path):
    path = str(written(tmp_path, small, "int8"))
    for command in (["inspect"], ["run", "--dequantize"], ["check"]):
        assert main([*command, path]) == 0
    assert main(["export", path, str(tmp_path / "out")]) == 0
