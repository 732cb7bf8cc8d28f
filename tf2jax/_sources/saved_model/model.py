"""A MetaGraph together with its objects, tables and functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

from tf2jax._formats.files import parts_inside
from tf2jax._formats.model_files import ModelFiles
from tf2jax._sources.graph_def.decode import Library
from tf2jax._sources.saved_model.meta_graph import MetaGraph
from tf2jax._sources.saved_model.objects import Objects
from tf2jax._sources.saved_model.table_makers import TableMakers


class Model(MetaGraph):
    def __init__(
        self,
        files: ModelFiles,
        tags: str | Iterable[str] | None = None,
        with_gradients: bool = True,
    ) -> None:
        super().__init__(files, tags)
        self.objects: Objects | None = None
        if self.meta.object_graph_def.nodes:
            self.objects = Objects(self, lambda index: self.tables.of_object(index))
        custom_ops = {op.name: op for op in self.meta.meta_info_def.stripped_op_list.op}
        find_gradient = self.objects.find_gradient if self.objects else lambda *_: None
        self.tables: TableMakers = TableMakers(self, self.objects)
        self.library = Library(
            self.meta.graph_def.library,
            custom_ops.get,
            find_gradient if with_gradients else None,
            self.tables.find,
        )

    def describe_contents(self) -> str:
        return self.describe(self.objects.function_paths() if self.objects else [])


def each_model(files: ModelFiles) -> Iterator[Model]:
    """Every MetaGraph, whatever its tags, and without its custom gradients."""
    for meta in files.meta_graphs:
        yield Model(dataclasses.replace(files, meta_graphs=(meta,)), with_gradients=False)


def named_assets(files: ModelFiles) -> set[Path]:
    """The paths of the assets that any of the graphs names."""
    names = (asset.filename for model in each_model(files) for asset in model.asset_files)
    folder = files.assets
    return {folder / name for name in names if folder and parts_inside(name) is not None}
