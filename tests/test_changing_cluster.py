"""Clusters that grow and shrink, through a client that is not Dask's default.

The workers are threads, which start at once, but they talk over TCP as any others do.
"""

from contextlib import contextmanager
from random import Random

import dask.array as dask_array
import distributed
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dpfm import DPFM, Counts, convert
from dpfm._fit.dask import gibbs
from dpfm._fit.dask.worker import Pinned
from tests.corpora import assert_same_model, named_counts
from tests.processes import LOCAL_CLUSTER
from tests.test_cluster import SETTINGS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ResourceWarning")]


@contextmanager
def client_of(n_workers):
    options = LOCAL_CLUSTER | {"processes": False, "protocol": "tcp://"}
    with (
        distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client():
    with client_of(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=10**6)
        yield client


def test_a_fit_asks_for_workers_whenever_there_are_none(client, X):
    def close_workers(model, record):
        if record["iteration"] == 5:
            client.cluster.scale(0)
            client.cluster.sync(client.cluster._correct_state)

    with pytest.warns(UserWarning, match="lost a worker"):
        model = DPFM(**SETTINGS).fit(X, client=client, callback=close_workers)
    assert_same_model(model, DPFM(**SETTINGS).fit(X), X)


def test_so_does_transform(client, model, X):
    assert_array_equal(model.transform(X, client=client), model.transform(X))
    lazy = model.transform(dask_array.from_array(X.toarray(), 50), client=client)
    for scheduler in (None, client):
        assert_array_equal(lazy.compute(scheduler=scheduler), model.transform(X))


@pytest.fixture(scope="module")
def one_worker():
    with client_of(1) as client:
        yield client


@pytest.mark.filterwarnings("ignore:Do not use the `random` module")  # Dask's threads do
@settings(max_examples=6)
@given(named_counts(), st.randoms())
@example(Counts(np.eye(6, dtype=int) + 1, list("abcabc"), feature_groups=list("xxxyyy")), Random(1))
def test_a_cluster_agrees_with_one_machine_for_any_columns(one_worker, tmp_path, counts, generator):
    model = DPFM(3, max_iter=3, likelihood="poisson")
    convert(
        counts[:, generator.sample(range(counts.shape[1]), counts.shape[1])], tmp_path / "shards"
    )
    expected = model.fit(counts).transform(tmp_path / "shards")
    assert_array_equal(model.transform(tmp_path / "shards", client=one_worker), expected)
    model.fit(counts, client=one_worker)
    assert_array_equal(model.transform(tmp_path / "shards"), expected)


def test_svi_on_a_matrix_does_not_depend_on_the_workers(X):
    models = []
    for n_workers in (1, 2):
        with client_of(n_workers) as client:
            models.append(DPFM(**SETTINGS, inference="svi", batch_size=20).fit(X, client=client))
    assert_same_model(*models, X)


def test_retiring_workers_hand_on_the_snapshot(X, monkeypatch):
    monkeypatch.setattr(gibbs, "SNAPSHOT_EVERY", 0)
    sweeps, sweep = [], gibbs.ClusterChain.collect
    monkeypatch.setattr(
        gibbs.ClusterChain,
        "collect",
        lambda *given: sweeps.append(given[1].iteration) or sweep(*given),
    )

    def retire(model, record):
        if record["iteration"] == 11:
            assert len(client.retire_workers(list(client.nthreads())[:2])) == 2

    with client_of(3) as client, pytest.warns(UserWarning, match="lost a worker"):
        model = DPFM(**SETTINGS).fit(X, client=client, callback=retire)
    assert_same_model(model, DPFM(**SETTINGS).fit(X), X)
    assert sweeps.count(1) == 1


def test_svi_outlasts_a_retiring_worker(X):
    def retire(model, record):
        if record["iteration"] == 5:
            assert client.retire_workers([min(client.nthreads())])

    settings = SETTINGS | {"inference": "svi", "shuffle": False}
    with client_of(2) as client, pytest.warns(UserWarning, match="lost a worker"):
        model = DPFM(**settings).fit(X, client=client, callback=retire)
    assert_same_model(model, DPFM(**settings).fit(X), X)


def test_spilling_to_disk_keeps_the_rows_of_a_worker():
    frames = distributed.protocol.serialize_bytelist(Pinned("rows"), on_error="raise")
    assert distributed.protocol.deserialize_bytes(b"".join(frames)).get() == "rows"
