"""A new SavedModel: objects for TensorFlow's Python loader, and a graph for TensorFlow Serving."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.checkpoint.writer import BundleWriter
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Variable
from tf2jax._save.functions.bodies import Body, FunctionBody, Value, encoded_shape, encoded_tensor
from tf2jax._save.functions.graphs import Functions
from tf2jax._save.gathering import Values
from tf2jax._save.serving import PREDICT
from tf2jax._sources.saved_model.meta_graph import INIT_OP_SIGNATURE

_SIGNATURE = "serving_default"
# Those of TensorFlow 2.18.
_GRAPH_VERSIONS = {"producer": 1994, "min_consumer": 12}


def _checkpoint_key(name: str) -> str:
    return f"weights/{name.replace('.', '..').replace('/', '.S')}/.ATTRIBUTES/VARIABLE_VALUE"


def _described(value: Value) -> dict[str, Any]:
    return {"dtype": dtypes.to_enum(value.dtype), "shape": encoded_shape(value.shape)}


def _structure(nest: Any, name: str = "") -> dict[str, Any]:
    """A StructuredValue."""
    if isinstance(nest, Value):
        return {"tensor_spec_value": {"name": name, **_described(nest)}}
    if isinstance(nest, Mapping):
        fields = {key: protos.StructuredValue(**_structure(x, key)) for key, x in nest.items()}
        return {"dict_value": {"fields": fields}}
    if nest is None:
        return {"none_value": {}}
    return {f"{type(nest).__name__}_value": {"values": list(map(_structure, nest))}}


class _Objects:
    def __init__(self, proto: Message) -> None:
        self._proto = proto
        self.container(None, "", "_generic_user_object")

    def add(self, parent: int | None, name: str, **kind: Any) -> int:
        self._proto.nodes.add(**kind)
        if parent is not None:
            self.link(parent, name, len(self._proto.nodes) - 1)
        return len(self._proto.nodes) - 1

    def link(self, parent: int, name: str, child: int) -> None:
        self._proto.nodes[parent].children.add(node_id=child, local_name=name)

    def container(self, parent: int | None, name: str, identifier: str) -> int:
        version = {"producer": 1, "min_consumer": 1}
        return self.add(parent, name, user_object={"identifier": identifier, "version": version})

    def describe(
        self, function: FunctionBody, inputs: Any, outputs: Any, bound: Sequence[int]
    ) -> None:
        entry = self._proto.concrete_functions[function.name]
        entry.bound_inputs.extend(bound)
        entry.canonicalized_input_signature.CopyFrom(protos.StructuredValue(**_structure(inputs)))
        entry.output_signature.CopyFrom(protos.StructuredValue(**_structure(outputs)))

    def method(
        self,
        parent: int,
        name: str,
        function: FunctionBody,
        inputs: Mapping[str, Value],
        *rest: Any,
    ) -> None:
        self.describe(function, ((), inputs), *rest)
        saved = {"concrete_function_name": function.name, "argument_keywords": list(inputs)}
        self.add(parent, name, bare_concrete_function=saved)

    def variables(self, variables: Sequence[Variable]) -> list[int]:
        by_name, indices = self.container(0, "weights", "trackable_dict_wrapper"), {}
        for v in variables:
            saved = {
                "name": v.key,
                "trainable": v.trainable,
                **_described(Value("", v.dtype, v.shape)),
            }
            indices[v] = self.add(by_name, v.key, variable=saved)
        trainable = [variable for variable in variables if variable.trainable]
        for name, chosen in (("variables", variables), ("trainable_variables", trainable)):
            listed = self.container(0, name, "trackable_list_wrapper")
            for position, variable in enumerate(chosen):
                self.link(listed, str(position), indices[variable])
        return list(indices.values())


def _handle(graph: Body, variable: Variable) -> Value:
    attrs = {"dtype": variable.dtype, "shape": variable.shape}
    node, (handle,) = graph.node("VarHandleOp", [], attrs, variable.key)
    node.attr["shared_name"].s = node.name.encode()  # TensorFlow's converters expect this.
    return handle


def _add_saver(
    meta: Message, graph: Body, variables: Sequence[Variable], handles: Sequence[Value]
) -> None:
    path = graph.add("Placeholder", name="saver_filename", dtype=dtypes.STRING, shape=())
    keys = [_checkpoint_key(variable.key).encode() for variable in variables]
    where = [path, *(graph.constant(x, dtypes.STRING) for x in (keys, [b""] * len(keys)))]
    restored = graph.node("RestoreV2", where, {"dtypes": [v.dtype for v in variables]})[1]
    pairs = list(zip(handles, restored, strict=True))
    writes = [graph.node("AssignVariableOp", pair, {})[0].name for pair in pairs]
    values = [graph.add("ReadVariableOp", handle, dtype=x.dtype) for handle, x in pairs]
    save, _ = graph.node("SaveV2", [*where, values], {})
    saver = meta.saver_def
    saver.filename_tensor_name, saver.version = path.name, saver.V2
    saver.save_tensor_name = graph.node("Identity", [path], {}, "save", [save.name])[1][0].name
    saver.restore_op_name = graph.node("NoOp", [], {}, "restore", writes)[0].name


def _add_tables(meta: Message, graph: Body, objects: _Objects, functions: Functions) -> None:
    library, calls = meta.graph_def.library, []
    for number, table in enumerate(functions.tables):
        index = objects.add(0, f"table_{number}", resource={})
        create, fill = FunctionBody(library, "create"), FunctionBody(library, "initialize")
        create.finish([functions.tables.handle(create, table)._replace(shape=())])
        functions.tables.fill(fill, table)
        fill.finish([fill.constant(1, np.int32)._replace(shape=())])
        objects.method(index, "_create_resource", create, {}, create.results[0], ())
        objects.method(index, "_initialize", fill, {}, fill.results[0], ())
        calls.append(graph.call(fill, [])[0])
    info = meta.signature_def[INIT_OP_SIGNATURE].outputs[INIT_OP_SIGNATURE]
    info.name = graph.node("NoOp", [], {}, "initialize", calls)[0].name


def complete(
    meta: Message,
    functions: Functions,
    variables: Sequence[Variable],
    names: tuple[Sequence[str], Sequence[str]],
    defaults: Mapping[str, Any],
) -> None:
    """Add all else to a MetaGraph that has the functions. `names` are of inputs and outputs."""
    meta.meta_info_def.tags.append("serve")
    meta.meta_info_def.stripped_default_attrs = True
    meta.graph_def.versions.MergeFrom(type(meta.graph_def.versions)(**_GRAPH_VERSIONS))
    graph, objects = Body(meta.graph_def.node), _Objects(meta.object_graph_def)
    wrapper = functions.signature
    inputs = dict(zip(sorted(names[0]), wrapper.args, strict=False))
    outputs = dict(zip(names[1], wrapper.results, strict=True))
    bound = objects.variables(variables)
    signatures = objects.container(0, "signatures", "signature_map")
    objects.method(signatures, _SIGNATURE, wrapper, inputs, outputs, bound)
    if gradient := functions.gradient:
        tensors = (
            {"name": x, "concrete_function": functions.forward.name} for x in gradient.captures
        )
        captures = [objects.add(None, "", captured_tensor=tensor) for tensor in tensors]
        cotangents = tuple(gradient.function.args[: -len(captures)])
        objects.describe(gradient.function, (cotangents, {}), list(gradient.layout), captures)

    feeds = [
        graph.add(
            "Placeholder", name=f"{_SIGNATURE}_{name}", dtype=x.dtype, shape=x.shape
        )._replace(shape=x.shape)
        for name, x in inputs.items()
    ]
    handles = [_handle(graph, variable) for variable in variables]
    fetches = graph.call(wrapper, [*feeds, *handles])[1]
    signature = meta.signature_def[_SIGNATURE]
    signature.method_name = PREDICT
    for infos, keys, values in (
        (signature.inputs, inputs, feeds),
        (signature.outputs, outputs, fetches),
    ):
        for key, x in zip(keys, values, strict=True):
            infos[key].name, infos[key].dtype = x.name, dtypes.to_enum(x.dtype)
            infos[key].tensor_shape.CopyFrom(encoded_shape(x.shape))
    for key in defaults.keys() & inputs.keys():
        signature.defaults[key].CopyFrom(encoded_tensor(np.asarray(defaults[key])))
    _add_tables(meta, graph, objects, functions)
    if variables:
        _add_saver(meta, graph, variables, handles)


def write_checkpoint(prefix: Path, meta: Message, values: Values) -> None:
    stored = protos.TrackableObjectGraph()
    for node in meta.object_graph_def.nodes:
        twin = stored.nodes.add(children=node.children)
        if node.HasField("variable"):
            name = node.variable.name
            twin.attributes.add(
                name="VARIABLE_VALUE", full_name=name, checkpoint_key=_checkpoint_key(name)
            )
    prefix.parent.mkdir()
    with contextlib.closing(BundleWriter(prefix)) as writer:

        def add(key: str, value: np.ndarray) -> None:
            writer.add(key, protos.BundleEntryProto(dtype=dtypes.to_enum(value.dtype)), value)

        for name, value in values:
            add(_checkpoint_key(name), np.asarray(value))
        add("_CHECKPOINTABLE_OBJECT_GRAPH", np.array(stored.SerializeToString(), object))
        writer.finish()
