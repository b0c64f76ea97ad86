"""Writing a file so that it is either wholly new or wholly as it was, one writer at a time."""

import glob
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from stable_elm._runtime.file_kinds import Kind, is_of_kind, refusal

PathLike = str | os.PathLike[str]
_ACCESS_LIST = "system.posix_acl_access"
_finished: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("drafts", default=None)


def is_replaceable(path: PathLike) -> bool:
    """False for a pipe, a device, or a name such as /dev/stdout for a file that is open."""
    return not Path(path).exists() or (Path(path).is_file() and _descriptor(Path(path)) is None)


def _descriptor(path: Path) -> int | None:
    if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _descriptor(path.parent / path.readlink()) if path.is_symlink() else None


def holds_content(path: Path) -> bool:
    """Whether writing here would replace something."""
    return path.exists() and is_replaceable(path) and path.stat().st_size > 0


def check_writable(path: PathLike, kind: Kind) -> None:
    """Replacing a file needs only the right to its folder, so its own protection is checked."""
    path = Path(path)
    with naming_failures(path):
        is_new = not path.exists()
    if is_new:
        if not path.resolve().parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    elif is_replaceable(path) and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"Cannot write {path}: it is write-protected.")
    elif holds_content(path) and not is_of_kind(path, kind):
        raise refusal(path, f"it is no {kind} that stable-elm wrote")


def try_folder_of(path: Path) -> None:
    """Only making a file shows that a folder takes one: rights, disks and quotas all have a say."""
    if is_replaceable(path):
        with naming_failures(path), TemporaryFile(dir=path.resolve().parent, buffering=0) as probe:
            probe.write(b"0")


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
def written_together() -> Iterator[None]:
    """The block's outputs replace their files only once all of them are complete."""
    drafts: list[tuple[Path, Path]] = []
    token = _finished.set(drafts)
    try:
        yield
        for draft, target in drafts:
            try:
                with naming_failures(target):
                    draft.replace(target)
            except PermissionError as error:  # which is how Windows guards a file that is open
                advice = "If it is open in another program, close it and run this again."
                raise PermissionError(f"{error} {advice}") from None
    finally:
        _finished.reset(token)
        for draft, _ in drafts:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_output(path: PathLike, kind: Kind) -> Iterator[IO[bytes]]:
    """Yield a draft that replaces ``path`` at the end of this block, or of `written_together`."""
    if (drafts := _finished.get()) is None:
        with written_together(), atomic_output(path, kind) as output:
            yield output
        return
    check_writable(path, kind)
    with naming_failures(path):
        if not is_replaceable(path):
            descriptor = _descriptor(Path(path))  # opened anew, its file would be emptied
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                yield stream
            return
        target = Path(path).resolve()
        _remove_abandoned_drafts(target)
        draft = _beside(target, f"{secrets.token_hex(4)}-{os.getpid()}.tmp")
        try:
            with _created_like(draft, target) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            drafts.append((draft, target))
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


@contextmanager
def _created_like(draft: Path, target: Path) -> Iterator[IO[bytes]]:
    """At no moment can anyone read the draft who cannot read the target."""
    first_mode = 0o600 if target.exists() else 0o666
    with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, first_mode)) as stream:
        if target.exists():
            with suppress(PermissionError):  # a Windows share or a FAT disk keeps no rights
                _give_rights_of(target, draft)
        yield stream


def _give_rights_of(target: Path, draft: Path) -> None:
    old, new = target.stat(), draft.stat()
    mode = stat.S_IMODE(old.st_mode)
    try:
        if new.st_gid != old.st_gid:
            os.chown(draft, -1, old.st_gid)
        # With an access list the group's bits are its mask, so it must come before the mode.
        if _has_access_list(target):
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
        elif _has_access_list(draft):  # from the folder
            os.removexattr(draft, _ACCESS_LIST)
    except OSError:
        mode &= ~stat.S_IRWXG
    draft.chmod(mode)
    if new.st_uid != old.st_uid:
        os.chown(draft, old.st_uid, -1)  # which only root may


def _has_access_list(path: Path) -> bool:
    with suppress(AttributeError, OSError):  # only Linux has these, and not on every disk
        return _ACCESS_LIST in os.listxattr(path)
    return False


def _remove_abandoned_drafts(target: Path) -> None:
    """Those of processes that were killed outright."""
    import psutil

    start = glob.escape(_beside(target, "").name)
    for draft in target.parent.glob(f"{start}{'[0-9a-f]' * 8}-*.tmp"):
        writer = draft.stem.rpartition("-")[2]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            with suppress(OSError):
                draft.unlink()


@contextmanager
def locked(path: PathLike, on_waiting: Callable[[], None]) -> Iterator[None]:
    """Keep other processes that ask for this lock waiting until the block's files are written."""
    from filelock import FileLock, Timeout

    lock = FileLock(_beside(Path(path).resolve(), "lock"))
    with naming_failures(path):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            lock.acquire()
    try:
        with written_together():
            yield
    finally:
        with suppress(OSError):  # a process that waited on the deleted file starts again
            Path(lock.lock_file).unlink()
        lock.release()


def _beside(target: Path, suffix: str) -> Path:
    start = os.fsencode(target.name)[:200].decode(errors="ignore")  # a name has at most 255 bytes
    return target.with_name(f".{start}.{suffix}")
