"""Each target reads one mutant of a file of ours, and asserts that no wrong value comes of it.

A target takes a random generator and an empty folder. It returns, or raises one of our errors.
"""

import copy
import functools
import json
import random
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path

import jax
import numpy as np

import tf2jax
from tests.built import Model
from tests.formats.keras_configs import edit_config
from tests.formats.support import assert_same, read_all, read_table, write_table
from tests.fuzzing.mutations import mutate, mutate_field, mutate_json
from tests.stablehlo.support import load_module
from tests.stored import CLASSIFIER, DATA, RECURRENT, SESSION
from tests.trees.stored import MODEL as FORESTS
from tf2jax import trees
from tf2jax._api import structure
from tf2jax._check import recordings
from tf2jax._formats import dtypes, protos
from tf2jax._formats.tensors import decode_tensor
from tf2jax._stablehlo.parsing.artifact import parse
from tf2jax._trees.sources.ydf_files import prefixes_in
from tf2jax._trees.sources.ydf_messages import message_class
from tf2jax.errors import Tf2JaxError
from tf2jax.test_util import compare

_CHECKPOINTS = [SESSION / "v1/model", SESSION / "v2/model", CLASSIFIER / "variables/variables"]
_RECORDING = DATA / "recurrent.recording"
# The folder, its file of graphs, that file's message, and the arguments of `load`.
_MODELS = [
    (CLASSIFIER, "saved_model.pb", protos.SavedModel, {}),
    (CLASSIFIER, "saved_model.pb", protos.SavedModel, {"function": "__call__"}),
    (CLASSIFIER, "saved_model.pb", protos.SavedModel, {"function": "nested"}),
    (RECURRENT, "saved_model.pb", protos.SavedModel, {"function": "__call__"}),
    (DATA / "tagger", "saved_model.pb", protos.SavedModel, {}),
    (SESSION / "saved_model", "saved_model.pb", protos.SavedModel, {}),
    (SESSION / "v2", "model.meta", protos.MetaGraphDef, {"outputs": "logits"}),
    (SESSION, "frozen.pb", protos.GraphDef, {}),
    (SESSION, "frozen.pb", protos.GraphDef, {"lift_constants": True}),
    (SESSION, "frozen.pbtxt", None, {}),
]


def _damage(path, rng, cls=None):
    """Mostly changes fields if it is given the file's message, as changed bytes seldom parse."""
    data = path.read_bytes()
    if cls is None or rng.random() < 0.2:
        path.write_bytes(mutate(data, rng))
        return
    message = cls.FromString(data)
    for _ in range(rng.choice([1, 1, 3, 8])):
        mutate_field(message, rng)
    path.write_bytes(message.SerializeToString(deterministic=True))


def _copy_checkpoint(rng, folder):
    prefix = rng.choice(_CHECKPOINTS)
    paths = sorted(prefix.parent.glob(f"{prefix.name}*"))
    copies = [Path(shutil.copy(path, folder)) for path in paths if path.suffix != ".meta"]
    return prefix, copies


def checkpoint(rng, folder):
    prefix, copies = _copy_checkpoint(rng, folder)
    _damage(rng.choice(copies), rng)
    got, want = read_all(folder / prefix.name), read_all(prefix)
    assert got.keys() == want.keys()
    for name in want:
        assert_same(got[name], want[name])


def checkpoint_with_valid_checksums(rng, folder):
    prefix, (*shards, table) = _copy_checkpoint(rng, folder)
    records = read_table(table)
    key = rng.choice(sorted(records))
    entry = protos.BundleEntryProto if key else protos.BundleHeaderProto
    message = (entry if shards else protos.SavedTensorSlices).FromString(records[key])
    if in_fields := rng.random() < 0.6:
        records[key] = mutate_field(message, rng).SerializeToString()

    def edit(block):
        return block if in_fields or rng.random() < 0.8 else mutate(block, rng)

    write_table(table, records, rng.random() < 0.3, edit)
    got, want = read_all(folder / prefix.name), read_all(prefix)
    for name in got.keys() & want.keys() if shards else ():
        # The entry may now tell of another shape or dtype, but the data have their own checksum.
        if got[name].dtype == want[name].dtype:
            assert got[name].ravel().tolist() == want[name].ravel().tolist()


def tensor(rng, folder):
    enum = rng.choice([1, 2, 3, 6, 7, 8, 9, 10, 14, 19, 22, 25, 29])
    proto = protos.TensorProto(dtype=enum, tensor_shape={"dim": [{"size": 2}, {"size": 3}]})
    if rng.random() < 0.5:
        is_text = enum == 7
        size = 6 * dtypes.from_enum(enum).itemsize
        proto.tensor_content = b"\1" * 6 + b"abcdef" if is_text else rng.randbytes(size)
    for field in ("float", "double", "int", "scomplex", "int64", "half", "uint32"):
        getattr(proto, f"{field}_val").extend(range(rng.randrange(8)))
    proto.string_val.extend([b"text"] * rng.randrange(8))
    (path := folder / "tensor").write_bytes(proto.SerializeToString())
    _damage(path, rng, protos.TensorProto)
    proto = protos.parse(protos.TensorProto, path.read_bytes(), "It")
    got = decode_tensor(proto)
    assert got.shape == tuple(dim.size for dim in proto.tensor_shape.dim)
    assert got.dtype == dtypes.from_enum(proto.dtype)
    if proto.tensor_content and got.size and got.dtype != object:
        assert got.tobytes() == proto.tensor_content


def _example(spec):
    if not isinstance(spec, structure.TensorSpec):
        return spec
    shape = [2 if size is None else size for size in spec.shape or ()]
    return np.full(shape, b"a" if spec.dtype == object else 1, spec.dtype)


@functools.cache
def _inputs(choice):
    source, name, _, options = _MODELS[choice]
    fn, _ = tf2jax.load(source / name, **options)
    return structure.map_leaves(_example, fn.structured_inputs[1])


def graph(rng, folder):
    source, name, cls, options = _MODELS[choice := rng.randrange(len(_MODELS))]
    inputs = _inputs(choice)
    if name.startswith("frozen"):
        shutil.copy(source / name, folder)
    else:
        shutil.copytree(source, folder, dirs_exist_ok=True)
    _damage(folder / name, rng, cls)
    fn, params = tf2jax.load(folder / name, **options)

    def call(params, key):
        traced = {k: v if _is_literal(v) else jax.device_put(v) for k, v in inputs.items()}
        fn(params, **traced, rng=key)

    arrays = {key: value for key, value in params.items() if isinstance(value, jax.Array)}
    jax.eval_shape(lambda arrays, key: call(params | arrays, key), arrays, jax.random.key(0))


def _tf1_loop_with_a_branch(nodes, x):
    floats = nodes.floats
    start, limit = (
        floats("Enter", value, frame_name=b"loop", is_constant=value != x)
        for value in (x, nodes.const(9))
    )
    merged = floats("Merge", start, "next", N=2)
    switch = floats("Switch", merged, nodes.add("LoopCond", floats("Less", merged, limit)))
    inside = floats("Identity", f"{switch}:1")
    branch = floats("Switch", inside, floats("Greater", inside, floats("Sin", inside)))
    sides = floats("Neg", branch), floats("AddV2", f"{branch}:1", f"{branch}:1")
    floats("NextIteration", floats("Merge", *sides, N=2), name="next")
    return floats("Exit", switch)


def tf1_control_flow(rng, folder):
    path = Model().frozen(folder, _tf1_loop_with_a_branch)
    proto = protos.GraphDef.FromString(path.read_bytes())
    for node in rng.sample(list(proto.node[1:]), rng.choice([1, 1, 2, 3])):
        other = rng.choice(proto.node)
        if rng.random() < 0.3:
            node.input.append(f"^{other.name}")
        elif node.input and rng.random() < 0.8:
            node.input[rng.randrange(len(node.input))] = f"{other.name}:{rng.random() < 0.2:d}"
        else:
            node.op = other.op
            node.ClearField("attr")
            node.MergeFrom(protos.NodeDef(attr=other.attr))
    path.write_bytes(proto.SerializeToString())
    fn, params = tf2jax.load(path, inputs="x", outputs="y")
    jax.eval_shape(fn, params, np.float32(1))


def _is_literal(value):
    return isinstance(value, bool) or getattr(value, "dtype", None) == dtypes.STRING


def _damage_node(path, rng):
    data, spans = path.read_bytes(), [(0, 8)]
    while (start := spans[-1][1]) < len(data):
        spans.append((start, start + 4 + int.from_bytes(data[start : start + 4], "little")))
    start, stop = rng.choice(spans[1:])
    node = mutate_field(message_class("Node").FromString(data[start + 4 : stop]), rng)
    blob = node.SerializeToString()
    path.write_bytes(data[:start] + len(blob).to_bytes(4, "little") + blob + data[stop:])


def _trace_forest(path):
    fn, params = trees.from_model(path, "traversal")
    jax.eval_shape(
        fn, params, np.zeros((2, min(fn._predictor.forest.reading.features, 1000)), np.float32)
    )


def ydf_forest(rng, folder):
    prefix = rng.choice(prefixes_in(FORESTS / "assets"))
    paths = sorted(path for path in FORESTS.glob(f"assets/{prefix}*") if path.stat().st_size)
    path = rng.choice([Path(shutil.copy(path, folder)) for path in paths])
    kinds = {"header.pb": "Model", "data_spec.pb": "DataSpec"}
    kind = kinds.get(path.name.removeprefix(prefix))
    kind = kind or ("BoostedTrees" if "boosted" in path.name else "RandomForest")
    if "nodes" not in path.name:
        _damage(path, rng, message_class(kind))
    elif path.read_bytes()[4] or rng.random() < 0.3:
        _damage(path, rng)
    else:
        _damage_node(path, rng)
    _trace_forest(folder)


@functools.cache
def _boosted_files():
    import lightgbm
    import xgboost

    x = np.random.default_rng(0).normal(size=(200, 3))
    y, options = x[:, 0] > x[:, 1], {"n_estimators": 2, "max_depth": 2, "n_jobs": 1}
    booster = xgboost.XGBClassifier(**options).fit(x, y).get_booster()
    text = lightgbm.LGBMClassifier(**options, verbose=-1).fit(x, y).booster_.model_to_string()
    return [bytes(booster.save_raw("json")), bytes(booster.save_raw("ubj")), text.encode()]


def boosted_forest(rng, folder):
    choice = rng.randrange(3)
    data = _boosted_files()[choice]
    if choice == 0 and rng.random() < 0.6:
        data = json.dumps(mutate_json(json.loads(data), rng)).encode()
    else:
        data = mutate(data, rng)
    (folder / "model").write_bytes(data)
    _trace_forest(folder / "model")


def _recorded_arrays(path):
    with recordings.reading(path) as recording:
        reference = recording.reference(with_gradients=True)
        answers = [recording.answer(place, None, []) for place in _index()["nodes"]]
    values = [value for answer in answers if answer for value in answer.values]
    return [*reference.inputs.values(), *reference.results.values(), *values]


@functools.cache
def _index():
    with zipfile.ZipFile(_RECORDING) as archive:
        return json.loads(archive.read("recording.json"))


def recording(rng, folder):
    _damage(path := Path(shutil.copy(_RECORDING, folder)), rng)
    for got, want in zip(_recorded_arrays(path), _recorded_arrays(_RECORDING), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def recording_with_valid_checksums(rng, folder):
    with zipfile.ZipFile(_RECORDING) as old, zipfile.ZipFile(folder / "r", "w") as new:
        new.writestr("recording.json", json.dumps(mutate_json(copy.deepcopy(_index()), rng)))
        for name in old.namelist()[:-1]:
            new.writestr(name, old.read(name))
    _recorded_arrays(folder / "r")
    if rng.random() < 0.3:
        str(compare(RECURRENT, against=folder / "r", grad=True, jit=False))


@functools.cache
def _modules():
    paths = sorted(DATA.parent.glob("stablehlo/data/jax-0.[46].*.npz"))
    stored = [array.tobytes() for path in paths for array in dict(np.load(path)).values()]
    return [data for data in stored if data.startswith(b"ML\xefR")]


def stablehlo(rng, folder):
    module = parse(data := mutate(rng.choice(_modules()), rng))
    if rng.random() < 0.2:
        specs = [
            jax.ShapeDtypeStruct([size or 2 for size in type_.shape or ()], type_.dtype)
            for type_ in module.arg_types
        ]
        results = [type_.dtype for type_ in module.result_types]
        jax.eval_shape(load_module(data, [spec.dtype for spec in specs], results), *specs)


def _trace_translated(path, x):
    fn, params = tf2jax.load(path)
    jax.eval_shape(fn, params, x)


def tflite(rng, folder):
    _damage(path := Path(shutil.copy(DATA / "small_int8.tflite", folder)), rng)
    _trace_translated(path, np.ones((2, 12, 12, 8), np.float32))


def tfjs(rng, folder):
    path = shutil.copytree(DATA / "web_model", folder / "m") / "model.json"
    path.write_text(json.dumps(mutate_json(json.loads(path.read_text()), rng)))
    _trace_translated(path, np.ones((1, 2), np.float32))


@functools.cache
def _keras_files():
    import keras
    import tf_keras

    files = []
    for library, name in ((keras, "m.keras"), (tf_keras, "m.h5")):
        layers = library.layers
        stack = [library.Input([2]), layers.Dense(3, "relu"), layers.BatchNormalization()]
        with tempfile.TemporaryDirectory() as folder:
            library.Sequential(stack).save(path := Path(folder, name))
            files.append((name, path.read_bytes()))
    return files


def keras_file(rng, folder):
    name, data = rng.choice(_keras_files())
    (path := folder / name).write_bytes(data)
    if rng.random() < 0.4:
        _damage(path, rng)
    else:
        edit_config(path, lambda config: mutate_json(config, rng))
    _trace_translated(path, np.ones((1, 2), np.float32))


TARGETS = {
    target.__name__: target
    for target in (
        *(checkpoint, checkpoint_with_valid_checksums, tensor, graph, tf1_control_flow),
        *(ydf_forest, boosted_forest, recording, recording_with_valid_checksums, stablehlo),
        *(tflite, tfjs, keras_file),
    )
}


def is_refused(target, seed):
    """Runs the mutant of a seed. Any exception but ours is a failure, and is let through."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            TARGETS[target](random.Random(seed), Path(folder))
        except Tf2JaxError:
            return True
    return False
