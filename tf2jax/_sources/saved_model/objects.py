"""The object graph of a TF2 SavedModel: its functions, and what they capture."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._api.program import INFERENCE_ONLY
from tf2jax._formats import dtypes
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import (
    Capture,
    Closure,
    Cotangent,
    Node,
    Opaque,
    OuterTensor,
    StoredForest,
    StoredGradient,
    Table,
    Tensor,
    Variable,
)
from tf2jax._sources.saved_model import forests, object_paths
from tf2jax._sources.saved_model.meta_graph import MetaGraph
from tf2jax._sources.saved_model.structures import gradient_layout
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError

FUNCTION_KINDS = ("function", "bare_concrete_function")


class Objects:
    def __init__(self, model: MetaGraph, table_of: Callable[[int], Table | None]) -> None:
        self._model, self._table_of = model, table_of
        self._nodes = model.meta.object_graph_def.nodes
        self.concrete_functions = model.meta.object_graph_def.concrete_functions
        self._paths = object_paths.attribute_paths(self._nodes)
        self._captures: dict[int, Capture] = {}

    def node(self, index: int) -> Message:
        return object_paths.node_at(self._nodes, index)

    def children(self, index: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self.node(index).children}

    def path(self, index: int) -> str:
        return ".".join(self._paths.get(index, (str(index),)))

    def _kind(self, index: int) -> str | None:
        return self.node(index).WhichOneof("kind")

    def function_paths(self) -> list[str]:
        """The paths of the functions that have a trace, the shortest first."""
        return [
            ".".join((*path, name))
            for index, path in self._paths.items()
            for name, child in self.children(index).items()
            if self._kind(child) == "function" and self.node(child).function.concrete_functions
        ]

    def signature(self, name: str) -> Message | None:
        holder = self.children(0).get("signatures")
        index = None if holder is None else self.children(holder).get(name)
        is_function = index is not None and self._kind(index) == "bare_concrete_function"
        return self.node(index) if index is not None and is_function else None

    def _follow(self, index: int, path: str) -> int | None:
        children = self.children(index)
        if path in children:
            return children[path]
        # An attribute's name may itself hold dots.
        for name in children:
            if path.startswith(f"{name}."):
                found = self._follow(children[name], path[len(name) + 1 :])
                if found is not None:
                    return found
        return None

    def function(self, path: str) -> Message:
        """The function at an attribute path, or the `__call__` of the object there."""
        index = self._follow(0, path)
        if index is not None and self._kind(index) not in FUNCTION_KINDS:
            index = self.children(index).get("__call__")
        if index is None or self._kind(index) not in FUNCTION_KINDS:
            paths = self.function_paths()
            is_export = path in ("__call__", "call") and "serve" in paths
            raise InputError(
                f"The model has no saved function {path!r}.{suggestion(path, paths)}"
                f" {self._model.describe(self.function_paths())}{f' {INFERENCE_ONLY}' * is_export}"
            )
        return self.node(index)

    def concrete(self, name: str) -> Message:
        if name not in self.concrete_functions:
            raise ModelFormatError(f"The model's object graph lacks the function {name!r}.")
        return self.concrete_functions[name]

    def closure(self, name: str, is_called: bool = False) -> Closure:
        """`is_called` is for a function that TensorFlow runs through a call node."""
        captures = tuple(map(self.capture, self.concrete(name).bound_inputs))
        library = self._model.library
        chosen = library.for_cpu.get(name, name) if is_called else name
        return Closure(library.function(chosen), captures)

    @functools.cached_property
    def _captured(self) -> list[int]:
        """The objects that some function captures."""
        return sorted({i for f in self.concrete_functions.values() for i in f.bound_inputs})

    @functools.cached_property
    def variables(self) -> Mapping[int, Variable]:
        """Each variable that any function captures, by the index of its object."""
        indices = [index for index in self._captured if self._kind(index) == "variable"]
        variables, frozen = {}, self._frozen(set(indices))
        for index, key in object_paths.param_keys(self._nodes, self._paths, indices).items():
            saved = self._nodes[index].variable
            shape, dtype = decode_shape(saved.shape), dtypes.from_enum(saved.dtype)
            is_trainable = saved.trainable and index not in frozen
            variables[index] = Variable(key, shape, dtype, is_trainable)
        return variables

    def _frozen(self, captured: Collection[int]) -> set[int]:
        """Keras freezes a layer by leaving it out of `trainable_variables`, not by a flag."""
        frozen: set[int] = set()
        for index in self._paths:
            lists = self.children(index)
            if "variables" in lists and "trainable_variables" in lists:
                listed = set(self.children(lists["variables"]).values()).intersection(captured)
                # What the whole model does not list, such as an RNN's state, is not a weight.
                scope = captured if index == 0 and listed else listed
                frozen |= set(scope) - set(self.children(lists["trainable_variables"]).values())
        return frozen

    def capture(self, index: int) -> Capture:
        if index not in self._captures:
            self._captures[index] = self._decode_capture(index)
        return self._captures[index]

    def _decode_capture(self, index: int) -> Capture:
        node, path = self.node(index), self.path(index)
        match self._kind(index):
            case "variable":
                return self.variables[index]
            case "constant":
                value = self._model.graph.node(node.constant.operation).attrs.get("value")
                if not isinstance(value, np.ndarray):
                    raise ModelFormatError(
                        f"The constant {node.constant.operation!r} has no value."
                    )
                return value
            case "asset":
                return self._model.asset_path(node.asset.asset_file_def_index)
            case "resource":
                table = self._table_of(index)
                return table or self._forest(index, path) or Opaque(path)
        raise UnsupportedError(f"A function captures {path!r}, a saved {self._kind(index)}.")

    def trace_of(self, index: int | None) -> str:
        """The name of the one trace of a function, or "" if it has none."""
        if index is None or self._kind(index) not in FUNCTION_KINDS:
            return ""
        node = self.node(index)
        return node.bare_concrete_function.concrete_function_name or next(
            iter(node.function.concrete_functions), ""
        )

    def methods(self, name: str) -> dict[int, str]:
        """For each resource that has this method, its trace, in the order of their loading."""
        resources = (i for i, node in enumerate(self._nodes) if node.HasField("resource"))
        traces = {index: self.trace_of(self.children(index).get(name)) for index in resources}
        return {index: trace for index, trace in traces.items() if trace}

    def savers(self) -> dict[tuple[int, str], tuple[str, str]]:
        """The functions that save and restore what an object keeps under a name."""
        return {
            (index, name): (self.trace_of(pair.save_function), self.trace_of(pair.restore_function))
            for index, node in enumerate(self._nodes)
            if not node.HasField("variable")
            for name, pair in sorted(node.saveable_objects.items())
        }

    def loaders(self) -> set[str]:
        """The functions that TensorFlow runs on loading."""
        methods = map(self.methods, ("_create_resource", "_initialize", "_restore_from_tensors"))
        restorers = (restore for _, restore in self.savers().values())
        return {*restorers, *(name for found in methods for name in found.values())}

    def variables_of(self, name: str) -> set[Variable]:
        return {self.variables[i] for i in self.concrete(name).bound_inputs if i in self.variables}

    def _forest(self, index: int, path: str) -> StoredForest | None:
        name, library = self.trace_of(self.children(index).get("_initialize")), self._model.library
        own = library.protos[name].node_def if name in library.protos else ()
        protos = [*own, *(proto for _, proto in library.nodes_below(own))]
        loader = next((proto for proto in protos if proto.op == forests.LOADING_OP), None)
        if loader is None:
            return None
        assets = [i for i in self.concrete(name).bound_inputs if self._kind(i) == "asset"]
        asset = self.capture(assets[0]) if assets else None
        if not isinstance(asset, np.ndarray):
            return None
        return forests.stored_forest(path, loader, asset, self._model.files.links)

    def resources(self) -> list[Capture]:
        return [self.capture(i) for i in self._captured if self._kind(i) == "resource"]

    @functools.cached_property
    def attribute_keys(self) -> dict[int, dict[str, str]]:
        """For each object, the checkpoint's key for each name under which it keeps something."""
        with self._model.checkpoint() as checkpoint:
            stored = checkpoint.object_graph()
        if stored is None:
            raise ModelFormatError(f"{self._model.files.checkpoint} is not a TF2 checkpoint.")
        return {
            index: {
                attribute.name: attribute.checkpoint_key
                for attribute in object_paths.node_at(stored.nodes, match).attributes
            }
            for index, match in object_paths.matching_objects(self._nodes, stored.nodes).items()
        }

    def graph_captures(self) -> dict[str, Capture]:
        """What the nodes of the serving graph stand for, as its calls of saved functions show."""
        found = {}
        for proto in self._model.graph.protos.values():
            name = proto.attr["f"].func.name if "f" in proto.attr else ""
            if name in self.concrete_functions:
                inputs = [text for text in proto.input if not text.startswith("^")]
                pairs = zip(inputs[::-1], self.concrete(name).bound_inputs[::-1], strict=False)
                found.update({Tensor.parse(text).node: index for text, index in pairs})
        return {name: self.capture(i) for name, i in found.items() if self._kind(i) != "constant"}

    def checkpoint_keys(self) -> dict[Variable, str]:
        """Where the checkpoint keeps each variable."""
        return {
            variable: key
            for index, variable in self.variables.items()
            if (key := self.attribute_keys.get(index, {}).get("VARIABLE_VALUE")) is not None
        }

    @functools.cached_property
    def _gradients(self) -> dict[str, str]:
        entries = self._model.meta.graph_def.library.registered_gradients
        return {entry.registered_op_type: entry.gradient_func for entry in reversed(entries)}

    def find_gradient(self, function: str, node: Node, name: str) -> StoredGradient | None:
        if (saved := self._gradients.get(name)) is None:
            return None
        concrete, gradient = self.concrete(saved), self._model.library.function(saved)
        captured = [self._gradient_capture(i, function, name) for i in concrete.bound_inputs]
        cotangents = map(Cotangent, range(len(gradient.args) - len(captured)))
        layout = gradient_layout(concrete.output_signature)
        return StoredGradient(gradient, (*cotangents, *captured), layout)

    def _gradient_capture(self, index: int, function: str, gradient: str) -> Any:
        if self._kind(index) != "captured_tensor":
            return self.capture(index)
        tensor = self.node(index).captured_tensor
        owner = self._model.library.protos.get(tensor.concrete_function)
        # TensorFlow copies some functions, and saves the gradient for only one of the copies.
        is_local = tensor.concrete_function == function or any(
            "_gradient_op_type" in node.attr
            and node.attr["_gradient_op_type"].s == gradient.encode()
            for node in (owner.node_def if owner else ())
        )
        return (
            Tensor.parse(tensor.name)
            if is_local
            else OuterTensor(tensor.concrete_function, tensor.name)
        )
