"""Effects of covariates: the estimates, their errors, and how covariates meet the rows."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import softmax

import dpfm
from dpfm._model.draws import SparseLoadings
from dpfm._tools.cli import main
from dpfm._tools.effects import design, regression
from dpfm._tools.effects.corpus import Corpus
from dpfm._tools.effects.unmixing import Unmixing
from tests.test_walkthroughs import follow

pytest.importorskip("formulaic")

N = 1200


@pytest.fixture(scope="module")
def study():
    """Short rows with logistic-normal shares. Topic 0 follows the arm, and topic 1 the day."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(120, 0.05), 4)
    arm, day = rng.integers(2, size=N), rng.integers(200, size=N)
    logits = rng.normal(0, 1.5, (N, 4))
    logits[:, 0] += 1.5 * arm
    logits[:, 1] += 3 * np.exp(-(((day - 140) / 25) ** 2))
    shares = softmax(logits, axis=1)
    frame = pd.DataFrame({"arm": arm, "day": day, "author": rng.integers(60, size=N)})
    frame["side"] = np.array(["left", "right"])[arm]
    frame["date"] = (pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")).astype(str)
    names = pd.Index([f"r{at}" for at in range(N)], name="id")
    X = dpfm.Counts(csr_array(rng.multinomial(8, shares @ topics)), None, names, None, frame)
    model = dpfm.DPFM((4, 2), likelihood="poisson", max_iter=300, n_draws=10, n_jobs=1)
    order = (topics @ model.set_params(merge_duplicates=False).fit(X).components_.T).argmax(axis=1)
    assert len(set(order)) == 4
    return SimpleNamespace(X=X, frame=frame, model=model, shares=shares, order=order)


def test_an_effect_is_recovered_where_transform_shrinks_it(study):
    is_treated = study.frame.arm == 1

    def difference(shares):
        return shares[is_treated].mean(axis=0) - shares[~is_treated].mean(axis=0)

    table, truth = study.model.effects(study.X, "arm").iloc[study.order], difference(study.shares)
    heads = "factor name term estimate std_error lower upper p_value q_value stable"
    assert list(table) == heads.split()
    assert (abs(table.estimate - truth) < 3 * table.std_error).all()
    shrunk = difference(study.model.transform(study.X))[study.order[0]]
    assert shrunk < table.lower.iloc[0]
    assert_allclose(table.q_value, stats.false_discovery_control(table.p_value))


def unmixed(study):
    posterior = study.model._posterior
    return Unmixing(posterior, 0, Corpus(posterior, study.X))


@pytest.mark.parametrize("is_clustered", [False, True])
def test_two_groups_get_the_wider_of_welch_s_interval_and_the_pooled_one(
    study, monkeypatch, is_clustered
):
    """With clusters of one size, that is of the clusters' means."""
    monkeypatch.setattr(Unmixing, "doubts", lambda *_: np.zeros((1, 1, 1)))
    monkeypatch.setattr(regression, "_CHUNK_CELLS", 1000)  # so that clusters span batches
    unit = np.arange(N) % (60 if is_clustered else N)
    size = len(set(unit)) // 10
    means = pd.DataFrame(study.X.matrix @ unmixed(study).matrix / 8).groupby(unit).mean()
    known, parts = pd.DataFrame({"t": 1 * (unit < size)}), (means[:size], means[size:])
    table = study.model.effects(study.X.matrix, "t", known, cluster=unit if is_clustered else None)
    welch = sum(own.var() / len(own) for own in parts)
    factors = 1 / size + 1 / (9 * size)
    pooled = sum(own.var() * len(own) for own in parts) / (10 * size) * factors
    freedom = factors**2 / sum(1 / len(own) ** 2 / (len(own) - 1) for own in parts)
    reach = np.maximum(stats.t.ppf(0.975, freedom) * welch**0.5, 1.96 * pooled**0.5)
    assert_allclose(table.estimate, parts[0].mean() - parts[1].mean())
    # With clusters the pooled variance comes from the rows, and so differs by its own error.
    tolerance = 3 / np.sqrt(2 * 60) if is_clustered else 1e-4
    assert_allclose(table.upper - table.estimate, reach, rtol=tolerance)
    assert (table.upper - table.estimate >= stats.t.ppf(0.975, freedom) * welch**0.5 - 1e-9).all()


def test_the_topics_uncertainty_is_that_of_solving_again_for_each_draw(study):
    posterior, rng, n_draws = study.model._posterior, np.random.default_rng(0), 2000
    unmixing, draws = unmixed(study), posterior.chains[0]
    signs = 2 * study.frame.arm.to_numpy() - 1
    difference = (signs - signs.mean()) @ study.X.matrix / (4 * N)
    weights = 1 / (posterior.layers[0].prevalence @ posterior.layers[0].components)
    shapes = [draw.loadings[0].counts().toarray().T + draw.loadings[0].prior for draw in draws]
    topics = rng.gamma(np.tile(shapes, (n_draws // len(draws), 1, 1)))
    topics /= topics.sum(axis=2, keepdims=True)
    # The formula is of first order, so the topics are moved a tenth of the way.
    topics = 0.9 * topics.mean(axis=0) + 0.1 * topics
    solved = [np.linalg.solve(own * weights @ own.T, own * weights @ difference) for own in topics]
    # An error of the variance of so many draws, and the 1 / 10 between the two ways of dividing.
    tolerance = 4 * np.sqrt(2 / n_draws) + 1 / len(draws)
    found = (unmixing.doubts(difference[None]) ** 2).sum(axis=0).ravel()
    ratios = found / (100 * np.var(solved, axis=0))
    assert ratios.min() > 1 - tolerance and ratios.mean() < 1 + tolerance


def test_less_certain_topics_give_wider_intervals(study):
    vague = deepcopy(study.model)
    for draw in vague._posterior.chains[0]:
        own = draw.loadings[0]
        draw.loadings[0] = SparseLoadings.from_counts(own.counts().toarray() / 100, own.prior / 100)
    vague._take_edits(replace(vague._posterior))  # which has nothing cached
    before, after = (model.effects(study.X, "arm") for model in (study.model, vague))
    assert_allclose(after.estimate, before.estimate, atol=1e-6)
    assert (after.std_error > 1.05 * before.std_error).all()


def test_sham_covariates_are_seldom_significant(study):
    shams = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 150)), study.X.row_names)
    shams = shams.add_prefix("z")
    table = study.model.effects(study.X, " + ".join(shams), shams)
    assert (table.p_value < 0.05).mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 150)
    assert abs((table.estimate / table.std_error).std() - 1) < 3 / np.sqrt(2 * 150)


def test_meta_topics_divide_their_topics_effects(study):
    topics, above = (study.model.effects(study.X, "arm", layer=layer) for layer in (0, 1))
    layer = study.model._posterior.by_tokens[1]
    parts = layer.components * layer.prevalence[:, None]
    assert_allclose(above.estimate, parts / parts.sum(axis=0) @ topics.estimate)
    assert list(above.name) == ["layer1_topic0", "layer1_topic1"]


def test_expected_shares_agree_with_effects(study):
    for formula in (None, "side + bs(day, df=5)"):
        table = study.model.expected_shares(study.X, "side", formula=formula)
        means = table.pivot(index="factor", columns="side", values="estimate")
        effects = study.model.effects(study.X, formula or "side").query("term == 'side[T.right]'")
        assert_allclose(means.right - means.left, effects.estimate)
        assert_allclose(means.sum(), 1)
        whole = study.model.expected_shares(study.X, "arm", formula="arm", at={"arm": 0.5})
        assert (abs(means.mean(axis=1) - whole.estimate) < whole.std_error).all()


def test_a_curve_peaks_where_it_was_planted(study):
    table = study.model.expected_shares(study.X, "date")
    curve = table[table.factor == study.order[1]].set_index("date")
    assert (
        curve.upper["2020-01-20":"2020-03-20"].max() < curve.lower["2020-05-15":"2020-05-25"].min()
    )
    days = (curve.index - pd.Timestamp("2020-01-01")).days
    by_day = study.model.expected_shares(study.X, "day", at={"day": days})
    assert_allclose(by_day.estimate, table.estimate, atol=1e-9)


def test_a_group_s_curve_stays_within_its_rows(study):
    early = study.X[((study.frame.arm == 0) | (study.frame.day < 100)).to_numpy()]
    ends = (
        study.model.expected_shares(early, ["day", "side"]).groupby("side", observed=True).day.max()
    )
    assert ends.right < 100 < ends.left


def test_text_enters_as_numbers_unless_wrapped(study):
    text = study.X.metadata.astype(str).rename(columns={"day": "the day"})
    before = text.copy()
    table = study.model.effects(study.X, "C(arm) + center(`the day`)", text)
    assert list(table.term[:2]) == ["C(arm)[T.1]", "center(`the day`)"]
    assert_allclose(table.estimate, study.model.effects(study.X, "arm + day").estimate)
    assert set(text.arm) == {"0", "1"}
    pd.testing.assert_frame_equal(text, before)


def test_dates_can_be_groups_and_values_must_be_known(study):
    given = study.X.metadata.assign(month=study.X.metadata.date.str[:7])
    assert study.model.effects(study.X, "C(month)", given).term[0] == "C(month)[T.2020-02-01]"
    with pytest.raises(ValueError, match="takes no such values"):
        study.model.expected_shares(study.X, "day", at={"day": 500})
    with pytest.raises(ValueError, match="categories outside"):
        study.model.expected_shares(study.X, "arm", formula="C(arm)", at={"arm": 0.5})


def test_rows_without_covariates_or_counts_are_counted(study):
    text = study.X.metadata.astype(str)
    text.iloc[:3, 0] = ["", "NA", None]
    matrix = study.X.matrix * (np.arange(N) != 3)[:, None]
    with pytest.warns(UserWarning, match="3 without 'arm'; 1 without counts"):
        table = study.model.effects(matrix, "arm", text)
    assert_frame_equal(table, study.model.effects(study.X[4:], "arm"))


def test_covariates_are_matched_by_name(study):
    expected, shuffled = study.model.effects(study.X, "arm"), study.X.metadata.sample(frac=1)
    renamed = shuffled.reset_index(names="key")
    for given in (shuffled, renamed, shuffled.reset_index().iloc[:, ::-1]):
        assert_frame_equal(study.model.effects(study.X, "arm", given), expected)
    with pytest.warns(UserWarning, match="matched by their order"):
        assert_frame_equal(study.model.effects(study.X, "arm", study.frame[["arm"]]), expected)
    for given, message in [
        (shuffled.drop("r7"), "no line for 1 row of 1,200: 'r7'"),
        (pd.concat([shuffled, shuffled.loc[["r7"]]]), "'r7' twice"),
        (study.frame[1:], "1,199 lines, but there are 1,200 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.model.effects(study.X, "arm", given)


def test_every_source_gives_the_same(study, tmp_path, monkeypatch):
    formula = "side * day + bs(author, knots=[30], degree=1)"
    expected = study.model.effects(study.X, formula, cluster=study.frame.author)
    monkeypatch.setattr(design, "_CHUNK_ROWS", 100)
    assert dpfm.convert(study.X, tmp_path / "shards", shard_size=2000)["shards"] > 2
    for X in (tmp_path / "shards", iter([study.X[:500], study.X[500:]])):
        assert_frame_equal(study.model.effects(X, formula, cluster="author"), expected)


def test_an_anndata_s_obs_are_covariates(study):
    data = pytest.importorskip("anndata").AnnData(study.X.matrix, study.X.metadata.copy())
    data.obs["side"] = pd.Categorical(data.obs.side, ["unused", "right", "left"])
    table = study.model.effects(data, "side")
    assert table.term[0] == "side[T.left]"
    assert_allclose(table.estimate, -study.model.effects(study.X, "arm").estimate)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bs(age, df=4)", "no covariate 'age'; there are 'arm', 'day'"),
        ("day ~ arm", "right-hand side"),
        ("arm +", "cannot be used"),
        ("wiggle(day)", "cannot be used.*wiggle"),
        ("1", "names no covariate"),
        ("arm + day + side", r"effects of 'arm', 'side\[T.right\]' apart"),
        ("np.log(day)", "infinite or undefined"),
        ("C(day) * C(author)", "makes 1.,... terms or more"),
        ("bs(day, df=100000)", "asks for 100,000 terms"),
        (None, "must be text"),
    ],
)
def test_a_bad_formula_is_explained(study, formula, message):
    with pytest.raises(ValueError, match=message):
        study.model.effects(study.X, formula)


def test_a_column_s_name_is_never_run(study):
    name = "a`) + I(1 / 0) + C(`b"
    table = study.model.expected_shares(
        study.X, name, study.X.metadata.rename(columns={"arm": name})
    )
    assert list(table[name][:2]) == [0, 1]


@pytest.mark.filterwarnings("ignore:Topics .* are nearly mixtures")
def test_a_released_model_has_effects():
    model = dpfm.load(Path(__file__).parent / "files" / "v2" / "model.dpfm")
    pair, rng = np.argsort(-model.layers_[0].prevalence)[:2], np.random.default_rng(0)
    arm = np.arange(400) % 2
    X = rng.multinomial(10, model.components_[pair[arm]])
    table = model.effects(X, "arm", pd.DataFrame({"arm": arm})).set_index("factor").loc[pair]
    assert (abs(table.estimate - [-1, 1]) < 4 * table.std_error).all()


def test_the_commands(study, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    study.model.save("model.dpfm")
    dpfm.convert(study.X, "shards", shard_size=4000)
    given = study.X.metadata.assign(side=study.X.metadata.side.replace("left", "=left"))
    given[::-1].to_csv("given.csv")
    start = ["effects", "model.dpfm", "shards", "--covariates", "given.csv", "-o", "out.csv"]
    assert main([*start, "--formula", "arm", "--cluster", "author"]) == 0
    expected = study.model.effects(study.X, "arm", cluster="author")
    assert_frame_equal(
        pd.read_csv("out.csv", dtype={"stable": "boolean"}).drop(columns="features"), expected
    )
    assert main([*start, "--by", "side", "date"]) == 0
    assert pd.read_csv("out.csv").loc[0, ["side", "date"]].tolist() == ["'=left", "2020-01-01"]
    given[1:].to_csv("given.csv")
    assert main([*start, "--formula", "arm"]) == 2
    assert "no line for 1 row" in capsys.readouterr().err
    assert main(["transform", *start[1:3], *start[-2:], "--metadata-columns", "side"]) == 0
    assert pd.read_csv("out.csv").side.equals(study.frame.side)


def test_transform_writes_a_table_s_metadata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = {"body": ["cats chase dogs", "bonds beat funds"] * 5, "topic0": ["007", "=1"] * 5}
    pd.DataFrame(cells | {"private": "x"}).to_csv("in.csv", index=False)
    dpfm.DPFM(2, max_iter=10).fit(dpfm.read("in.csv", text_column="body")).save("model.dpfm")
    start = ["transform", "model.dpfm", "in.csv", "-o", "out.csv"]
    assert main([*start, "--metadata-columns", "topic0"]) == 0
    written = pd.read_csv("out.csv", dtype=str)
    assert list(written) == ["row", "topic0_", "topic0", "topic1"]
    assert list(written.topic0_[:2]) == ["007", "'=1"]
    assert main(start) == 0
    assert list(pd.read_csv("out.csv")) == ["row", "topic0", "topic1"]


@pytest.mark.slow
def test_the_figures_show_the_tables(study):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    left, middle, right = figure.subplots(1, 3)
    name = "$\\frac{$"
    given = study.X.metadata.rename(columns={"side": name})
    table = study.model.effects(study.X, "day + arm")
    dpfm.plot.effects(study.model, table, "arm", ax=left)
    assert left.get_yticklabels()[0].get_text().startswith(f"{study.order[0]} ")
    drawn = left.collections[1].get_offsets()[:, 0]
    assert_allclose(drawn, sorted(table.estimate[table.term == "arm"], reverse=True))
    curves = study.model.expected_shares(study.X, [name, "date"], given)
    dpfm.plot.expected_shares(study.model, curves, 2, ax=middle)
    assert_allclose(
        middle.lines[1].get_ydata(), curves.estimate[curves.factor == 2][curves[name] == "right"]
    )
    own = curves[(curves.factor == 2) & (curves[name] == "right")].drop_duplicates("period_start")
    assert_allclose(middle.collections[-1].get_offsets()[:, 1], own.period_mean)
    legend = middle.get_legend()
    assert (legend.get_title().get_text(), legend.get_texts()[1].get_text()) == (name, "right")
    groups = study.model.expected_shares(study.X, name, given, layer=1)
    dpfm.plot.expected_shares(study.model, groups, 1, ax=right)
    assert right.get_title("left").startswith("Meta-topic 1")
    figure.draw_without_rendering()
    with pytest.raises(ValueError, match="no term 'age'"):
        dpfm.plot.effects(study.model, table, "age")


@pytest.mark.slow
def test_the_walk_through(data_folder, tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    for name in ("gadarian", "poliblog"):
        (tmp_path / name).symlink_to(data_folder.resolve() / name)
    monkeypatch.chdir(tmp_path)
    follow("walkthrough-comparing.md")
    pyplot.close("all")
    best = pd.read_csv("effects.csv").query("term == 'treatment'").nlargest(1, "estimate").iloc[0]
    assert abs(best.estimate - 0.272) < 2.5 * best.std_error  # stm's published fit
    model, days = dpfm.load("blogs.dpfm"), pd.read_csv("days.csv").set_index("day")
    for word in ("palin", "bailout"):
        topic = model.components_[:, list(model.feature_names_in_).index(word)].argmax()
        assert days.estimate[days.factor == topic].idxmax() > 240
