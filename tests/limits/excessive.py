"""Models that ask for too much. As a program, it loads each under caps on memory and time."""

import json
import resource
import tempfile
import zlib
from pathlib import Path

import numpy as np

import tf2jax
from tests.built import FLOAT, Model, chain, nested
from tests.formats.support import read_table, write_bundle, write_table
from tests.stablehlo.support import graph_of
from tests.trees.stored import MODEL as FORESTS
from tf2jax import trees
from tf2jax._formats import protos
from tf2jax._trees.sources.ydf_files import prefixes_in
from tf2jax._trees.sources.ydf_messages import message_class

INT, TEXT, BOOL = np.dtype(np.int32), np.dtype(object), np.dtype(bool)
# For each case, the option that must refuse it, and a function of an empty folder.
CASES = {}


def refused_by(option):
    def register(case):
        CASES[case.__name__] = option, case

    return register


def call(path):
    fn, params = tf2jax.load(path)
    fn(params, np.float32(1))


def twice(nodes, x, inner):
    return nodes.call(inner, nodes.call(inner, x))


@refused_by("max_nesting")
def deep_calls(folder):
    model = Model()
    tf2jax.load(model.tf2(folder, nested(model, 3000, lambda n, x, inner: n.call(inner, x))))


@refused_by("max_nesting")
def deep_calls_decoded_from_the_inside(folder):
    model = Model()
    nested(model, 1500, lambda n, x, inner: n.call(inner, x))

    def body(nodes, x):
        parts = [nodes.call(f"f{level}", x) for level in (1400, 700)]
        return nodes.floats("AddV2", *parts)

    tf2jax.load(model.frozen(folder, body))


@refused_by("max_nesting")
def deep_tf1_loops(folder):
    def body(nodes, x):
        for level in range(5000):
            x = nodes.floats("Enter", x, frame_name=b"%d" % level)
        return x

    tf2jax.load(Model().frozen(folder, body))


@refused_by("max_nesting")
def deep_tf1_branches(folder):
    def body(nodes, x):
        for _ in range(1500):
            x = nodes.floats("Switch", x, nodes.const(True, BOOL))
        return nodes.floats("Neg", x)

    tf2jax.load(Model().frozen(folder, body))


@refused_by("max_nesting")
def deep_objects(folder):
    model = Model()
    for index in range(50_000):
        model.meta.object_graph_def.nodes.add().children.add(node_id=index + 1, local_name="next")
    tf2jax.load(model.tf1(folder, chain(1)))


@refused_by("max_nodes")
def doubling_calls(folder):
    model = Model()
    tf2jax.load(model.tf2(folder, nested(model, 100, twice)))


@refused_by("max_nodes")
def nested_loops(folder):
    model = Model()
    test = model.function("test", lambda n, x: n.floats("Less", x, n.const(0.5)), BOOL)
    tf2jax.load(model.tf2(folder, nested(model, 40, lambda n, x, inner: n.loop(x, test, inner))))


@refused_by("max_nodes")
def many_outputs(folder):
    def body(nodes, x):
        for _ in range(1000):
            x = nodes.floats("Unpack", x, num=2**20)
        return x

    tf2jax.load(Model().frozen(folder, body))


@refused_by("max_nodes")
def doubling_stablehlo_calls(folder):
    types = "(tensor<f32>) -> tensor<f32>"
    text = "func.func @f0(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    for level, name in enumerate([*(f"f{level}" for level in range(1, 50)), "main"]):
        text += f"""
            func.func @{name}(%x: tensor<f32>) -> tensor<f32> {{
              %y = call @f{level}(%x) : {types}
              %z = call @f{level}(%y) : {types}
              return %z : tensor<f32>
            }}"""
    (folder / "graph.pb").write_bytes(graph_of(text, [FLOAT], [FLOAT]).SerializeToString())
    tf2jax.load(folder / "graph.pb")


def added(make):
    return lambda nodes, x: nodes.floats("AddV2", x, make(nodes))


@refused_by("max_expanded_bytes")
def one_repeated_value(folder):
    tf2jax.load(Model().frozen(folder, added(lambda n: n.repeated((10**6, 10**6), float_val=[1]))))


@refused_by("max_expanded_bytes")
def a_repeated_last_value(folder):
    tf2jax.load(Model().frozen(folder, added(lambda n: n.repeated((2**31,), float_val=[1, 2]))))


@refused_by("max_expanded_bytes")
def many_repeated_constants(folder):
    def total(nodes):
        return nodes.floats("AddN", *(nodes.repeated((2**28,)) for _ in range(100)), N=100)

    tf2jax.load(Model().frozen(folder, added(total)))


def fill(nodes, shape, value=1.0, dtype=FLOAT):
    return nodes.add("Fill", nodes.const(shape, INT), nodes.const(value, dtype), T=dtype)


@refused_by("max_tensor_bytes")
def fill_in_a_call(folder):
    call(Model().frozen(folder, added(lambda n: fill(n, [2**31 - 1] * 3))))


@refused_by("max_tensor_bytes")
def tile_in_a_call(folder):
    def tile(nodes):
        return nodes.floats("Tile", nodes.const([[1, 2]]), nodes.const([10**6, 10**6], INT))

    call(Model().frozen(folder, added(tile)))


@refused_by("max_expanded_bytes")
def range_on_the_host(folder):
    def numbers(nodes):
        return nodes.add("Range", *map(nodes.const, (0, 1e10, 1)), Tidx=FLOAT)

    call(Model().frozen(folder, added(numbers)))


@refused_by("max_expanded_bytes")
def strings_on_the_host(folder):
    def parsed(nodes):
        return nodes.add("StringToNumber", fill(nodes, [10**5, 10**5], b"1", TEXT))

    call(Model().frozen(folder, added(parsed)))


def initialised(model, folder, make):
    """A SavedModel with a variable to which loading assigns what `make(nodes)` computes."""
    variable = model.add("VariableV2", name="v", dtype=FLOAT, shape=())
    model.floats("Assign", variable, make(model), name="init", validate_shape=False)
    local = protos.VariableDef(variable_name="v:0", initializer_name="init")
    model.meta.collection_def["local_variables"].bytes_list.value.append(local.SerializeToString())
    return model.tf1(folder, added(lambda _: variable))


@refused_by("max_expanded_bytes")
def fill_while_loading(folder):
    tf2jax.load(initialised(Model(), folder, lambda n: fill(n, [10**5, 10**5])))


@refused_by("max_expanded_bytes")
def broadcasting_while_loading(folder):
    def outer(nodes):
        return nodes.floats("AddV2", fill(nodes, [10**5, 1]), fill(nodes, [10**5]))

    tf2jax.load(initialised(Model(), folder, outer))


@refused_by("max_expanded_bytes")
def doubling_strings_while_loading(folder):
    def parsed(nodes):
        text = nodes.const(b"1", TEXT)
        for _ in range(50):
            text = nodes.add("StringJoin", text, text, N=2)
        return nodes.add("StringToNumber", text)

    tf2jax.load(initialised(Model(), folder, parsed), max_expanded_bytes=2**24)


@refused_by("max_set_up_steps")
def an_endless_loop_while_loading(folder):
    model = Model()
    test = model.function("test", lambda n, x: n.const(True, BOOL), BOOL)
    body = model.function("body", lambda n, x: x)
    tf2jax.load(
        initialised(model, folder, lambda n: n.loop(n.const(0), test, body)), max_set_up_steps=2000
    )


@refused_by("max_tensor_bytes")
def a_checkpoint_entry(folder):
    (folder / "variables").mkdir()
    write_bundle(folder / "variables/variables", {"v": np.zeros(1, FLOAT)})
    records = read_table(index := folder / "variables/variables.index")
    entry = protos.BundleEntryProto.FromString(records[b"v"])
    entry.shape.dim[0].size, entry.size = 2**40, 2**42
    write_table(index, records | {b"v": entry.SerializeToString()})
    variable = added(lambda n: n.add("VariableV2", name="v", dtype=FLOAT, shape=(2**40,)))
    tf2jax.load(Model().tf1(folder, variable))


def classifying_forest(folder):
    """Copies one, without the prefix of its files, and returns its header."""
    for prefix in prefixes_in(FORESTS / "assets"):
        model = message_class("Model").FromString(
            (FORESTS / f"assets/{prefix}header.pb").read_bytes()
        )
        if model.task == 1:
            for path in FORESTS.glob(f"assets/{prefix}*"):
                (folder / path.name.removeprefix(prefix)).write_bytes(path.read_bytes())
            return model
    raise AssertionError


@refused_by("max_expanded_bytes")
def classes_of_a_forest(folder):
    label, path = classifying_forest(folder).label_column, folder / "data_spec.pb"
    spec = message_class("DataSpec").FromString(path.read_bytes())
    spec.columns[label].categorical.size = 2**31 - 1
    path.write_bytes(spec.SerializeToString())
    trees.from_model(folder)


@refused_by("max_expanded_bytes")
def compressed_nodes_of_a_forest(folder):
    classifying_forest(folder)
    blobs = b"BS\1\0\1\0\0\0" + zlib.compress(bytes(2**23), 1)
    (folder / "nodes-00000-of-00001").write_bytes(blobs)
    with tf2jax.override_config("max_expanded_bytes", 2**20):
        trees.from_model(folder)


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    messages = {}
    for name, (_, case) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                case(Path(folder))
            except Exception as error:
                messages[name] = f"{type(error).__name__}: {error}"
    print(json.dumps(messages))


if __name__ == "__main__":
    main()
