"""What a bare graph lacks to be served as a SavedModel."""

from __future__ import annotations

from tf2jax._formats import dtypes
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Tensor
from tf2jax._sources.load import Names, signature_or_graph
from tf2jax._sources.saved_model.model import each_model
from tf2jax._sources.saved_model.session import Session
from tf2jax.errors import InputError

PREDICT = "tensorflow/serving/predict"


def make_servable(files: ModelFiles, inputs: Names, outputs: Names) -> bool:
    """Edit the graphs where a SavedModel needs it; returns whether they changed."""
    is_edited = files.kind != "saved_model"
    for model in each_model(files):
        meta = model.meta
        if files.kind != "saved_model":
            meta.meta_info_def.tags[:] = meta.meta_info_def.tags or ["serve"]
            if not model.signatures or (inputs, outputs) != (None, None):
                _add_signature(Session(model), inputs, outputs)
        is_edited |= _upgrade_restore_ops(Session(model))
    return is_edited


def _add_signature(session: Session, inputs: Names, outputs: Names) -> None:
    """A default signature with the tensors, and the keys, that `load` would use."""
    meta = session.model.meta
    _, (trace,) = signature_or_graph(session, None, inputs, outputs)
    signature = meta.signature_def["serving_default"]
    signature.Clear()
    signature.method_name = PREDICT
    for infos, specs in ((signature.inputs, trace.inputs), (signature.outputs, trace.outputs)):
        for key, spec in specs.items():
            if spec is not None:
                if Tensor.parse(spec.name).node not in session.model.graph.protos:
                    raise InputError(f"{key!r} lies in a function, where no signature can name it.")
                info = infos[key]
                info.name, info.dtype = spec.name, dtypes.to_enum(spec.dtype)
                info.tensor_shape.unknown_rank = spec.shape is None
                for size in spec.shape or ():
                    info.tensor_shape.dim.add(size=-1 if size is None else size)


def _upgrade_restore_ops(session: Session) -> bool:
    """Replace the ops that read only V1 checkpoints; returns whether there were any."""
    graph = session.model.graph
    old = [proto for proto in graph.protos.values() if proto.op in ("Restore", "RestoreSlice")]
    for proto in old:
        prefix, *sources = (text for text in proto.input if not text.startswith("^"))
        controls = [text for text in proto.input if text.startswith("^")]
        nodes = (session.through_identities(Tensor.parse(text)).node for text in sources)
        texts = [*(graph.node(name).attrs["value"].item() for name in nodes), b""]
        vectors = [
            _add_strings(session.model.meta.graph_def, f"{proto.name}/v2_{role}", text)
            for role, text in zip(("names", "slices"), texts, strict=False)
        ]
        dtype = proto.attr["dt"].type
        proto.op, proto.input[:] = "RestoreV2", [prefix, *vectors, *controls]
        proto.ClearField("attr")
        proto.attr["dtypes"].list.type.append(dtype)
    return bool(old)


def _add_strings(graph_def: Message, name: str, text: bytes) -> str:
    node = graph_def.node.add(name=name, op="Const")
    tensor = node.attr["value"].tensor
    tensor.dtype = node.attr["dtype"].type = dtypes.to_enum(dtypes.STRING)
    tensor.tensor_shape.dim.add(size=1)
    tensor.string_val.append(text)
    return name
