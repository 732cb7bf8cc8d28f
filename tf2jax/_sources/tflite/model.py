"""From a `.tflite` file to a MetaGraph, with its signatures, its functions and its variables."""

from __future__ import annotations

import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf2jax._formats import protos
from tf2jax._formats.budgets import Budget
from tf2jax._formats.graph_writer import Edge, Names
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.protos import Message
from tf2jax._formats.tflite import read_flatbuffer
from tf2jax._graph.size_limits import NodeCount
from tf2jax._sources.tflite.subgraph import MISFITS, Subgraph, node_name, operator_name
from tf2jax._sources.tflite.tensors import LiteTensor, item
from tf2jax._sources.tflite.writer import Writer
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

# From this GraphDef version on, a placeholder's empty shape is that of a scalar.
_PRODUCER = 22


class Signature(NamedTuple):
    subgraph: int
    # The indices of tensors, by key.
    inputs: dict[str, int]
    outputs: dict[str, int]


def signatures_of(model: Any) -> dict[str, Signature]:
    """A model that has none gets one, whose keys are the names of its tensors."""
    main = model.subgraphs[0]

    def named(indices: Any) -> dict[str, int]:
        keys = Names()
        return {keys.new(item(main.tensors, i, "tensor").name or "tensor"): int(i) for i in indices}

    return {
        entry.signature_key: Signature(
            entry.subgraph_index,
            *({x.name: x.tensor_index for x in side} for side in (entry.inputs, entry.outputs)),
        )
        for entry in model.signature_defs
    } or {"serving_default": Signature(0, named(main.inputs), named(main.outputs))}


class Translation:
    """What the subgraphs of a model share."""

    def __init__(self, record: Any, dequantize: bool, file_size: int) -> None:
        self.record, self._dequantize, self.meta = record, dequantize, protos.MetaGraphDef()
        self.meta.graph_def.versions.producer = _PRODUCER
        self.expansion = Budget("max_expanded_bytes")
        self.expansion.spend(-file_size, "")
        self._writer, self._count = Writer(self.meta), NodeCount("The model")
        self._tensors: dict[int, list[LiteTensor]] = {}
        self._keys: dict[Hashable, str] = {}
        self._key_names = Names()
        self._variables: dict[Hashable, tuple[Edge, dict[str, Any]]] = {}
        self._functions: dict[tuple[int, bool], str] = {}
        self._pending: list[tuple[Subgraph, bool]] = []
        self._entries: dict[int, Subgraph] = {}
        self._run_once: dict[int, None] = {}
        self._initializers: list[str] = []
        for index in range(len(record.subgraphs)):
            self._declare_variables(index)
        self.has_state = bool(self._variables)

    def tensors(self, index: int) -> list[LiteTensor]:
        if index not in self._tensors:
            subgraph = item(self.record.subgraphs, index, "subgraph")
            self._count.add(len(subgraph.tensors) + len(subgraph.operators))
            made = [LiteTensor(x, self.record, self._dequantize) for x in subgraph.tensors]
            self._tensors[index] = made
        return self._tensors[index]

    def param_key(self, tensor: LiteTensor, dtype: np.dtype) -> str:
        """Subgraphs share a weight by giving it the same name and buffer."""
        found = tensor.stored_quantization
        scales = found and (found.scales.tobytes(), found.zero_points.tobytes(), found.axis)
        identity = (tensor.name, tensor.record.buffer, tensor.shape, dtype, scales)
        if identity not in self._keys:
            self._keys[identity] = self._key_names.new(tensor.name or "weight")
        return self._keys[identity]

    def _declare(self, identity: Hashable, name: str, like: LiteTensor) -> Edge:
        if identity not in self._variables:
            key = self._writer.names.new(self._key_names.new(node_name(name)))
            shape = like.shape if like.record.is_variable else None
            attrs: dict[str, Any] = {"dtype": like.dtype, "shape": shape, "shared_name": key}
            self._variables[identity] = self._writer.add("VarHandleOp", name=key, **attrs), attrs
        return self._variables[identity][0]

    def _declare_variables(self, index: int) -> None:
        tensors, writer, handles = self.tensors(index), self._writer, {}
        for tensor in (x for x in tensors if x.record.is_variable):
            size = math.prod(tensor.shape) * tensor.dtype.itemsize
            self.expansion.spend(size, "With its state, the model grows by {} bytes.")
            start = tensor.zero_point if tensor.quantization and tensor.type_name == "INT8" else 0
            value = writer.constant(np.full(tensor.shape, start, tensor.dtype))
            handle = self._declare(tensor, tensor.name or "state", tensor)
            writer.add_all("AssignVariableOp", handle, value)
            self._initializers.append(writer.nodes[-1].name)
        # A handle has no type, so that of a variable comes from what is assigned or read.
        for op in self.record.subgraphs[index].operators:
            name = operator_name(self.record, op)
            if name == "VAR_HANDLE":
                handles[op.outputs[0]] = (
                    op.builtin_options.container,
                    op.builtin_options.shared_name,
                )
            elif name in ("READ_VARIABLE", "ASSIGN_VARIABLE") and op.inputs[0] in handles:
                like = item(tensors, [*op.inputs, *op.outputs][1], "tensor")
                self._declare(place := handles[op.inputs[0]], place[1], like)

    def handle(self, writer: Writer, identity: Hashable) -> Edge:
        if identity not in self._variables:
            raise UnsupportedError("a variable that is never set")
        edge, attrs = self._variables[identity]
        return writer.add("VarHandleOp", **attrs) if writer.is_function else edge

    def run_when_loaded(self, index: int) -> None:
        self._run_once[index] = None

    def function(self, index: int, is_condition: bool = False) -> str:
        """The name of a function, which is translated later, so that deep nests need no stack."""
        if (index, is_condition) not in self._functions:
            tensors, record = self.tensors(index), self.record.subgraphs[index]
            inputs = [item(tensors, at, "tensor") for at in record.inputs]
            name, writer, args = self._writer.new_function(
                f"subgraph_{index}", [x.dtype for x in inputs]
            )
            graph = Subgraph(self, index, writer)
            graph.edges.update(zip(inputs, args, strict=True))
            self._functions[index, is_condition] = name
            self._pending.append((graph, is_condition))
        return self._functions[index, is_condition]

    def _entry(self, index: int) -> Subgraph:
        if index not in self._entries:
            graph = self._entries[index] = Subgraph(self, index, self._writer)
            for x in dict.fromkeys(map(graph.tensor, graph.record.inputs)):
                shape = x.record.shape_signature if len(x.record.shape_signature) else x.shape
                graph.edges[x] = self._writer.add(
                    "Placeholder", name=graph.names[x], dtype=x.dtype, shape=list(map(int, shape))
                )
            graph.translate()
        return self._entries[index]

    def _sign(self, key: str, signature: Signature) -> None:
        graph, definition = self._entry(signature.subgraph), self.meta.signature_def[key]
        for name, index in signature.inputs.items():
            definition.inputs[name].name = graph.edge(graph.tensor(index)).name
        self._writer.scope = "result"
        for name, index in signature.outputs.items():
            edge = graph.edge(graph.tensor(index))
            edge = graph.in_order("Identity", edge)[0] if graph.effects else edge
            definition.outputs[name].name = edge.name

    def _set_up_variables(self) -> None:
        """As TensorFlow's local variables, which loading initialises, and which do not train."""
        self._writer.after = self._initializers
        self._writer.add_all("NoOp", name=(name := self._writer.names.new("initialize")))
        for edge, _ in self._variables.values():
            entry = protos.VariableDef(variable_name=edge.name, initializer_name=name)
            for collection in ("variables", "local_variables"):
                self.meta.collection_def[collection].bytes_list.value.append(
                    entry.SerializeToString()
                )

    def run(self) -> Message:
        for key, signature in signatures_of(self.record).items():
            self._sign(key, signature)
        while self._pending or self._run_once.keys() - self._entries.keys():
            for index in list(self._run_once):
                self._initializers += self._entry(index).effects
            while self._pending:
                graph, is_condition = self._pending.pop()
                graph.translate()
                results = [graph.edge(graph.tensor(at)) for at in graph.record.outputs]
                results = list(map(graph.writer.scalar, results)) if is_condition else results
                graph.writer.finish_function(results, graph.effects)
        self._set_up_variables()
        return self.meta


def read_tflite(path: Path, dequantize: bool = False) -> ModelFiles:
    record = read_flatbuffer(path)
    try:
        meta = Translation(record, dequantize, path.stat().st_size).run()
    except UnsupportedError as error:
        raise UnsupportedError(f"{path} has {error}, which tf2jax does not support.") from None
    except MISFITS as error:
        kind = type(error) if isinstance(error, Tf2JaxError) else ModelFormatError
        raise kind(f"Cannot load the TensorFlow Lite model {path}. {error}") from error
    return ModelFiles(path, "tflite", (meta,), None, None, None)
