"""Printing results, and measuring memory."""

import multiprocessing
import os
import platform
import re
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dpfm
from dpfm import _core


def describe_machine() -> str:
    processor = platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        processor = next(iter(re.findall(r"model name\s*: (.*)", info.read_text())), processor)
    return (
        f"dpfm {dpfm.__version__} ({_core.instruction_set()}), {processor}, {os.cpu_count()} cores"
    )


class Table:
    """A Markdown table, printed as its rows are measured."""

    def __init__(self, *columns: str) -> None:
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def coverages(truth: Any, lower: Any, upper: Any, estimates: Any) -> list[float]:
    """How often intervals hold the truth, as they are and if halved about the estimates."""
    halved = (lower + estimates) / 2, (upper + estimates) / 2
    return [float(((low <= truth) & (truth <= up)).mean()) for low, up in ((lower, upper), halved)]


def widths(text: str) -> tuple[int, ...]:
    return tuple(int(width) for width in re.split("[-,]", text))


def layers_name(layers: tuple[int, ...]) -> str:
    return "-".join(map(str, layers))


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = function(*arguments)
    if (status := Path("/proc/self/status")).exists():  # getrusage would include the parent's peak
        return result, int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e6
    unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The function's result, and its process's peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()
