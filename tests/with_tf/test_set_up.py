"""All that TensorFlow's loaders do to a model before its first call."""

import functools
import pickle

import jax
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.training.saving.saveable_object import SaveableObject, SaveSpec

import tf2jax
from tf2jax import errors, test_util
from tf2jax._formats import protos

v1, raw = tf.compat.v1, tf.raw_ops
Resource = tf.saved_model.experimental.TrackableResource
function = functools.partial(tf.function, autograph=False)
IDS = np.int64([12, 11, 13])
ID_SPEC = [tf.TensorSpec([None], tf.int64)]


def prices(keys=(11, 12), values=(2.5, 8.0)):
    entries = tf.lookup.KeyValueTensorInitializer(keys, values, tf.int64, tf.float32)
    return tf.lookup.StaticHashTable(entries, -1.0)


def stock(**options):
    return tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0, **options)


def search(handle, x):
    return raw.LookupTableFindV2(table_handle=handle, keys=x, default_value=-1.0)


def export_tf1(folder, build):
    """`build` takes the input, and gives the output and the init op."""
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.int64, [None], "x")
        y, init = build(x)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=init,
        )
        builder.save()
    return folder


def export_tf2(folder, serve, **held):
    module = tf.Module()
    for name, value in held.items():
        setattr(module, name, value)
    module.serve = function(lambda x: {"y": serve(x)}, ID_SPEC)
    tf.saved_model.save(module, str(folder), module.serve)
    return folder


def through_tf2(folder):
    inner = tf.saved_model.load(str(folder))
    serve = inner.signatures["serving_default"]
    return export_tf2(folder.with_suffix(".tf2"), lambda x: serve(x=x)["y"], inner=inner)


def inside_tf1(folder):
    def build(x):
        inner = tf.saved_model.load(str(folder))
        return inner.signatures["serving_default"](x=x)["y"], v1.tables_initializer()

    return export_tf1(folder.with_suffix(".tf1"), build)


def assert_served_alike(folder, calls=1):
    """Through both doors, with each call given the params of the one before."""
    model = tf.saved_model.load(str(folder))
    serve = model.signatures["serving_default"]
    ours = [tf2jax.load(folder), tf2jax.convert_from_restored(serve)]
    want = [serve(x=IDS)["y"].numpy() for _ in range(calls)]
    for fn, params in ours:
        fn = pickle.loads(pickle.dumps(fn))
        for y in want:
            got, params = fn(params, x=IDS)
            np.testing.assert_allclose(got["y"], y, rtol=1e-6)
    return np.squeeze(want).tolist()


def vocabulary(folder):
    (path := folder / "words.txt").write_text("13\n12\n")

    def build(x):
        rows = tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1)
        found = tf.lookup.StaticHashTable(rows, -1).lookup(tf.as_string(x))
        return tf.cast(found, tf.float32) + prices().lookup(x), v1.tables_initializer()

    return export_tf1(folder / "model", build)


@pytest.mark.parametrize("passages", [[], [through_tf2], [through_tf2, inside_tf1]])
def test_a_vocabulary_survives_any_passage_between_tf1_and_tf2(passages, tmp_path):
    folder = functools.reduce(lambda at, passage: passage(at), passages, vocabulary(tmp_path))
    assert assert_served_alike(folder) == [9, 1.5, -1]


def test_a_table_that_a_function_makes_is_a_constant_of_each_stage(tmp_path):
    table, scale = prices(), tf.Variable(2.0)

    def serve(x):
        early = table.lookup(tf.strings.to_number(tf.as_string(x), tf.int64))
        return table.lookup(x + tf.cast(scale, tf.int64) - 2) * early

    fn, params = tf2jax.load(inside_tf1(export_tf2(tmp_path / "m", serve, t=table, s=scale)))
    assert jax.jit(fn.core)(params, fn.preprocess(IDS))[0]["y"].tolist() == [64, 6.25, 1]


def test_tables_are_one_by_container_and_name(tmp_path):
    def table(**names):
        return raw.HashTableV2(key_dtype=tf.int64, value_dtype=tf.float32, **names)

    def build(x):
        places = [{"shared_name": "t"}, {"shared_name": "t", "container": "other"}, {"name": "t"}]
        handles = [table(**place) for place in places]
        fills = [
            raw.LookupTableImportV2(table_handle=handle, keys=IDS[i : i + 1], values=[i + 1.0])
            for i, handle in enumerate(handles)
        ]
        again = function(lambda: table(shared_name="t", container="localhost"))()
        return tf.stack([search(handle, x) for handle in [*handles, again]]), tf.group(fills)

    folder = export_tf1(tmp_path / "model", build)
    with v1.Session(graph=tf.Graph()) as session:
        meta = v1.saved_model.load(session, ["serve"], str(folder))
        want = session.run(meta.signature_def["serving_default"].outputs["y"].name, {"x:0": IDS})
    fn, params = tf2jax.load(folder)
    np.testing.assert_array_equal(fn.apply(params, IDS)["y"], want)


def test_the_oldest_table_op_in_a_live_signature(tmp_path):
    def build(x):
        table = raw.HashTable(key_dtype=tf.int64, value_dtype=tf.float32, shared_name="old")
        fill = raw.InitializeTable(table_handle=table, keys=IDS[:1], values=[4.0])
        return raw.LookupTableFind(table_handle=table, keys=x, default_value=-1.0), fill

    assert assert_served_alike(export_tf1(tmp_path / "model", build)) == [4, -1, -1]


def count(table, x):
    with tf.control_dependencies([table.insert(x, table.lookup(x) + 2)]):
        return table.lookup(x)


def count_by_import(table, x):
    values = table.lookup(x) + 2
    done = raw.LookupTableImportV2(table_handle=table.resource_handle, keys=x, values=values)
    with tf.control_dependencies([done]):
        return table.lookup(x)


@pytest.mark.parametrize("change", [count, count_by_import])
def test_what_a_call_writes_into_a_table_reaches_the_next(change, tmp_path):
    def in_a_function(x):
        table = stock()
        return function(lambda: change(table, x))(), None

    table = stock()
    folders = [
        export_tf2(tmp_path / "new", functools.partial(change, table), table=table),
        export_tf1(tmp_path / "old", in_a_function),
        through_tf2(export_tf1(tmp_path / "plain", lambda x: (change(stock(), x), None))),
    ]
    for folder in folders:
        assert assert_served_alike(folder, calls=2) == [[1] * 3, [3] * 3]


def test_a_table_that_is_only_restored_is_no_param(tmp_path):
    (table := stock()).insert(IDS[:1], [5.0])
    folder = through_tf2(export_tf2(tmp_path / "model", table.lookup, table=table))
    assert assert_served_alike(folder) == [5, -1, -1]
    assert tf2jax.load(folder)[1] == {}


def test_a_table_from_before_objects_had_savers(tmp_path):
    (table := stock()).insert(IDS[:1], [5.0])
    path = export_tf2(tmp_path, table.lookup, table=table) / "saved_model.pb"
    model = protos.SavedModel.FromString(path.read_bytes())
    for node in (graph := model.meta_graphs[0].object_graph_def).nodes:
        for pair in node.saveable_objects.values():
            restore = graph.nodes[pair.restore_function].bare_concrete_function
            del graph.concrete_functions[restore.concrete_function_name]
        node.ClearField("saveable_objects")
    path.write_bytes(model.SerializeToString())
    fn, params = tf2jax.load(tmp_path)
    assert fn.apply({}, IDS)["y"].tolist() == [5, -1, -1] and params == {}


class Shelf(Resource):
    """A table that keeps a tenth of each value."""

    def _create_resource(self):
        return raw.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.float32)

    def packed(self):
        handle = self.resource_handle
        keys, values = raw.LookupTableExportV2(
            table_handle=handle, Tkeys=tf.int64, Tvalues=tf.float32
        )
        return {"z": keys, "a": values / 10}

    def unpack(self, keys, values):
        handle = self.resource_handle
        return raw.LookupTableImportV2(table_handle=handle, keys=keys, values=values * 10)


class ShelfOfTensors(Shelf):
    def _serialize_to_tensors(self):
        return self.packed()

    def _restore_from_tensors(self, tensors):
        return self.unpack(tensors["z"], tensors["a"])


class ShelfOfSaveables(Shelf):
    def _gather_saveables_for_checkpoint(self):
        def saveable(name):
            specs = [SaveSpec(x, "", name + f"-{part}") for part, x in self.packed().items()]
            made = SaveableObject(None, specs, name)
            made.restore = lambda tensors, restored_shapes: self.unpack(*tensors)
            return made

        return {"shelf": saveable}


@pytest.mark.parametrize("kind", [ShelfOfTensors, ShelfOfSaveables])
def test_an_object_that_restores_itself(kind, tmp_path):
    (shelf := kind()).unpack(IDS[:1], np.float32([4]))
    folder = export_tf2(tmp_path / "m", lambda x: search(shelf.resource_handle, x), shelf=shelf)
    assert assert_served_alike(folder) == [40, -1, -1]
    assert assert_served_alike(through_tf2(folder)) == [40, -1, -1]


class OnLoading(Resource):
    def __init__(self, action):
        super().__init__()
        self._action = action

    def _create_resource(self):
        return tf.constant(0.0)

    def _initialize(self):
        self._action()


def test_resources_are_initialised_in_turn_and_only_as_far_as_needed(tmp_path):
    gain, other, table = tf.Variable(4.0, name="gain"), tf.Variable(1.0, name="other"), stock()

    def first():
        table.insert(IDS[:1], [gain.assign_add(other)])
        tf.io.read_file("never read").shape.assert_has_rank(0)

    held = {
        "a": OnLoading(first),
        "b": OnLoading(
            lambda: tf.cond(gain > 0, lambda: gain.assign(gain * other * 3), gain.value)
        ),
        "held": [gain, other, table],
    }
    folder = export_tf2(tmp_path / "m", lambda x: table.lookup(x) * gain * other, **held)
    assert assert_served_alike(folder) == [75, -15, -15]

    placed = jax.sharding.SingleDeviceSharding(jax.devices()[0])
    _, params = tf2jax.load(folder, sharding=placed)
    assert params == {"gain": 15, "other": 1}
    with pytest.raises(errors.InputError, match=r"\['gain'\] have changed"):
        tf2jax.save(tmp_path / "tuned", {key: x + 1 for key, x in params.items()}, like=folder)


def test_an_init_op_that_writes_through_functions_and_tables(tmp_path):
    def build(x):
        gain, table = tf.Variable(4.0), prices()
        with tf.control_dependencies([v1.tables_initializer()]):
            init = function(lambda: gain.assign(gain * table.lookup(tf.constant(IDS[0]))))()
        return tf.cast(x, tf.float32) * gain, tf.group(init)

    assert assert_served_alike(export_tf1(tmp_path / "model", build))[0] == 12 * 32


@pytest.mark.parametrize(("has_init_op", "want"), [(True, 7), (False, 1)])
def test_a_local_variable_that_the_saver_holds(has_init_op, want, tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.int64, [None])
        total = v1.Variable(1.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": total + 0})
        session.run(total.assign(7.0))
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            main_op=tf.no_op() if has_init_op else None,
            saver=v1.train.Saver([total]),
        )
        builder.save()
    assert assert_served_alike(tmp_path / "model") == want


def drawing(folder, *draws):
    def build(x):
        variables = [tf.Variable(draw()) for draw in draws]
        y = tf.stack([tf.cast(variable, tf.float32) for variable in variables])
        return y, v1.global_variables_initializer()

    return export_tf1(folder, build)


def test_an_init_op_that_draws_random_values(tmp_path):
    draws = [tf.random.uniform, tf.random.normal, tf.random.truncated_normal]
    draws.append(functools.partial(tf.random.uniform, maxval=1000, dtype=tf.int32))
    assert_served_alike(
        drawing(tmp_path / "a", *(functools.partial(f, [9], seed=3) for f in draws))
    )
    with pytest.warns(UserWarning, match="has no seed"):
        tf2jax.load(drawing(tmp_path / "b", lambda: tf.random.normal([9])))
    with pytest.raises(errors.UnsupportedError, match=r"seeded values at .*RandomGamma"):
        tf2jax.load(drawing(tmp_path / "c", lambda: tf.random.gamma([9], 2.0, seed=3)))


def test_the_reference_variables_of_a_live_signature(tmp_path):
    def build(x):
        calls = v1.Variable(1.0, name="calls", use_resource=False)
        return tf.cast(x, tf.float32) * v1.assign_add(calls, 1.0), None

    folder = export_tf1(tmp_path / "model", build)
    assert assert_served_alike(folder, calls=2) == [[24, 22, 26], [36, 33, 39]]


def test_the_cross_check_follows_tables_and_variables_that_are_found_by_name(tmp_path):
    def build(x):
        gain = v1.Variable(3.0, name="gain", use_resource=False)
        return prices().lookup(x) * gain, v1.tables_initializer()

    folder = export_tf1(tmp_path / "live", build)
    test_util.assert_equivalent(tf.saved_model.load(str(folder)), {"x": IDS})
    test_util.assert_equivalent(through_tf2(vocabulary(tmp_path)), {"x": IDS})


def test_a_function_that_fills_its_own_table():
    fn = tf2jax.convert_functional(function(lambda x: prices().lookup(x)), IDS)
    assert fn(IDS).tolist() == [8, 2.5, -1]
    assert jax.jit(fn.core)({}, fn.preprocess(IDS))[0].tolist() == [8, 2.5, -1]
    with pytest.raises(errors.UnsupportedError, match="depends on the function's inputs"):
        tf2jax.convert(function(lambda x: prices(x[:2]).lookup(x)), IDS)


def test_a_static_table_that_nothing_filled(tmp_path):
    folder = export_tf1(tmp_path / "model", lambda x: (prices().lookup(x), tf.no_op()))
    model = tf.saved_model.load(str(folder))
    with pytest.raises(tf.errors.FailedPreconditionError):
        model.signatures["serving_default"](x=IDS)
    handle = raw.AnonymousHashTable(key_dtype=tf.int64, value_dtype=tf.float32)
    for door in (
        lambda: tf2jax.load(folder),
        lambda: tf2jax.load(through_tf2(folder)),
        lambda: tf2jax.convert_from_restored(model.signatures["serving_default"]),
        lambda: tf2jax.convert(function(lambda x: search(handle, x)), IDS),
    ):
        with pytest.raises(errors.UnsupportedError, match="Nothing in the model fills the table"):
            door()

    def anonymous(x):
        return search(raw.AnonymousHashTable(key_dtype=tf.int64, value_dtype=tf.float32), x)

    with pytest.raises(errors.InvalidArgumentError, match="Nothing has filled"):
        tf2jax.convert_functional(function(anonymous), IDS)(IDS)


def test_a_dense_table(tmp_path):
    def build(x):
        table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, 0, 1, 8)
        return count(table, x), table.insert(IDS[:1], [5.0])

    folder = export_tf1(tmp_path / "model", build)
    assert assert_served_alike(folder, calls=2) == [[7, 1, 1], [9, 3, 3]]
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, 0, 1, 8)
    with pytest.raises(errors.UnsupportedError, match="as its buckets"):
        tf2jax.convert_functional(function(table.export))()
