"""The files of a YDF model, which are also the assets of a TF-DF or YDF SavedModel."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.unknown_fields import UnknownFieldSet

from tf2jax._formats import protos
from tf2jax._formats.budgets import Budget
from tf2jax._formats.files import names_in, parts_inside, read_file
from tf2jax._formats.links import LinkGuard
from tf2jax._formats.protos import Message
from tf2jax._trees.sources.unknown import check_known
from tf2jax._trees.sources.ydf_messages import message_class
from tf2jax.errors import ModelFormatError, UnsupportedError

CLASSIFICATION, REGRESSION, RANKING, CATEGORICAL_UPLIFT, NUMERICAL_UPLIFT = range(1, 6)
_DATA_SPEC = "data_spec.pb"
_HEADERS = {
    b"GRADIENT_BOOSTED_TREES": ("gradient_boosted_trees_header.pb", "BoostedTrees"),
    b"RANDOM_FOREST": ("random_forest_header.pb", "RandomForest"),
}
_PIECE = 1 << 14
_BLOBS_HEADER, _LENGTH = struct.Struct("<2sHB3x"), struct.Struct("<I")


def prefixes_in(folder: Path) -> list[str]:
    """How the names of each model's files begin."""
    return [name.removesuffix(_DATA_SPEC) for name in names_in(folder) if name.endswith(_DATA_SPEC)]


def _decompressed(data: bytes, path: Path) -> bytes:
    stream, parts = zlib.decompressobj(zlib.MAX_WBITS | 32), []
    expansion = Budget("max_expanded_bytes")
    # A piece expands about a thousandfold at most.
    for start in range(0, len(data), _PIECE):
        parts.append(stream.decompress(data[start : start + _PIECE]))
        expansion.spend(len(parts[-1]), "{} expands to at least {} bytes.", path)
    if not stream.eof:
        raise zlib.error
    return b"".join(parts)


def _blobs(path: Path) -> Iterator[bytes]:
    data = read_file(path)
    try:
        magic, version, compression = _BLOBS_HEADER.unpack_from(data)
        if magic != b"BS":
            raise ModelFormatError(f"{path} is not a file of YDF nodes.")
        if version > 1 or compression > 1:
            raise UnsupportedError(f"{path} has version {version} and compression {compression}.")
        data, position = data[_BLOBS_HEADER.size :], 0
        if compression:
            data = _decompressed(data, path)
        while position < len(data):
            start = position + _LENGTH.size
            position = start + _LENGTH.unpack_from(data, position)[0]
            if position > len(data):
                raise ModelFormatError(f"{path} is truncated or damaged.")
            yield data[start:position]
    except (struct.error, zlib.error):
        raise ModelFormatError(f"{path} is truncated or damaged.") from None


def _unknown_fields(message: Message) -> Iterator[str]:
    yield from (f"{message.DESCRIPTOR.name}.{x.field_number}" for x in UnknownFieldSet(message))
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _unknown_fields(part)


def _parsed(kind: str, data: bytes, source: str) -> Message:
    message = protos.parse(message_class(kind), data, source)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() < size:
        check_known(source, "field", _unknown_fields(message.FromString(data)), ())
    return message


def _nodes(path: Path) -> Iterator[Message]:
    source = f"A node in {path}"
    return (_parsed("Node", blob, source) for blob in _blobs(path))


class YdfFiles:
    def __init__(self, folder: Path, prefix: str, links: LinkGuard | None) -> None:
        """`links` is of the SavedModel that holds the forest, if there is one."""
        if parts_inside(header := f"{prefix}header.pb") != [header]:
            raise ModelFormatError(f"The forest's files {prefix!r} lie outside of {folder}.")
        self.folder, self.prefix = folder, prefix
        self._links = links or LinkGuard(folder / header, [folder / f"{prefix}{_DATA_SPEC}"])
        self.model = self._message("header.pb", "Model")
        if self.model.name not in _HEADERS:
            kind = self.model.name.decode(errors="replace")
            raise UnsupportedError(
                f"The YDF model in {folder} is of the kind {kind!r}."
                " Gradient-boosted trees, random forests and CART are supported."
            )
        if any(step.is_enabled for step in self.model.postprocessors):
            raise UnsupportedError(
                f"The YDF model in {folder} is calibrated, or has another postprocessor, which is"
                " not supported. Use the model from before `calibrate`."
            )
        self.is_boosted = self.model.name == b"GRADIENT_BOOSTED_TREES"
        self.header = self._message(*_HEADERS[self.model.name])
        self.spec = self._message(_DATA_SPEC, "DataSpec")

    def _path(self, name: str) -> Path:
        return self._links.checked(self.folder / f"{self.prefix}{name}")

    def _message(self, name: str, kind: str) -> Message:
        path = self._path(name)
        return _parsed(kind, read_file(path), str(path))

    def _shards(self) -> Iterator[Path]:
        if self.header.node_format != b"BLOB_SEQUENCE":
            name = self.header.node_format.decode(errors="replace")
            raise UnsupportedError(f"YDF's node format {name!r} is not supported.")
        count = self.header.shards
        return (self._path(f"nodes-{i:05}-of-{count:05}") for i in range(count))

    def nodes(self) -> Iterator[Message]:
        """Of all trees: each node, then its negative branch, then its positive one."""
        return (node for path in self._shards() for node in _nodes(path))

    @property
    def has_numeric_leaves(self) -> bool:
        return self.is_boosted or self.model.task in (REGRESSION, RANKING)

    def write_leaves(self, folder: Path, values: Iterable[float]) -> None:
        """Writes the nodes into another folder, with these numbers in their leaves."""
        rest = iter(values)
        for path in self._shards():
            parts = [_BLOBS_HEADER.pack(b"BS", 0, 0)]
            for node in _nodes(path):
                if not node.HasField("split"):
                    node.regressor.top_value = next(rest)
                blob = node.SerializeToString()
                parts += [_LENGTH.pack(len(blob)), blob]
            # Copies of equal files can be hard links to each other.
            (folder / path.name).unlink(missing_ok=True)
            (folder / path.name).write_bytes(b"".join(parts))
