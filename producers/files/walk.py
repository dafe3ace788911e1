"""Opens every file under the paths given: in folders, in tar archives, compressed or piped."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from stream_mdl.errors import Refused

HEAD_BYTES = 1 << 13
MAILDIR_FOLDERS = ("cur", "new")

_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    re.compile(b"\x1f\x8b"): lambda stream: gzip.GzipFile(fileobj=stream),
    re.compile(b"BZh[1-9]1AY"): bz2.BZ2File,
    re.compile(b"\xfd7zXZ"): lzma.LZMAFile,
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError)
_PACKING_SUFFIX = re.compile(r"(\.tar)?(\.(gz|bz2|xz|tgz|tbz2?|txz))?$", re.I)
# Hidden folders other than a Maildir's, hidden files, half-delivered mail, and indexes.
_CLUTTER = re.compile(
    r"(^|/)(\.[^/]*(/(?!(cur|new)/)|$)|tmp/\d+\.[^/]*$|maildirfolder$|courier(imap|pop3)"
    r"|dovecot[.-](index|uid|keywords|acl|list\.|mailbox\.)|thumbs\.db$|desktop\.ini$)|\.msf$"
    r"|\.mbox/table_of_contents$",
    re.I,
)


class File(NamedTuple):
    name: str  # for messages
    stream: io.BufferedReader  # decompressed
    parts: tuple[str, ...]  # of the absolute path, in which an archive counts as a folder
    root: int  # the index of the part that the user named
    is_pipe: bool = False

    @property
    def is_named(self) -> bool:
        return self.root == len(self.parts) - 1


class _Reader(io.RawIOBase):
    """Gives any source of bytes one interface, and names it when it turns out to be damaged."""

    def __init__(self, name: str, read_into: Callable[[Any], int]) -> None:
        self._name, self._read_into = name, read_into

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._read_into(buffer)
        except _DAMAGE as error:
            raise Refused(f"{self._name} is damaged or cut short: {error}") from error


def _buffered(name: str, read_into: Callable[[Any], int]) -> io.BufferedReader:
    return io.BufferedReader(_Reader(name, read_into), HEAD_BYTES)


class Walk:
    def __init__(self) -> None:
        self.bytes_read = 0

    def files(self, path: str) -> Iterator[File]:
        """Each file is open until the next is asked for."""
        if path == "-":
            yield from self._unpacked("stdin", sys.stdin.buffer, ("stdin",), 0, is_pipe=True)
            return
        root = Path(os.path.normpath(Path(path).absolute())).parts
        for name, below in _disk_files(path):
            with open(name, "rb") as stream:  # noqa: PTH123 - a Path costs as much as the reading
                parts = (*root, *below)
                yield from self._unpacked(name, stream, parts, len(root) - 1, not stream.seekable())

    def _unpacked(
        self, name: str, source: Any, parts: tuple[str, ...], root: int, is_pipe: bool
    ) -> Iterator[File]:
        def counted(buffer: Any) -> int:
            size: int = source.readinto1(buffer)
            self.bytes_read += size
            return size

        file = _decompressed(File(name, _buffered(name, counted), parts, root, is_pipe))
        if file.stream.peek()[257:262] == b"ustar":
            yield from _members(file)
        else:
            yield file


def has_pipe(paths: Sequence[str]) -> bool:
    return not all(path != "-" and (Path(path).is_file() or Path(path).is_dir()) for path in paths)


def total_bytes(paths: Sequence[str]) -> int | None:
    """The size of the files under the paths; None if one is a pipe."""
    if has_pipe(paths):
        return None
    return sum(Path(name).stat().st_size for path in paths for name, _ in _disk_files(path))


def _disk_files(path: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each file's path, and its parts below `path`."""
    if not Path(path).is_dir():
        yield path, ()
        return
    visited: set[Path] = set()

    def descend(folder: str, below: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        if (real := Path(folder).resolve()) in visited:  # by a symbolic link
            return
        visited.add(real)
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            parts = (*below, item.name)
            if item.is_dir():
                yield from descend(item.path, parts)
            elif item.is_file() and not _CLUTTER.search("/".join(parts)):
                yield item.path, parts

    yield from descend(path, ())


def _members(archive: File) -> Iterator[File]:
    try:
        with tarfile.open(fileobj=archive.stream, mode="r|") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or memory would grow
                below = PurePosixPath(member.name.lstrip("/")).parts
                if member.isfile() and not _CLUTTER.search("/".join(below)):
                    name = "/".join((archive.name, *below))
                    content: Any = tar.extractfile(member)
                    stream = _buffered(name, content.readinto)
                    yield _decompressed(File(name, stream, (*archive.parts, *below), archive.root))
    except tarfile.TarError as error:
        raise Refused(f"{archive.name} is damaged or cut short: {error}") from error
    # The tar reader stops at a damaged header as if at the end, so what is left must be padding.
    while rest := archive.stream.read(HEAD_BYTES):
        if rest.strip(b"\0"):
            raise Refused(f"{archive.name} is damaged, or holds more than one archive")


def _decompressed(file: File) -> File:
    stream, head = file.stream, file.stream.peek()
    for magic, decompressor in _DECOMPRESSORS.items():
        if magic.match(head):
            stream = _buffered(file.name, decompressor(stream).readinto)
    parts = (*file.parts[:-1], _PACKING_SUFFIX.sub("", file.parts[-1]) or file.parts[-1])
    return File(_valid(file.name), stream, tuple(map(_valid, parts)), file.root, file.is_pipe)


def _valid(name: str) -> str:
    """A file's name need not be UTF-8, but a domain's must."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
