"""The quality gate: short fits of real corpora, which DPFM_DATA names."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

from dpfm import DPFM, read
from tests.corpora import SHORT_FITS, shuffled

pytestmark = pytest.mark.slow


def test_newsgroups_are_predicted_and_grouped(data_folder):
    folder = data_folder / "20news"
    train, observed, scored = (
        sparse.load_npz(folder / f"{name}.npz")
        for name in ("train", "test_observed80", "test_scored20")
    )
    model = DPFM(max_iter=200, burn_in=120, n_draws=10).fit(train)
    assert model.likelihood_ == "negative_binomial"
    assert (
        model.perplexity(observed, scored) < 765 - 5 * 5
    )  # tomotopy's, less five times the spread of seeds
    largest = model.shares(observed + scored, layer=1).to_numpy().argmax(axis=1)
    assert (
        normalized_mutual_info_score(np.loadtxt(folder / "test_labels.txt"), largest) > 0.38
    )  # as flat LDA with 20 topics has


@SHORT_FITS
@pytest.mark.filterwarnings("ignore:The limits")
def test_short_answers_have_a_few_topics_and_their_shuffle_none(data_folder):
    answers = read(data_folder / "gadarian" / "responses.csv", text_column="response").matrix
    real, noise = (DPFM(max_iter=200).fit(own).layers_[0] for own in (answers, shuffled(answers)))
    assert noise.active.sum() == 1
    assert 3 <= real.active.sum() <= 10


def test_three_cell_lines_get_a_topic_each_under_two_protocols(data_folder):
    rows = pd.read_csv(data_folder / "mixology" / "rows.csv")
    cells = read(sparse.load_npz(data_folder / "mixology" / "counts.npz"), batches=[*rows.batch])
    largest = DPFM(3).fit(cells).transform(cells).argmax(axis=1)
    assert normalized_mutual_info_score(rows.cell_type, largest) > 0.9
