"""Writing the nodes of a GraphDef or of a FunctionDef."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._formats import dtypes, op_defs, protos
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import little_endian_bytes

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


class Value(NamedTuple):
    """A tensor, spelled as the nodes beside it read it."""

    name: str
    dtype: np.dtype
    # A size that is no int is open.
    shape: Sequence[Any] | None = None

    @property
    def node(self) -> str:
        return self.name.partition(":")[0]


def encoded_shape(shape: Sequence[Any] | None) -> Message:
    sizes = [{"size": size if isinstance(size, int) else -1} for size in shape or ()]
    return protos.TensorShapeProto(dim=sizes, unknown_rank=shape is None)


def encoded_tensor(array: np.ndarray) -> Message:
    dtype, shape = dtypes.to_enum(array.dtype), encoded_shape(array.shape)
    if array.dtype == dtypes.STRING:
        return protos.TensorProto(dtype=dtype, tensor_shape=shape, string_val=array.flat)
    content = little_endian_bytes(array).tobytes()
    return protos.TensorProto(dtype=dtype, tensor_shape=shape, tensor_content=content)


def _item(kind: str, value: Any) -> Any:
    match kind:
        case "type":
            return dtypes.to_enum(value) if value is not None else 0
        case "shape":
            return encoded_shape(value)
        case "tensor":
            return encoded_tensor(value)
        case "func":
            return {"name": value}
    return value.encode() if isinstance(value, str) else value


def attribute(type_: str, value: Any) -> Message:
    """`type_` is as in an op's definition, such as "list(int)"."""
    kind = type_.removeprefix("list(").removesuffix(")")
    if kind == type_:
        return protos.AttrValue(**{_FIELDS.get(kind, kind): _item(kind, value)})
    return protos.AttrValue(list={_FIELDS.get(kind, kind): [_item(kind, x) for x in value]})


def _implied(definition: Message, inputs: Sequence[Any]) -> dict[str, Any]:
    """The attributes that only repeat the dtypes and the numbers of the inputs."""
    attrs: dict[str, Any] = {}
    for arg, given in zip(definition.input_arg, inputs, strict=True):
        listed = [x.dtype for x in ([given] if isinstance(given, Value) else given)]
        attrs |= {arg.type_list_attr: listed, arg.number_attr: len(listed)}
        attrs |= dict.fromkeys([arg.type_attr] if listed else [], next(iter(listed), None))
    return attrs


class Body:
    """Nodes with state run in the order in which they are added."""

    def __init__(self, nodes: Any) -> None:
        self._nodes = nodes
        self._names = collections.Counter[str]()
        self.stateful: list[str] = []

    def _unique(self, wish: str) -> str:
        name = stem = re.sub(r"[^\w./-]", "_", wish, flags=re.ASCII).lstrip("_/-") or "node"
        while name in self._names:
            self._names[stem] += 1
            name = f"{stem}_{self._names[stem]}"
        self._names[name] += 0
        return name

    def _spelled(self, node: str, output: str, index: int, port: int) -> str:
        return f"{node}:{port}"

    def _controls(self, is_stateful: bool) -> list[str]:
        return []

    def node(
        self,
        op: str,
        inputs: Sequence[Value | Sequence[Value]],
        attrs: dict[str, Any],
        name: str = "",
        after: Iterable[str] = (),
    ) -> tuple[Message, list[Value]]:
        """The node and its outputs. Attributes that its op does not have are ignored."""
        definition = op_defs.op_def(op)
        assert definition is not None
        attrs = attrs | _implied(definition, inputs)
        node = self._nodes.add(name=self._unique(name or op), op=op)
        node.input.extend(x.name for xs in inputs for x in ([xs] if isinstance(xs, Value) else xs))
        node.input.extend(f"^{x}" for x in [*after, *self._controls(definition.is_stateful)])
        self.stateful += [node.name] * definition.is_stateful
        for attr in definition.attr:
            if attr.name not in attrs and attr.type == "type":
                attrs[attr.name] = dtypes.from_enum(attr.default_value.type)
            # Older releases refuse an attribute that they do not know, even at its default.
            if (
                attr.name in attrs
                and (x := attribute(attr.type, attrs[attr.name])) != attr.default_value
            ):
                node.attr[attr.name].CopyFrom(x)
        outputs: list[Value] = []
        for arg in definition.output_arg:
            if arg.type_list_attr:
                types = attrs[arg.type_list_attr]
            else:
                dtype = dtypes.from_enum(arg.type) if arg.type else attrs[arg.type_attr]
                types = [dtype] * (attrs[arg.number_attr] if arg.number_attr else 1)
            for index, dtype in enumerate(types):
                spelled = self._spelled(node.name, arg.name, index, len(outputs))
                outputs.append(Value(spelled, np.dtype(dtype)))
        return node, outputs

    def add(self, op: str, /, *inputs: Any, name: str = "", **attrs: Any) -> Value:
        """A node with one output."""
        (output,) = self.node(op, inputs, attrs, name)[1]
        return output

    def constant(self, value: Any, dtype: Any = None) -> Value:
        array = np.asarray(value, dtype)
        return self.add("Const", value=array, dtype=array.dtype)

    def call(self, function: FunctionBody, args: Sequence[Value]) -> tuple[str, list[Value]]:
        """The name of the node, and its outputs."""
        attrs = {"f": function.name, "Tout": [result.dtype for result in function.results]}
        node, outputs = self.node("StatefulPartitionedCall", [args], attrs)
        shapes = [result.shape for result in function.results]
        node.attr["_output_shapes"].CopyFrom(attribute("list(shape)", shapes))
        return node.name, [
            x._replace(shape=shape) for x, shape in zip(outputs, shapes, strict=True)
        ]


class FunctionBody(Body):
    """A new function of a library."""

    def __init__(self, library: Message, name: str) -> None:
        self.name = f"__inference_{name}_{len(library.function)}"
        self._proto = library.function.add(signature={"name": self.name, "is_stateful": True})
        self.args: list[Value] = []
        self.results: list[Value] = []
        super().__init__(self._proto.node_def)

    def _spelled(self, node: str, output: str, index: int, port: int) -> str:
        return f"{node}:{output}:{index}"

    def _controls(self, is_stateful: bool) -> list[str]:
        return self.stateful[-1:] * is_stateful

    def argument(self, like: Any, holding: Any = None) -> Value:
        """With the dtype and shape of `like`. A handle is `holding` a tensor like another."""
        position = len(self.args)
        self.args.append(arg := Value(self._unique(f"arg{position}"), like.dtype, like.shape))
        entry = self._proto.signature.input_arg.add(name=arg.name, type=dtypes.to_enum(arg.dtype))
        if holding is not None:
            entry.handle_data.add(
                dtype=dtypes.to_enum(holding.dtype), shape=encoded_shape(holding.shape)
            )
        shapes = attribute("list(shape)", [arg.shape])
        self._proto.arg_attr[position].attr["_output_shapes"].CopyFrom(shapes)
        return arg

    def finish(self, results: Sequence[Value]) -> None:
        signature, effects = self._proto.signature, list(self.stateful)
        for position, result in enumerate(results):
            entry = signature.output_arg.add(
                name=f"result{position}", type=dtypes.to_enum(result.dtype)
            )
            # The order holds even where an optimiser inlines the function.
            output = self.node("Identity", [result], {}, after=effects[-1:])[1][0]
            self._proto.ret[entry.name] = output.name
        self.results = list(results)
        signature.control_output.extend(effects)
        self._proto.control_ret.update(zip(effects, effects, strict=True))
