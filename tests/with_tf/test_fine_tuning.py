"""From TensorFlow, through training in JAX, and back."""

import gc
import pickle

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
import tensorflow as tf
import tf_keras
from flax import nnx

import tf2jax
from tests.stored import CLASSIFIER, SESSION, recorded
from tests.with_tf.support import assert_close
from tf2jax import errors

v1 = tf.compat.v1
layers = tf_keras.layers
RANDOM = np.random.default_rng(0)
X, Y = (RANDOM.standard_normal(shape).astype(np.float32) for shape in ((8, 10, 3), (8, 2)))


def sequence_model():
    tf_keras.utils.set_random_seed(0)
    return tf_keras.Sequential(
        [
            layers.Input((10, 3), name="x"),
            layers.Conv1D(6, 3, name="conv"),
            layers.BatchNormalization(momentum=0.9, name="norm"),
            layers.LSTM(5, name="lstm"),
            layers.Dense(4, name="fixed", trainable=False),
            layers.Dense(2, name="head"),
        ]
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path = sequence_model(), tmp_path_factory.mktemp("keras") / "model"
    model.compile(tf_keras.optimizers.Adam(), "mse")
    model.optimizer.build(model.trainable_variables)
    model.optimizer.iterations.assign(7)
    model.save(path, save_format="tf")
    return path


def by_name(variables):
    return {variable.name.removesuffix(":0"): variable.numpy() for variable in variables}


def test_twenty_steps_follow_tensorflow_and_are_served_by_it(saved, tmp_path):
    model = tf_keras.models.load_model(saved)

    @tf.function
    def tf_step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(X, training=True) - Y) ** 2)
        for variable, gradient in zip(
            model.trainable_variables, tape.gradient(loss, model.trainable_variables), strict=True
        ):
            variable.assign_sub(0.1 * gradient)

    fn, params = tf2jax.load(saved, function="__call__")
    trainable, state = fn.split(params)
    assert trainable.keys() == by_name(model.trainable_variables).keys()

    @jax.jit
    def step(trainable, state):
        def loss(trainable):
            y, after = fn(trainable | state, X, training=True)
            return ((y - Y) ** 2).mean(), fn.split(after)[1]

        gradients, state = jax.grad(loss, has_aux=True)(trainable)
        return jax.tree.map(lambda p, g: p - 0.1 * g, trainable, gradients), state

    for _ in range(20):
        tf_step()
        trainable, state = step(trainable, state)
    for name, want in by_name(model.variables).items():
        np.testing.assert_allclose((trainable | state)[name], want, atol=1e-4, rtol=0)
    assert not np.allclose(state["norm/moving_mean"], params["norm/moving_mean"], atol=1e-2)

    tf2jax.save(tmp_path / "tuned", trainable | state, like=saved)
    ours, _ = fn(trainable | state, X, training=False)
    served = tf.saved_model.load(str(tmp_path / "tuned"))
    assert_close(served.signatures["serving_default"](x=X)["head"], ours)
    revived = tf_keras.models.load_model(tmp_path / "tuned")
    assert_close(revived(X), ours)
    reader = tf.train.load_checkpoint(str(tmp_path / "tuned/variables/variables"))
    assert reader.get_tensor("optimizer/_iterations/.ATTRIBUTES/VARIABLE_VALUE") == 7


def test_a_cut_in_training_mode_updates_the_statistics_before_it(saved):
    model = tf_keras.models.load_model(saved)
    fn, params = tf2jax.load(saved, function="__call__", outputs="norm")
    outputs, after = jax.jit(fn, static_argnames="training")(params, X, training=True)
    assert_close(outputs["norm"], model.layers[1](model.layers[0](X), training=True))
    want = by_name(model.layers[0].variables + model.layers[1].variables)
    assert after.keys() == want.keys()
    assert_close(after["norm/moving_variance"], want["norm/moving_variance"])


@pytest.mark.parametrize("like", ["saved_model", "v1", "v2", "frozen.pb"])
def test_tensorflow_serves_a_tuned_tf1_model(like, tmp_path):
    ends = {} if like == "saved_model" else {"inputs": "x", "outputs": "probs"}
    fn, params = tf2jax.load(SESSION / like, lift_constants=like == "frozen.pb", **ends)
    params, x = {key: -2 * value for key, value in params.items()}, recorded(SESSION)["x"]
    tf2jax.save(tmp_path / "new", params, like=SESSION / like, **ends)
    served = tf.saved_model.load(str(tmp_path / "new"), tags=["serve"])
    got = served.signatures["serving_default"](tf.constant(x))["probs"]
    assert_close(got, fn(params, x)[0]["probs"])


class Odd(tf.Module):
    def __init__(self):
        self.wide = tf.Variable(np.float64([1 / 3, 1 / 7]), name="wide")
        self.count = tf.Variable(np.int64(5), name="count")
        self.half = tf.Variable(tf.ones(2, tf.bfloat16), name="half")
        self.text = tf.Variable([b"a\0", b""], name="text")
        self.generator = tf.random.Generator.from_seed(2**40)
        self.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        self.table.insert(["key"], np.int64([9]))

    @tf.function(input_signature=[])
    def stored(self):
        return self.table.lookup(tf.constant("key"))

    @tf.function(input_signature=[])
    def __call__(self):
        self.count.assign_add(1)
        return self.wide + 0, self.half + 0, self.text.read_value(), self.generator.normal([2])


@pytest.mark.filterwarnings("ignore::tf2jax.errors.PrecisionWarning")
def test_every_dtype_survives(tmp_path):
    model = Odd()
    tf.saved_model.save(model, str(tmp_path / "old"))
    fn, params = tf2jax.load(tmp_path / "old", function="__call__")
    _, params = fn(params)
    model()
    params |= {"wide": params["wide"].at[1].set(0.5), "text": ["x" * 200, b"\0"]}
    tf2jax.save(tmp_path / "new", params, like=tmp_path / "old")
    new = tf.saved_model.load(str(tmp_path / "new"))
    assert new.wide.numpy().tolist() == [1 / 3, 0.5]
    assert new.text.numpy().tolist() == [b"x" * 200, b"\0"]
    assert (new.count.numpy(), new.stored().numpy()) == (6, 9)
    np.testing.assert_array_equal(new()[3], model()[3])


def test_a_variable_that_loading_resets_cannot_be_saved(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        scale = v1.get_variable("scale", initializer=1.0)
        x = v1.placeholder(tf.float32, [], "x")
        session.run(scale.initializer)
        builder = v1.saved_model.Builder(str(tmp_path / "old"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * scale})
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=tf.group(scale.assign(3.0))
        )
        builder.save()
    _, params = tf2jax.load(tmp_path / "old")
    tf2jax.save(tmp_path / "same", params, like=tmp_path / "old")
    with pytest.raises(errors.InputError, match=r"\['scale'\] have changed"):
        tf2jax.save(tmp_path / "new", {"scale": np.float32(4)}, like=tmp_path / "old")


def test_a_frozen_keras_model_keeps_its_statistics_out_of_training(tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = tf_keras.Sequential(
        [
            layers.Conv2D(2, 1, name="conv"),
            layers.BatchNormalization(name="fused"),
            layers.Lambda(
                lambda x: tf.image.resize(
                    x, tf.cast(tf.cast(tf.shape(x)[1:3], "float") * [2, 2], "int32")
                )
            ),
            layers.GlobalAveragePooling2D(),
            layers.BatchNormalization(name="plain"),
            layers.Dense(1, name="head"),
        ]
    )
    x = X.reshape(8, 5, 2, 3)
    model(x)
    model.set_weights([RANDOM.uniform(1, 2, weight.shape) for weight in model.get_weights()])
    concrete = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, None, 3]))
    frozen = convert_variables_to_constants_v2(concrete)
    tf.io.write_graph(frozen.graph, str(tmp_path), "frozen.pb", as_text=False)
    holder = tf.Module()
    holder.serve = tf.function(lambda x: frozen(x)[0], [tf.TensorSpec([None, None, None, 3])])
    tf.saved_model.save(holder, str(tmp_path / "wrapped"), holder.serve)

    def values(arrays):
        return sorted(np.asarray(array).tobytes() for array in arrays)

    for like in (tmp_path / "frozen.pb", tmp_path / "wrapped"):
        fn, params = tf2jax.load(like, lift_constants=True)
        trainable, others = fn.split(params)
        assert values(trainable.values()) == values(model.trainable_variables)
        assert values(others.values()) == values(model.non_trainable_variables)
        assert_close(*jax.jit(fn)(params, x)[0].values(), model(x))
    params = {key: value / 2 for key, value in params.items()}
    tf2jax.save(tmp_path / "new", params, like=like)
    served = tf.saved_model.load(str(tmp_path / "new"))
    assert_close(served.serve(x), *fn(params, x)[0].values())


def test_the_state_of_an_iterator_is_saved_as_it_was(tmp_path):
    holder = tf.Module()
    holder.weight = tf.Variable(1.0, name="weight")
    tf.saved_model.save(holder, str(tmp_path / "old"))
    rows = iter(tf.data.Dataset.range(5))
    next(rows)
    checkpoint = tf.train.Checkpoint(weight=holder.weight, rows=rows)
    checkpoint.write(str(tmp_path / "old/variables/variables"))
    next(rows)
    tf2jax.save(tmp_path / "new", {}, like=tmp_path / "old")
    checkpoint.read(str(tmp_path / "new/variables/variables"))
    assert next(rows).numpy() == 1


def test_assign_writes_to_the_live_variables():
    model = sequence_model()
    fn, params = tf2jax.convert(model, X)
    assert fn.split(params)[0].keys() == by_name(model.trainable_variables).keys()
    params = {key: jax.numpy.asarray(value) + 0.1 for key, value in params.items()}
    before = model(X)
    with pytest.raises(errors.InputError, match="'head/bias' is float32"):
        fn.assign(params | {"head/bias": np.zeros(3, np.float32)})
    np.testing.assert_array_equal(model(X), before)
    fn.assign(params)
    assert_close(model(X), fn(params, X)[0])
    with pytest.raises(errors.InputError, match="out of reach"):
        pickle.loads(pickle.dumps(fn)).assign(params)


def test_assign_after_the_variable_is_gone():
    holder = [tf.Variable(1.0, name="scale")]
    fn, params = tf2jax.convert(lambda x: x * holder[0], np.float32(1))
    holder.clear()
    gc.collect()
    with pytest.raises(errors.InputError, match="out of reach"):
        fn.assign(params)


def test_an_nnx_module_trains_and_updates_its_state(saved):
    fn, params = tf2jax.load(saved, function="__call__")
    module = tf2jax.nnx.Module(fn, params, freeze="conv")
    assert set(nnx.state(module, nnx.Param)["weights"]) == set(fn.split(params, "conv")[0])
    optimizer = nnx.Optimizer(module, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(module, optimizer):
        loss, gradients = nnx.value_and_grad(lambda m: ((m(X, training=True) - Y) ** 2).mean())(
            module
        )
        optimizer.update(module, gradients)
        return loss

    losses = [step(module, optimizer) for _ in range(5)]
    assert losses[-1] < losses[0]
    changed = {
        key for key, value in module.params.items() if not np.array_equal(value, params[key])
    }
    assert changed == params.keys() - {"conv/kernel", "conv/bias", "fixed/kernel", "fixed/bias"}


def test_an_nnx_module_draws_a_new_key_for_each_call():
    fn, params = tf2jax.load(CLASSIFIER, function="__call__")
    module = tf2jax.nnx.Module(fn, params, rngs=nnx.Rngs(0))
    call = nnx.jit(lambda module: module(X[0], training=True))
    assert not np.array_equal(call(module), call(module))
    assert module.params["calls"] == 2


def test_orbax_takes_params_as_they_are(saved, tmp_path):
    fn, params = tf2jax.load(saved)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "params", params)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "params", params)
    jax.tree.map(np.testing.assert_array_equal, restored, params)
    assert fn.split(restored)[0].keys() == fn.split(params)[0].keys()


def test_a_variable_with_an_open_size_is_saved_as_it_has_grown(tmp_path):
    module = tf.Module()
    module.rows = tf.Variable([1.0], shape=[None], name="rows")
    module.add = tf.function(
        lambda x: module.rows.assign(tf.concat([module.rows, x], 0)) + 0, [tf.TensorSpec([2])]
    )
    tf.saved_model.save(module, str(tmp_path / "old"), module.add)
    fn, params = tf2jax.load(tmp_path / "old")
    tf2jax.save(tmp_path / "new", fn(params, np.float32([2, 3]))[1], like=tmp_path / "old")
    assert tf.saved_model.load(str(tmp_path / "new")).rows.numpy().tolist() == [1, 2, 3]
    with pytest.raises(errors.InputError, match="rows"):
        tf2jax.save(tmp_path / "bad", {"rows": np.ones((1, 1), np.float32)}, like=tmp_path / "old")
