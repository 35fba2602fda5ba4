"""New rows get the same results and warnings whole, in parts and on a cluster."""

import warnings

import dask.array
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dpfm import DPFM, convert, read
from dpfm._evaluate import new_batches
from dpfm._tools.cli import main
from tests.corpora import SHORT_FITS
from tests.processes import LOCAL_CLUSTER
from tests.test_batches import NAMES, QUICK, counted, planted

pytestmark = [SHORT_FITS, pytest.mark.filterwarnings("ignore::ResourceWarning")]
FRAME = planted(1000, sizes=(100, 100, 30, 30))[0]
OLD, NEW = FRAME[:200], FRAME[170:].sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=1, **LOCAL_CLUSTER) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def model():
    return DPFM(4, **QUICK).fit(counted(OLD))


@pytest.fixture
def shards(tmp_path):
    assert convert(counted(NEW), tmp_path / "shards", shard_size=400)["shards"] > 10
    return tmp_path / "shards"


def with_notes(action, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = action(*arguments, **options)
    return result, [str(each.message) for each in caught if each.category is UserWarning]


METHODS = {
    "transform": lambda model, X: model.transform(X),
    "perplexity": lambda model, X: model.perplexity(X, X),
    "prediction": lambda model, X: model.predictive_distribution(X),
    "effects": lambda model, X: (
        model.effects(X, "odd", pd.DataFrame({"odd": NEW.index % 2})).estimate
    ),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_new_batch_in_shards(model, shards, method):
    whole, said = with_notes(method, model, counted(NEW))
    in_shards, said_of_shards = with_notes(method, model, shards)
    assert_allclose(in_shards, whole, rtol=1e-4, atol=1e-6)
    assert said_of_shards == said and "no multipliers for 'site2', 'site3'" in said[0]


@pytest.mark.filterwarnings("ignore:The model has no multipliers")
def test_the_sample_of_a_large_new_batch_does_not_depend_on_its_parts(model, shards, monkeypatch):
    X = counted(NEW)
    from_all = model.transform(X)
    monkeypatch.setattr(new_batches, "_MOST_ENTRIES", 1200)
    in_shards = model.transform(shards)
    assert_allclose(model.transform(iter([X[:70], X[70:]])), in_shards, atol=1e-6)
    assert 0 < abs(in_shards - from_all).mean() < 0.03


@pytest.mark.filterwarnings("ignore:The model has no multipliers")
def test_a_command_takes_a_new_batch_from_all_shards(model, shards, tmp_path):
    model.save(tmp_path / "model")
    assert main(f"transform {tmp_path}/model {shards} -o {tmp_path}/shares.csv".split()) == 0
    written = pd.read_csv(tmp_path / "shares.csv", index_col=0)
    assert_allclose(written, model.shares(counted(NEW)), atol=1e-4)


def assert_as_on_one_machine(model, X, client, n_notes):
    here, said_here = with_notes(model.transform, X)
    there, said_there = with_notes(model.transform, X, client=client)
    assert_allclose(there, here, atol=1e-6)
    assert said_there == said_here and len(said_here) == n_notes


@pytest.mark.slow
def test_new_batches_on_a_cluster(model, shards, client):
    assert_as_on_one_machine(model, counted(NEW), client, n_notes=1)
    assert_as_on_one_machine(model, shards, client, n_notes=1)
    assert_as_on_one_machine(model, NEW[NAMES], client, n_notes=1)
    blocks = dask.array.from_array(NEW[NAMES].to_numpy(), (9, -1))
    lazy, _ = with_notes(model.transform, blocks, client=client)
    assert_allclose(client.compute(lazy).result(), with_notes(model.transform, NEW[NAMES])[0], 1e-5)


@pytest.mark.slow
def test_unknown_columns_and_empty_rows_on_a_cluster(client, tmp_path):
    model = DPFM(4, **QUICK).fit(OLD[NAMES])
    other = NEW[NAMES].rename(columns={"c0": "stranger"}).mul(NEW.index % 30 > 0, axis=0)
    assert_as_on_one_machine(model, other, client, n_notes=3)
    convert(other, tmp_path / "shards", shard_size=5000)
    assert_as_on_one_machine(model, tmp_path / "shards", client, n_notes=5)


@pytest.mark.slow
def test_a_cluster_reads_the_models_layer(client):
    anndata = pytest.importorskip("anndata")
    counts = OLD[NAMES].to_numpy()
    cells = anndata.AnnData(np.flip(counts).copy(), layers={"spliced": counts})
    model = DPFM(4, **QUICK).fit(read(cells, variable="spliced"))
    assert_allclose(model.transform(cells, client=client), model.transform(counts), atol=1e-6)
