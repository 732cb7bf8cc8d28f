"""The tensors at which a graph can be fed and read."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import Shape, Tensor
from tf2jax._sources.graph_def.decode import Body, source_of
from tf2jax._sources.saved_model.meta_graph import listing
from tf2jax._sources.saved_model.model import Model
from tf2jax.errors import InputError, UnsupportedError

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
REFERENCE_VARIABLES = ("Variable", "VariableV2")
VARIABLES = (*REFERENCE_VARIABLES, "VarHandleOp", "_XlaAotOnlyVarHandleOp")
# Left unread, these are leftovers of freezing or of control flow, and never a model's result.
_NOT_RESULTS = (*PLACEHOLDERS, "PlaceholderWithDefault", "Const", "Exit", "Switch", "Merge")
_MAX_DEFAULT_OUTPUTS = 16
# Up to this GraphDef version, a placeholder's empty shape meant an unknown one.
_LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS = 21


class UnclearEndsError(InputError):
    """A graph has too many ends, or ends that are not its results."""


def find_tensor(graph: Body, name: str) -> Tensor:
    """The tensor that a caller named, which for a node without outputs is only that node."""
    tensor = Tensor.parse(name.removeprefix("^"))
    if tensor.node not in graph.protos:
        raise InputError(
            f"The graph has no tensor {name!r}.{suggestion(tensor.node, graph.protos)}"
            f" {describe_candidates(graph)}"
        )
    dtypes = graph.output_dtypes(tensor.node)
    if dtypes is not None and tensor.port >= max(len(dtypes), 1):
        raise InputError(f"There is no tensor {name!r}: its node has {len(dtypes)} outputs.")
    return tensor


def dtype_of(graph: Body, tensor: Tensor) -> np.dtype:
    dtypes = graph.output_dtypes(tensor.node)
    if dtypes == ():
        raise InputError(f"The node {tensor.node!r} has no output to feed.")
    dtype = graph.dtype_as_read(tensor) if dtypes is None else dtypes[tensor.port]
    if dtype is None:
        raise UnsupportedError(
            f"The dtype of '{tensor}' is unknown, because its op {graph.protos[tensor.node].op} is"
            " a custom op that the file does not define. Cut the graph around it with inputs= and"
            " outputs=."
        )
    return dtype


def declared_shape(model: Model, tensor: Tensor) -> Shape:
    """A placeholder's shape. What is recorded for other tensors is often stale."""
    proto = model.graph.protos[tensor.node]
    if not proto.op.startswith("Placeholder") or "shape" not in proto.attr:
        return None
    shape = decode_shape(proto.attr["shape"].shape)
    is_old = model.meta.graph_def.versions.producer <= _LAST_VERSION_WITHOUT_SCALAR_PLACEHOLDERS
    return None if shape == () and is_old else shape


def tensor_spec(model: Model, tensor: Tensor, shape: Shape = None) -> TensorSpec:
    shape = declared_shape(model, tensor) if shape is None else shape
    return TensorSpec(shape, dtype_of(model.graph, tensor), str(tensor))


def default_value(graph: Body, tensor: Tensor) -> np.ndarray | None:
    """The constant that stands in for an input that is not given."""
    proto = graph.protos[tensor.node]
    if proto.op != "PlaceholderWithDefault":
        return None
    source = graph.node(tensor.node).inputs[0].node
    return graph.node(source).attrs.get("value") if graph.op_of(source) == "Const" else None


def _unread(graph: Body) -> list[Message]:
    read = {source_of(text) for proto in graph.protos.values() for text in proto.input}
    return [proto for name, proto in graph.protos.items() if name not in read]


def _is_result(graph: Body, proto: Message) -> bool:
    source = graph.op_of(source_of(proto.input[0])) if proto.input else None
    if proto.op == "Identity" and source in ("Switch", "Const", *VARIABLES):
        return False
    definition = graph.library.definition(proto.op)
    writes = definition is not None and any(arg.is_ref for arg in definition.inputs)
    is_bookkeeping = writes or proto.op in ("ReadVariableOp", "VarIsInitializedOp", *VARIABLES)
    return (
        proto.op not in _NOT_RESULTS
        and not is_bookkeeping
        and graph.output_dtypes(proto.name) != ()
    )


def _ends(graph: Body) -> list[Tensor]:
    return [
        Tensor(proto.name, port)
        for proto in _unread(graph)
        if _is_result(graph, proto)
        for port in range(len(graph.output_dtypes(proto.name) or [None]))
    ]


def describe_candidates(graph: Body) -> str:
    inputs = [f"{name}:0" for name, p in graph.protos.items() if p.op.startswith("Placeholder")]
    ends = [str(end) for end in _ends(graph) if "gradients" not in end.node]
    return f"Its placeholders are {listing(inputs)}, and its ends are {listing(ends)}."


def default_outputs(graph: Body, feeds: Collection[Tensor]) -> list[Tensor]:
    """The graph's ends, or those that read `feeds`, if it is plain that they are its results."""
    ends = _ends(graph)
    is_for_training = any(
        proto.op in ("SaveV2", "Save", "SaveSlices") or "Apply" in proto.op
        for proto in graph.protos.values()
    )
    if feeds and len(ends) <= _MAX_DEFAULT_OUTPUTS:
        fed = {feed.node for feed in feeds}
        ends = [end for end in ends if any(p.name in fed for p in graph.ancestors([end.node]))]
    if is_for_training or not 0 < len(ends) <= _MAX_DEFAULT_OUTPUTS:
        raise UnclearEndsError(
            "It is not clear which tensors are this graph's results. Name them with outputs=."
            f" {describe_candidates(graph)}"
        )
    return ends
