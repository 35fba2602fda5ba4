"""Refusing work that cannot fit in memory, before any is taken."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str, cure: str) -> None:
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, but there are only "
            f"{memory_limit() / 1e9:,.1f} GB. {cure}"
        )
