"""Fits on a real cluster of worker processes, on this machine's loopback address."""

import os
import platform
import signal
import time
import warnings

import dask
import dask.array as dask_array
import distributed
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from dpfm import DPFM, Counts, DPFMClassifier, convert, load
from dpfm._fit.dask import gibbs, pool, svi, worker
from dpfm._fit.phases import Phase
from dpfm._fit.plan import Plan
from dpfm._rows.row_summary import RowSummary
from dpfm._rows.rows import Rows
from dpfm._tools.cli import main
from tests import test_released_files as released
from tests.core.joint import structure_of
from tests.corpora import LONE_ROWS, SHORT_FITS, assert_same_model, interrupt_at, planted
from tests.processes import LOCAL_CLUSTER, dpfm

pytestmark = [
    pytest.mark.slow,
    SHORT_FITS,
    LONE_ROWS,
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*empty and get"),
]

# Short, but with merges and draws.
SETTINGS = {"layers": (12, 3), "max_iter": 16, "burn_in": 12, "n_draws": 2}
SELF_STOPPING = (
    Phase("settle", 25, follows_start=True, edit_every=5, merged_layers=(0, 1), longest=55),
    Phase("sample", 2, n_draws=2),
)


@pytest.fixture(scope="module")
def cluster_client():
    with (
        distributed.LocalCluster(n_workers=3, **LOCAL_CLUSTER) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    try:
        cluster_client.wait_for_workers(3, timeout=8)
    except TimeoutError:  # Dask starts a killed worker again, but not always
        cluster = cluster_client.cluster
        cluster.scale(len(cluster.worker_spec) + 3 - len(cluster_client.nthreads()))
        cluster_client.wait_for_workers(3, timeout=60)
    return cluster_client


@pytest.fixture(scope="module")
def X():
    dense = planted(n_rows=90, n_columns=6, length=30).matrix.toarray()
    dense[7], dense[40, 2] = 0, 5000  # an empty row, and one for the blocked kernel
    return sparse.csr_array(dense)


def blocks(X, *cuts):
    parts = [X[start:stop] for start, stop in zip((0, *cuts), (*cuts, X.shape[0]), strict=True)]
    meta = np.zeros((0, 0))
    return dask_array.concatenate(
        [dask_array.from_delayed(dask.delayed(part), part.shape, int, meta) for part in parts]
    )


def killing(client, iteration, n_workers=1):
    def callback(model, record):
        if record["iteration"] == iteration:
            for process in list(client.run(os.getpid).values())[:n_workers]:
                os.kill(process, signal.SIGKILL)

    return callback


@pytest.mark.parametrize(
    ("cuts", "settings"),
    [
        ((), {}),
        ((1, 8, 30, 31, 55, 80), {"link": "gamma", "eta": "learn"}),
        ((45,), {"n_chains": 2, "likelihood": "negative_binomial"}),
    ],
)
def test_any_partitions_give_the_one_machine_fit(client, X, cuts, settings, monkeypatch):
    monkeypatch.setattr(pool, "_FAN_IN", 2)
    expected = DPFM(**SETTINGS, **settings).fit(X)
    model = DPFM(**SETTINGS, **settings).fit(blocks(X, *cuts))
    assert_same_model(model, expected, X)
    assert (model.sample(5) != expected.sample(5)).nnz == 0
    assert_array_equal(model.transform(blocks(X, *cuts)).compute(), expected.transform(X))
    assert_array_equal(model.shares(blocks(X, *cuts), 1), expected.shares(X, 1))


def test_shards_labels_and_the_command_line(client, X, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels, names = np.arange(90) % 3, list("abcdef")
    convert(X, "shards", shard_size=60, labels=labels, vocab=names)
    on_cluster = f"--scheduler {client.scheduler.address}"
    dpfm(f"fit shards -o m.dpfm --layers 12,3 --max-iter 16 --burn-in 12 --n-draws 2 {on_cluster}")
    model, expected = load("m.dpfm"), DPFMClassifier(**SETTINGS).fit(X, labels)
    assert_same_model(model, expected, X)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert list(model.feature_names_in_) == names
    for source in ("shards", X):
        assert_array_equal(model.transform(source, client=client), expected.transform(X))
    for command in ("transform", "predict"):
        capsys.readouterr()
        assert main([command, "m.dpfm", "shards"]) == 0
        assert dpfm(f"{command} m.dpfm shards {on_cluster}").stdout == capsys.readouterr().out


def test_blocks_of_unknown_size_are_transformed(client, X):
    model, dense = DPFM(**SETTINGS).fit(X), X.toarray()
    array, rows = dask_array.from_array(dense, (30, 4)), (np.arange(90) % 4 == 0)
    rows[30:60] = False  # a block comes out empty
    chosen = array[dask_array.from_array(rows, 30)]
    for unknown in (chosen, chosen[:, dask_array.ones(6, dtype=bool, chunks=4)]):
        assert_array_equal(model.transform(unknown).compute(), model.transform(dense[rows]))
    with pytest.raises(ValueError, match="5 features"):
        model.transform(array[:, dask_array.arange(6, chunks=4) > 0]).compute()


def test_workers_of_two_architectures_are_refused(client, X):
    def disguise(undo=False):
        platform.machine = (lambda: platform.uname().machine) if undo else lambda: "other64"

    client.run(disguise, workers=[min(client.nthreads())])
    try:
        with pytest.raises(ValueError, match=r"must be alike.*other64"):
            DPFM(**SETTINGS).fit(X, client=client)
    finally:
        client.run(disguise, True)


def test_checkpoints_move_between_a_cluster_and_one_machine(client, X, tmp_path):
    resuming = {"checkpoint": tmp_path / "run.ckpt", "resume": True}
    for stop, source in [(4, X), (10, blocks(X, 20, 50)), (13, blocks(X, 70))]:
        with pytest.raises(KeyboardInterrupt):
            DPFM(**SETTINGS).fit(source, **resuming, callback=interrupt_at(stop))
    with pytest.raises(ValueError, match="other data"):
        DPFM(**SETTINGS).fit(X[::-1], **resuming, client=client)
    assert_same_model(DPFM(**SETTINGS).fit(X, **resuming), DPFM(**SETTINGS).fit(X), X)


def test_a_fit_stops_by_itself_where_it_does_on_one_machine(client, X, monkeypatch):
    monkeypatch.setattr("dpfm._fit.gibbs.gibbs_plan", lambda *_: Plan(2, list(SELF_STOPPING)))
    monkeypatch.setattr("dpfm._fit.gibbs._SETTLED", -0.05)
    settings = SETTINGS | {"max_iter": None, "burn_in": None}
    assert_same_model(
        DPFM(**settings).fit(blocks(X, 45), client=client), DPFM(**settings).fit(X), X
    )


def test_the_task_graph_does_not_grow(client, X, monkeypatch):
    monkeypatch.setattr(gibbs, "SNAPSHOT_EVERY", 0)
    sizes = []

    def count_tasks(model, record):
        if record["iteration"] in (3, 16):
            time.sleep(0.3)  # futures are released in the background
            sizes.append(len(client.cluster.scheduler.tasks))

    DPFM(**SETTINGS).fit(blocks(X, 30, 60), callback=count_tasks)
    assert 0 < sizes[1] <= sizes[0]


def test_bad_blocks_are_named(client, X):
    with pytest.raises(ValueError, match=r"block 1 of X .*tf-idf"):
        DPFM(**SETTINGS).fit(blocks(sparse.vstack([X, X / 7], format="csr"), 90))


@pytest.mark.parametrize(("snapshot_every", "n_killed"), [(0, 1), (0, 3)])
def test_a_killed_worker_changes_nothing(client, X, monkeypatch, snapshot_every, n_killed):
    monkeypatch.setattr(gibbs, "SNAPSHOT_EVERY", snapshot_every)
    with pytest.warns(UserWarning, match="lost a worker"):
        model = DPFM(**SETTINGS).fit(blocks(X, 20, 45, 70), callback=killing(client, 11, n_killed))
    assert_same_model(model, DPFM(**SETTINGS).fit(X), X)


def test_svi_on_whole_batches_equals_one_machine(client, X):
    settings = SETTINGS | {"inference": "svi", "shuffle": False}
    assert_same_model(DPFM(**settings).fit(blocks(X, 20, 70)), DPFM(**settings).fit(X), X)


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_svi_resumes_a_released_cluster_checkpoint(client, version, tmp_path):
    path = tmp_path / "run.ckpt"
    path.write_bytes((released.FILES / version / "cluster_svi.ckpt").read_bytes())
    saved, model = load(path), DPFM((8, 2), inference="svi", max_iter=40, n_draws=2)
    with pytest.raises(ValueError, match="other data"):
        model.fit(released.X[::-1], client=client, checkpoint=path, resume=True)
    model.fit(released.X, client=client, checkpoint=path, resume=True)
    assert (saved.n_iter_, model.n_iter_) == (30, 40)
    assert model.history_[:30].equals(saved.history_)


def test_an_epoch_of_minibatches_has_every_row_once():
    parts = [Counts(rows) for rows in np.split(np.eye(23, dtype=int), [9])]
    partitions = [
        worker.Partition(
            index,
            "",
            RowSummary.of(part.matrix).digest,
            Rows.numbered(part.matrix[:, :0], 9 * index),
        )
        for index, part in enumerate(parts)
    ]
    assignment = worker.Assignment(partitions, 1, structure_of(23, (2,), (1.0,), (0.0,)))
    own = svi.SviWorker(worker.assemble(parts, partitions), assignment, 4, 0)
    epochs = [[own.minibatch(4 * epoch + step) for step in range(1, 5)] for epoch in (0, 1)]
    for batches in epochs:
        assert [len(rows) for rows in batches] == [6, 6, 6, 5]
        assert sorted(np.concatenate(batches)) == list(range(23))
    assert set(epochs[0][0]) != set(epochs[1][0])


def test_svi_survives_a_killed_worker(client, X):
    settings, source = SETTINGS | {"inference": "svi", "batch_size": 20}, blocks(X, 20, 70)
    model = DPFM(**settings).fit(source)
    with pytest.warns(UserWarning, match="lost a worker"):
        assert_same_model(DPFM(**settings).fit(source, callback=killing(client, 8)), model, X)


def test_a_cluster_without_workers_stops_with_a_checkpoint(client, X, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "PATIENCE", 0.5)
    resuming = {"checkpoint": tmp_path / "run.ckpt", "resume": True}

    def close_workers(model, record):
        if record["iteration"] == 6:
            client.cluster.sync(close_all)

    async def close_all():
        for nanny in list(client.cluster.workers.values()):
            await nanny.close()

    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(ConnectionError, match="resume=True"),
    ):
        DPFM(**SETTINGS).fit(blocks(X, 45), **resuming, checkpoint_every=0, callback=close_workers)
    assert load(tmp_path / "run.ckpt").n_iter_ == 5
    assert_same_model(DPFM(**SETTINGS).fit(X, **resuming), DPFM(**SETTINGS).fit(X), X)


@pytest.mark.filterwarnings("ignore:The (data do not|keywords of)")
def test_keywords_and_kinds_give_the_local_model(client, X):
    counts = Counts(X, [f"w{at}" for at in range(6)], feature_groups=["a", "a", "b"] * 2)
    common = counts.feature_names[np.argsort(-X.sum(axis=0))[:2]]
    settings = SETTINGS | {"keywords": {"first": common}, "group_weights": {"b": 2}}
    settings |= {"likelihood": "negative_binomial"}
    there = DPFM(**settings).fit(counts, client=client)
    assert_same_model(DPFM(**settings).fit(counts), there, counts)
    there = DPFM(**settings, inference="svi").fit(counts, client=client)
    assert (there.get_feature_names_out()[0], there.group_weights_["b"]) == ("first", 2)
