"""`save`: from the user's arguments to a model in its place."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tf2jax._api.training import check_is_params
from tf2jax._formats import remote
from tf2jax._formats.local_copy import local_copy
from tf2jax._formats.model_files import ModelFiles, read_model
from tf2jax._formats.model_search import SAVED_MODEL_NAMES
from tf2jax._save import folders, serving, staging, weights
from tf2jax._save.gathering import Values, write_once
from tf2jax._save.plan import make_plan
from tf2jax._sources.load import Names
from tf2jax.errors import InputError, InputTypeError, TargetExistsError


def save(
    path: str | os.PathLike[str],
    params: Mapping[str, Any],
    *,
    like: str | os.PathLike[str],
    overwrite: bool = False,
    tags: str | Iterable[str] | None = None,
    inputs: Names = None,
    outputs: Names = None,
) -> None:
    """Write a SavedModel with the graph of `like` and the weights in `params`.

    It needs no TensorFlow. The target appears whole or not at all. If `params` are spread over
    several processes, all of them must call this, and the first one writes.

    Args:
        path: The new model's folder. If `like` is a frozen graph, a path that ends in ".pb"
            gets a frozen graph too.
        params: New values by key. Variables that are not in it keep theirs.
        like: The model that `params` were loaded from, in any form that `load` takes.
        overwrite: Whether to replace a model at `path`. Its folder keeps its other files, and its
            permissions.
        tags: The graph that the keys refer to. By default, all of the model's graphs.
        inputs: If `like` is not a SavedModel, the tensors that its signature takes, as in `load`.
        outputs: Likewise, those that it returns.
    """
    check_is_params(params)
    target = target_of(path)
    with local_copy(like) as copy:
        _save(target, params, read_model(copy.path), overwrite, tags, inputs, outputs)


def _save(
    target: Path,
    params: Mapping[str, Any],
    files: ModelFiles,
    overwrite: bool,
    tags: str | Iterable[str] | None,
    inputs: Names,
    outputs: Names,
) -> None:
    plan = make_plan(files, tags, params)
    is_graph_file = files.kind == "graph_def" and target.suffix.lower() == ".pb"
    if (inputs, outputs) != (None, None) and (is_graph_file or files.kind == "saved_model"):
        raise InputError("inputs= and outputs= give a signature to a SavedModel made of a graph.")
    is_edited = bool(plan.constants)
    if not is_graph_file:
        is_edited |= serving.make_servable(files, inputs, outputs)

    def write(values: Values) -> None:
        with staging.staged(target, overwrite) as staged:
            check_target(target, overwrite, is_graph_file)
            weights.replace_constants(plan, values)
            if is_graph_file:
                staged.write_bytes(files.meta_graphs[0].graph_def.SerializeToString())
            else:
                folders.write_folder(staged, files, plan, values, is_edited)

    write_once(params, plan.order, write)


def target_of(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"The first argument is the new model's path, not {type(path)}.")
    name = os.fsdecode(path)
    if not name or "\0" in name or remote.is_url(name):
        raise InputError(f"{name!r} is not a local path.")
    return Path(name).expanduser().resolve()


def check_target(target: Path, overwrite: bool, is_graph_file: bool) -> None:
    if not overwrite:
        staging.refuse_existing(target)
    if is_graph_file:
        is_replaceable = target.is_file() or not target.exists()
    elif target.is_dir():
        names = os.listdir(target)
        is_replaceable = not names or any(name in names for name in SAVED_MODEL_NAMES)
    else:
        is_replaceable = not target.exists()
    if not is_replaceable:
        kind = "file" if is_graph_file else "SavedModel"
        raise TargetExistsError(f"{target} exists and is not a {kind}, so it is not replaced.")
