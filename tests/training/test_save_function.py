"""`save_function`, read back by `load`. `with_tf/test_save_function.py` has TensorFlow read it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import tf2jax
from tests.stored import CLASSIFIER, DATA, assert_close
from tf2jax import errors

SPEC = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), "float32")
WEIGHTS = {"dense": {"kernel": np.arange(6.0).reshape(3, 2) / 9}, "shift": [np.float32(0.5)]}


def predict(weights, x):
    return {"logits": jnp.tanh(x @ weights["dense"]["kernel"]) + weights["shift"][0]}


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 3), np.float32)


def test_numbers_names_and_gradients_come_back(tmp_path):
    tf2jax.save_function(tmp_path / "model", predict, WEIGHTS, inputs={"x": SPEC})
    fn, params = tf2jax.load(tmp_path / "model")
    assert list(params) == ["dense/kernel", "shift/0"]
    assert fn.structured_outputs["logits"].shape == (None, 2)
    for x in (rows(1), rows(5)):
        assert_close(fn.apply(params, x=x)["logits"], predict(WEIGHTS, x)["logits"])
    with pytest.raises(errors.InvalidArgumentError, match=">= 1"):
        fn(params, rows(0))
    got = jax.grad(lambda params: fn.apply(params, x)["logits"].sum())(params)
    want = jax.grad(lambda weights: predict(weights, x)["logits"].sum())(WEIGHTS)
    assert_close(got["dense/kernel"], want["dense"]["kernel"])

    tf2jax.save(tmp_path / "again", {"shift/0": np.float32(2)}, like=tmp_path / "model")
    assert tf2jax.load(tmp_path / "again")[1]["shift/0"] == 2


def test_the_stored_gradient_is_the_functions_own(tmp_path):
    def halved(x):
        return x / 2 + jax.lax.stop_gradient(x / 2), x.argmax(1), 3 * x

    tf2jax.save_function(tmp_path / "model", halved, inputs=SPEC)
    fn, _ = tf2jax.load(tmp_path / "model")
    gradient = jax.jit(jax.grad(lambda x: fn.apply({}, x=x)["output_0"].sum()))(rows(2))
    assert_close(gradient, np.full((2, 3), 0.5))


def test_a_loaded_function_is_saved_with_its_own_inputs_and_flags(tmp_path):
    fn, params = tf2jax.load(CLASSIFIER)
    tf2jax.save_function(tmp_path / "model", fn, params, freeze="dense")
    again, stored = tf2jax.load(tmp_path / "model")
    assert again.split(stored)[0].keys() == fn.split(params, "dense")[0].keys()
    assert_close(
        again.apply(stored, rows(4), 2.0)["logits"], fn.apply(params, rows(4), 2.0)["logits"]
    )


def test_open_sizes_are_as_independent_as_the_function_allows(tmp_path):
    def pooled(a, mask, b):
        return {"y": (a * mask).sum(1) + b.sum(1)}

    spec = tf2jax.load(CLASSIFIER, function="tokens")[0].structured_inputs[1]["x"]
    tf2jax.save_function(tmp_path / "model", pooled, inputs=(spec,) * 3)
    given = [np.ones((2, size, 3), np.float32) for size in (4, 4, 6)]
    assert_close(tf2jax.load(tmp_path / "model")[0].apply({}, *given)["y"], np.full((2, 3), 10))


def test_an_open_size_can_be_an_output(tmp_path):
    tf2jax.save_function(tmp_path / "model", lambda x: {"rows": x.shape[0]}, inputs=SPEC)
    assert tf2jax.load(tmp_path / "model")[0].apply({}, rows(5))["rows"] == 5


def test_one_name_is_one_size_in_separately_made_specs(tmp_path):
    other = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), "float32")
    tf2jax.save_function(tmp_path / "model", lambda x, y: x + y, inputs={"x": SPEC, "y": other})
    got = tf2jax.load(tmp_path / "model")[0].apply({}, x=rows(2), y=rows(2))
    assert_close(got["output_0"], 2 * rows(2))


def test_a_loop_needs_no_kernel_of_a_gpu(tmp_path):
    def sums(x):
        return jax.lax.scan(lambda total, row: (total + row,) * 2, jnp.zeros(3), x)[1]

    def twice(x):
        return jax.lax.empty((4, 3), "float32").at[:].set(2 * sums(x))

    tf2jax.save_function(tmp_path / "model", twice, inputs=rows(4))
    got = tf2jax.load(tmp_path / "model")[0].apply({}, rows(4))
    assert_close(got["output_0"], 2 * rows(4).cumsum(0))


def test_checks_are_kept(tmp_path):
    def checked(ids):
        checkify.check((ids >= 0).all(), "No id may be negative.")
        return {"is_odd": ids % 2 == 1}

    tf2jax.save_function(tmp_path / "model", checked, inputs={"ids": np.zeros(2, np.int64)})
    fn, _ = tf2jax.load(tmp_path / "model")
    assert fn.apply({}, np.array([1, 2]))["is_odd"].tolist() == [True, False]
    for bad, message in ((-1, "No id may be negative"), (2**32 + 1, "int32 cannot hold")):
        with pytest.raises(errors.InvalidArgumentError, match=message):
            fn({}, np.array([1, bad]))


def test_a_host_stage_needs_no_asset(tmp_path):
    fn, params = tf2jax.load(DATA / "tagger")

    def doubled(params, features):
        return {"doubled": 2 * fn.core(params, features)[0]["scores"]}

    tf2jax.save_function(tmp_path / "model", doubled, params, preprocess=fn)
    assert str(DATA).encode() not in (tmp_path / "model" / "saved_model.pb").read_bytes()
    again, stored = tf2jax.load(tmp_path / "model")
    for words in (["blue"], ["red", "pink", "green"]):
        assert_close(again.apply(stored, words)["doubled"], 2 * fn.apply(params, words)["scores"])


def test_a_function_without_a_gradient_is_saved_with_a_warning(tmp_path):
    def grown(x):
        return jax.lax.while_loop(lambda x: x < 10, lambda x: 2 * x, x)

    with pytest.warns(UserWarning, match="without a gradient"):
        tf2jax.save_function(tmp_path / "model", grown, inputs=np.float32(0))
    assert tf2jax.load(tmp_path / "model")[0].apply({}, 3.0)["output_0"] == 12


def called_back(_, x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


def printing(_, x):
    jax.debug.print("{}", x)
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"function": called_back}, "callback into Python"),
        ({"function": printing}, "callback into Python"),
        ({"function": lambda _, x: jnp.linalg.inv(x.T @ x)}, "TensorFlow does not have"),
        ({"function": lambda weights, x: (x, weights)}, "returns its params too"),
        ({"function": lambda _, x: {}}, "returns no array"),
        ({"function": lambda _, x: {"label": "cat"}}, "output 'label'"),
        ({"function": WEIGHTS}, "use tf2jax.save"),
        ({"params": {"a/b": np.ones(1), "a": {"b": np.ones(1)}}}, "both be named 'a/b'"),
        ({"params": {"count": np.array(2**40)}}, "'count'"),
        ({"inputs": None}, "Describe the inputs"),
        ({"inputs": {"image": SPEC}}, r"does not take params and the inputs \['image'\]"),
        ({"inputs": {"x": (None, 3)}}, "ShapeDtypeStruct"),
        ({"inputs": {"x": np.array(["text"])}}, "preprocess=fn"),
        ({"preprocess": predict}, "what `load` or `convert` returned"),
        ({"freeze": "dens"}, "matches no param"),
        ({"platforms": "gpu"}, "platforms= takes"),
    ],
)
def test_bad_input_writes_nothing(changes, message, tmp_path):
    arguments = {"function": predict, "params": WEIGHTS, "inputs": {"x": SPEC}} | changes
    with pytest.raises(errors.Tf2JaxError, match=message):
        tf2jax.save_function(tmp_path / "models" / "1", **arguments)
    assert list(tmp_path.iterdir()) == []


def test_an_existing_target(tmp_path):
    def save(function, **options):
        tf2jax.save_function(tmp_path, function, inputs={"x": SPEC}, **options)

    save(lambda x: x)
    (tmp_path / "notes.txt").write_text("kept")
    with pytest.raises(errors.TargetExistsError, match="overwrite=True"):
        save(lambda x: -x)
    save(lambda x: 2 * x, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "kept"
    assert_close(tf2jax.load(tmp_path)[0].apply({}, rows(2))["output_0"], 2 * rows(2))
