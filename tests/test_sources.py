import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dpfm import DPFM, load
from dpfm._rows import sources
from dpfm._rows.counts import as_table
from dpfm._rows.inputs import open_source
from dpfm._rows.minibatches import Minibatches
from tests.corpora import assert_same_model, interrupt_at
from tests.test_svi import make


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(sources, "WINDOW", 400)


def parts_of(X, size=10):
    return [X[start : start + size] for start in range(0, X.shape[0], size)]


def write_shards(folder, parts):
    folder.mkdir()
    for index, part in enumerate(parts):
        sparse.save_npz(folder / f"shard{index}.npz", part)
    return folder


@pytest.fixture
def folder(X, tmp_path):
    return write_shards(tmp_path / "shards", parts_of(X))


def take(source, size, n_batches):
    batches, taken = Minibatches(source, size, seed=0, shuffle=True), []
    for _ in range(n_batches):
        taken.append(batches.peek().matrix.data - 1)
        batches.advance()
    batches.close()
    return taken


NUMBERED = sparse.csr_array(np.arange(1, 4001)[:, None])


@pytest.mark.parametrize("kind", ["matrix", "folder", "batches"])
def test_each_epoch_has_every_row_once(tmp_path, kind):
    parts = parts_of(NUMBERED, 130)
    source = {
        "matrix": lambda: sources.InMemory(as_table(NUMBERED)),
        "folder": lambda: open_source(write_shards(tmp_path / "shards", parts), None, None),
        "batches": lambda: open_source(parts, None, None),
    }[kind]()
    taken = take(source, 300, 28)
    assert [len(batch) for batch in taken] == ([300] * 13 + [100]) * 2
    first, second = np.concatenate(taken[:14]), np.concatenate(taken[14:])
    assert_array_equal(np.sort(first), np.arange(4000))
    assert_array_equal(np.sort(second), np.arange(4000))
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("shard_size", [20, 400])
def test_sorted_shards_are_mixed(tmp_path, shard_size):
    folder = write_shards(tmp_path / "shards", parts_of(NUMBERED, shard_size))
    for rows in take(open_source(folder, None, None), 200, 20):
        assert len(set(rows // 800)) >= 4  # of five subjects


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["folder", "batches"])
def test_a_streamed_fit_resumes(X, folder, tmp_path, kind):
    source = folder if kind == "folder" else parts_of(X)
    expected = make(n_jobs=1).fit(source)
    with pytest.raises(KeyboardInterrupt):
        make().fit(source, checkpoint=tmp_path / "run.ckpt", callback=interrupt_at(26))
    assert_same_model(
        expected, make().fit(source, checkpoint=tmp_path / "run.ckpt", resume=True), X
    )


def test_results_keep_the_sources_order(model, X, folder):
    for source in (folder, str(folder), parts_of(X), iter(parts_of(X))):
        assert_array_equal(model.transform(source), model.transform(X))
    assert model.perplexity(folder, folder) == pytest.approx(model.perplexity(X, X), rel=1e-12)


def test_bad_shards_are_named(model, X, folder):
    sparse.save_npz(folder / "shard5.npz", X[:10, :50])
    for call in (make().fit, model.transform):
        with pytest.raises(ValueError, match=r"shard5.npz has 50"):
            call(folder)
    np.savez(folder / "shard5.npz", a=[1])
    with pytest.raises(ValueError, match=r"shard5.npz is not a sparse matrix"):
        make().fit(folder)
    sparse.save_npz(folder / "shard5.npz", X[:10] / 3)
    with pytest.raises(ValueError, match=r"shard5.npz holds fractional"):
        make().fit(folder)
    with pytest.raises(ValueError, match='inference="svi"'):
        DPFM().fit(folder)
    with pytest.raises(FileNotFoundError, match="no folder"):
        make().fit(folder / "missing")


@pytest.mark.slow
def test_a_shard_damaged_during_the_fit_spares_the_checkpoint(X, folder, tmp_path):
    expected, path, shard = make().fit(folder), tmp_path / "run.ckpt", folder / "shard7.npz"
    whole = shard.read_bytes()

    def damage(model, record):
        if record["iteration"] == 20:
            shard.write_bytes(whole[:-40])

    with pytest.raises(ValueError, match=r"shard7.npz is truncated or damaged"):
        make().fit(folder, checkpoint=path, checkpoint_every=0, callback=damage)
    assert load(path).n_iter_ >= 20
    shard.write_bytes(whole)
    assert_same_model(expected, make().fit(folder, checkpoint=path, resume=True), X)


def test_a_generator_serves_for_one_pass_only(X):
    def generator():
        yield from parts_of(X)

    for settings in ({}, {"total_samples": 120}):
        with pytest.raises(ValueError, match="generator of parts is spent"):
            make(**settings).fit(generator())
    assert make(total_samples=120, max_iter=4).fit(generator()).n_iter_ == 4
    with pytest.raises(ValueError, match="part 1 has 50 columns"):
        make().fit([X, X[:, :50]])


def test_a_look_at_the_head_neither_loses_batches_nor_holds_them(X):
    made = []

    def generator():
        for part in range(40):
            batch = X[3 * part : 3 * part + 3]
            made.append(weakref.ref(batch))
            yield batch

    source = sources.IteratedParts(generator(), total_samples=120)
    for n_rows in (20, 5, 30):
        seen = np.vstack([own.matrix.toarray() for own in source.parts_to_sample(X[:n_rows].nnz)])
        assert_array_equal(seen, X[: 3 * -(-n_rows // 3)].toarray())
    rows = []
    for window in source.windows(None):
        for part in window:
            rows.append(part.matrix.toarray())
            assert all(batch() is None for batch in made[1 : len(rows)][:-2])
    assert_array_equal(np.vstack(rows), X.toarray())
