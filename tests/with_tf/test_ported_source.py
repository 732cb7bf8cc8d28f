"""What `port` writes for small graphs, compared with TensorFlow on other inputs than its own."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from jax.experimental import jax2tf

import tf2jax
from tests.with_tf.support import assert_close
from tf2jax._port import proof, staged
from tf2jax.errors import PortError

pytest.importorskip("flax.nnx")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def saved(folder, function, specs, weights=()):
    module = tf.Module()
    module.weights = list(weights)
    signature = [tf.TensorSpec(*spec, name=name) for name, spec in specs.items()]
    module.serve = tf.function(lambda *xs: {"y": function(*xs)}, input_signature=signature)
    tf.saved_model.save(module, folder, signatures=module.serve)
    return folder


@pytest.fixture
def source_of(tmp_path, monkeypatch):
    """Ports without the fresh process, which takes seconds; TensorFlow is asked instead."""
    monkeypatch.setattr(proof, "run", lambda *_: (0.0, None))

    def run(function, specs, *inputs, weights=()):
        tf2jax.port(saved(tmp_path / "model", function, specs, weights), tmp_path / "out")
        model = runpy.run_path(str(tmp_path / "out" / "model.py"))["load"]()
        assert_close(model(*inputs)["y"], function(*map(tf.constant, inputs)).numpy())
        return (tmp_path / "out" / "model.py").read_text()

    return run


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("function", "spelling"),
    [
        (lambda x: tf.image.resize(x, (8, 12)), 'upsample(x, 2, "bilinear")'),
        slow(lambda x: tf.image.resize(x, (12, 18), "nearest"), 'upsample(x, 3, "nearest")'),
        slow(lambda x: tf.image.resize(x, (3, 11)), "jax.image.resize(x, "),
        slow(lambda x: tf.image.resize(x, (3, 11), "nearest"), "jnp.take("),
        slow(lambda x: tf.compat.v1.image.resize_bilinear(x, (8, 12), True), "jnp.take("),
        (lambda x: tf.repeat(x, 3, 2), "x.repeat(3, axis=2)"),
        slow(lambda x: tf.tile(x, (1, 1, 3, 1)), "jnp."),
        slow(lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 3], [0, 0]], "REFLECT"), '"reflect"'),
        slow(lambda x: tf.reduce_max(x, (1, -1), keepdims=True), "x.max((1, 3), keepdims=True)"),
        slow(lambda x: tf.gather(x, [[5, 0], [1, 1]], axis=2), "jnp.take("),
        slow(lambda x: tf.abs(tf.signal.rfft(x, [4])), "jnp.fft.rfft("),
        slow(lambda x: tf.math.unsorted_segment_sum(x[0], [2, -1, 0, 2], 3), ".add("),
        slow(lambda x: tf.where(tf.math.is_nan(x), 0.0, x), "jnp.isnan(x)"),
        slow(lambda x: x * 1.0 + -2.0, "= x - 2.0"),
    ],
)
def test_an_op_reads_as_people_write_it(source_of, function, spelling):
    specs = {"x": ([None, 4, 6, 3], tf.float32)}
    assert spelling in source_of(function, specs, normal(2, 4, 6, 3))


def test_an_output_may_be_a_variable(source_of):
    weight = tf.Variable(normal(3), name="weight")
    assert "self.weight[...]" in source_of(lambda: tf.identity(weight), {}, weights=[weight])


def test_an_image_of_unknown_depth_has_the_kernels_channels_and_any_size(source_of):
    kernel = tf.Variable(normal(3, 3, 1, 8))
    specs = {"x": ([None] * 4, tf.float32)}
    source = source_of(
        lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"), specs, normal(2, 5, 9, 1), weights=[kernel]
    )
    assert "nnx.Conv(1, 8, (3, 3), use_bias=False, rngs=rngs)" in source


@pytest.mark.slow
@pytest.mark.parametrize("switch", [False, True])
def test_a_switch_of_unknown_rank_is_a_scalar(source_of, switch):
    specs = {"x": ([None], tf.float32), "switch": (None, tf.bool)}
    source_of(lambda x, on: tf.cond(on, lambda: -x, lambda: x), specs, normal(3), np.array(switch))


def test_a_loop_carries_no_counters_and_needs_no_64_bits(source_of):
    specs = {"x": ([9, 2], tf.float32)}
    source = source_of(lambda x: tf.scan(lambda a, b: tf.sin(a) + b, x), specs, normal(9, 2))
    assert "x64" not in source and "jnp.bool" not in source


@pytest.mark.slow
def test_the_last_block_is_in_the_loop_too(source_of):
    names = [f"block{i}/{part}/kernel" for i in range(4) for part in ("up", "down")]
    weights = [tf.Variable(normal(4, 4, seed=i) / 4, name=name) for i, name in enumerate(names)]

    def function(x):
        for up, down in zip(weights[::2], weights[1::2], strict=True):
            x = tf.nn.relu(x + tf.nn.relu(x @ up) @ down)
        return x * 2.0

    source = source_of(function, {"x": ([None, 4], tf.float32)}, normal(2, 4), weights=weights)
    assert "ResidualBlock(rngs=rngs) for _ in range(4)" in source


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["GRUCell", "LSTMCell"])
def test_a_cell_in_a_loop_that_does_more(source_of, kind):
    cell = getattr(tf_keras.layers, kind)(3)
    cell.build((2, 3))

    def function(x):
        states = [x, -x][: 1 + (kind == "LSTMCell")]
        for _ in tf.range(20):
            y, states = cell(x, states)
            x = tf.sin(y)
        return x

    source = source_of(function, {"x": ([2, 3], tf.float32)}, normal(2, 3), weights=cell.weights)
    assert f"{kind}(3, 3" in source and "nnx.RNN(" not in source


@pytest.mark.slow
def test_a_small_factor_starts_at_one(source_of):
    scale = tf.Variable(np.float32([0.1, 0.2, 0.3]), name="scale")
    specs = {"x": ([None, 3], tf.float32)}
    source = source_of(lambda x: tf.sin(x) * scale, specs, normal(2, 3), weights=[scale])
    assert "nnx.Param(jnp.ones((3,)" in source


@pytest.mark.slow
def test_a_variable_that_is_written_back_unchanged_is_no_state(source_of):
    weight = tf.Variable(normal(3), name="weight", trainable=False)
    specs = {"x": ([3], tf.float32)}
    source = source_of(lambda x: x + weight.assign(weight), specs, normal(3), weights=[weight])
    assert "self.weight[...] =" not in source


@pytest.mark.slow
@pytest.mark.parametrize("finish", [jnp.sin, lambda x: x * jax.lax.stop_gradient(x)])
def test_a_function_from_jax_keeps_its_vjp_only_if_it_needs_it(tmp_path, finish):
    def function(x):
        return finish(jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2), (1, 2), "VALID"))

    path = saved(tmp_path / "model", jax2tf.convert(function), {"x": ([2, 4], tf.float32)})
    tf2jax.port(path, tmp_path / "out")
    model, x = runpy.run_path(str(tmp_path / "out" / "model.py"))["load"](), normal(2, 4)
    want = jax.grad(lambda x: function(x).sum())(x)
    assert_close(jax.grad(lambda x: model(x)["y"].sum())(x), want)
    assert ("with_gradient" in (tmp_path / "out" / "model.py").read_text()) == (finish != jnp.sin)


@pytest.mark.slow
def test_load_tells_of_weights_that_no_longer_fit(source_of, tmp_path):
    first, head = (tf.Variable(normal(4, n), name=f"dense{n}/kernel") for n in (4, 2))
    specs, path = {"x": ([None, 4], tf.float32)}, tmp_path / "out" / "model.py"
    source = source_of(
        lambda x: tf.sin(x @ first) @ head, specs, normal(1, 4), weights=[first, head]
    )
    path.write_text(source.replace("nnx.Linear(4, 2,", "nnx.Linear(4, 5,"))
    load = runpy.run_path(str(path))["load"]
    with pytest.raises(ValueError, match="dense2"):
        load()
    with pytest.warns(UserWarning, match="dense2"):
        model = load(strict=False)
    assert model(normal(1, 4))["y"].shape == (1, 5)
    np.testing.assert_array_equal(model.dense4.kernel[...], first)


@pytest.fixture
def bag_of_words(tmp_path):
    table = tf.Variable(normal(20, 4), name="table")

    def function(text):
        words = tf.strings.split(text).to_sparse()
        ids = words.with_values(tf.strings.to_hash_bucket_fast(words.values, 20))
        return tf.nn.safe_embedding_lookup_sparse(table, ids)

    return function, saved(tmp_path / "model", function, {"text": ([None], tf.string)}, [table])


@pytest.mark.slow
def test_sparse_features_of_any_number(bag_of_words, tmp_path):
    function, path = bag_of_words
    tf2jax.port(path, tmp_path / "out")
    model = runpy.run_path(str(tmp_path / "out" / "model.py"))["load"]()
    predict = runpy.run_path(str(tmp_path / "out" / "stages.py"))["predict"]
    for texts in (["a b a c", "", "d"], ["e"], ["", ""]):
        assert_close(predict(model, np.array(texts, object))["y"], function(texts).numpy())


@pytest.mark.slow
def test_the_proof_covers_the_stages(bag_of_words, tmp_path, monkeypatch):
    real, right = staged.template, "postprocess(results, *args, **kwargs)\n"
    wrong = "postprocess({k: -x for k, x in results.items()}, *args, **kwargs)\n"
    monkeypatch.setattr(staged, "template", lambda name: real(name).replace(right, wrong))
    with pytest.raises(PortError, match="of predict"):
        tf2jax.port(bag_of_words[1], tmp_path / "out")
    assert not (tmp_path / "out").exists()
