"""The extras work together. CI also runs this with their newest versions, and nothing else."""

import fsspec
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import tensorflow as tf
from flax import nnx
from jax.experimental import jax2tf

import tf2jax
from tests.stored import CLASSIFIER, assert_close
from tf2jax._cli import main

X = np.float32([[1, -2, 3], [0.5, 0, -1]])
# In LightGBM's format: 3 if the first feature is at most 0.75, or else 5.
STUMP = """tree
version=v4
num_class=1
num_tree_per_iteration=1
max_feature_idx=2
objective=regression
feature_names=a b c

Tree=0
num_leaves=2
num_cat=0
split_feature=0
threshold=0.75
decision_type=2
left_child=-1
right_child=-2
leaf_value=3 5

end of trees
"""


def test_a_remote_model_is_tuned_checkpointed_and_served(tmp_path):
    fsspec.filesystem("memory").put(str(CLASSIFIER), "/extras/model", recursive=True)
    module = tf2jax.nnx.Module(*tf2jax.load("memory://extras/model", function="__call__"))
    optimizer = nnx.Optimizer(module, optax.sgd(1e-2), wrt=nnx.Param)

    def loss(module):
        return (module(X, training=False) ** 2).mean()

    before = loss(module)
    optimizer.update(module, nnx.jit(nnx.grad(loss))(module))
    assert loss(module) < before

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "checkpoint", module.params)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "checkpoint", module.params)
    tf2jax.save(tmp_path / "tuned", restored, like=CLASSIFIER)
    served = tf.saved_model.load(str(tmp_path / "tuned"))
    assert_close(served(X, training=False), module(X, training=False))


def test_the_cross_check_passes():
    assert main(["check", str(CLASSIFIER), "--grad"]) == 0


def test_an_export_from_jax_converts():
    fn = tf2jax.convert_functional(tf.function(jax2tf.convert(jax.nn.relu), autograph=False), X)
    assert_close(jax.grad(lambda x: fn(x).sum())(X), X > 0)


def test_the_ops_that_need_host_packages():
    def function(text, jpeg, png):
        return (
            tf.strings.regex_replace(text, "a+", "b"),
            tf.strings.to_hash_bucket_fast(text, 1000),
            tf.strings.to_hash_bucket_strong(text, 1000, [1, 2]),
            tf.io.decode_jpeg(jpeg),
            tf.io.decode_png(png),
        )

    grey = np.full((8, 8, 3), 100, np.uint8)
    args = tf.constant(["caat"]), tf.io.encode_jpeg(grey), tf.io.encode_png(grey)
    got = tf2jax.convert_functional(tf.function(function), *args)(*args)
    for ours, theirs in zip(got, function(*args), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_forest_is_read_through_treelite(tmp_path):
    (path := tmp_path / "model.txt").write_text(STUMP)
    fn, params = tf2jax.trees.from_model(path)
    assert_close(fn(params, X)[0], [5, 3])
