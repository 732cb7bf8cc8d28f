"""The graphs of a local model, and the places of its other files."""

from __future__ import annotations

import dataclasses
import functools
import os
from pathlib import Path
from typing import Literal

from tf2jax._formats import byte_order, model_search, protos
from tf2jax._formats.checkpoint import layout
from tf2jax._formats.graph_file import Kind, read_graph_file
from tf2jax._formats.links import LinkGuard

COMPANIONS = ("assets", "assets.extra", "debug", "keras_metadata.pb", "tfhub_module.pb")


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A model's graphs, and where its other files are."""

    path: Path
    kind: Kind | Literal["tfjs", "tflite"]
    meta_graphs: tuple[protos.Message, ...] = dataclasses.field(repr=False)
    checkpoint: Path | None  # A prefix. Its files may be missing.
    assets: Path | None
    # The ending under which TensorFlow would read these very graphs from the file, if any.
    suffix: str | None
    shards: tuple[Path, ...] = ()  # Those of a TF.js model.

    @property
    def is_translated(self) -> bool:
        """Whether the graph was made from another format, whose weights are constants."""
        return self.kind in ("tfjs", "tflite")

    @property
    def companions(self) -> list[Path]:
        """What belongs to the model, apart from its graph and its checkpoint."""
        names = COMPANIONS if self.kind == "saved_model" else ["assets"] if self.assets else []
        return [path for path in map(self.path.with_name, names) if os.path.lexists(path)]

    @property
    def checkpoint_files(self) -> list[Path]:
        return layout.files_of(self.checkpoint) if self.checkpoint else []

    @functools.cached_property
    def links(self) -> LinkGuard:
        own = "" if self.kind == "saved_model" else "assets"
        return LinkGuard(self.path, self.checkpoint_files, own)


def read_model(path: str | os.PathLike[str]) -> ModelFiles:
    """Reads a SavedModel, a `.meta` file, a checkpoint that has one, or a frozen graph.

    A path from a user goes through `local_copy` first.
    """
    file, checkpoint = model_search.find_graph(Path(path).absolute())
    kind, graphs, suffix = read_graph_file(file)
    if kind == "graph_def":
        return ModelFiles(file, kind, graphs, None, None, suffix)
    assets: Path | None = file.parent / "assets"
    if kind == "saved_model":
        checkpoint = file.parent / "variables" / "variables"
    else:
        checkpoint = checkpoint or model_search.checkpoint_of(file)
        assets = assets if os.path.isdir(file.parent / "assets") else None
    if byte_order.is_big_endian(checkpoint):
        for meta in graphs:
            byte_order.check_constants(meta, file)
    return ModelFiles(file, kind, graphs, checkpoint, assets, suffix)
