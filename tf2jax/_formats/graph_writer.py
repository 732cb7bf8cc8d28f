"""Writing TensorFlow's nodes, for the readers of formats that are translated to them."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax._formats import dtypes, op_defs, protos
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import encode_tensor
from tf2jax.errors import ModelFormatError

# An attribute of a constant that is a weight: its key in `params`.
PARAM_KEY = "_tf2jax_param"
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b", "type": "type"}


class Edge(NamedTuple):
    """A tensor, as an input of a node spells it."""

    name: str
    dtype: np.dtype


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken, self._repeats = set(taken), collections.Counter[str]()

    def new(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name


def _shape(shape: Sequence[int] | None) -> Message:
    if shape is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": size} for size in shape])


def _attribute(kind: str, value: Any) -> Message:
    if isinstance(value, protos.AttrValue):
        return value
    if kind == "tensor":
        attribute = protos.AttrValue()
        attribute.tensor.MergeFromString(encode_tensor(np.asarray(value)))
        return attribute
    if kind == "shape":
        return protos.AttrValue(shape=_shape(value))
    if kind == "func":
        return protos.AttrValue(func={"name": value})
    single = kind.removeprefix("list(").removesuffix(")")
    plain: Any = {"string": str.encode, "int": int, "float": float, "bool": bool}.get(single)
    plain = plain or (lambda dtype: dtypes.to_enum(np.dtype(dtype)))
    if single == kind:
        return protos.AttrValue(**{_FIELDS[kind]: plain(value)})
    return protos.AttrValue(list={_FIELDS[single]: list(map(plain, value))})


def _outputs(definition: Message, node: Message) -> Iterable[tuple[str, int, int]]:
    """Each output's argument, its place in that, and its DataType."""
    values = {attr.name: attr.default_value for attr in definition.attr} | dict(node.attr)
    for arg in definition.output_arg:
        if arg.type_list_attr:
            enums = list(values[arg.type_list_attr].list.type)
        else:
            count = values[arg.number_attr].i if arg.number_attr else 1
            if not 0 <= count <= 1 << 16:
                raise ModelFormatError(f"The op {node.op} cannot have {count} results.")
            enums = [arg.type or values[arg.type_attr].type] * count
        yield from ((arg.name, index, enum) for index, enum in enumerate(enums))


class GraphWriter:
    """Adds nodes to a graph or a function. Their dtypes and counts follow from their inputs."""

    def __init__(self, nodes: Any, is_function: bool, names: Names | None = None) -> None:
        self.nodes, self.is_function, self.names = nodes, is_function, names or Names()
        # What the names of new nodes start with, and the control inputs that they get.
        self.scope = ""
        self.after: Sequence[str] = ()

    def constant(self, value: Any, dtype: Any = None, name: str | None = None) -> Edge:
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = np.float32 if isinstance(value, float) else np.int32
        array = np.asarray(value, dtype)
        return self.add("Const", name=name, value=array, dtype=array.dtype)

    def add(self, op: str | Message, /, *inputs: Any, **attrs: Any) -> Edge:
        return self.add_all(op, *inputs, **attrs)[0]

    def add_all(
        self, op: str | Message, /, *inputs: Any, name: str | None = None, **attrs: Any
    ) -> list[Edge]:
        """An input is an `Edge`, a list of them, or the value of a constant.

        `op` is a name or a definition, and `name` must come from `names`.
        """
        definition: Message = op_defs.op_def(op) if isinstance(op, str) else op
        if len(inputs) != len(definition.input_arg) or any(x is None for x in inputs):
            raise ModelFormatError(f"The op {definition.name} lacks inputs, or has too many.")
        pairs = list(zip(definition.input_arg, inputs, strict=True))
        given = {arg.type_attr: x.dtype for arg, x in pairs if isinstance(x, Edge)}
        found: dict[str, Any] = {}
        edges: list[Edge] = []
        for arg, x in pairs:
            if not (arg.number_attr or arg.type_list_attr or isinstance(x, Edge)):
                like = dtypes.from_enum(arg.type) if arg.type else given.get(arg.type_attr)
                x = self.constant(x, like)
            listed = [x] if isinstance(x, Edge) else list(x)
            found[arg.number_attr] = len(listed)
            found[arg.type_list_attr] = [edge.dtype for edge in listed]
            for edge in () if arg.type_list_attr else listed:
                wanted = (
                    dtypes.from_enum(arg.type)
                    if arg.type
                    else found.setdefault(arg.type_attr, edge.dtype)
                )
                if edge.dtype != wanted:
                    raise ModelFormatError(
                        f"The op {definition.name} needs {wanted} as {arg.name}, not {edge.dtype}."
                    )
            edges += listed
        name = name or self.names.new(f"{self.scope}/{definition.name}".lstrip("/"))
        node = self.nodes.add(name=name, op=definition.name)
        node.input.extend([*(edge.name for edge in edges), *(f"^{x}" for x in self.after)])
        kinds = {attr.name: attr.type for attr in definition.attr}
        for key, value in (attrs | {k: v for k, v in found.items() if k}).items():
            node.attr[key].CopyFrom(_attribute(kinds.get(key, ""), value))
        return [
            Edge(f"{name}:{arg}:{index}" if self.is_function else f"{name}:{port}", dtype)
            for port, (arg, index, enum) in enumerate(_outputs(definition, node))
            for dtype in [dtypes.from_enum(enum)]
        ]

    def prelu(self, x: Edge, slope: Edge) -> Edge:
        """As Keras spells it, which `fn.layers` knows."""
        below = self.add("Mul", self.add("Neg", slope), self.add("Relu", self.add("Neg", x)))
        return self.add("AddV2", self.add("Relu", x), below)
