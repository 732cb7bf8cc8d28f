"""One MetaGraph of a stored model, chosen by its tags."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tf2jax._formats import protos
from tf2jax._formats.checkpoint import Checkpoint, open_checkpoint
from tf2jax._formats.files import parts_inside
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import Tensor
from tf2jax._sources.graph_def.decode import Body, Library
from tf2jax.errors import InputError, ModelFormatError

INIT_OP_SIGNATURE = "__saved_model_init_op"
# The last is that of a session bundle, which TensorFlow Serving read before SavedModels.
_INIT_OP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "serving_init_op")


def listing(names: Iterable[Any], limit: int = 20) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"{names[:limit]}{more}"


def choose_meta_graph(files: ModelFiles, tags: str | Iterable[str] | None) -> Message:
    if tags is None and len(files.meta_graphs) == 1:
        return files.meta_graphs[0]
    wanted = {"serve"} if tags is None else {tags} if isinstance(tags, str) else set(tags)
    for meta in files.meta_graphs:
        if set(meta.meta_info_def.tags) == wanted:
            return meta
    present = [sorted(meta.meta_info_def.tags) for meta in files.meta_graphs]
    raise InputError(
        f"{files.path} has no graph with the tags {sorted(wanted)}. Pass one of {present} as tags=."
    )


class MetaGraph:
    # `Model` makes it, since decoding a function needs the model's objects and tables.
    library: Library

    def __init__(self, files: ModelFiles, tags: str | Iterable[str] | None = None) -> None:
        self.files = files
        self.meta = choose_meta_graph(self.files, tags)

    @functools.cached_property
    def graph(self) -> Body:
        return Body(self.library, self.files.path.name, self.meta.graph_def.node)

    @property
    def signatures(self) -> list[str]:
        return sorted(
            name for name in self.meta.signature_def if not name.startswith("__saved_model_")
        )

    def describe(self, paths: Sequence[str]) -> str:
        """Its signatures, and these functions."""
        signatures = (
            f"Its signatures are {listing(self.signatures)}."
            if self.signatures
            else "It has no signatures."
        )
        return signatures + (f" Its functions are {listing(paths)}." if paths else "")

    def collection(self, name: str, *kinds: str) -> Any:
        """The items of a TF1 collection, which must be one of these `kinds` of list."""
        if name not in self.meta.collection_def:
            return []
        entry = self.meta.collection_def[name]
        kind = entry.WhichOneof("kind")
        items = list(getattr(entry, kind).value) if kind else []
        if items and kind not in kinds:
            raise ModelFormatError(
                f"In {self.files.path}, the collection {name!r} is stored as {kind},"
                f" not as {' or '.join(kinds)}."
            )
        return items

    def init_ops(self) -> list[str]:
        """The nodes that TensorFlow runs once it has restored a TF1 model's variables."""
        signatures = self.meta.signature_def
        if INIT_OP_SIGNATURE in signatures:
            names = [info.name for info in signatures[INIT_OP_SIGNATURE].outputs.values()]
        else:
            listed = (self.collection(name, "node_list") for name in _INIT_OP_COLLECTIONS)
            names = next(filter(None, listed), [])
        return [Tensor.parse(name).node for name in names]

    def checkpoint(self) -> Checkpoint:
        if self.files.checkpoint is None:
            raise ModelFormatError(
                f"{self.files.path} is a graph with variables, but it does not hold their values."
                " Load the SavedModel or the .meta file that it comes from, or freeze it."
            )
        return open_checkpoint(self.files.checkpoint)

    @functools.cached_property
    def asset_files(self) -> list[Message]:
        packed = self.collection("saved_model_assets", "any_list")
        older = [
            protos.parse(protos.AssetFileDef, item.value, "An asset's entry") for item in packed
        ]
        return list(self.meta.asset_file_def) or older

    def asset_path(self, index: int) -> np.ndarray:
        """The path of an asset, as the string tensor that the graph is given."""
        if not 0 <= index < len(self.asset_files) or self.files.assets is None:
            raise ModelFormatError(f"{self.files.path} refers to asset {index}, which it lacks.")
        name = self.asset_files[index].filename
        if parts_inside(name) is None:
            raise ModelFormatError(
                f"{self.files.path} names the asset {name!r}, which lies outside of its folder."
            )
        return np.array(os.fsencode(self.files.links.checked(self.files.assets / name)), object)
