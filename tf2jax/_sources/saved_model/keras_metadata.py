"""The settings of the layers of a model that tf-keras saved."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

from tf2jax._formats import protos
from tf2jax._formats.files import read_file
from tf2jax._formats.message_specs import message_classes
from tf2jax._passes.layers.keras_configs import SETTINGS, KerasConfig, kept
from tf2jax._sources.saved_model.model import Model
from tf2jax.errors import Tf2JaxError

_MESSAGES = {"Metadata": "1 *Object nodes", "Object": "3 string path, 5 string metadata"}


@functools.cache
def _metadata_class() -> Any:
    return message_classes("keras", _MESSAGES)["Metadata"]


def _texts(model: Model) -> Iterator[tuple[str, str]]:
    """The attribute path of each layer, and its JSON."""
    path = model.files.path.with_name("keras_metadata.pb")
    if path in model.files.companions:
        data = read_file(model.files.links.checked(path))
        nodes = protos.parse(_metadata_class(), data, str(path)).nodes
        yield from ((node.path, node.metadata) for node in nodes)
    elif model.objects:  # Before TensorFlow 2.5, the objects held it.
        for index, node in enumerate(model.meta.object_graph_def.nodes):
            if text := node.user_object.metadata:
                yield f"root.{model.objects.path(index)}".rstrip("."), text


def _untagged(item: dict[str, Any]) -> Any:
    return item["items"] if item.get("class_name") in ("__tuple__", "TensorShape") else item


def _configs(model: Model) -> Iterator[KerasConfig]:
    layers = {path: json.loads(text, object_hook=_untagged) for path, text in _texts(model)}
    for path, layer in layers.items():
        parts = path.split(".")
        outer = (layers.get(".".join(parts[: end + 1]), {}) for end in range(len(parts)))
        names = tuple(str(each["name"]) for each in outer if "name" in each)
        config = layer.get("config") or {}
        settings = {key: config[key] for key in SETTINGS if key in config}
        yield KerasConfig(names, str(layer.get("class_name")).rpartition(">")[2], settings)


def keras_configs(model: Model) -> tuple[KerasConfig, ...]:
    """None if the record is damaged: inference needs none, and `train_mode` then asks."""
    faults = (Tf2JaxError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
    with contextlib.suppress(*faults):
        return kept(_configs(model))
    return ()
