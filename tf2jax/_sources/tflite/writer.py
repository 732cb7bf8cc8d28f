"""Writing the graph and the functions of a translated model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax._formats import dtypes, protos
from tf2jax._formats.graph_writer import Edge, GraphWriter, Names
from tf2jax._formats.protos import Message
from tf2jax._sources.tflite.tensors import INT32

_ATTRIBUTE_TYPES = {bool: "bool", int: "int", float: "float", str: "string", tuple: "list(int)"}


class Writer(GraphWriter):
    def __init__(self, meta: Message, function: Message | None = None) -> None:
        super().__init__(
            meta.graph_def.node if function is None else function.node_def, function is not None
        )
        self.meta, self._function = meta, function
        self._function_names = Names()
        self._definitions: dict[str, Message] = {}

    def _defined(self, name: str, **fields: Any) -> Message:
        if name not in self._definitions:
            self._definitions[name] = protos.OpDef(name=name, **fields)
            self.meta.meta_info_def.stripped_op_list.op.append(self._definitions[name])
        return self._definitions[name]

    def kernel(self, name: str, *inputs: Edge, dtype: np.dtype = INT32, **attrs: Any) -> Edge:
        """One of the ops in `lite.py` and `lite_products.py` of `_ops/quantization`."""
        types = [f"T{i}" for i in range(len(inputs))]
        kinds = {key: _ATTRIBUTE_TYPES.get(type(x), "tensor") for key, x in attrs.items()}
        kinds |= dict.fromkeys([*types, "dtype"], "type")
        definition = self._defined(
            f"tflite.{name}",
            input_arg=[{"name": key.lower(), "type_attr": key} for key in types],
            output_arg=[{"name": "output", "type_attr": "dtype"}],
            attr=[{"name": key, "type": kind} for key, kind in kinds.items()],
        )
        return self.add(definition, *inputs, dtype=dtype, **attrs)

    def without_rule(self, what: str) -> Message:
        """The definition of a stand-in, which is refused only if a function needs it."""
        return self._defined(
            f"TFLite {what}",
            output_arg=[{"name": "output", "type_list_attr": "Tout"}],
            input_arg=[{"name": "input", "type_list_attr": "Tin"}],
            attr=[{"name": key, "type": "list(type)"} for key in ("Tin", "Tout")],
        )

    def new_function(self, name: str, types: Sequence[np.dtype]) -> tuple[str, Writer, list[Edge]]:
        """Its name, a writer for it, and its arguments."""
        function = self.meta.graph_def.library.function.add()
        function.signature.name = self._function_names.new(name)
        inner = Writer(self.meta, function)
        inner._function_names, inner._definitions = self._function_names, self._definitions
        args = [Edge(inner.names.new(f"arg_{i}"), dtype) for i, dtype in enumerate(types)]
        for arg in args:
            function.signature.input_arg.add(name=arg.name, type=dtypes.to_enum(arg.dtype))
        return function.signature.name, inner, args

    def finish_function(self, results: Sequence[Edge], effects: Sequence[str] = ()) -> None:
        function: Message = self._function
        for i, result in enumerate(results):
            function.signature.output_arg.add(name=f"out_{i}", type=dtypes.to_enum(result.dtype))
            function.ret[f"out_{i}"] = result.name
        function.control_ret.update({name: name for name in effects})

    def cast(self, x: Edge, dtype: Any) -> Edge:
        return x if x.dtype == dtype else self.add("Cast", x, DstT=dtype)

    def clip(self, x: Edge, low: float, high: float) -> Edge:
        return self.add("Minimum", self.add("Maximum", x, low), high)

    def scalar(self, x: Edge) -> Edge:
        """TFLite also takes a vector of one element."""
        return self.add("Reshape", x, ())

    def scan(
        self,
        xs: Edge,
        state: Sequence[Edge],
        weights: Sequence[Edge],
        step: Callable[[Writer, Edge, list[Edge], list[Edge]], list[Edge]],
    ) -> tuple[Edge, list[Edge]]:
        """The first part of the state after each step along axis 0, and the last state."""
        length = self.add("GatherV2", self.add("Shape", xs), 0, 0)
        made = {"element_dtype": state[0].dtype}
        shape = self.add("Shape", state[0])
        ys = self.add("TensorListReserve", shape, length, **made)
        source = self.add("TensorListFromTensor", xs, -1)
        carried = [self.constant(0), length, source, ys, *state, *weights]
        types = [x.dtype for x in carried]

        cond, w, (time, end, *_) = self.new_function("steps_remain", types)
        w.finish_function([w.add("Less", time, end)])

        body, w, (time, end, source, ys, *rest) = self.new_function("step", types)
        x = w.add("TensorListGetItem", source, time, -1, element_dtype=xs.dtype)
        new = step(w, x, rest[: len(state)], rest[len(state) :])
        ys = w.add("TensorListSetItem", ys, time, new[0])
        w.finish_function([w.add("AddV2", time, 1), end, source, ys, *new, *rest[len(state) :]])

        _, _, _, ys, *last = self.add_all("While", carried, cond=cond, body=body)
        return self.add("TensorListStack", ys, shape, **made), last[: len(state)]
