"""Refusing work that cannot fit in memory, before any is taken."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

# By file system: the controller's name in /proc/self/cgroup, and the file with the limit.
_CGROUPS = {"cgroup": ("memory", "memory.limit_in_bytes"), "cgroup2": ("", "memory.max")}


def _read_lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines()


def _cgroups_by_controller(process: Path) -> dict[str, Path]:
    """The cgroup that the process belongs to under each controller."""
    cgroups = {}
    for line in _read_lines(process / "cgroup"):
        _, controllers, cgroup = line.split(":", 2)
        for controller in controllers.split(","):
            cgroups[controller] = Path(cgroup)
    return cgroups


def _limit_files(process: Path) -> Iterator[Path]:
    """The files with the limits of the process's cgroup and its ancestors, as far as mounted."""
    cgroups = _cgroups_by_controller(process)
    for mount in _read_lines(process / "mountinfo"):
        file_system = mount.partition(" - ")[2].split(" ")[0]
        if file_system not in _CGROUPS:
            continue
        controller, file_name = _CGROUPS[file_system]
        if controller not in cgroups:
            continue
        root, mount_point = mount.split(" ")[3:5]
        cgroup = cgroups[controller]
        innermost = cgroup.relative_to(root) if cgroup.is_relative_to(root) else Path()
        for folder in (innermost, *innermost.parents):
            yield mount_point / folder / file_name


@cache
def memory_limit(process: Path = Path("/proc/self")) -> int:
    """The machine's memory in bytes, or that of the container, job or service if it is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):  # only Linux has cgroups
        for path in _limit_files(process):
            with suppress(OSError, ValueError):  # a cgroup without a limit says "max", or nothing
                limits.append(int(path.read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise a MemoryError that names the work and its cure, if ``n_bytes`` cannot fit."""
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, but there are only "
            f"{memory_limit() / 1e9:,.1f} GB. {cure}"
        )
