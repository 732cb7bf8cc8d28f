"""The decision forests among a SavedModel's resources."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._formats.files import not_found
from tf2jax._formats.links import LinkGuard
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import StoredForest, Variable
from tf2jax._ops.forests.rules import ForestContents
from tf2jax._trees.predictor import Predictor
from tf2jax._trees.sources.ydf import read_ydf
from tf2jax._trees.sources.ydf_files import prefixes_in
from tf2jax.errors import ModelFormatError

LOADING_OP = "SimpleMLLoadModelFromPathWithHandle"


def stored_forest(name: str, loader: Message, asset: np.ndarray, links: LinkGuard) -> StoredForest:
    """`asset` is the path of one of the forest's files, from which `loader` finds the others."""
    marker = Path(os.fsdecode(asset.item()))
    prefix = os.fsdecode(loader.attr["file_prefix"].s) if "file_prefix" in loader.attr else ""
    if not prefix and "" not in (found := prefixes_in(marker.parent)):
        if not found:
            raise not_found(marker.with_name(marker.name.removesuffix("done") + "data_spec.pb"))
        if len(found) > 1:
            raise ModelFormatError(f"{marker.parent} holds {len(found)} forests for {name!r}.")
        prefix = found[0]
    model = read_ydf(marker.parent, prefix, by_value=False, links=links)
    values = model.forest.leaf_values
    leaves = Variable(f"{name}/leaves", values.shape, values.dtype, trainable=True)
    return StoredForest(name, leaves, values, ForestContents(model, Predictor(model.forest)))


def forest_params(captures: Iterable[Any]) -> dict[Variable, np.ndarray]:
    return {c.leaves: c.values for c in captures if isinstance(c, StoredForest)}
