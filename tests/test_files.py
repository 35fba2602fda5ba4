import pickle
import signal

import numpy as np
import pytest

from dpfm import DPFM, _archive, load
from dpfm._fit import gibbs as _gibbs
from tests.corpora import assert_same_model, interrupt_at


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


def test_files_hold_no_rows(X):
    sizes = []
    for repeats in (5, 50):
        model = make(n_draws=1)
        with pytest.raises(KeyboardInterrupt):
            model.fit(np.tile(X.toarray(), (repeats, 1)), callback=interrupt_at(5))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.5 * sizes[0]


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


def test_ctrl_c_inside_a_sweep_waits_for_its_end(X, monkeypatch):
    expected, model = make().fit(X), make()
    draw_parameters = _gibbs.draw_parameters
    with monkeypatch.context() as patch:
        patch.setattr(
            _gibbs,
            "draw_parameters",
            lambda *given: signal.raise_signal(signal.SIGINT) or draw_parameters(*given),
        )
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    assert 0 < model.n_iter_ < 100
    assert_same_model(expected, model.fit(X, resume=True), X)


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
    with _archive.replacing(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
