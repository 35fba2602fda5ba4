import os
import pickle
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpfm import DPFM, convert, load
from dpfm._fit import gibbs_chain
from dpfm._support import archive as _archive
from dpfm._support.files import replacing
from tests.corpora import LONE_ROWS, assert_same_model, interrupt_at, named_counts
from tests.processes import leave_scratch, usual_handlers


def make(**settings):
    return DPFM(**{"layers": (9, 4), "max_iter": 100, "n_draws": 6} | settings)


def test_saving_and_pickling_keep_everything(X, tmp_path):
    names = [f'"naïve {at}\0' for at in range(60)]
    model = make(eta=(0.1, 0.2), n_draws=np.int64(3)).fit(X, feature_names=names)
    model.save(tmp_path / "model.dpfm")
    for copy in (load(tmp_path / "model.dpfm"), pickle.loads(pickle.dumps(model))):
        assert_same_model(model, copy, X)
        assert copy.get_params() == model.get_params()
        assert list(copy.feature_names_in_) == names
        assert (copy.sample(4) != model.sample(4)).nnz == 0


@pytest.mark.slow
@given(named_counts(), st.sampled_from(["fit", "partial_fit"]))
@LONE_ROWS
def test_a_saved_model_agrees_for_any_columns(tmp_path, counts, method):
    model = getattr(make(max_iter=5, likelihood="poisson"), method)(counts)
    model.save(tmp_path / "model.dpfm")
    saved = load(tmp_path / "model.dpfm")
    assert_same_model(saved, model, counts[:, ::-1])
    assert saved.top_features() == model.top_features()
    assert_same_model(saved.partial_fit(counts), model.partial_fit(counts), counts)


def test_files_hold_no_rows(X):
    sizes = []
    for repeats in (5, 50):
        model = make(n_draws=1)
        with pytest.raises(KeyboardInterrupt):
            model.fit(np.tile(X.toarray(), (repeats, 1)), callback=interrupt_at(5))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.5 * sizes[0]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [1, 10, 20, 39, 55, 100])
@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "blocked"}, {"link": "gamma", "eta": "learn", "n_chains": 2}]
)
def test_a_resumed_fit_is_the_same_fit(X, tmp_path, stop, settings):
    expected, model, path = make(**settings).fit(X), make(**settings), tmp_path / "run.ckpt"
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, checkpoint=path, callback=interrupt_at(stop))
    assert_same_model(model, load(path), X)
    resumed = make(**settings, n_jobs=1).fit(X, checkpoint=path, resume=True)
    assert_same_model(expected, resumed, X)
    assert_same_model(expected, model.fit(X, resume=True), X)


@usual_handlers()
@pytest.mark.parametrize(("name", "status"), [("SIGINT", None), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_signal_inside_a_sweep_waits_for_its_end(X, tmp_path, monkeypatch, name, status):
    expected, model, path, number = make().fit(X), make(), tmp_path / "run", signal.Signals[name]
    draw_gamma, before = gibbs_chain.draw_gamma, signal.getsignal(number)
    with monkeypatch.context() as patch:
        patch.setattr(
            gibbs_chain,
            "draw_gamma",
            lambda *given: (model._fitted and signal.raise_signal(number)) or draw_gamma(*given),
        )
        with pytest.raises(SystemExit if status else KeyboardInterrupt) as stop:
            model.fit(X, checkpoint=path)
    assert getattr(stop.value, "code", None) == status and signal.getsignal(number) == before
    assert 0 < load(path).n_iter_ == model.n_iter_ < 100
    assert_same_model(expected, model.fit(X, resume=True), X)
    assert_same_model(expected, make().fit(X, checkpoint=path, resume=True), X)


@usual_handlers()
def test_the_host_keeps_its_say_over_signals(X, tmp_path):
    path, saved = tmp_path / "run.ckpt", []
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, own := lambda *_: saved.append(load(path).n_iter_))

    def send(model, record):
        if number := {3: signal.SIGHUP, 7: signal.SIGTERM}.get(record["iteration"]):
            signal.raise_signal(number)

    assert make().fit(X, checkpoint=path, callback=send).n_iter_ == 100
    assert saved == [7] and signal.getsignal(signal.SIGTERM) is own


def test_a_fit_with_a_checkpoint_runs_in_any_thread(X, tmp_path):
    with ThreadPoolExecutor() as threads:
        threads.submit(make().fit, X, checkpoint=tmp_path / "run.ckpt").result()
    assert load(tmp_path / "run.ckpt").n_iter_ == 100


@contextmanager
def files_limited_to(size):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


@pytest.mark.parametrize("every", [0, 300])
def test_failed_checkpoints_do_not_cost_the_fit(X, tmp_path, every):
    with pytest.warns(UserWarning, match=r"run\.ckpt was not written"), files_limited_to(100):
        model = make().fit(X, checkpoint=tmp_path / "run.ckpt", checkpoint_every=every)
    assert_same_model(model, make().fit(X), X)


def test_a_larger_max_iter_extends_the_chain(X, tmp_path):
    path = tmp_path / "run.ckpt"
    short = make().fit(X, checkpoint=path, resume=True)
    longer = make(max_iter=150).fit(X, checkpoint=path, resume=True)
    assert longer.n_iter_ == 150
    assert longer.history_[:100].equals(short.history_)


def test_checkpoints_are_written_on_the_way(X, tmp_path):
    def crash(model, record):
        if record["iteration"] == 8:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        make().fit(X, checkpoint=tmp_path / "run.ckpt", checkpoint_every=0, callback=crash)
    assert load(tmp_path / "run.ckpt").n_iter_ == 7


def test_another_fit_is_not_resumed(X, tmp_path):
    path = tmp_path / "run.ckpt"
    make().fit(X, checkpoint=path).save(tmp_path / "model.dpfm")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        make().fit(X[::-1], checkpoint=path, resume=True)
    with pytest.raises(ValueError, match="random_state=0, not 1"):
        make(random_state=1).fit(X, checkpoint=path, resume=True)
    with pytest.raises(ValueError, match="not a checkpoint"):
        make().fit(X, checkpoint=tmp_path / "model.dpfm", resume=True)
    with pytest.raises(FileNotFoundError, match="no folder"):
        make().fit(X, checkpoint=tmp_path / "missing" / "run.ckpt")
    assert path.read_bytes() == before


def test_foreign_and_newer_files_are_named(model, tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    for write in (lambda: path.write_bytes(pickle.dumps(model)), lambda: np.savez(path, a=[1])):
        write()
        with pytest.raises(ValueError, match="not a dpfm model"):
            load(path)
    with monkeypatch.context() as patch:
        patch.setattr(_archive, "FORMAT_VERSION", 99)
        model.save(path)
    with pytest.raises(ValueError, match="newer dpfm"):
        load(path)


def test_damage_is_reported_or_harmless(model, X, tmp_path):
    path, rng = tmp_path / "model.dpfm", np.random.default_rng(0)
    model.save(path)
    whole = path.read_bytes()
    for size in (0, 3, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
    for place in rng.integers(len(whole), size=60):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert_same_model(model, loaded, X)


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    path = tmp_path / "model.dpfm"
    path.write_text("old")
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.fixture(params=["save", "report", "convert"])
def write(request, model, X):
    if request.param == "convert":
        return lambda path: convert(X, path)
    return getattr(model, request.param)


def test_a_failed_write_names_its_file(write, tmp_path):
    with pytest.raises(OSError, match="too large") as failure, files_limited_to(100):
        write(tmp_path / "out")
    assert failure.value.filename == str(tmp_path / "out") and not os.listdir(tmp_path)


def test_the_next_write_clears_up_after_a_killed_one(write, tmp_path):
    leave_scratch(tmp_path / "out")
    write(tmp_path / "out")
    assert os.listdir(tmp_path) == ["out"]


def test_writers_to_one_path_leave_each_other_alone(tmp_path):
    def write(content):
        with replacing(tmp_path / "out") as file:
            file.write(content)

    with replacing(tmp_path / "out") as slow, ThreadPoolExecutor(4) as threads:
        list(threads.map(write, [b"quick"] * 100))
        slow.write(b"slow")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"slow"]


def test_a_pipe_is_written_to_and_not_replaced():
    reader, writer = os.pipe()
    with open(reader, "rb") as source, open(writer, "wb"):
        with replacing(f"/dev/fd/{writer}") as file:
            file.write(b"through")
        assert source.read(7) == b"through"
