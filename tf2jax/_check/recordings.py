"""TensorFlow's results in a file, to check against where there is no TensorFlow.

The file is a ZIP archive. `recording.json` describes it and refers to arrays by number; each
array is a member of little-endian bytes. Every later release must read what this one writes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._check.files import replacing
from tf2jax._check.nodes import Answer, Kernels
from tf2jax._check.references import Noise, Reference
from tf2jax._formats.budgets import Budget
from tf2jax._formats.dtypes import STRING, dtype_name, from_name
from tf2jax._formats.tensors import split_strings
from tf2jax._graph.ir import Node
from tf2jax._version import __version__
from tf2jax.errors import ModelFormatError, ModelNotFoundError

_FORMAT, _VERSION, _INDEX = "tf2jax recording", 1, "recording.json"
# Larger arrays are mostly weights' gradients, which do not compress.
_MOST_COMPRESSED = 1 << 16

# What the index holds. A list stands for any number of its item, a dict with the key `str` for
# any number of its value, and a tuple for its first item or None.
_ARRAY = {"id": int, "dtype": str, "shape": [int]}
_LAYOUT = {
    "origin": {
        "fingerprint": str,
        "selection": dict,
        "trace": int,
        "with_gradients": bool,
        "input_notes": {str: str},
        "function": (str,),
    },
    "reference": str,
    "notes": [str],
    "has_state": bool,
    "targets": [str],
    "inputs": {str: _ARRAY},
    "results": [{"kind": str, "name": str, "value": (_ARRAY,), "noise": (_ARRAY,)}],
    "nodes": {str: {"values": [(_ARRAY,)], "gradients": [(_ARRAY,)], "noise": [(_ARRAY,)]}},
}


def _check_layout(value: Any, layout: Any, where: str) -> None:
    kind: type[Any] = layout if isinstance(layout, type) else type(layout)
    if isinstance(layout, tuple):
        if value is not None:
            _check_layout(value, layout[0], where)
    elif not isinstance(value, kind):
        raise ValueError(f"{where} has the wrong type")
    elif isinstance(layout, list):
        for item in value:
            _check_layout(item, layout[0], where)
    elif isinstance(layout, dict):
        for key in value if str in layout else layout:
            _check_layout(value[key], layout.get(key, layout.get(str)), repr(key))


@dataclasses.dataclass(frozen=True)
class Origin:
    """The model and the call that a recording is of."""

    fingerprint: str
    selection: Mapping[str, Any]
    trace: int
    with_gradients: bool
    input_notes: Mapping[str, str]
    # The name of a stored model's signature or function.
    function: str | None
    # Whether the noise is that of bfloat16. The first recordings do not have this field.
    mixed_precision: bool = False


class Writer:
    """Writes a recording. As `Kernels`, it stores each answer that it passes on."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._count = archive, 0
        self._nodes: dict[str, Any] = {}
        self.kernels: Kernels | None = None

    def _put(self, array: np.ndarray | None) -> Any:
        if array is None:
            return None
        entry = {"id": self._count, "dtype": dtype_name(array.dtype), "shape": array.shape}
        if array.dtype == STRING:
            entry["lengths"], data = [len(item) for item in array.flat], b"".join(array.flat)
        else:
            data = array.tobytes()
        method = zipfile.ZIP_DEFLATED if len(data) < _MOST_COMPRESSED else zipfile.ZIP_STORED
        self._archive.writestr(zipfile.ZipInfo(f"arrays/{self._count}"), data, method)
        self._count += 1
        return entry

    def answer(self, place: str, node: Node, inputs: Sequence[Any]) -> Answer | None:
        assert self.kernels is not None
        if (found := self.kernels.answer(place, node, inputs)) is not None:
            parts = {"values": found.values, "gradients": found.gradients, "noise": found.noise()}
            self._nodes[place] = {name: list(map(self._put, part)) for name, part in parts.items()}
            if others := found.rounded_once():
                self._nodes[place]["rounded_once"] = {i: self._put(x) for i, x in others.items()}
        return found

    def finish(self, origin: Origin, reference: Reference, noise: Noise) -> None:
        results = [
            {
                "kind": key[0],
                "name": key[1],
                "value": self._put(x),
                "noise": self._put(noise.get(key)),
            }
            for key, x in reference.results.items()
        ]
        index = {
            "format": _FORMAT,
            "version": _VERSION,
            "written_by": f"tf2jax {__version__}",
            "origin": vars(origin),
            "reference": reference.description,
            "notes": reference.notes,
            "has_state": reference.has_state,
            "targets": reference.targets,
            "inputs": {name: self._put(x) for name, x in reference.inputs.items()},
            "results": results,
            "nodes": self._nodes,
        }
        text = json.dumps(index, default=sorted)
        self._archive.writestr(zipfile.ZipInfo(_INDEX), text, zipfile.ZIP_DEFLATED)


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Writer]:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        yield Writer(archive)


class Recording:
    def __init__(self, path: str | os.PathLike[str], archive: zipfile.ZipFile) -> None:
        self.path, self._archive = os.fspath(path), archive
        self._expansion, self._expanded = Budget("max_expanded_bytes"), set[str]()
        with _refusing_damage(path):
            self._index = index = json.loads(self._member(_INDEX))
            if index["format"] != _FORMAT:
                raise ValueError("it is of another format")
            if index["version"] > _VERSION:
                raise ModelFormatError(
                    f"{self.path} is a recording of version {index['version']}, written by"
                    f" {index['written_by']}. Upgrade tf2jax to read it."
                )
            _check_layout(index, _LAYOUT, "the index")
            if not all(item["value"] or "gradient" in item["kind"] for item in index["results"]):
                raise ValueError("a result has no value")
            outputs = {item["name"] for item in index["results"] if item["kind"] == "output"}
            if not outputs.issuperset(index["targets"]):
                raise ValueError("it has gradients of an output that it lacks")
            fields = [field.name for field in dataclasses.fields(Origin)]
            self.origin = Origin(**{k: x for k, x in index["origin"].items() if k in fields})

    def _member(self, name: str) -> bytes:
        info = self._archive.getinfo(name)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} has an unknown compression")
        if info.compress_type == zipfile.ZIP_DEFLATED and name not in self._expanded:
            self._expanded.add(name)
            self._expansion.spend(info.file_size, "{} expands to at least {} bytes.", self.path)
        with self._archive.open(info) as member:
            return member.read(info.file_size + 1)

    def _get(self, entry: Any) -> Any:
        if entry is None:
            return None
        data = self._member(f"arrays/{entry['id']}")
        if entry["dtype"] != "string":
            return np.frombuffer(data, from_name(entry["dtype"])).reshape(entry["shape"]).copy()
        return split_strings(data, 0, entry["lengths"]).reshape(entry["shape"])

    def answer(self, place: str, node: Node, inputs: Sequence[Any]) -> Answer | None:
        with _refusing_damage(self.path):
            if (entry := self._index["nodes"].get(place)) is None:
                return None
            parts = (entry[name] for name in ("values", "gradients", "noise"))
            values, gradients, noise = (list(map(self._get, part)) for part in parts)
            others = {int(i): self._get(x) for i, x in entry.get("rounded_once", {}).items() if x}
        lists = {port: place for port, value in enumerate(values) if value is None}
        return Answer(values, gradients, lambda: noise, lists, lambda: others)

    def reference(self, with_gradients: bool) -> Reference:
        with _refusing_damage(self.path):
            index = self._index
            listed = {(item["kind"], item["name"]): item for item in index["results"]}
            kept = {k: v for k, v in listed.items() if with_gradients or "gradient" not in k[0]}
            noise = {key: self._get(item["noise"]) for key, item in kept.items() if item["noise"]}
            return Reference(
                f"{index['reference']}, as recorded in {self.path}",
                {name: self._get(entry) for name, entry in index["inputs"].items()},
                {key: self._get(item["value"]) for key, item in kept.items()},
                index["targets"] if with_gradients else [],
                lambda _: iter([noise]),
                (lambda _: self) if index["nodes"] else None,
                list(index["notes"]),
                has_state=index["has_state"],
            )


@contextlib.contextmanager
def _refusing_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError)
    try:
        yield
    except ModelFormatError:
        raise
    except (*damage, LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelFormatError(
            f"{path} is not a tf2jax recording, or is damaged: {error}"
        ) from None


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Recording]:
    if not os.path.isfile(path):
        raise ModelNotFoundError(f"There is no recording at {path}.")
    with _refusing_damage(path):
        archive = zipfile.ZipFile(path)
    with archive:
        yield Recording(path, archive)
