"""Graphs and SavedModels of any size and depth, built from protos without TensorFlow."""

import itertools

import numpy as np

from tf2jax._formats import dtypes, protos

FLOAT = np.dtype(np.float32)
_OUTPUTS = {"AddN": "sum", "AddV2": "z", "Greater": "z", "Less": "z", "Neg": "y", "Sin": "y"}


def _set(attr, value):
    match value:
        case bool():
            attr.b = value
        case int():
            attr.i = value
        case str():
            attr.func.name = value
        case bytes():
            attr.s = value
        case np.dtype():
            attr.type = dtypes.to_enum(value)
        case list():
            attr.list.type.extend(map(dtypes.to_enum, value))
        case tuple():
            attr.shape.CopyFrom(shape_proto(value))
        case _:
            attr.tensor.CopyFrom(value)


def shape_proto(shape):
    return protos.TensorShapeProto(dim=[{"size": size} for size in shape])


class Nodes:
    """Adds nodes to a GraphDef or to a FunctionDef, and returns the names of their results."""

    def __init__(self, listed, in_function=False):
        self._listed, self._in_function, self._numbers = listed, in_function, itertools.count()

    def add(self, op, *inputs, name=None, **attrs):
        node = self._listed.add(name=name or f"n{next(self._numbers)}", op=op, input=inputs)
        for key, value in attrs.items():
            _set(node.attr[key], value)
        return f"{node.name}:{_OUTPUTS.get(op, 'output')}:0" if self._in_function else node.name

    def floats(self, op, *inputs, **attrs):
        return self.add(op, *inputs, T=FLOAT, **attrs)

    def const(self, value, dtype=FLOAT):
        value = np.asarray(value, dtype)
        if value.dtype == object:
            return self.repeated(value.shape, value.dtype, string_val=value.flat)
        return self.repeated(value.shape, value.dtype, tensor_content=value.tobytes())

    def repeated(self, shape, dtype=FLOAT, **fields):
        """A constant that repeats the last of its listed values."""
        tensor = protos.TensorProto(
            dtype=dtypes.to_enum(dtype), tensor_shape=shape_proto(shape), **fields
        )
        return self.add("Const", value=tensor, dtype=dtype)

    def call(self, function, x):
        return self.add("PartitionedCall", x, f=function, Tin=[FLOAT], Tout=[FLOAT])

    def branch(self, test, x, then, otherwise):
        types = {"Tcond": np.dtype(bool), "Tin": [FLOAT], "Tout": [FLOAT]}
        return self.add("StatelessIf", test, x, then_branch=then, else_branch=otherwise, **types)

    def loop(self, x, cond, body):
        return self.add("StatelessWhile", x, cond=cond, body=body, T=[FLOAT])


class Model(Nodes):
    """A model from the float32 tensor "x" to "y". A body is `(nodes, x) -> y`."""

    def __init__(self, shape=()):
        self.saved = protos.SavedModel(saved_model_schema_version=1)
        self.meta = self.saved.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        self.graph, self._shape = self.meta.graph_def, shape
        self.graph.versions.producer = 1000
        super().__init__(self.graph.node)
        self.add("Placeholder", name="x", dtype=FLOAT, shape=shape)

    def function(self, name, body, result=FLOAT):
        function = self.graph.library.function.add(signature={"name": name})
        function.signature.input_arg.add(name="x", type=dtypes.to_enum(FLOAT))
        function.signature.output_arg.add(name="y", type=dtypes.to_enum(np.dtype(result)))
        function.ret["y"] = body(Nodes(function.node_def, in_function=True), "x")
        return name

    def frozen(self, folder, body):
        """Writes a GraphDef, and returns its path."""
        self.floats("Identity", body(self, "x"), name="y")
        (path := folder / "graph.pb").write_bytes(self.graph.SerializeToString())
        return path

    def tf1(self, folder, body):
        """Writes a SavedModel whose signature names tensors of its graph."""
        self.floats("Identity", body(self, "x"), name="y")
        signature = self.meta.signature_def["serving_default"]
        for infos, key in ((signature.inputs, "x"), (signature.outputs, "y")):
            infos[key].name, infos[key].dtype = f"{key}:0", dtypes.to_enum(FLOAT)
        (folder / "saved_model.pb").write_bytes(self.saved.SerializeToString())
        return folder

    def tf2(self, folder, body):
        """Writes a SavedModel whose signature is a function in its object graph."""
        name, objects = self.function("serve", body), self.meta.object_graph_def
        objects.nodes.add().children.add(node_id=1, local_name="signatures")
        objects.nodes.add().children.add(node_id=2, local_name="serving_default")
        saved = objects.nodes.add().bare_concrete_function
        saved.concrete_function_name = name
        saved.argument_keywords.append("x")
        concrete = objects.concrete_functions[name]
        arguments = concrete.canonicalized_input_signature.tuple_value.values
        arguments.add().tuple_value.SetInParent()
        taken = arguments.add().dict_value.fields["x"].tensor_spec_value
        given = concrete.output_signature.dict_value.fields["y"].tensor_spec_value
        taken.dtype = given.dtype = dtypes.to_enum(FLOAT)
        taken.shape.CopyFrom(shape_proto(self._shape))
        given.shape.unknown_rank = True
        return self.tf1(folder, lambda nodes, x: nodes.call(name, x))


def chain(length):
    def body(nodes, x):
        for _ in range(length):
            x = nodes.floats("Sin", x)
        return x

    return body


def nested(model, depth, wrap, innermost=None):
    """A body that runs `depth` functions inside each other. `wrap(nodes, x, inner)` makes one."""
    name = model.function("f0", innermost or chain(1))
    for level in range(1, depth):
        name = model.function(f"f{level}", lambda nodes, x, inner=name: wrap(nodes, x, inner))
    return lambda nodes, x: wrap(nodes, x, name)
