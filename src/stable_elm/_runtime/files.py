"""Writing a file so that it is either wholly new or wholly as it was, one writer at a time."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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


def check_writable(path: PathLike) -> None:
    """Replacing a file needs only the right to its folder, so its own protection is checked."""
    path = Path(path)
    if not path.exists():
        if not path.resolve().parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    elif is_replaceable(path) and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"Cannot write {path}: it is write-protected.")


@contextmanager
def naming_failures(name: PathLike) -> Iterator[None]:
    """The system's errors for a full disk name no file, or else a temporary one."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.strerror is None:
            raise
        named = type(error)(f"Cannot write {name}: {error.strerror}.")
        named.errno = error.errno
        raise named from None


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces ``path`` once the block has finished."""
    check_writable(path)
    with naming_failures(path):
        if not is_replaceable(path):
            descriptor = _descriptor(Path(path))  # opened anew, its file would be emptied
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                yield stream
            return
        target = Path(path).resolve()
        draft = _beside(target, f"{secrets.token_hex(4)}.tmp")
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


@contextmanager
def locked(path: PathLike, on_waiting: Callable[[], None]) -> Iterator[None]:
    """Keep other processes that ask for this lock waiting until the block ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(_beside(Path(path).resolve(), "lock"))
    with naming_failures(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # a process that waited on the deleted file starts again
            Path(lock.lock_file).unlink()
        lock.release()


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:100]}.{suffix}")
