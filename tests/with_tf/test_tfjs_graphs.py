"""Frozen graphs, laid out as TF.js's converter does, against the function that they came from."""

import json

import jax
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf2jax
from tools.make_format_models import weight


def prelu(x):
    """The Maximum stands in for a Prelu, which TensorFlow lacks."""
    return tf.maximum(x, weight(3), name="prelu")


def model(x, activation):
    def step(i, y):
        return i + 1, tf.cond(y[0, 0] > 0, lambda: activation(y - 1), lambda: y @ weight(3, 3) + 1)

    y = tf.while_loop(lambda i, y: i < 4, step, (0, activation(x)))[1]
    return tf.identity(y, name="y")


@pytest.mark.parametrize("is_lowered", [False, True])
def test_control_flow_and_prelu(tmp_path, is_lowered):
    function = tf.function(lambda x: model(x, prelu), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([2, 3], name="x"))
    graph = convert_variables_to_constants_v2(concrete, is_lowered).graph.as_graph_def()
    weights = {}
    for prefix, nodes in [("", graph.node)] + [
        (f"{f.signature.name}/", f.node_def) for f in graph.library.function
    ]:
        constants = {node.name for node in nodes if node.op == "Const"}
        for node in nodes:
            # The constants of a function get its name in front of theirs.
            node.input[:] = [prefix * (x.split(":")[0] in constants) + x for x in node.input]
            if node.op == "Maximum":
                node.op = "Prelu"
            elif node.op == "Const":
                node.name = prefix + node.name
                tensor = node.attr["value"].tensor
                weights[node.name] = tf.make_ndarray(tensor)
                for field in ("tensor_content", "float_val", "int_val", "bool_val"):
                    tensor.ClearField(field)
    listed = [{"name": k, "shape": v.shape, "dtype": v.dtype.name} for k, v in weights.items()]
    (tmp_path / "w.bin").write_bytes(b"".join(v.tobytes() for v in weights.values()))
    content = {
        "modelTopology": json_format.MessageToDict(graph),
        "weightsManifest": [{"paths": ["w.bin"], "weights": listed}],
        "signature": {"inputs": {"x": {"name": "x:0"}}, "outputs": {"y": {"name": "Identity:0"}}},
    }
    (tmp_path / "model.json").write_text(json.dumps(content))
    fn, params = tf2jax.load(tmp_path)
    for x in (weight(2, 3) * 9, weight(2, 3) * -9):
        want = model(tf.constant(x), lambda y: tf.where(y < 0, y * weight(3), y))
        np.testing.assert_allclose(jax.jit(fn.apply)(params, x=x)["y"], want, atol=1e-6)
