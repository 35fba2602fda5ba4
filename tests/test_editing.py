"""Merging, dropping and restoring topics: every result follows, and nothing is lost."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dpfm

N_TOPICS, SIZE = 6, 12  # each topic has so many columns of its own


@pytest.fixture(scope="module")
def counts():
    """Topics 0 to 2 go together, and so do 3 to 5."""
    rng = np.random.default_rng(0)
    sides = np.arange(300) % 2
    shares = rng.dirichlet(np.full(3, 0.5), len(sides))
    shares = np.hstack([shares * (sides == side)[:, None] for side in (0, 1)])
    matrix = rng.multinomial(60, np.repeat(shares, SIZE, axis=1) / SIZE)
    names = [f"{'abcdef'[at // SIZE]}{at % SIZE}" for at in range(N_TOPICS * SIZE)]
    return dpfm.Counts(matrix, names, labels=sides, metadata=pd.DataFrame({"side": sides}))


@pytest.fixture(scope="module")
def fitted(counts):
    model = dpfm.DPFM((8, 4)).fit(counts)
    assert model.layers_[0].active.tolist() == [True] * N_TOPICS + [False] * 2
    return model


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def topics_of(model, letters):
    leads = [own[0][0][0] for own in model.top_features(1)[:N_TOPICS]]
    return [leads.index(letter) for letter in letters]


EDITS = st.lists(
    st.tuples(
        st.sampled_from(["merge", "drop", "restore"]),
        st.lists(st.integers(0, N_TOPICS - 1), min_size=1, max_size=3, unique=True),
    ),
    max_size=6,
)


def play(model, edits):
    """Make the edits that are allowed, and return which fitted topics each shown one stands for."""
    groups, dropped = {at: {at} for at in range(N_TOPICS)}, set()
    for kind, topics in edits:
        shown = groups.keys() - dropped
        if kind == "restore":
            model.restore_topics(topics)
            for head in [head for head, parts in groups.items() if parts & {*topics}]:
                dropped.discard(head)
                groups |= {at: {at} for at in groups[head]}
            continue
        edit = model.merge_topics if kind == "merge" else model.drop_topics
        is_futile = len(topics) < 2 if kind == "merge" else shown == {*topics}
        if is_futile or not shown >= {*topics}:
            with pytest.raises(ValueError, match="opic"):
                edit(topics)
        elif edit(topics) and kind == "merge":
            groups[topics[0]] = set().union(*(groups.pop(at) for at in topics))
        else:
            dropped |= {*topics}
    return {head: sorted(groups[head]) for head in sorted(groups.keys() - dropped)}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(EDITS)
@pytest.mark.slow
def test_any_edits_add_up_and_can_be_undone(fitted, counts, edits):
    rows, model = counts[:20], copy.copy(fitted)
    groups, before = play(model, edits), fitted.transform(rows)
    model = pickle.loads(pickle.dumps(model))
    shares, topics = model.shares(rows), model.layers_[0]
    assert list(shares) == [f"topic{head}" for head in groups]
    assert np.flatnonzero(topics.active).tolist() == [*groups]
    assert {*model.hierarchy().query("layer == 0").factor} == {*groups}
    for head, parts in groups.items():
        sizes = fitted.layers_[0].prevalence[parts]
        assert_allclose(shares[f"topic{head}"], before[:, parts].sum(axis=1), atol=1e-12)
        assert_allclose(topics.prevalence[head], sizes.sum(), rtol=1e-9)
        words = sizes @ fitted.components_[parts] / sizes.sum()
        assert_allclose(topics.components[head], words, rtol=1e-9)
    assert_allclose(model.shares(rows, 1).sum(axis=1), shares.sum(axis=1), atol=1e-9)
    assert_array_equal(model.restore_topics().transform(rows), before)


@pytest.mark.parametrize("layer", [0, 1])
def test_effects_follow(fitted, model, counts, layer):
    first, second, third = topics_of(model, "abd")
    before = fitted.effects(counts, "side", layer=layer).set_index("factor").estimate
    model.merge_topics([first, second]).drop_topics([third])
    after = model.effects(counts, "side", layer=layer).set_index("factor").estimate
    if layer:  # one side has lost a third of its words, and the other none
        assert after.max() == pytest.approx(before.max() * 2 / 3, abs=0.08)
        assert after.min() == pytest.approx(before.min(), abs=0.02)
    else:
        before[first] += before[second]
        assert_allclose(after, before.drop([second, third]), atol=1e-9)


def test_intervals_and_activations_follow(fitted, model, counts):
    first, second, third = topics_of(model, "abd")
    rows, name = counts[:30], f"topic{first}"
    model.merge_topics([first, second]).drop_topics([third])
    (lower, upper), shares = model.share_intervals(rows), model.shares(rows)
    assert list(lower) == list(shares) == list(model.stability().index)
    assert ((lower[name] <= shares[name] + 0.01) & (shares[name] <= upper[name] + 0.01)).all()
    weights = model.feature_intervals(first, 2 * SIZE)
    assert {own[0] for own in weights.index} == {"a", "b"}
    assert ((weights.lower < weights.weight) & (weights.weight < weights.upper)).all()
    parts = fitted.activations(rows)[[name, f"topic{second}"]]
    assert_allclose(model.activations(rows)[name], 1 - (1 - parts).prod(axis=1), atol=1e-6)
    assert model.stability()[name] > 0.5


def test_a_meta_topic_goes_with_its_topics(model):
    assert model.layers_[1].active.sum() == 2
    model.drop_topics(topics_of(model, "abc"))
    (meta,) = np.flatnonzero(model.layers_[1].active)
    assert {name[0] for name, _ in model.top_features(3 * SIZE, 1)[meta]} == {*"def"}


def test_edits_leave_predictions_alone_and_are_saved(fitted, model, counts, tmp_path):
    model.name_factors({1: "pets"}).merge_topics([0, "pets"]).drop_topics(2)
    model.save(tmp_path / "edited.dpfm")
    loaded = dpfm.load(tmp_path / "edited.dpfm")
    assert list(loaded.shares(counts[:2])) == ["pets", "topic3", "topic4", "topic5"]
    assert loaded.perplexity(counts[:20]) == fitted.perplexity(counts[:20])
    assert list(loaded.partial_fit(counts).shares(counts[:2]))[:2] == ["pets", "topic3"]
    assert dpfm.DPFM((8, 4)).fit(counts, start=model).layers_[0].active.sum() == 4
    assert model.fit(counts).layers_[0].active.sum() == N_TOPICS


def test_one_name_for_two_topics_offers_a_merge(model):
    with pytest.raises(ValueError, match=r"merge_topics\(\[1, 4\]\)"):
        model.name_factors({1: "pets", 4: "pets"})


@pytest.mark.parametrize(
    ("topics", "message"),
    [([0, 7], "no use for it"), ([0, 9], "from 0 to 7"), ([0, "cars"], "named 'cars'")],
)
def test_a_refused_edit_changes_nothing(fitted, model, topics, message):
    for edit in (model.merge_topics, model.drop_topics):
        with pytest.raises(ValueError, match=message):
            edit(topics)
    assert_array_equal(model.layers_[0].active, fitted.layers_[0].active)


@pytest.mark.filterwarnings("ignore:The fit has not settled")
@pytest.mark.parametrize("decision", ["evidence", "shares"])
def test_the_classifier_follows(counts, decision):
    model = dpfm.DPFMClassifier(N_TOPICS, max_iter=60, decision=decision).fit(counts)
    rows = counts[:1]

    def contributions():
        return model.explain(rows, 0, n_topics=N_TOPICS).set_index("topic").contribution

    before, chances = contributions(), model.predict_proba(counts[:20])
    first, second = before.index[:2]
    after = model.merge_topics([first, second]) and contributions()
    assert_array_equal(model.predict_proba(counts[:20]), chances)
    assert after[first] == pytest.approx(before[first] + before[second], rel=0.01)
    assert second not in after and second not in [*model.explain_classes(N_TOPICS).topic]
    model.drop_topics([first])
    assert first not in contributions()
    assert model.predict_proba(rows)[0, 0] < chances[0, 0]
