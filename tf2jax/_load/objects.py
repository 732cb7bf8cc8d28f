"""The object graph of a TF2 SavedModel: its functions, and what they capture."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._api.program import INFERENCE_ONLY
from tf2jax._formats import dtypes
from tf2jax._formats.checkpoint import Checkpoint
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
from tf2jax._graph.tables import MAKING_OPS, table_of
from tf2jax._load import forests, object_paths
from tf2jax._load.structures import gradient_layout
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError

if TYPE_CHECKING:
    from tf2jax._load.model import Model

FUNCTION_KINDS = ("function", "bare_concrete_function")


class Objects:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._nodes = model.meta.object_graph_def.nodes
        self.concrete_functions = model.meta.object_graph_def.concrete_functions
        self._paths = object_paths.attribute_paths(self._nodes)
        self._captures: dict[int, Capture] = {}

    def node(self, index: int) -> Message:
        return object_paths.node_at(self._nodes, index)

    def children(self, index: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self.node(index).children}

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
                f" {self._model.describe_contents()}{f' {INFERENCE_ONLY}' * is_export}"
            )
        return self.node(index)

    def concrete(self, name: str) -> Message:
        if name not in self.concrete_functions:
            raise ModelFormatError(f"The model's object graph lacks the function {name!r}.")
        return self.concrete_functions[name]

    def closure(self, name: str) -> Closure:
        captures = tuple(map(self.capture, self.concrete(name).bound_inputs))
        return Closure(self._model.library.function(name), captures)

    def _by_capture(self, functions: Iterable[str]) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name in functions:
            for index in set(self.concrete(name).bound_inputs):
                found.setdefault(index, []).append(name)
        return found

    @functools.cached_property
    def _captured_by(self) -> dict[int, list[str]]:
        """For each object that some functions capture, their names."""
        return self._by_capture(self.concrete_functions)

    @functools.cached_property
    def variables(self) -> Mapping[int, Variable]:
        """Each variable that any function captures, by the index of its object."""
        indices = [index for index in self._captured_by if self._kind(index) == "variable"]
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
        node, path = self.node(index), ".".join(self._paths.get(index, (str(index),)))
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
                return self._table(index, path) or self._forest(index, path) or Opaque(path)
        raise UnsupportedError(f"A function captures {path!r}, a saved {self._kind(index)}.")

    def method(self, index: int, name: str) -> str:
        """The name of the one trace of a resource's method, or "" if it has none."""
        child = self.children(index).get(name)
        if child is None or self._kind(child) not in FUNCTION_KINDS:
            return ""
        node = self.node(child)
        return node.bare_concrete_function.concrete_function_name or next(
            iter(node.function.concrete_functions), ""
        )

    def _ops_in(self, function: str, seen: set[str]) -> Iterator[Message]:
        """The nodes of a function, and of those that it calls, unless they were `seen`."""
        library, pending = self._model.library.protos, [function]
        while pending:
            if (name := pending.pop()) in library and name not in seen:
                seen.add(name)
                for proto in library[name].node_def:
                    yield proto
                    pending += (f.name for v in proto.attr.values() for f in (v.func, *v.list.func))

    def _table(self, index: int, path: str) -> Table | None:
        made = self._ops_in(self.method(index, "_create_resource"), set())
        maker = next((proto for proto in made if proto.op in MAKING_OPS), None)
        seen = set(self.initializers(index))
        ops = (proto.op for name in self._captured_by[index] for proto in self._ops_in(name, seen))
        return None if maker is None else table_of(path, maker, ops)

    def _forest(self, index: int, path: str) -> StoredForest | None:
        name = self.method(index, "_initialize")
        loader = next((p for p in self._ops_in(name, set()) if p.op == forests.LOADING_OP), None)
        if loader is None:
            return None
        assets = [i for i in self.concrete(name).bound_inputs if self._kind(i) == "asset"]
        asset = self.capture(assets[0]) if assets else None
        if not isinstance(asset, np.ndarray):
            return None
        return forests.stored_forest(path, loader, asset, self._model.files.links)

    @functools.cached_property
    def _initializers(self) -> dict[int, list[str]]:
        resources = (index for index in self._paths if self._kind(index) == "resource")
        return self._by_capture(filter(None, (self.method(i, "_initialize") for i in resources)))

    def initializers(self, index: int) -> list[str]:
        """The functions that TensorFlow runs on loading, and that capture this resource."""
        return self._initializers.get(index, [])

    def resources(self) -> list[Capture]:
        return [self.capture(i) for i in sorted(self._captured_by) if self._kind(i) == "resource"]

    def tables(self) -> list[Table]:
        return [capture for capture in self.resources() if isinstance(capture, Table)]

    def table_index(self, table: Table) -> int:
        return next(index for index, capture in self._captures.items() if capture is table)

    def table_keys(self, checkpoint: Checkpoint, index: int) -> tuple[str, ...]:
        """Where the checkpoint keeps a mutable table's keys and values, if it does."""
        stored = checkpoint.object_graph()
        matches = object_paths.matching_objects(self._nodes, stored.nodes) if stored else {}
        if stored is None or index not in matches:
            return ()
        attributes = object_paths.node_at(stored.nodes, matches[index]).attributes
        stem = next((a.checkpoint_key.removesuffix("-keys") for a in attributes), None)
        return () if stem is None else (f"{stem}-keys", f"{stem}-values")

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

    def checkpoint_keys(self, stored: Message | None) -> dict[Variable, str]:
        """Where a checkpoint with this object graph keeps each variable."""
        if stored is None:
            raise ModelFormatError(f"{self._model.files.checkpoint} is not a TF2 checkpoint.")
        matches = object_paths.matching_objects(self._nodes, stored.nodes)
        return {
            variable: attribute.checkpoint_key
            for index, variable in self.variables.items()
            if index in matches
            for attribute in object_paths.node_at(stored.nodes, matches[index]).attributes
            if attribute.name == "VARIABLE_VALUE"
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
