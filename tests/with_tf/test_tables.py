"""Lookup tables, from wherever a model fills them."""

import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tf2jax import errors

v1 = tf.compat.v1
WORDS = np.array([b"b", b"?", b"a\0", b""], object)
IDS = np.int64([7, 3, 40, -2])


def static(keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def from_file(folder, key=(tf.string, 0), value=(tf.int64, 1)):
    (folder / "words.txt").write_bytes(b"b,5,0.5\r\na\0,-6,1e3\nc, 7 ,2")
    initializer = tf.lookup.TextFileInitializer(
        str(folder / "words.txt"), *key, *value, delimiter=","
    )
    return tf.lookup.StaticHashTable(initializer, tf.zeros((), value[0]))


def changed(table, keys, values):
    table.insert(keys, values)
    table.remove(keys[-1:])
    return table


experimental = tf.lookup.experimental
TABLES = {
    "strings": (lambda _: static([b"a\0", b"b", b""], np.int64([1, 2, 3]), -1), WORDS),
    "integers": (lambda _: static(np.int64([40, 2**40, 7]), [0.5, 1.5, 2.5], -1.0), IDS),
    "labels": (lambda _: static(np.int64([40, 7]), ["x", "y"], "none"), IDS),
    "columns": (from_file, WORDS),
    "floats by line": (lambda path: from_file(path, (tf.int64, -1), (tf.float32, 2)), IDS % 4),
    "mutable": (
        lambda _: changed(experimental.MutableHashTable(tf.string, tf.int64, -1), WORDS, IDS),
        WORDS,
    ),
    "vectors": (
        lambda _: changed(
            experimental.MutableHashTable(tf.int64, tf.float32, [8.0, 9.0]),
            IDS,
            np.eye(4, 2, dtype="f"),
        ),
        IDS,
    ),
    "dense": (
        lambda _: changed(
            experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, 1, 16), IDS, IDS * 2
        ),
        IDS,
    ),
}


def served(table, keys):
    module = tf.Module()
    module.table = table
    module.find = tf.function(
        lambda keys: {"found": table.lookup(keys), "size": table.size()},
        [tf.TensorSpec([None], tf.as_dtype(keys.dtype))],
    )
    return module


def assert_same(got, want):
    assert got.keys() == want.keys()
    for key in want:
        np.testing.assert_array_equal(got[key], want[key])


@pytest.mark.parametrize("name", TABLES)
def test_converted_and_loaded(name, tmp_path):
    make, keys = TABLES[name]
    module = served(make(tmp_path), keys)
    tf.saved_model.save(module, str(tmp_path / "model"), module.find)
    (tmp_path / "words.txt").unlink(missing_ok=True)
    want = module.find(keys)
    for fn, params in (tf2jax.convert(module.find, keys), tf2jax.load(tmp_path / "model")):
        assert params == {}
        assert_same(pickle.loads(pickle.dumps(fn))(params, keys)[0], want)
        if keys is not WORDS and name != "labels":
            features = fn.preprocess(keys)
            assert_same(jax.jit(fn.core)(params, features)[0], want)
            assert "pure_callback" not in str(jax.make_jaxpr(fn.core)(params, features))


def test_a_table_that_the_model_changes_is_in_params(tmp_path):
    module = served(experimental.MutableHashTable(tf.string, tf.int64, -1), WORDS)
    module.table.insert([b"b"], np.int64([1]))
    module.add = tf.function(
        lambda keys: [module.table.insert(keys, module.table.lookup(keys) + 10), keys][1],
        module.find.input_signature,
    )
    tf.saved_model.save(module, str(tmp_path / "old"), module.find)
    add, params = tf2jax.load(tmp_path / "old", function="add")
    converted, live_params = tf2jax.convert(module.add, WORDS)
    for _ in range(2):
        module.add(WORDS[:3])
        _, params = add(params, WORDS[:3])
        _, live_params = converted(live_params, WORDS[:3])
    assert_same(live_params, params)
    assert_same(tf2jax.load(tmp_path / "old")[0](params, WORDS)[0], module.find(WORDS))
    tf2jax.save(tmp_path / "new", params, like=tmp_path / "old")
    assert_same(tf.saved_model.load(str(tmp_path / "new")).find(WORDS), module.find(WORDS))


def test_tf1_tables_come_from_assets_the_checkpoint_and_the_init_op(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        keys = v1.placeholder(tf.string, [None], "keys")
        mutable = experimental.MutableHashTable(tf.string, tf.int64, -1)
        session.run(mutable.insert(WORDS[:2], IDS[:2]))
        tables = {
            "file": from_file(tmp_path),
            "mutable": mutable,
            "constant": static([b""], [4], 0),
        }
        outputs = {name: table.lookup(keys) for name, table in tables.items()}
        session.run(initializer := v1.tables_initializer())
        want = session.run(outputs, {keys: WORDS})
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"keys": keys}, outputs)},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=initializer,
        )
        builder.save()
        tf.io.write_graph(session.graph, str(tmp_path), "frozen.pb", as_text=False)
        pruned = v1.graph_util.extract_sub_graph(session.graph_def, [outputs["constant"].op.name])
        tf.io.write_graph(pruned, str(tmp_path), "pruned.pb", as_text=False)
    fn, params = tf2jax.load(tmp_path / "model")
    assert_same(fn(params, WORDS)[0], want)

    name = outputs["constant"].name
    fn, params = tf2jax.load(tmp_path / "frozen.pb", inputs="keys", outputs=name)
    np.testing.assert_array_equal(fn(params, WORDS)[0][name], want["constant"])
    with pytest.raises(errors.UnsupportedError, match=r"Nothing in .* fills the table"):
        tf2jax.load(tmp_path / "pruned.pb", inputs="keys", outputs=name)
    with pytest.raises(errors.UnsupportedError, match="not one of the model's assets"):
        tf2jax.load(tmp_path / "frozen.pb", inputs="keys", outputs=outputs["file"].name)


def test_a_damaged_vocabulary_is_named(tmp_path):
    module = served(from_file(tmp_path), WORDS)
    tf.saved_model.save(module, str(tmp_path / "model"), module.find)
    asset = tmp_path / "model" / "assets" / "words.txt"
    for content, message in (("a,1\nb,x", "Line 2 of .*words.txt"), ("a,1\na,2", "two values")):
        asset.write_text(content)
        with pytest.raises(errors.InvalidArgumentError, match=message):
            tf2jax.load(tmp_path / "model")
    asset.unlink()
    with pytest.raises(errors.ModelNotFoundError, match=r"words\.txt"):
        tf2jax.load(tmp_path / "model")


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_signs_and_offsets_in_a_column_of_numbers(dtype, tmp_path):
    (file := tmp_path / "numbers.txt").write_text("a\t+1\nb\t -2\n")
    initializer = tf.lookup.TextFileInitializer(
        str(file), tf.string, 0, dtype, 1, value_index_offset=5
    )
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(initializer, 0)
    module.f = tf.function(module.table.lookup).get_concrete_function(tf.TensorSpec([2], tf.string))
    tf.saved_model.save(module, str(tmp_path / "model"), module.f)
    fn, params = tf2jax.load(tmp_path / "model")
    (found,) = fn(params, ["a", "b"])[0].values()
    assert found.tolist() == module.f(tf.constant(["a", "b"])).numpy().tolist()


def test_an_nnx_module_keeps_the_keys_that_a_call_inserts():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0)

    def exchange(key, value):
        old = table.lookup(key)
        table.insert(key, value)
        return old

    module = tf2jax.nnx.Module(*tf2jax.convert(exchange, np.array("a"), np.float32(0)))
    assert [module(key, float(i)) for i, key in enumerate("abab")] == [-1, -1, 0, 1]
