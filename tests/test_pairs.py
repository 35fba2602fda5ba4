"""Every pair of features works together, and finds what was planted.

Five themes are planted, and each row is mostly of one. A feature adds to the rows, the settings or
the steps of a fit, and has its own check, which has to hold beside any other feature's.
"""

import warnings
from contextlib import nullcontext
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from dpfm import DPFM, Counts, DPFMClassifier, read
from tests.corpora import SHORT_FITS
from tests.processes import LOCAL_CLUSTER

pytestmark = [pytest.mark.slow, SHORT_FITS, pytest.mark.filterwarnings("ignore::ResourceWarning")]

N_THEMES, N_COLUMNS, LENGTH, N_ROWS = 5, 120, 120, 400
KNOWN, KEYED, EDITED, LATE = 0, 1, 2, 4  # the themes that some features speak of
NAMES = np.array([f"w{column}" for column in range(N_COLUMNS)], object)
KINDS = np.repeat(["word", "code"], [80, 40])
PLANTED = np.random.default_rng(0)
TOPICS = PLANTED.dirichlet(np.full(N_COLUMNS, 0.15), N_THEMES)
BIASES = PLANTED.lognormal(0, 0.6, (3, N_COLUMNS))
DIRECTIONS = PLANTED.normal(size=(N_THEMES, 16))
LIFTS = TOPICS - (TOPICS.sum(axis=0) - TOPICS) / (N_THEMES - 1)


class Trial:
    """A model that has been made with some features, and rows that it has not seen."""

    def __init__(self, features, client, folder):
        self.features, self.client, self.checkpoint = features, client, folder / "run.ckpt"
        self.rng = np.random.default_rng(1)
        self.rows, self.themes = self.draw_rows(N_THEMES)
        self.model = self.fitted()
        if "edits" in features:
            rows, themes = self.draw_rows(N_THEMES - 1)
            self.model.name_factors({self.topic_of(EDITED, rows, themes): "edited"})
        if "partial_fit" in features:
            self.feed(self.model)
        if "update" in features:
            self.model.update(self.draw_rows(N_THEMES)[0])

    def draw_rows(self, n_themes):
        """Rows of the first so many themes, and each one's theme."""
        rng, features = self.rng, self.features
        themes = rng.integers(n_themes, size=N_ROWS // 2).repeat(2)
        sites = np.arange(N_ROWS) % len(BIASES)
        rates = (0.9 * np.eye(n_themes)[themes] + 0.1 / n_themes) @ TOPICS[:n_themes]
        if "batches" in features:
            rates *= BIASES[sites]
        metadata = pd.DataFrame({"is_keyed": themes == KEYED, "sham": rng.random(N_ROWS)})
        if "passages" in features:
            metadata["passage_of"] = np.arange(N_ROWS) // 2
        vectors = DIRECTIONS[themes] + 0.5 * rng.normal(size=(N_ROWS, 16))
        rows = Counts(
            rng.multinomial(LENGTH, rates / rates.sum(axis=1, keepdims=True)),
            NAMES,
            row_names=np.arange(N_ROWS) // 2 if "passages" in features else None,
            labels=themes % 2 if "classifier" in features else None,
            metadata=metadata,
            feature_groups=KINDS if "kinds" in features else None,
            embeddings=vectors if "embeddings" in features else None,
        )
        if "batches" in features:
            rows = read(rows, batches=[f"site{site}" for site in sites])
        return rows, themes

    def first_rows(self):
        """Rows for the fit. They lack a theme if an update is to bring it."""
        return self.draw_rows(N_THEMES - 1 if "update" in self.features else N_THEMES)[0]

    def new_model(self):
        features = self.features
        n_topics = N_THEMES - 1 if "update" in features else N_THEMES
        settings = {"layers": (n_topics, 2), "n_jobs": 1, "verbose": False}
        if "svi" in features:
            settings |= {"inference": "svi", "max_iter": 60}
        if "eta" in features:
            settings["eta"] = "learn"
        if "known" in features:
            settings["fixed_topics"] = pd.DataFrame(TOPICS[[KNOWN]], ["known"], NAMES)
        if "keywords" in features:
            settings["keywords"] = {"keyed": NAMES[np.argsort(-LIFTS[KEYED])[:3]].tolist()}
        return (DPFMClassifier if "classifier" in features else DPFM)(**settings)

    def fitted(self):
        features, model, rows = self.features, self.new_model(), self.first_rows()
        if "partial_fit" in features and not features & {"svi", "start", "resume", "cluster"}:
            return self.feed(model)
        options = {"client": self.client} if "cluster" in features else {}
        if "start" in features:
            options["start"] = self.new_model().fit(self.first_rows())
        if "resume" in features:
            options["checkpoint"] = self.checkpoint
            self.new_model().fit(rows, **options, callback=lambda _, line: line["iteration"] == 4)
            options["resume"] = True
        return model.fit(rows, **options)

    def feed(self, model):
        classes = {"classes": [0, 1]} if "classifier" in self.features else {}
        for _ in range(3):
            model.partial_fit(self.first_rows(), **classes)
        return model

    def topic_of(self, theme, rows=None, themes=None):
        """The topic with the largest share of a theme's rows."""
        if rows is None:
            rows, themes = self.rows, self.themes
        return int(self.model.transform(rows[themes == theme]).mean(axis=0).argmax())

    def name_of(self, theme):
        return self.model.get_feature_names_out()[self.topic_of(theme)]

    def purity(self):
        """The part of the rows whose theme is the commonest one of their largest topic."""
        table = pd.crosstab(self.model.transform(self.rows).argmax(axis=1), self.themes)
        return table.max(axis=1).sum() / N_ROWS


def check_batches(trial):
    changes = trial.model.batch_features(N_COLUMNS).query("batch == 'site0'")
    logs = pd.Series(np.log2(BIASES[0]) - np.log2(BIASES[1:]).mean(axis=0), NAMES)
    common = NAMES[TOPICS[:LATE].mean(axis=0) > 1 / N_COLUMNS]
    assert changes.set_index("feature").log2_fold_change[common].corr(logs) > 0.9


def check_kinds(trial):
    """A row's words predict its codes better than any other theme's codes."""
    chances = trial.model.predictive_distribution(trial.rows, "code")
    codes = TOPICS[:, KINDS == "code"]
    likenesses = np.sqrt(chances) @ np.sqrt(codes / codes.sum(axis=1, keepdims=True)).T
    assert (likenesses.argmax(axis=1) == trial.themes).mean() > 0.95


def check_embeddings(trial):
    """Rows without any counts are placed by their vectors, if the fit has seen their theme."""
    rows = trial.rows[trial.themes != LATE]
    rows.matrix = 0 * rows.matrix
    topics = np.array([trial.topic_of(theme) for theme in range(N_THEMES)])
    largest = trial.model.transform(rows).argmax(axis=1)
    assert (largest == topics[trial.themes[trial.themes != LATE]]).mean() > 0.9


def check_passages(trial):
    by_text = trial.model.shares(trial.rows, by_text=True).idxmax(axis=1)
    assert (by_text[trial.themes[::2] == KEYED] == trial.name_of(KEYED)).mean() > 0.95


def check_known(trial):
    assert trial.name_of(KNOWN) == "known"
    is_word = KINDS == "word"
    found, given = trial.model.components_[0, is_word], TOPICS[KNOWN, is_word]
    np.testing.assert_allclose(found / found.sum(), given / given.sum(), atol=1e-6)


def check_keywords(trial):
    assert trial.name_of(KEYED) == "keyed"


def check_classifier(trial):
    assert trial.model.score(trial.rows) > 0.97


def check_edits(trial):
    assert trial.name_of(EDITED) == "edited"


def check_update(trial):
    """The new theme's rows go to new topics, and no others do."""
    largest = trial.model.transform(trial.rows).argmax(axis=1)
    is_in_new_topic = np.isin(largest, trial.model.added_["topics"])
    assert (is_in_new_topic == (trial.themes == LATE)).mean() > 0.97


def check_effects(trial):
    """The planted effect is 0.9; or 1, if topics are taken to be their purest rows."""
    table = trial.model.effects(trial.rows, "is_keyed + sham")
    table = table[table.factor == trial.topic_of(KEYED)]
    (_, real), (_, sham) = table.iterrows()
    assert 0.9 - 4 * real.std_error < real.estimate < 1 + 4 * real.std_error
    assert abs(sham.estimate) < 4 * sham.std_error
    with warnings.catch_warnings(action="ignore"):  # of a group that has few of the topic's rows
        words = trial.model.wording(trial.rows, trial.topic_of(KEYED), "sham")
    assert len(words) > 10 and not (words.q_value < 0.001).any()


def check_fold_changes(trial):
    changes = trial.model.fold_changes(trial.rows, trial.topic_of(KEYED), n=3)
    assert (pd.Series(LIFTS[KEYED], NAMES)[changes.feature] > 0.005).all()


def check_eta(trial):
    """Gibbs sampling moves it from 0.05 to about the planted 0.15, and SVI leaves it."""
    if not trial.features & {"svi", "partial_fit"}:
        assert trial.model.layers_[0].eta > 0.1


CHECKS = {
    "batches": check_batches,
    "kinds": check_kinds,
    "embeddings": check_embeddings,
    "passages": check_passages,
    "known": check_known,
    "keywords": check_keywords,
    "classifier": check_classifier,
    "edits": check_edits,
    "update": check_update,
    "effects": check_effects,
    "fold_changes": check_fold_changes,
    "eta": check_eta,
}
# These change only how the model is fitted, so the themes themselves are their check.
WAYS = ["svi", "partial_fit", "start", "resume", "cluster"]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, protocol="tcp://", n_workers=2, **LOCAL_CLUSTER
    ) as client:
        yield client


@pytest.mark.parametrize("pair", combinations([*CHECKS, *WAYS], 2), ids="+".join)
def test_a_pair_finds_what_was_planted(pair, request, tmp_path):
    features = set(pair)
    client = request.getfixturevalue("client") if "cluster" in features else None
    expected = nullcontext()
    if "eta" in features and features & {"svi", "partial_fit"}:
        expected = pytest.warns(UserWarning, match="eta has no effect on SVI")
    with expected:
        trial = Trial(features, client, tmp_path)
    assert trial.purity() > 0.97
    for name in pair:
        if name in CHECKS:
            CHECKS[name](trial)
