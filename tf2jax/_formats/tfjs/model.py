"""From a model.json to a MetaGraph whose constants hold the weights."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._formats import dtypes, files, protos
from tf2jax._formats.budgets import enforce
from tf2jax._formats.graph_file import decode_text
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import encode_tensor
from tf2jax._formats.tfjs import fused_ops, weights
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError


@contextlib.contextmanager
def _explaining(path: Path) -> Iterator[None]:
    from google.protobuf import json_format  # Slow to import.

    faults = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
    try:
        yield
    except Tf2JaxError:
        raise
    except (json_format.Error, *faults) as error:
        raise ModelFormatError(
            f"{path} is a truncated or damaged TensorFlow.js model"
            f" ({type(error).__name__}: {str(error)[:300]})."
        ) from None


def _with_base64(item: dict[str, Any]) -> dict[str, Any]:
    """The first converters wrote bytes as lists of numbers."""

    def encoded(value: Any) -> Any:
        is_bytes = isinstance(value, list) and value and type(value[0]) is int
        return base64.b64encode(bytes(value)).decode() if is_bytes else value

    if isinstance(texts := item.get("s"), list):
        item["s"] = encoded(list(map(encoded, texts)))
    return item


def _read_json(path: Path) -> dict[str, Any]:
    model = json.loads(decode_text(path, files.read_file(path)), object_hook=_with_base64)
    topology = model["modelTopology"]
    if model.get("format") == "layers-model" or {"model_config", "class_name"} & topology.keys():
        raise UnsupportedError(
            f"{path} is a TensorFlow.js layers model, and tf2jax reads graph models. Make a Keras"
            " file of it with `tensorflowjs_converter --input_format=tfjs_layers_model"
            " --output_format=keras`, and load that."
        )
    if model.get("modelInitializer"):
        raise UnsupportedError(
            f"{path} fills lookup tables with a modelInitializer, which is not supported. Load the"
            " SavedModel that it was converted from."
        )
    return model


def shards_of(path: Path) -> list[Path]:
    with _explaining(path):
        manifest = _read_json(path).get("weightsManifest") or ()
        return [shard for group in manifest for shard in weights.shards_of(path, group)]


def _fill(node: Message, values: Mapping[str, np.ndarray]) -> None:
    tensor = node.attr["value"].tensor
    if node.name not in values:
        has_values = any(x.name.endswith(("_val", "_content")) for x, _ in tensor.ListFields())
        if has_values or any(dim.size == 0 for dim in tensor.tensor_shape.dim):
            return
        raise ModelFormatError(f"The weightsManifest lacks the constant {node.name!r}.")
    value, dtype = values[node.name], dtypes.from_enum(node.attr["dtype"].type)
    # The converter stores 64 bits in 32, and leaves the graph as it is.
    if (value.dtype.kind in "iu") != (dtype.kind in "iu") or (dtype.kind == "O") != (
        value.dtype.kind == "O"
    ):
        raise ModelFormatError(f"The constant {node.name!r} is {dtype}, but holds {value.dtype}.")
    tensor.ParseFromString(encode_tensor(value.astype(dtype, copy=False)))


def _sign(meta: Message, stored: Mapping[str, Any]) -> None:
    """The keys are those of `inputNodes` and `outputNodes` in TF.js."""
    from google.protobuf import json_format

    nodes, signature = meta.graph_def.node, meta.signature_def["serving_default"]
    fed = {node.name: node.op for node in nodes if node.op.startswith("Placeholder")}
    read = {text.lstrip("^").partition(":")[0] for node in nodes for text in node.input}
    ends = [x.name for x in nodes if x.name not in read and x.op not in ("Const", "NoOp")]
    # A signature may still list the variables that were frozen.
    given = (stored.get("inputs") or {}).items()
    free = {node.name for node in nodes if node.op != "Const"}
    inputs = {key: info for key, info in given if info["name"].partition(":")[0] in free}
    inputs = inputs or {name: {"name": name} for name, op in fed.items() if "Default" not in op}
    outputs = stored.get("outputs") or {name: {"name": name} for name in ends if name not in fed}
    if not outputs:
        raise ModelFormatError("The graph has no outputs.")
    for infos, found in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for key, info in found.items():
            infos[key].name = info["name"]
            json_format.ParseDict(info.get("tensorShape") or {}, infos[key].tensor_shape)


def read_tfjs(path: Path) -> ModelFiles:
    from google.protobuf import json_format

    with _explaining(path):
        model, meta = _read_json(path), protos.MetaGraphDef()
        topology, manifest = model["modelTopology"], model.get("weightsManifest") or ()
        enforce("max_nodes", len(topology["node"]), "The graph has {} nodes.")
        graph = json_format.ParseDict(topology, meta.graph_def)
        values = dict(weights.read_weights(path, manifest))
        # The converter defines its own ops by functions that compute nothing.
        functions = graph.library.function
        for index in reversed(range(len(functions))):
            if functions[index].signature.name in fused_ops.FUSED_OPS:
                del functions[index]
        for nodes, results in [(graph.node, None), *((f.node_def, f.ret) for f in functions)]:
            for node in nodes:
                if node.op == "Const":
                    _fill(node, values)
            fused_ops.unfuse(nodes, results)
        notes = model.get("userDefinedMetadata") or {}
        _sign(meta, notes.get("signature") or model.get("signature") or {})
        shards = tuple(shard for group in manifest for shard in weights.shards_of(path, group))
    return ModelFiles(path, "tfjs", (meta,), None, None, None, shards)
