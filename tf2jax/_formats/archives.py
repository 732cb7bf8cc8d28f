"""Unpacking the zip and tar files in which models are shipped."""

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
_LONGEST_LINK, _MOST_HOPS = 4096, 8
_MOST_GLOBAL_HEADERS = 100

# For each link, the name of its target from the top of the archive.
Links = dict[Path, str]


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
    try:
        if _is_tar_header(head):
            links = _unpack_tar(files.open_file(path), scratch)
        elif head.startswith(b"PK"):
            links = _unpack_zip(path, scratch)
        else:
            opener = next(f for magic, f in _DECOMPRESSORS.items() if head.startswith(magic))
            links = _unpack_tar(opener(path), scratch)
        _copy_linked_files(links, scratch)
    except Tf2JaxError:
        raise
    except _DAMAGE as error:
        raise ModelFormatError(
            f"{scratch.source} is a truncated or damaged archive ({str(error)[:200]}). Copy or"
            " download it again."
        ) from None


def _unpack_zip(path: Path, scratch: Scratch) -> Links:
    links: Links = {}
    with zipfile.ZipFile(path) as archive:
        # zipfile reads no more of a member than its header declares.
        scratch.reserve(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name, kind = _zip_name(member), stat.S_IFMT(member.external_attr >> 16)
            if (place := scratch.place(name)) is None or name.endswith(("/", "\\")):
                _pass_over(place, scratch)
                continue
            # Python would inflate the other methods without any bound.
            is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if member.flag_bits & _ZIP_ENCRYPTED or not is_plain:
                raise scratch.refusal(name, "is encrypted or oddly compressed. Unpack it yourself")
            with archive.open(member) as content:
                if kind == stat.S_IFLNK:
                    target = _beside(name, os.fsdecode(content.read(_LONGEST_LINK)))
                    _add_link(links, place, target, scratch)
                elif kind in (stat.S_IFBLK, stat.S_IFCHR, stat.S_IFSOCK):
                    raise scratch.refusal(name, "is not a file or a folder")
                else:
                    scratch.write(place, content, member.file_size)
    return links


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


def _unpack_tar(file: IO[bytes], scratch: Scratch) -> Links:
    links: Links = {}
    with file:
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
                _unpack_tar_member(archive, member, links, scratch)
        stream.finish()
    return links


def _unpack_tar_member(
    archive: tarfile.TarFile, member: tarfile.TarInfo, links: Links, scratch: Scratch
) -> None:
    if (place := scratch.place(member.name)) is None or member.isdir():
        _pass_over(place, scratch)
    elif member.issym():
        _add_link(links, place, _beside(member.name, member.linkname), scratch)
    elif member.islnk():
        _add_link(links, place, member.linkname, scratch)
    elif member.isreg() and (content := archive.extractfile(member)):
        scratch.write(place, content, member.size)
    else:
        raise scratch.refusal(member.name, "is not a file or a folder")


def _pass_over(folder: Path | None, scratch: Scratch) -> None:
    """Litter and repeated folders count too, or there could be any number of them."""
    if folder is None or os.path.isdir(folder):
        scratch.count_member()
    else:
        scratch.make_folder(folder)


def _beside(link: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(link), target))


def _add_link(links: Links, place: Path, target: str, scratch: Scratch) -> None:
    if place in links:
        raise scratch.refusal(place.relative_to(scratch.root).as_posix(), "is there twice")
    scratch.count_member()
    links[place] = target


def _copy_linked_files(links: Links, scratch: Scratch) -> None:
    """A link becomes a copy, as those in an archive of a download cache must."""
    for place in links:
        source: Path | None = place
        for _ in range(_MOST_HOPS):
            if source in links:
                parts = files.parts_inside(links[source])
                source = None if parts is None else scratch.root.joinpath(*parts)
        if source is None or source in links or not os.path.isfile(source):
            name = place.relative_to(scratch.root).as_posix()
            raise scratch.refusal(name, f"links to {links[place][:200]!r}, not to a file in it")
        with source.open("rb") as content:
            scratch.write(place, content, 0)
