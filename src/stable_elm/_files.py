"""Writing a file so that it is either wholly new or wholly as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def is_replaceable(path: PathLike) -> bool:
    """False for a pipe, a device, or a name such as /dev/stdout for a file that is open."""
    return not Path(path).exists() or (Path(path).is_file() and _descriptor(Path(path)) is None)


def _descriptor(path: Path) -> int | None:
    if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _descriptor(path.parent / path.readlink()) if path.is_symlink() else None


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces ``path`` once the block has finished."""
    if not is_replaceable(path):
        descriptor = _descriptor(Path(path))  # opened anew, its file would be emptied
        with (
            Path(path).open("wb")
            if descriptor is None
            else os.fdopen(os.dup(descriptor), "wb") as stream
        ):
            yield stream
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
