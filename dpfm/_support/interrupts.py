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
    """An exit on a signal. Its code is 128 plus the signal's number, as a shell would report."""


def _replaceable_handlers(*numbers: int) -> dict[int, Any]:
    """The present handlers of those signals whose handlers may be replaced.

    That leaves out a signal that is ignored, as under nohup, and one whose handler was set in C.
    """
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {}
    for number in numbers:
        handler = signal.getsignal(number)
        if handler not in (signal.SIG_IGN, None):
            handlers[number] = handler
    return handlers


@contextmanager
def _replaced(earlier: Mapping[int, Any], handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Put ``handler`` in the place of each of the ``earlier`` handlers, until the block ends."""
    with ExitStack() as stack:
        for number, earlier_handler in earlier.items():
            stack.callback(signal.signal, number, earlier_handler)
            signal.signal(number, handler)
        yield


@contextmanager
def on_termination(prepare: Callable[[], object] = lambda: None) -> Iterator[None]:
    """On SIGTERM or SIGHUP, ``prepare``; then call the host's handler, or raise `Terminated`."""
    earlier = _replaceable_handlers(*_TERMINATIONS)
    process = os.getpid()

    def handle(number: int, frame: FrameType | None) -> None:
        if os.getpid() == process:  # a forked child inherits the handler, but must not prepare
            prepare()
        if not callable(earlier[number]):
            raise Terminated(128 + number)
        earlier[number](number, frame)

    with _replaced(earlier, handle):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Pass SIGTERM, SIGHUP and Ctrl-C on to their handlers only when the block has ended."""
    handlers = _replaceable_handlers(signal.SIGINT, *_TERMINATIONS)
    earlier = {number: handler for number, handler in handlers.items() if callable(handler)}
    caught: dict[int, FrameType | None] = {}

    def hold_back(number: int, frame: FrameType | None) -> None:
        caught[number] = frame

    with _replaced(earlier, hold_back):
        yield
    for number, frame in caught.items():
        earlier[number](number, frame)
