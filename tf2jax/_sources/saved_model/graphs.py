"""A graph cut at named tensors, as a TF1 session would run it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tf2jax._api import structure
from tf2jax._api.binding import Binding, NamedBinding
from tf2jax._api.composites import Sparse
from tf2jax._api.structure import TensorSpec
from tf2jax._api.traces import Trace
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import Shape, Tensor
from tf2jax._sources.saved_model import endpoints
from tf2jax._sources.saved_model.meta_graph import listing
from tf2jax._sources.saved_model.model import Model
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.structures import composite_spec
from tf2jax.errors import InputError, InputTypeError, ModelFormatError


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """A tensor's name in the graph, and the shape that a signature gives it."""

    name: str
    shape: Shape = None


# Each value is an Endpoint, or a sparse or ragged tensor that is made of them.
Endpoints = Mapping[str, Any]


def _endpoint(info: Message) -> Any:
    match info.WhichOneof("encoding"):
        case "coo_sparse":
            parts = info.coo_sparse
            names = (
                parts.indices_tensor_name,
                parts.values_tensor_name,
                parts.dense_shape_tensor_name,
            )
            return Sparse(*map(Endpoint, names))
        case "composite_tensor":
            layout = composite_spec(info.composite_tensor.type_spec)
            components = list(map(_endpoint, info.composite_tensor.components))
            if len(components) != len(structure.leaves(layout)):
                raise ModelFormatError("A signature's composite tensor lacks some of its parts.")
            return structure.map_leaves(lambda _: components.pop(0), layout)
    # Old exporters left the shape out, which reads as a scalar.
    return Endpoint(info.name, decode_shape(info.tensor_shape) or None)


def signature_endpoints(infos: Mapping[str, Message]) -> Endpoints:
    return {key: _endpoint(info) for key, info in sorted(infos.items())}


def named_endpoints(names: str | Sequence[str], known: Endpoints) -> Endpoints:
    """What a caller listed: keys of the signature, or names of tensors."""
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise InputTypeError(f"inputs= and outputs= take names of tensors, not {names!r}.")
    return {name: known.get(name, Endpoint(name)) for name in listed}


def _open_placeholders(
    model: Model, fetches: Sequence[Tensor], feeds: Sequence[Tensor]
) -> list[Message]:
    roots = [tensor.node for tensor in fetches if tensor not in feeds]
    fed = {feed.node for feed in feeds}
    needed = model.graph.ancestors(roots, set(feeds))
    return [
        proto for proto in needed if proto.op.startswith("Placeholder") and proto.name not in fed
    ]


def graph_trace(
    session: Session, inputs: Endpoints | None, outputs: Endpoints | None
) -> tuple[Binding, list[Trace]]:
    model, graph = session.model, session.model.graph

    def find(end: Endpoint) -> Tensor:
        return endpoints.find_tensor(graph, end.name)

    def spec(end: Endpoint) -> TensorSpec:
        return endpoints.tensor_spec(model, find(end), end.shape)

    def is_op(end: Endpoint) -> bool:
        return end.name.startswith("^") or graph.output_dtypes(find(end).node) == ()

    feeds = list(map(find, structure.leaves(list((inputs or {}).values()))))
    if len(set(feeds)) < len(feeds):
        raise InputError(f"The inputs {list(inputs or ())} name one tensor twice.")
    if outputs is None:
        outputs = {str(end): Endpoint(str(end)) for end in endpoints.default_outputs(graph, feeds)}
    fetches = structure.leaves(outputs)

    unfed = _open_placeholders(model, list(map(find, fetches)), [*feeds, *session.captures])
    required = [f"{proto.name}:0" for proto in unfed if proto.op in endpoints.PLACEHOLDERS]
    if inputs is None:
        optional = [
            str(Tensor(p.name))
            for p in unfed
            if endpoints.default_value(graph, Tensor(p.name)) is not None
        ]
        inputs = {name: Endpoint(name) for name in required + optional}
        feeds = list(map(Tensor.parse, inputs))
    elif required:
        raise InputError(
            f"The outputs also need the placeholders {listing(required)}. Add them to inputs=."
        )

    closure = session.closure(
        feeds,
        [find(end) for end in fetches if not is_op(end)],
        [find(end).node for end in fetches if is_op(end)],
    )
    plain = {key: find(end) for key, end in inputs.items() if isinstance(end, Endpoint)}
    defaults = {key: endpoints.default_value(graph, feed) for key, feed in plain.items()}
    binding = NamedBinding(tuple(inputs), {k: v for k, v in defaults.items() if v is not None})
    results = structure.map_leaves(lambda end: None if is_op(end) else spec(end), outputs)
    return binding, [Trace(closure, structure.map_leaves(spec, inputs), results)]
