"""Writes the TFLite and TF.js models in tests/data."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import json_format

DATA = Path(__file__).parents[1] / "tests/data"
X = np.random.default_rng(0).normal(size=(2, 12, 12, 8)).astype(np.float32) * 2


def weight(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32) / 4


def small(x):
    return {"y": tf.nn.softmax(tf.nn.conv2d(x, weight(1, 1, 8, 4), 2, "SAME") + weight(4))}


def converted(function, form, shape=X.shape):
    module = tf.Module()
    module.call = tf.function(lambda x: function(x), autograph=False)
    concrete = module.call.get_concrete_function(tf.TensorSpec(shape, name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
    converter.optimizations = [] if form == "float32" else [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "sparse":
        converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    sets = tf.lite.OpsSet
    if form == "flex":
        converter.target_spec.supported_ops = [sets.SELECT_TF_OPS]
    if form == "int16":
        wide = sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    if form.startswith("int"):
        converter.representative_dataset = lambda: [[X]]
    return converter.convert()


def write_tfjs(folder):
    """relu(x @ w + b), with w in uint8 and b in float16, over two shards."""
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder(tf.float32, [None, 2], "x")
        tf.zeros([2, 2], name="w"), tf.zeros([2], name="b")
    topology = json_format.MessageToDict(graph.as_graph_def())
    steps = {"list": {"s": ["Qmlhc0FkZA==", "UmVsdQ=="]}}
    attr = {"T": {"type": "DT_FLOAT"}, "num_args": {"i": "1"}, "fused_ops": steps}
    topology["node"].append({"name": "y", "op": "_FusedMatMul", "input": [*"xwb"], "attr": attr})
    schemes = {"w": {"dtype": "uint8", "scale": 0.5, "min": -1}, "b": {"dtype": "float16"}}
    weights = [
        {"name": name, "shape": shape, "dtype": "float32", "quantization": schemes[name]}
        for name, shape in (("w", [2, 2]), ("b", [2]))
    ]
    data = bytes([0, 3, 4, 8]) + np.float16([-4, 0.25]).tobytes()
    folder.mkdir(exist_ok=True)
    (folder / "1.bin").write_bytes(data[:5])
    (folder / "2.bin").write_bytes(data[5:])
    manifest = [{"paths": ["1.bin", "2.bin"], "weights": weights}]
    model = {"format": "graph-model", "modelTopology": topology, "weightsManifest": manifest}
    (folder / "model.json").write_text(json.dumps(model))


if __name__ == "__main__":
    (DATA / "small_int8.tflite").write_bytes(converted(small, "int8"))
    write_tfjs(DATA / "web_model")
