"""Refusing work that cannot fit in memory, before any is taken."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from dpfm._model import Structure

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


def require_room_to_fit(structure: Structure, n_chains: int, n_rows: int, n_entries: int) -> None:
    # A cell of Psi has a count (8 bytes) and a loading (4) per chain, and a summary (12).
    cells = sum(n_inputs * (width + 8) for n_inputs, width in structure.training_shapes)
    rows = (64 + 200 * structure.depth) * n_rows + 16 * n_entries
    require_memory(
        n_chains * (12 * cells + rows) + 12 * cells,
        f"Fitting layers={structure.widths} to {structure.n_features:,} columns",
        "Use fewer factors, columns or rows.",
    )
