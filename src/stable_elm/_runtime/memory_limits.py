"""The memory that a fit may use, and the refusal of work that needs more."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_ALWAYS_AVAILABLE = 64 * 2**20
_OWN_GROUPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the folder, its limit, and the key of memory in use.
_LAYOUTS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


class MemoryLimitError(MemoryError, ValueError):
    """The work would not fit in memory, and nothing was allocated."""


def require_memory(n_bytes: float, task: str, alternative: str) -> None:
    if n_bytes > _ALWAYS_AVAILABLE and n_bytes > (available := _available_memory()):
        raise MemoryLimitError(
            f"{task} needs about {n_bytes / 1e9:,.1f} GB of memory, but "
            f"{available / 1e9:,.1f} GB is available. {alternative}"
        )


def _available_memory() -> int:
    return max(min([psutil.virtual_memory().available, *_room_in_groups()]), 0)


def _room_in_groups() -> Iterator[int]:
    """psutil does not see the limit of a container, or of a job under Slurm or systemd.

    It may be set on the process's own cgroup or on any above it.
    """
    resident = psutil.Process().memory_info().rss
    for line in _text(_OWN_GROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in _LAYOUTS.keys() & controllers.split(","):
            mount, limit_file, in_use = _LAYOUTS[controller]
            path = PurePosixPath(group.lstrip("/"))
            for folder in (_MOUNT / mount / folder for folder in (path, *path.parents)):
                if (limit := _text(folder / limit_file).strip()).isdigit():
                    usage = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                    yield int(limit) - max(int(usage.get(in_use, 0)), resident)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""
