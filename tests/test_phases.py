"""Plans, states and edits, for any lengths and shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dpfm import DPFM, load
from dpfm._fit.phases import burn_in, locate
from dpfm._fit.plan import Workload, gibbs_plan, stream_plan, svi_plan
from dpfm._model.state import Edit, State
from dpfm._model.structure import Sum
from tests.corpora import SHORT_FITS, cosines, planted, shuffled

pytestmark = SHORT_FITS

CORPUS = planted(n_rows=300, n_columns=60, length=30)


@given(
    st.sampled_from([gibbs_plan, svi_plan, lambda settings, _: stream_plan(settings)]),
    st.integers(0, 1500),
    st.integers(1, 200),
    st.integers(1, 50),
    st.booleans(),
)
def test_a_plan_keeps_the_lengths_it_was_given(plan, burn, rest, n_draws, merges):
    settings = DPFM(max_iter=burn + rest, burn_in=burn, n_draws=n_draws, merge_duplicates=merges)
    phases = plan(settings._check(), Workload(1000)).phases
    assert (burn_in(phases), sum(own.length for own in phases)) == (burn, burn + rest)
    kinds = [own.kind for own in phases]
    assert kinds == sorted(kinds, key=["settle", "sample"].index)
    places = [locate(phases, at) for at in range(1, burn + rest + 1)]
    kept = [own.iteration for own in places if own.is_kept]
    assert (len(kept), kept[-1]) == (min(n_draws, rest), burn + rest)
    assert np.ptp(np.diff([burn, *kept])) <= 1
    assert not any(own.is_edited for own in places[burn:])
    assert [own.iteration for own in places if own.follows_start] == [1]


def test_a_given_burn_in_is_the_burn_in():
    assert DPFM(2, max_iter=100, burn_in=41).fit(CORPUS.matrix)._posterior.burn_in == 41


@pytest.mark.parametrize("settings", [{}, {"inference": "svi"}])
@pytest.mark.parametrize("max_iter", [3, 12, 30])
def test_even_a_very_short_fit_retires_surplus_meta_topics(settings, max_iter):
    model = DPFM((16, 16), max_iter=max_iter, **settings).fit(CORPUS.matrix)
    assert (model.layers_[1].dispersion == 0).any()


@pytest.fixture(scope="module")
def run():
    model = DPFM((20, 8, 3), max_iter=100, n_draws=2)
    return model.fit(CORPUS.matrix, callback=lambda _, line: line["iteration"] == 100)._fitted.run


@given(st.data())
def test_an_edit_conserves_counts(run, data):
    before, structure = run.chains[0].state, run.structure
    layer = data.draw(st.integers(0, 2))
    living, targets = np.flatnonzero(before.alive[layer]), np.arange(structure.widths[layer])
    targets[living] = [data.draw(st.sampled_from(living)) for _ in living]
    edit = Edit(layer, targets)
    edit.apply(after := State.from_tree(before.tree(), structure))

    moves = np.eye(len(targets), dtype=int)[targets]
    assert_array_equal(after.counts[layer], before.counts[layer] @ moves)
    assert_array_equal(after.sums[layer][Sum.SENT], before.sums[layer][Sum.SENT] @ moves)
    assert [own.sum() for own in after.counts] == [own.sum() for own in before.counts]
    for level in range(3):
        assert_array_equal(after.counts[level].sum(axis=0), after.sums[level][Sum.ASSIGNED])
        assert not after.counts[level][:, ~after.alive[level]].any()
    for links, counts in zip(after.links, after.counts[1:], strict=True):
        assert not counts[~links].any()


@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_fit_starts_from_a_saved_model(run, inference, tmp_path):
    first = DPFM((20, 8), max_iter=150).fit(CORPUS.matrix[:200]).name_factors({0: "first"})
    first.save(tmp_path / "model.dpfm")
    model = DPFM((20, 8), inference=inference, max_iter=5, n_chains=2, random_state=1)
    model.fit(CORPUS.matrix, start=load(tmp_path / "model.dpfm"))
    active = first.layers_[0].active
    partners = cosines(first.components_, model.components_).argmax(axis=1)
    assert_array_equal(partners[active], np.flatnonzero(active))
    assert model.get_feature_names_out()[0] == "first"
    with pytest.raises(ValueError, match="same layers, columns"):
        DPFM((21, 8)).fit(CORPUS.matrix, start=first)
    with pytest.raises(TypeError, match="fitted model"):
        DPFM((20, 8)).fit(CORPUS.matrix, start=tmp_path / "model.dpfm")


def test_one_more_row_revives_no_factor_and_no_link(run, tmp_path):
    model = DPFM((20, 8, 3), max_iter=100, n_draws=2).fit(CORPUS.matrix)
    model.save(tmp_path / "model.dpfm")
    before = model._posterior.chains[0][-1]
    assert not all(own.all() for own in before.alive) and not before.links[0].all()
    for own in (model, load(tmp_path / "model.dpfm")):
        after = own.partial_fit(CORPUS.matrix[:1])._posterior.chains[0][-1]
        for layer, alive in zip(own.layers_, before.alive, strict=True):
            assert_array_equal(layer.dispersion > 0, alive)
        assert not after.loadings[1].counts().toarray()[~before.links[0]].any()


def test_rows_that_were_not_tested_are_not_said_to_have_structure():
    noise, model = shuffled(CORPUS.matrix), DPFM(4, max_iter=10)
    assert model.fit(CORPUS.matrix)._posterior.has_structure is True
    assert model.fit(noise)._posterior.has_structure is False
    assert model.set_params(merge_duplicates=False).fit(noise)._posterior.has_structure is None
