"""A tuned constant reaches each function that it was traced into, and no other constant."""

import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tf2jax import errors

WEIGHT, ONES, X = np.float32([1, 2, 3]), np.ones(3, np.float32), np.float32([2, 2, 2])
SPEC = [tf.TensorSpec([3])]


def export(tmp_path, **functions):
    module = tf.Module()
    for name, function in functions.items():
        setattr(module, name, tf.function(function, SPEC, autograph=False))
    signatures = {name: getattr(module, name) for name in functions if name != "unserved"}
    tf.saved_model.save(module, str(tmp_path / "old"), signatures)
    return tf2jax.load(tmp_path / "old", signature="first", lift_constants=True)[1]


def served(tmp_path, params, *names):
    tf2jax.save(tmp_path / "new", params, like=tmp_path / "old")
    model = tf.saved_model.load(str(tmp_path / "new"))
    return [getattr(model, name)(X).numpy().tolist() for name in names]


def times_ten(params, ending=""):
    return {key: value * 10 for key, value in params.items() if key.endswith(ending)}


def test_every_copy_is_written(tmp_path):
    params = export(
        tmp_path,
        first=lambda x: x * WEIGHT,
        second=lambda x: x + WEIGHT,
        unserved=lambda x: tf.cond(x[0] > 0, lambda: WEIGHT - x, lambda: x),
        other=lambda x: x * WEIGHT[::-1],
    )
    found = served(tmp_path, times_ten(params), "first", "second", "unserved", "other")
    assert found == [[20, 40, 60], [12, 22, 32], [8, 18, 28], [6, 4, 2]]


def test_a_copy_that_was_captured_as_a_tensor(tmp_path):
    large = np.arange(300, dtype=np.float32).reshape(3, 100)
    captured = tf.constant(large)
    params = export(
        tmp_path, first=lambda x: x[None] @ large, unserved=lambda x: x[None] @ captured
    )
    first, unserved = served(tmp_path, times_ten(params), "first", "unserved")
    assert first == unserved == (X[None] @ large * 10).tolist()


@pytest.mark.parametrize("value", [WEIGHT, ONES], ids=["telling", "uniform"])
def test_equal_weights_are_told_apart_by_name(tmp_path, value):
    def model(x):
        return tf.add(tf.multiply(x, value, "scale"), value, "shift")

    params = export(tmp_path, first=model, second=lambda x: model(x))
    found = served(tmp_path, times_ten(params, "shift/y"), "first", "second")
    assert found == [(X * value + 10 * value).tolist()] * 2


def test_equal_biases_are_told_apart_by_the_kernels_beside_them(tmp_path):
    def layer(x, factor):
        return x * (WEIGHT * factor) + ONES

    def inlined(x):
        for factor in (1, 2):
            with tf.name_scope(f"layer{factor}"):
                x = layer(x, factor)
        return x

    params = export(tmp_path, first=inlined, second=lambda x: layer(x, 2))
    assert served(tmp_path, times_ten(params, "layer2/add/y"), "second") == [[14, 18, 22]]


def test_a_copy_among_the_params_gets_its_own_value(tmp_path):
    params = export(tmp_path, first=lambda x: x * WEIGHT, second=lambda x: x * WEIGHT)
    own = tf2jax.load(tmp_path / "old", signature="second", lift_constants=True)[1]
    assert served(tmp_path, times_ten(params) | own, "first", "second") == [[20, 40, 60], [2, 4, 6]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x * ONES, lambda x: tf.abs(x) * ONES),
        (lambda x: x * WEIGHT + ONES, lambda x: x * -WEIGHT + ONES),
        (
            lambda x: tf.add(tf.multiply(x, WEIGHT, "a"), WEIGHT, "b"),
            lambda x: tf.multiply(x, WEIGHT, "c"),
        ),
    ],
    ids=["equal by chance", "of another layer", "a copy of either"],
)
def test_a_doubt_is_refused_by_name(tmp_path, first, second):
    params = export(tmp_path, first=first, second=second)
    tuned = {key: value * (index + 2) for index, (key, value) in enumerate(params.items())}
    own = tf2jax.load(tmp_path / "old", signature="second", lift_constants=True)[1]
    with pytest.raises(errors.InputError, match=f"{list(own)[-1]}.*Add them to params"):
        served(tmp_path, tuned)
    assert served(tmp_path, tuned | own, "second") == [second(tf.constant(X)).numpy().tolist()]
    tf2jax.save(tmp_path / "unchanged", params, like=tmp_path / "old")


def export_graphs(path, **weights):
    """A TF1 SavedModel with a graph for each tag, and in each two signatures."""
    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(path))
    for index, (tag, weight) in enumerate(weights.items()):
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [3])
            signatures = {
                name: v1.saved_model.predict_signature_def({"x": x}, {"y": x * weight})
                for name in ("serving_default", "other")
            }
            if index:
                builder.add_meta_graph([tag], signatures)
            else:
                builder.add_meta_graph_and_variables(session, [tag], signatures)
    builder.save()
    return times_ten(tf2jax.load(path, lift_constants=True)[1])


def outputs_of(path, tag):
    signatures = tf.saved_model.load(str(path), [tag]).signatures.values()
    return [signature(x=tf.constant(X))["y"].numpy().tolist() for signature in signatures]


@pytest.mark.parametrize("tags", [None, "serve"])
def test_copies_in_other_signatures_and_graphs_of_tf1(tmp_path, tags):
    params = export_graphs(tmp_path / "old", serve=WEIGHT, train=WEIGHT)
    tf2jax.save(tmp_path / "new", params, like=tmp_path / "old", tags=tags)
    for tag in ("serve", "train"):
        assert outputs_of(tmp_path / "new", tag) == [[20, 40, 60]] * 2


def test_one_name_for_two_constants(tmp_path):
    params = export_graphs(tmp_path / "old", serve=WEIGHT, train=-WEIGHT)
    with pytest.raises(errors.InputError, match="tags="):
        tf2jax.save(tmp_path / "new", params, like=tmp_path / "old")
    tf2jax.save(tmp_path / "new", params, like=tmp_path / "old", tags="serve")
    assert outputs_of(tmp_path / "new", "train") == [[-2, -4, -6]] * 2
