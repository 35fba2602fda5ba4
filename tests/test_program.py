"""What only a real process shows. The walk-throughs and the cluster's tests run the rest."""

import fcntl
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

from dpfm import DPFM, load
from tests.processes import SCRIPT, dpfm, usual_handlers

pytestmark = pytest.mark.slow

FIT = "fit x.npz --layers 4,2 --burn-in 2 --threads 1 -o m.dpfm"


@pytest.fixture(autouse=True)
def folder(X, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    sparse.save_npz("x.npz", X)


@contextmanager
def endless_fit(**options):
    """It has begun to iterate."""
    flags = f"{FIT} --max-iter 100000000 --checkpoint-every 0".split()
    with usual_handlers(), subprocess.Popen([SCRIPT, *flags], **options) as process:
        try:
            while not Path("m.dpfm.ckpt").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def test_a_terminated_fit_resumes(X):
    with endless_fit(stderr=subprocess.PIPE, text=True) as process:
        process.terminate()
        assert "interrupted. Repeat the command with --resume" in process.communicate(None, 60)[1]
    assert process.returncode == 143
    assert sorted(os.listdir()) == ["m.dpfm.ckpt", "x.npz"]
    end = load("m.dpfm.ckpt").n_iter_ + 5
    summary = json.loads(dpfm(f"{FIT} --max-iter {end} --resume --validation x.npz --json").stdout)
    assert summary["iterations"] == end and sorted(os.listdir()) == ["m.dpfm", "x.npz"]
    whole = DPFM((4, 2), burn_in=2, max_iter=10**8)
    whole.fit(X, callback=lambda _, record: record["iteration"] == end)
    assert_array_equal(load("m.dpfm").history_.log_likelihood, whole.history_.log_likelihood)


def test_a_closed_terminal_ends_a_fit_in_good_order():
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with endless_fit(
        **streams, start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY)
    ) as process:
        os.close(theirs)
        os.close(ours)
        assert process.wait(60) == 128 + signal.SIGHUP
    assert sorted(os.listdir()) == ["m.dpfm.ckpt", "x.npz"]


def test_a_model_is_saved_where_its_checkpoint_has_no_room(X):
    sparse.save_npz("x.npz", sparse.vstack([X] * 20))
    room = (resource.RLIMIT_FSIZE, (60_000, 60_000))
    done = dpfm(
        f"{FIT} --max-iter 4 --checkpoint kept", preexec_fn=lambda: resource.setrlimit(*room)
    )
    assert "checkpoint kept was not written: File too large" in done.stderr
    assert load("m.dpfm").n_iter_ == 4 and sorted(os.listdir()) == ["m.dpfm", "x.npz"]


def test_a_reader_that_has_had_enough_is_no_error(model):
    model.save("m.dpfm")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert dpfm("topics m.dpfm", 141, stdout=pipe).stderr == ""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is full")
def test_a_full_standard_output_is_named(model):
    model.save("m.dpfm")
    with open("/dev/full", "wb") as full:
        done = dpfm("name m.dpfm 0=first", 2, stdout=full)
    assert done.stderr == "dpfm: error: standard output: No space left on device.\n"
    assert load("m.dpfm").get_feature_names_out()[0] == "first"


@pytest.mark.slow
def test_the_demo():
    assert json.loads(dpfm("demo --max-iter 2 --json").stdout)
    assert "The docstrings of SciPy" in Path("dpfm-demo.html").read_text()


IMPORT_AFTER_FORK = """
import ctypes, os, signal, sys
idle = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL(sys.argv[1]).GOMP_parallel(idle, None, 3, 0)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
import dpfm, scipy.sparse
dpfm.DPFM(4, max_iter=5, n_jobs=3).fit(scipy.sparse.load_npz("x.npz")).save("m.dpfm")
"""


def test_a_child_can_fit_after_its_parent_used_openmp_without_us(X):
    runtimes = [own["filepath"] for own in threadpool_info() if own["prefix"] == "libgomp"]
    # scikit-learn's wheel has a copy of its own, which the core never calls.
    if not (shared := [path for path in runtimes if "scikit_learn" not in path]):
        pytest.skip("the core was built without libgomp")
    subprocess.run([sys.executable, "-c", IMPORT_AFTER_FORK, shared[0]], check=True)
    assert_array_equal(load("m.dpfm").components_, DPFM(4, max_iter=5).fit(X).components_)
