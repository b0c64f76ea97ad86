"""Bytes from a file, standard input or gzip, and their decoding as text."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self, cast

import chardet
import pyarrow as pa

from stable_elm.io.table_file import MOST_COMPRESSION, MOST_UNPACKED_BYTES, ReadOptions, TableError

_BLOCK = 2**22
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_MOST_DETECTED = 2**26  # bytes, which take under a second


def arrow_reader(content: bytes) -> pa.BufferReader:
    """On a copy that Arrow owns. Its threads free Python's bytes late, which aborts the exit."""
    stream = pa.BufferOutputStream()
    stream.write(content)
    return pa.BufferReader(stream.getvalue())


@dataclass(frozen=True)
class Bytes:
    """A file's content, unpacked, which can be read again and again."""

    origin: Path | bytes
    is_gzip: bool = False

    @classmethod
    def of(cls, path: Path) -> Self:
        origin: Path | bytes = path.absolute()
        if str(path) == "-":
            origin = sys.stdin.buffer.read()
        elif not path.is_file():  # a pipe can be read only once
            origin = path.read_bytes()
        return cls(origin, cls(origin).head(2) == b"\x1f\x8b")

    def open(self) -> IO[bytes]:
        source = io.BytesIO(self.origin) if isinstance(self.origin, bytes) else self.origin
        if self.is_gzip:
            return cast(IO[bytes], gzip.open(source))
        return source.open("rb") if isinstance(source, Path) else source

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def size(self) -> int:
        packed = len(self.origin) if isinstance(self.origin, bytes) else self.origin.stat().st_size
        if not self.is_gzip:
            return packed
        size, limit = 0, max(MOST_UNPACKED_BYTES, MOST_COMPRESSION * packed)
        with self.open() as stream:
            while block := stream.read(_BLOCK):
                if (size := size + len(block)) > limit:
                    raise TableError(
                        f"It unpacks to more than the limit of {limit:,} bytes. Unpack it yourself "
                        "if that is intended."
                    )
        return size


@dataclass(frozen=True)
class Text:
    content: Bytes
    encoding: str

    @classmethod
    def of(cls, content: Bytes, options: ReadOptions) -> Self:
        encoding = options.encoding
        if encoding is None:
            head = content.head(_MOST_DETECTED)
            guess = chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=_MOST_DETECTED)
            if (encoding := guess["encoding"]) is None:
                raise TableError(
                    "It holds NUL bytes, or others that are not text in UTF-8, UTF-16, UTF-32 or "
                    "Windows-1252, and is in no other format read here. For text, pass --encoding."
                )
            if (encoding := encoding.replace("ascii", "utf-8")) == "Windows-1252":
                options.note("Not UTF-8: read as Windows-1252 (change with --encoding).")
        try:
            return cls(content, codecs.lookup(encoding).name.replace("-sig", ""))
        except LookupError:
            raise TableError(f"--encoding {encoding} is not a known text encoding.") from None

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Every line end reads as a newline, and UTF-8's byte-order mark as nothing."""
        codec = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with io.TextIOWrapper(self.content.open(), codec) as stream:
                yield stream
        except UnicodeError:
            with io.TextIOWrapper(self.content.open(), codec, "replace") as stream:
                line = next((n for n, text in enumerate(stream, 1) if "\ufffd" in text), 1)
            name = self.encoding.upper()
            raise TableError(f"Line {line} is not valid {name}. Pass --encoding.") from None

    def head(self, size: int = 2**20) -> str:
        with self.open() as stream:
            return stream.read(size)
