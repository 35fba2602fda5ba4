"""The signals that ask a program to stop: handling them, and holding them back."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

_TERMINATIONS = (signal.SIGTERM, signal.SIGHUP)


class Terminated(SystemExit):
    """Its code is 128 plus the signal's number, as a shell would report."""


def _handlers(*numbers: int) -> dict[int, Any]:
    """Those that may be replaced: not an ignored signal's, as under nohup, nor one set in C."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    found = {number: signal.getsignal(number) for number in numbers}
    return {number: own for number, own in found.items() if own not in (signal.SIG_IGN, None)}


@contextmanager
def _replaced(earlier: Mapping[int, Any], handler: Callable[[int, Any], object]) -> Iterator[None]:
    with ExitStack() as stack:
        for number, own in earlier.items():
            stack.callback(signal.signal, number, own)
            signal.signal(number, handler)
        yield


@contextmanager
def on_termination(prepare: Callable[[], object] = lambda: None) -> Iterator[None]:
    """On SIGTERM or SIGHUP, ``prepare``; then call the host's handler, or raise `Terminated`."""
    earlier, process = _handlers(*_TERMINATIONS), os.getpid()

    def handle(number: int, frame: FrameType | None) -> None:
        if os.getpid() == process:  # a forked child inherits the handler, but not the duty
            prepare()
        if not callable(earlier[number]):
            raise Terminated(128 + number)
        earlier[number](number, frame)

    with _replaced(earlier, handle):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Pass these signals and Ctrl-C on to their handlers only when the block has ended."""
    found = _handlers(signal.SIGINT, *_TERMINATIONS)
    earlier = {number: own for number, own in found.items() if callable(own)}
    caught: dict[int, FrameType | None] = {}
    with _replaced(earlier, caught.__setitem__):
        yield
    for number, frame in caught.items():
        earlier[number](number, frame)
