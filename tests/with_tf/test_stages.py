"""Models that begin or end with strings, whole and in stages."""

import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.with_tf.support import assert_close
from tf2jax import errors

TEXT = ["b", "?", "a\0"]


class Tagger(tf.Module):
    def __init__(self):
        initializer = tf.lookup.KeyValueTensorInitializer(["a\0", "b"], [1, 2])
        self.table = tf.lookup.StaticHashTable(initializer, 0)
        self.embeddings = tf.Variable(np.float32([[0, 1], [2, -3], [-4, 5]]), name="embeddings")
        self.calls = tf.Variable(0, trainable=False, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)])
    def __call__(self, text, shift):
        self.calls.assign_add(1)
        logits = tf.gather(self.embeddings, self.table.lookup(text) + shift)
        labels = tf.gather(["no\0", "yes"], tf.argmax(logits, 1))
        return {
            "logits": logits,
            "labels": labels,
            "kept": tf.boolean_mask(logits, logits[:, 1] > 0),
        }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)])
    def echo(self, text, shift):
        return text + ": " + self(text, shift)["labels"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model, folder = Tagger(), tmp_path_factory.mktemp("tagger")
    tf.saved_model.save(model, str(folder), model.__call__)
    return folder


def assert_same(got, want):
    for ours, theirs in zip(jax.tree.leaves(got), tf.nest.flatten(want), strict=True):
        assert np.asarray(ours).tolist() == np.asarray(theirs.numpy(), ours.dtype).tolist()


@pytest.mark.parametrize(
    "text", [TEXT, [t.encode() for t in TEXT], np.array(TEXT, object), np.array(TEXT, "T"), []]
)
def test_a_plain_call_takes_strings_in_any_form_and_returns_bytes(path, text):
    fn, params = tf2jax.load(path)
    outputs, params = fn(params, text, 0)
    assert_same(outputs, Tagger()(tf.constant(list(text), tf.string), 0))
    assert params["calls"] == 1


def test_a_plain_call_compiles_the_core_once_and_still_raises(path, caplog):
    fn, params = tf2jax.load(path)
    with jax.log_compiles():
        for text in (TEXT, TEXT[::-1]):
            fn(params, text, 0)
    assert caplog.text.count("Compiling jit(plain_call)") == 1
    with pytest.raises(errors.InvalidArgumentError, match="ResourceGather"):
        fn(params, TEXT, 1)
    assert_same(pickle.loads(pickle.dumps(fn))(params, TEXT, 0)[0], Tagger()(TEXT, 0))


def test_a_plain_call_looks_up_integers_beyond_32_bits():
    initializer = tf.lookup.KeyValueTensorInitializer(np.int64([2**40]), [1.0])
    table, ids = tf.lookup.StaticHashTable(initializer, 0.0), np.int64([2**40, 0])
    fn = tf2jax.convert_functional(lambda x, text: (table.lookup(x), text), ids, np.array("a"))
    assert fn(ids, "a")[0].tolist() == [1, 0]


def test_the_core_takes_jit_and_grad(path):
    fn, params = tf2jax.load(path)
    features = fn.preprocess(text=TEXT, shift=0)
    assert all(isinstance(x, np.ndarray) and x.dtype == np.int32 for x in features.values())
    results, after = jax.jit(fn.core)(params, features)
    assert after["calls"] == 1
    assert_same(fn.postprocess(results), Tagger()(TEXT, 0))

    trainable, state = fn.split(params)
    gradient = jax.jit(jax.grad(lambda p, f: fn.core(p | state, f)[0]["logits"].sum()))
    assert_close(gradient(trainable, features)["embeddings"], np.ones((3, 2)))
    with pytest.raises(errors.InputTypeError, match="what preprocess returns"):
        fn.core(params, {"text": TEXT})


def test_outputs_that_echo_strings_need_the_inputs_again(path):
    fn, params = tf2jax.load(path, function="echo")
    results, _ = jax.jit(fn.core)(params, fn.preprocess(TEXT, 0))
    assert_same(fn.postprocess(results, TEXT, 0), (model := Tagger()).echo(TEXT, 0))
    assert model.calls == 1
    with pytest.raises(errors.MissingInputError, match="Pass those again"):
        fn.postprocess(results)


def test_strings_cannot_leave_jit(path):
    fn, params = tf2jax.load(path)
    with pytest.raises(errors.DynamicShapeError, match=r"fn\.core"):
        jax.jit(lambda params: fn(params, TEXT, 0))(params)


def test_strings_between_numbers_go_through_a_callback():
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["x!", "y!"], [2.0, 3.0]), 0.0
    )

    def function(x):
        words = tf.reshape(tf.gather(["x", "y", "z"], tf.cast(x, tf.int32)), [-1]) + "!"
        return x * table.lookup(tf.where(words == "z!", "x!", words))

    x = np.float32([0.5, 2.5, 1.5])
    fn = tf2jax.convert_functional(function, x)
    assert_close(jax.jit(fn)(x), function(x))
    assert_close(jax.jit(jax.vmap(fn))(np.stack([x, x[::-1]]))[1], function(x[::-1]))
    assert_close(jax.jit(jax.grad(lambda x: fn(x).sum()))(x), np.float32([2, 2, 3]))


@pytest.mark.parametrize(
    "function",
    [
        lambda s: [tf.reshape(s, [-1])[::-1], tf.transpose(s), tf.tile(s, [1, 2]), s[1, 0]],
        lambda s: [tf.concat([s, [["x", ""]]], 0), tf.stack([s, s]), tf.pad(s, [[1, 0], [0, 0]])],
        lambda s: [
            tf.fill([2], s[0, 0]),
            tf.zeros_like(s),
            tf.split(s, 2),
            tf.gather_nd(s, [[1, 1]]),
        ],
        lambda s: [s == "a", s != s[0], *tf.unique_with_counts(tf.reshape(s, [-1]))],
        lambda s: [tf.boolean_mask(s, s != ""), tf.where(s == "", "-", s)],
        lambda s: tf.map_fn(lambda row: row[0] + row[1], tf.tile(s, [20, 1])),
        lambda s: tf.cond(s[0, 0] == "a", lambda: s[0], lambda: s[1]),
    ],
)
def test_array_ops_take_strings(function):
    text = np.array([[b"a", b""], [b"b\0", b"a"]], object)
    assert_same(tf2jax.convert_functional(function, text)(text), function(tf.constant(text)))


def test_ragged_and_sparse_arguments_and_results(tmp_path):
    ragged = tf.ragged.constant([[[1.0], []], [[2.0, 3.0]]])
    sparse = tf.sparse.from_dense([[0.0, 4.0], [5.0, 0.0]])
    module = tf.Module()
    module.f = tf.function(
        lambda r, s: (r * 2, s.with_values(s.values + 1)),
        [tf.RaggedTensorSpec([None] * 3), tf.SparseTensorSpec([None, 2])],
    )
    tf.saved_model.save(module, str(tmp_path), {})
    for fn, params in (
        tf2jax.convert(module.f, ragged, sparse),
        tf2jax.load(tmp_path, function="f"),
    ):
        for rows in (ragged, ragged.to_list()):
            (doubled, raised), _ = fn(params, rows, sparse)
            assert doubled.to_list() == (ragged * 2).to_list()
            assert_close(
                tf.sparse.to_dense(
                    tf.SparseTensor(
                        np.int64(raised.indices), raised.values, np.int64(raised.dense_shape)
                    )
                ),
                np.float32([[0, 5], [6, 0]]),
            )
        (again, _), _ = jax.jit(fn)(params, doubled, raised)
        assert again.to_list() == (ragged * 4).to_list()
        with pytest.raises(errors.InputTypeError, match=r"tf2jax\.Sparse"):
            fn(params, ragged, np.eye(2))


def test_files_and_python_are_refused_unless_the_user_allows_them(tmp_path, monkeypatch):
    from tf2jax._eval.registry import RULES

    with tf2jax.override_config("tensorflow_fallback", True):
        for function in (tf.io.read_file, lambda x: tf.numpy_function(len, [x], tf.int64, False)):
            with pytest.raises(errors.UnsupportedError, match="not trusted"):
                tf2jax.convert(function, np.array("name"))
    monkeypatch.setitem(RULES, "ReadFile", None)
    tf2jax.register_op("ReadFile")(lambda name: (tmp_path / name.item().decode()).read_bytes())
    (tmp_path / "name").write_bytes(b"text\0")
    assert tf2jax.convert_functional(tf.io.read_file, np.array("name"))("name").item() == b"text\0"


def test_the_fallback_runs_tensorflows_kernel(monkeypatch):
    from tf2jax._eval.registry import RULES

    tf2jax.supported_ops()
    for name in ("Cumsum", "Unique"):
        monkeypatch.delitem(RULES, name)
    x = np.float32([3, 1, 3])
    with pytest.raises(errors.UnsupportedError, match="tensorflow_fallback"):
        tf2jax.convert(tf.cumsum, x)
    with tf2jax.override_config("tensorflow_fallback", True):
        cumsum = tf2jax.convert_functional(lambda x: 2 * tf.cumsum(x, reverse=True), x)
        unique = tf2jax.convert_functional(lambda x: tf.unique(x).y, x)
    for run in (cumsum, jax.jit(cumsum)):
        assert run(x).tolist() == [14, 8, 6]
    assert unique(x).tolist() == [3, 1]
    with pytest.raises(errors.DynamicShapeError, match="cannot tell the shapes"):
        jax.jit(unique)(x)
    with pytest.raises(errors.GradientError, match="runs in TensorFlow"):
        jax.grad(lambda x: cumsum(x).sum())(x)


@pytest.mark.filterwarnings("error::tf2jax.errors.PrecisionWarning")
@pytest.mark.parametrize(
    "feature",
    [
        lambda s: tf.strings.to_hash_bucket_fast(s, 2**30) * 1000003 % 7,
        lambda s: tf.strings.to_number(s, tf.int64) - 1_700_000_000_000,
        lambda s: tf.strings.to_number(s, tf.float64) - 1.7e12,
    ],
)
@pytest.mark.parametrize("count", [3, 70_000])
def test_arithmetic_on_numbers_from_the_host_keeps_64_bits(feature, count):
    scale, text = tf.Variable(2.0), np.array([b"170000000000%d" % i for i in range(10)], object)
    text = np.resize(text, count)

    def function(text):
        return tf.cast(feature(text), tf.float32) * scale

    fn, params = tf2jax.convert(function, text)
    assert_same(fn(params, text)[0], function(text))
    assert_same(jax.jit(fn.core)(params, fn.preprocess(text))[0], function(text))


def test_a_gradient_passes_through_preprocess():
    def function(text, x):
        return tf.cast(tf.strings.length(text), tf.float32) * x

    fn, params = tf2jax.convert(function, np.array(TEXT, object), x := np.ones(3, np.float32))
    gradient = jax.grad(lambda x: fn.core(params, fn.preprocess(TEXT, x))[0].sum())(x)
    assert gradient.tolist() == [1, 1, 2]


def test_a_callback_judges_only_the_strings_that_it_is_given():
    weights = tf.Variable([[2.0]])

    def function(text, x):
        number = tf.strings.to_number(tf.gather(text, tf.argmax(x @ weights)))
        return number[None] @ weights

    text, x = np.array([b"none", b"3"], object), np.float32([[0], [1]])
    fn, params = tf2jax.convert(function, text, x)
    assert fn(params, text, x)[0] == jax.jit(lambda x: fn(params, text, x)[0])(x) == 6
    for _ in range(2):
        with pytest.raises(errors.InvalidArgumentError, match="StringToNumber"):
            fn(params, text, -x)


def test_effects_whose_results_are_unused_still_happen():
    generator = tf.random.Generator.from_seed(1)

    def function(text, x):
        generator.skip(3)
        tf.debugging.check_numerics(x, "x is spoiled")
        return text

    fn, params = tf2jax.convert(function, np.array("a"), np.float32(0))
    fn.assign(fn(params, "a", 0.0)[1])
    assert generator.state.numpy().tolist() == [1 + 3 * 256, 0, 0]
    with pytest.raises(errors.InvalidArgumentError, match="x is spoiled"):
        fn(params, "a", np.inf)


def test_a_jpeg_may_be_followed_by_other_data_but_not_be_cut_or_wrongly_scaled():
    def jpeg(height, width):
        pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
        return tf.io.encode_jpeg(pixels).numpy()

    def function(data):
        return tf.io.decode_jpeg(data, ratio=2)

    fn, whole = tf2jax.convert_functional(function, np.array("")), jpeg(16, 16)
    assert_same(fn(whole + b"a film\xff\xda"), function(whole))
    thumbnail = b"\xff\xe1" + (len(whole) + 2).to_bytes(2) + whole
    with pytest.raises(errors.InvalidArgumentError, match="truncated"):
        fn(whole[:2] + thumbnail + whole[2:-20])
    with pytest.raises(errors.UnsupportedError, match="too small for the ratio"):
        fn(jpeg(1, 3))
