"""Translating one subgraph: its constants, its state, and each of its operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.graph_writer import PARAM_KEY, Edge
from tf2jax._formats.tflite import enum_name
from tf2jax._sources.tflite import custom_ops
from tf2jax._sources.tflite.float_ops import DYNAMIC_RANGE, FLOAT
from tf2jax._sources.tflite.integer_ops import INTEGER
from tf2jax._sources.tflite.operator import Lowering, Lowerings, Operator, refuse_if
from tf2jax._sources.tflite.plain_ops import MOVING, PLAIN
from tf2jax._sources.tflite.recurrent import lstm
from tf2jax._sources.tflite.tabulated_ops import TABULATED
from tf2jax._sources.tflite.tensors import FLOAT32, LiteTensor, item
from tf2jax._sources.tflite.writer import Writer
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

# These take float and quantised tensors alike.
_ANY = Lowerings(UNIDIRECTIONAL_SEQUENCE_LSTM=lstm)
_ANY["custom op TFLite_Detection_PostProcess"] = custom_ops.detection
_QUANTIZED = INTEGER | TABULATED
# What an operator raises whose inputs, shapes or options are not those of its kind.
MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, AssertionError)


def code_name(code: Any) -> str:
    name = enum_name("BuiltinOperator", max(code.builtin_code, code.deprecated_builtin_code))
    return f"custom op {code.custom_code}" if name == "CUSTOM" else name


def operator_name(model: Any, record: Any) -> str:
    return code_name(item(model.operator_codes, record.opcode_index, "operator code"))


def node_name(name: str) -> str:
    """In a graph, a colon starts a port and a caret a control edge."""
    return name.removesuffix(":0").replace(":", "_").lstrip("^") or "tensor"


@_ANY("WHILE")
def _while(op: Operator) -> list[Edge]:
    function = op.graph.model.function
    cond = function(op.option("cond_subgraph_index"), is_condition=True)
    return op.graph.call(
        "While", op.edges, cond=cond, body=function(op.option("body_subgraph_index"))
    )


@_ANY("IF")
def _if(op: Operator) -> list[Edge]:
    function, types = op.graph.model.function, [y.dtype for y in op.outputs]
    branches = {f"{x}_branch": function(op.option(f"{x}_subgraph_index")) for x in ("then", "else")}
    return op.graph.call("If", op.writer.scalar(op[0]), op.edges[1:], Tout=types, **branches)


@_ANY("CALL_ONCE")
def _call_once(op: Operator) -> list[Edge]:
    op.graph.model.run_when_loaded(op.option("init_subgraph_index"))
    return []


@_ANY("VAR_HANDLE")
def _handle(op: Operator) -> Edge:
    return op.graph.model.handle(op.writer, (op.option("container"), op.option("shared_name")))


@_ANY("READ_VARIABLE")
def _read(op: Operator) -> list[Edge]:
    return op.graph.in_order("ReadVariableOp", op[0], dtype=op.outputs[0].dtype)


@_ANY("ASSIGN_VARIABLE")
def _assign(op: Operator) -> list[Edge]:
    return op.graph.in_order("AssignVariableOp", op[0], op[1])


def _lowering(op: Operator) -> Lowering:
    if op.name.startswith("custom op Flex"):
        return custom_ops.flex
    refuse_if(not any(op.name in table for table in (_ANY, PLAIN, FLOAT)), "")
    tensors = [x for x in (*op.inputs, *op.outputs) if x is not None]
    is_dynamic_range = op.name in DYNAMIC_RANGE and op.outputs[0].stored_dtype == FLOAT32
    if is_dynamic_range:
        # Old converters stored signed weights under this type.
        refuse_if(op.inputs[1].type_name == "UINT8", "float inputs and UINT8 weights")
        if found := op.inputs[1].quantization:
            kind = op.inputs[1].type_name
            refuse_if(kind not in ("INT8", "INT4"), f"float inputs and {kind} weights")
            refuse_if(found.zero_points.any(), "float inputs and weights with a zero point")
    quantized = [x.type_name for x in tensors if x.quantization]
    refuse_if("INT4" in quantized and op.name != "DEQUANTIZE", "INT4 weights")
    if op.name in _ANY or not quantized or op.name in MOVING or is_dynamic_range:
        return _ANY.get(op.name) or PLAIN.get(op.name) or FLOAT[op.name]
    refuse_if(op.name not in _QUANTIZED, f"{quantized[0]} tensors")
    return _QUANTIZED[op.name]


class Subgraph:
    def __init__(self, model: Any, index: int, writer: Writer) -> None:
        """`model` is the `Translation` that this is a part of."""
        self.model, self.writer, self._index = model, writer, index
        self.record = item(model.record.subgraphs, index, "subgraph")
        self._tensors: list[LiteTensor] = model.tensors(index)
        self.names = {x: writer.names.new(node_name(x.name)) for x in self._tensors}
        self.edges: dict[LiteTensor, Edge] = {}
        # The last node that uses state, which the next one must follow.
        self.effects: list[str] = []

    def tensor(self, index: int) -> LiteTensor:
        return item(self._tensors, index, "tensor")

    def _constant(self, tensor: LiteTensor, name: str, dtype: Any = None) -> Edge:
        value = tensor.value(self.model.expansion)
        edge = self.writer.constant(value, dtype, name)
        is_float = edge.dtype.kind == "f" or edge.dtype == dtypes.BFLOAT16
        if is_float or tensor.quantization:
            key = protos.AttrValue(s=self.model.param_key(tensor, edge.dtype).encode())
            self.writer.nodes[-1].attr[PARAM_KEY].CopyFrom(key)
        return edge

    def edge(self, tensor: LiteTensor) -> Edge:
        if tensor.record.is_variable and tensor not in self.edges:
            handle = self.model.handle(self.writer, tensor)
            return self.in_order("ReadVariableOp", handle, dtype=tensor.dtype)[0]
        if tensor not in self.edges:
            if tensor.record.external_buffer:
                raise UnsupportedError("weights in another file")
            if not tensor.is_constant and 0 not in tensor.shape:
                raise ModelFormatError(f"Nothing gives the tensor {tensor.name!r} a value.")
            self.edges[tensor] = self._constant(tensor, self.names[tensor])
        return self.edges[tensor]

    def assign(self, tensor: LiteTensor, value: Edge) -> None:
        refuse_if(not tensor.record.is_variable, "a state that is not a variable")
        self.in_order("AssignVariableOp", self.model.handle(self.writer, tensor), value)

    def in_order(self, op: Any, *inputs: Any, **attrs: Any) -> list[Edge]:
        self.writer.after = self.effects
        try:
            results = self.writer.add_all(op, *inputs, **attrs)
        finally:
            self.writer.after = ()
        self.effects = [self.writer.nodes[-1].name]
        return results

    def call(self, op: str, *inputs: Any, **attrs: Any) -> list[Edge]:
        add = self.in_order if self.model.has_state else self.writer.add_all
        return add(op, *inputs, **attrs)

    def _lowered(self, op: Operator) -> list[Edge]:
        is_widening = op.name in ("DEQUANTIZE", "DENSIFY") and op.inputs[0].is_constant
        if is_widening and op.inputs[0].type_name == "FLOAT16":
            if op.name == "DENSIFY":  # The DEQUANTIZE that follows finds a constant.
                vars(op.outputs[0]).update(vars(op.inputs[0]))
                return [self.edge(op.inputs[0])]
            name = self.writer.names.new(f"{self.writer.scope}/float32")
            return [self._constant(op.inputs[0], name, FLOAT32)]
        with np.errstate(all="ignore"):
            results = _lowering(op)(op)
        results = [results] if isinstance(results, Edge) else results
        for result, tensor in zip(results, op.outputs, strict=True):
            refuse_if(result.dtype != tensor.dtype, f"{tensor.type_name} results")
        return results

    def _translate(self, op: Operator) -> None:
        try:
            results = self._lowered(op)
        except UnsupportedError as error:
            stand_in = self.writer.without_rule(f"{op.name} with {error}".removesuffix(" with "))
            known = [self.edges[x] for x in op.inputs if x in self.edges]
            add = self.writer.add_all if op.outputs else self.in_order
            name = self.writer.names.new(f"{self.writer.scope}/operator")
            results = add(stand_in, known, name=name, Tout=[y.dtype for y in op.outputs])
        for result, tensor in zip(results, op.outputs, strict=True):
            if tensor in self.edges:
                raise ModelFormatError(f"The tensor {tensor.name!r} is written twice.")
            self.edges[tensor] = self.writer.add("Identity", result, name=self.names[tensor])

    def translate(self) -> None:
        for position, record in enumerate(self.record.operators):
            name = operator_name(self.model.record, record)
            inputs = [None if index == -1 else self.tensor(index) for index in record.inputs]
            outputs = list(map(self.tensor, record.outputs))
            # A fused operator's name lists all that it was made of.
            self.writer.scope = self.names[outputs[0]].partition(";")[0] if outputs else name
            self.writer.scope = node_name(self.writer.scope)
            try:
                self._translate(Operator(name, record, inputs, outputs, self.writer, self))
            except MISFITS as error:
                if isinstance(error, Tf2JaxError) and type(error) is not ModelFormatError:
                    raise
                raise ModelFormatError(
                    f"The operator {position} of subgraph {self._index}, {name}, is damaged."
                    f" {error}"
                ) from error
