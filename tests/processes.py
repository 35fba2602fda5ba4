"""The installed `dpfm` script, and what signals and killed processes do to a program."""

import os
import shlex
import signal
import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

from dpfm._support.files import replacing

SCRIPT = Path(sys.executable).with_name("dpfm")

LOCAL_CLUSTER = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": 50,
    "threads_per_worker": 1,
}


def dpfm(command, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
    done = subprocess.run([SCRIPT, *shlex.split(command)], text=True, **options)
    assert done.returncode == status, done.stderr
    return done


@contextmanager
def usual_handlers():
    """The tests may have been started with signals ignored, as under nohup."""
    usual = dict.fromkeys((signal.SIGTERM, signal.SIGHUP), signal.SIG_DFL)
    usual[signal.SIGINT] = signal.default_int_handler
    earlier = {number: signal.signal(number, handler) for number, handler in usual.items()}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def leave_scratch(path):
    """Have a process die half way through writing ``path``."""
    with warnings.catch_warnings(action="ignore"):  # of forking beside threads
        child = os.fork()
    if not child:
        try:
            with replacing(path):
                os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and list(Path(path).parent.glob(".*.partial"))
