"""Refusing work that cannot fit in memory, before any is taken."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# By file system: the controller's name in /proc/self/cgroup, and the file with the limit.
_CGROUPS = {"cgroup": ("memory", "memory.limit_in_bytes"), "cgroup2": ("", "memory.max")}


def _limit_files(process: Path) -> Iterator[Path]:
    """Those of the process's cgroup and of its ancestors, as far up as they are mounted."""
    groups, mounts = (
        os.fsdecode((process / name).read_bytes()).splitlines() for name in ("cgroup", "mountinfo")
    )
    entries = (line.split(":", 2) for line in groups)
    own = {name: Path(group) for _, names, group in entries for name in names.split(",")}
    for mount in mounts:
        controller, file = _CGROUPS.get(mount.partition(" - ")[2].split(" ")[0], (None, ""))
        if controller in own:
            root, folder = mount.split(" ")[3:5]
            group = own[controller]
            inner = group.relative_to(root) if group.is_relative_to(root) else Path()
            yield from (folder / level / file for level in (inner, *inner.parents))


@cache
def memory_limit(process: Path = Path("/proc/self")) -> int:
    """The machine's memory in bytes, or that of the container, job or service if it is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):  # only Linux has cgroups
        for path in _limit_files(process):
            with suppress(OSError, ValueError):  # a level without a limit says "max", or nothing
                limits.append(int(path.read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, but there are only "
            f"{memory_limit() / 1e9:,.1f} GB. {cure}"
        )
