"""Unpacking the zip and tar files in which models are shipped.

tarfile's data filter judges the links and special files of both. The filter has been led astray
by links that were already unpacked, so none is ever made: each becomes a copy.
"""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

from tf2jax._formats import files, foreign
from tf2jax._formats.checkpoint import layout
from tf2jax._formats.model_search import SAVED_MODEL_NAMES
from tf2jax._formats.scratch import Scratch
from tf2jax.errors import ModelFormatError, Tf2JaxError

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError),
    *(ValueError, OverflowError, IndexError, RuntimeError),
)
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_KINDS = {
    stat.S_IFLNK: tarfile.SYMTYPE,
    **dict.fromkeys((stat.S_IFBLK, stat.S_IFCHR, stat.S_IFSOCK), tarfile.CHRTYPE),
}
_BAD_LINK = "links to {!r:.200}, not to a file in it"
_LONGEST_LINK, _MOST_HOPS = 4096, 8
_MOST_GLOBAL_HEADERS = 100

# Each member, zipped or not, with the content that it has if it is a file.
Members = Generator[tuple[tarfile.TarInfo, Any], None, None]


def is_archive(path: Path) -> bool:
    """Goes by content, because a download can have any name."""
    if not os.path.isfile(path) or layout.prefix_of(path) != path:
        return False
    head = files.read_head(path)
    if foreign.describe_content(path, head) != foreign.ARCHIVE:
        # Keras's and PyTorch's files are zips too, and a SavedModel's own files can look like them.
        return head.startswith(b"PK") and _holds_saved_model(path)
    return head.startswith((b"PK", *_DECOMPRESSORS)) or _is_tar_header(head)


def _holds_saved_model(path: Path) -> bool:
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return any(name.endswith(SAVED_MODEL_NAMES) for name in archive.namelist())
    return False


def _is_tar_header(head: bytes) -> bool:
    with contextlib.suppress(tarfile.TarError):
        return bool(tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
    return False


def unpack(path: Path, scratch: Scratch) -> None:
    head = files.read_head(path)
    is_zip = head.startswith(b"PK") and not _is_tar_header(head)
    try:
        with contextlib.closing((_zip_members if is_zip else _tar_members)(path, scratch)) as found:
            _write(found, scratch)
    except Tf2JaxError:
        raise
    except _DAMAGE as error:
        raise ModelFormatError(
            f"{scratch.source} is a truncated or damaged archive ({str(error)[:200]}). Copy or"
            " download it again."
        ) from None


def _write(members: Members, scratch: Scratch) -> None:
    links: dict[Path, Path] = {}
    for member, content in members:
        place = scratch.place(member.name)
        if place and member.isreg():
            scratch.write(place, content, member.size)
        elif place and member.isdir() and not os.path.isdir(place):
            scratch.make_folder(place)
        else:
            scratch.count_member()  # Or there could be any amount of litter.
            if place in links:
                raise scratch.refusal(member.name, "is there twice")
            if place and not member.isdir():
                links[place] = _link_target(member, scratch)
    for place, source in links.items():
        for _ in range(_MOST_HOPS):
            source = links.get(source, source)
        if source in links or not os.path.isfile(source):
            name, target = (os.path.relpath(path, scratch.root) for path in (place, source))
            raise scratch.refusal(name, _BAD_LINK.format(target))
        with source.open("rb") as content:
            scratch.write(place, content, 0)


def _link_target(member: tarfile.TarInfo, scratch: Scratch) -> Path:
    if member.issym():  # A hard link names its target from the top of the archive.
        member.linkname = posixpath.join(posixpath.dirname(member.name), member.linkname)
        member.type = tarfile.LNKTYPE
    try:
        tarfile.data_filter(member, str(scratch.root))
    except tarfile.FilterError:
        fault = _BAD_LINK.format(member.linkname) if member.islnk() else "is not a file or a folder"
        raise scratch.refusal(member.name, fault) from None
    return Path(os.path.normpath(scratch.root / member.linkname))


def _zip_members(path: Path, scratch: Scratch) -> Members:
    with zipfile.ZipFile(path) as archive:
        # zipfile reads no more of a member than its header declares.
        scratch.reserve(sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            member = tarfile.TarInfo(name := _zip_name(entry))
            # Python would inflate the other methods without any bound.
            is_plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if entry.flag_bits & _ZIP_ENCRYPTED or not is_plain:
                raise scratch.refusal(name, "is encrypted or oddly compressed. Unpack it yourself")
            kind = _ZIP_KINDS.get(stat.S_IFMT(entry.external_attr >> 16), tarfile.REGTYPE)
            member.type = tarfile.DIRTYPE if name.endswith(("/", "\\")) else kind
            with archive.open(entry) as content:
                member.size = entry.file_size
                member.linkname = os.fsdecode(content.read(_LONGEST_LINK * member.issym()))
                yield member, content


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so."""
    if not member.flag_bits & _ZIP_UTF8:
        with contextlib.suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


class _TarStream:
    """Lets tarfile, which reads a header of any size into memory, go only so far."""

    _SLACK, _PER_MEMBER = 4 << 20, 8 << 10

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, self._SLACK
        self._last = b""

    def allow_member(self, size: int) -> None:
        self._end += size + self._PER_MEMBER

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, position: int) -> None:
        self._check(position - self.tell())
        self._file.seek(position)

    def read(self, size: int) -> bytes:
        self._check(size)
        self._last = self._file.read(size)
        return self._last

    def finish(self) -> None:
        """tarfile takes a bad header for the end, and stops short of the checksum."""
        if self._last != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it does not end as an archive does")
        while self.read(tarfile.RECORDSIZE):
            pass

    def _check(self, size: int) -> None:
        if not 0 <= size <= self._end - self.tell():
            raise ValueError("it holds far more than its members")


def _tar_members(path: Path, scratch: Scratch) -> Members:
    head = files.read_head(path)
    openers = (f for magic, f in _DECOMPRESSORS.items() if head.startswith(magic))
    with (files.open_file if _is_tar_header(head) else next(openers))(path) as file:
        if len(head := file.read(tarfile.BLOCKSIZE)) and not _is_tar_header(head):
            raise ModelFormatError(
                f"{scratch.source} is compressed, but is not a tar archive. Unpack it, and load"
                " what it holds."
            )
        file.seek(0)
        stream: Any = _TarStream(file)
        with tarfile.TarFile(fileobj=stream, encoding="utf-8") as archive:
            for member in archive:
                # tarfile copies the global headers for each member.
                if member.size < 0 or len(archive.pax_headers) > _MOST_GLOBAL_HEADERS:
                    raise ValueError("a header makes no sense")
                # A link or a sparse file can declare another size than it takes in the archive.
                stored = archive.offset - member.offset_data
                scratch.reserve(max(member.size, stored - tarfile.BLOCKSIZE))
                stream.allow_member(stored)
                yield member, member.isreg() and archive.extractfile(member)
        stream.finish()
