"""The weights that a model.json lists."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._formats import files
from tf2jax._formats.budgets import Budget
from tf2jax._formats.links import LinkGuard
from tf2jax.errors import ModelFormatError, UnsupportedError

_DTYPES = {"float32": "<f4", "int32": "<i4", "bool": "u1", "complex64": "<c8"}
_QUANTIZED = {"float16": "<f2", "uint8": "u1", "uint16": "<u2"}


def shards_of(path: Path, group: Mapping[str, Any]) -> list[Path]:
    shards = []
    for name in group["paths"]:
        if "://" in name or not (parts := files.parts_inside(name)):
            raise ModelFormatError(f"{path} names the shard {name!r}, outside of its folder.")
        shards.append(path.parent.joinpath(*parts))
    return shards


class _Group:
    """Shards are cut at any byte, so they are read as one."""

    def __init__(self, shards: list[Path]) -> None:
        self._shards, self._offset = shards, 0
        self._data = memoryview(b"".join(map(files.read_file, shards)))

    def _wrong_size(self, needed: str) -> ModelFormatError:
        return ModelFormatError(
            f"The shards {', '.join(map(str, self._shards[:10]))} have {len(self._data):,} bytes,"
            f" but their weights take {needed}. One is truncated, or belongs to another model."
        )

    def take(self, size: int) -> memoryview:
        self._offset += size
        if self._offset > len(self._data):
            raise self._wrong_size(f"at least {self._offset:,}")
        return self._data[self._offset - size : self._offset]

    def finish(self) -> None:
        # Some writers pad the last shard to a multiple of four bytes.
        if len(self._data) > self._offset + -self._offset % 4:
            raise self._wrong_size(f"{self._offset:,}")


def _values(entry: Mapping[str, Any], count: int, group: _Group) -> np.ndarray:
    dtype, scheme = entry["dtype"], entry.get("quantization")
    if dtype == "string":
        sizes = (int.from_bytes(group.take(4), "little") for _ in range(count))
        return np.array([bytes(group.take(size)) for size in sizes], object)
    name, known = (scheme["dtype"], _QUANTIZED) if scheme else (dtype, _DTYPES)
    if name not in known or (scheme and dtype not in ("float32", "int32")):
        raise UnsupportedError(f"The weight {entry['name']!r} is {dtype} stored as {name}.")
    stored = np.frombuffer(group.take(count * np.dtype(known[name]).itemsize), known[name])
    if not scheme:
        return stored != 0 if dtype == "bool" else stored
    if name == "float16":
        return stored.astype(dtype)
    # JavaScript computes in float64, and rounds halves up.
    real = stored * float(scheme["scale"]) + float(scheme["min"])
    return (np.floor(real + 0.5) if dtype == "int32" else real).astype(dtype)


def read_weights(path: Path, manifest: Any) -> Iterator[tuple[str, np.ndarray]]:
    groups = [shards_of(path, group) for group in manifest]
    links, repeated, seen = LinkGuard(path), Budget("max_expanded_bytes"), set()
    for shard in (links.checked(shard) for shards in groups for shard in shards):
        with files.open_file(shard) as file:
            size = file.seek(0, 2) * (shard in seen)
        repeated.spend(size, "By listing shards again, the model asks for {} bytes.")
        seen.add(shard)
    for listed, shards in zip(manifest, groups, strict=True):
        group = _Group(shards)
        for entry in listed["weights"]:
            shape = entry["shape"]
            if not all(type(size) is int and size >= 0 for size in shape):
                raise ModelFormatError(f"The weight {entry['name']!r} has the shape {shape}.")
            yield entry["name"], _values(entry, math.prod(shape), group).reshape(shape)
        group.finish()
