"""The container: a zip of a JSON manifest and .npy arrays, sealed with a checksum."""

import hashlib
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from stable_elm._numerics.arrays import Array, all_finite
from stable_elm._runtime.files import PathLike, atomic_output, is_replaceable
from stable_elm._runtime.memory_limits import require_memory

_MANIFEST = "manifest.json"
_SEAL = b"sha256:"
_DIGITS = 64
_MOST_MANIFEST_BYTES = 2**28
_MOST_EXPANSION = 50
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError, RuntimeError)


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


def write_archive(path: PathLike, manifest: dict[str, Any], arrays: list[Array]) -> None:
    if not is_replaceable(path):
        raise ValueError(f"Cannot save a model to {path}: it is not a regular file.")
    try:
        text = json.dumps(manifest, allow_nan=False)
        is_finite = all(all_finite(array) for array in arrays if array.dtype.kind == "f")
    except ValueError:
        is_finite = False
    if not is_finite or len(text) > _MOST_MANIFEST_BYTES:
        fault = "its columns and levels are too many" if is_finite else "it holds NaN or infinity"
        raise ValueError(f"Cannot save the model to {path}: {fault}, so it would not load again.")
    with atomic_output(path, "model") as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = _SEAL + b"0" * _DIGITS
            archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
            for number, array in enumerate(arrays):
                with archive.open(
                    zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True
                ) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)
        stream.write(_digest(stream))


def _digest(stream: IO[bytes]) -> bytes:
    """SHA-256 of all but the last 64 bytes, which hold it. Leaves the stream at those."""
    remaining, digest = stream.seek(0, 2) - _DIGITS, hashlib.sha256()
    stream.seek(0)
    while block := stream.read(min(remaining, 2**22)):
        digest.update(block)
        remaining -= len(block)
    stream.seek(-_DIGITS, 2)
    return digest.hexdigest().encode()


def read_archive(
    path: PathLike, check_manifest: Callable[[Any], None]
) -> tuple[dict[str, Any], list[Array]]:
    with Path(path).open("rb") as stream:
        try:
            return _read(stream, check_manifest)
        except (ModelFileError, MemoryError):
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"it is damaged, or not a model file ({error})") from None


def _read(
    stream: IO[bytes], check_manifest: Callable[[Any], None]
) -> tuple[dict[str, Any], list[Array]]:
    size = stream.seek(0, 2)
    with zipfile.ZipFile(stream) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        if (
            unpacked > _MOST_EXPANSION * size
            or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES
        ):
            raise ValueError(f"it claims to unpack to {unpacked:,} bytes")
        require_memory(unpacked, "This model", "Open it on a larger machine.")
        manifest = json.loads(archive.read(_MANIFEST))
        check_manifest(manifest)  # first, since a later format may be sealed differently
        # A repacked zip has no seal, and rests on the CRC of each entry.
        stream.seek(-2, 2)  # the length of the zip's comment, if there is none
        if stream.read() != b"\0\0" and _digest(stream) != stream.read():
            raise ValueError("its checksum does not match")
        names = (f"arrays/{number}.npy" for number in range(len(archive.infolist()) - 1))
        return manifest, [_read_array(archive, archive.getinfo(name)) for name in names]


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    with archive.open(info) as entry:
        if np.lib.format.read_magic(entry) != (1, 0):
            raise ValueError(f"{info.filename} is not in .npy format 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
        if dtype.kind not in "biufUMm":
            raise ValueError(f"{info.filename} holds objects, which are never loaded")
        if math.prod(shape) * dtype.itemsize != info.file_size - entry.tell():
            raise ValueError(f"{info.filename} is not of the size that its shape {shape} needs")
    with archive.open(info) as entry:
        array: Array = np.lib.format.read_array(entry, allow_pickle=False)
    if dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{info.filename} holds NaN or infinity")
    return array
