"""The quality gate: default fits of real corpora, which DPFM_DATA names."""

from scipy import sparse

from dpfm import DPFM


def test_the_papers_perplexity_is_beaten(data_folder):
    train, observed, scored = (
        sparse.load_npz(data_folder / "20news" / f"{name}.npz")
        for name in ("train", "test_observed80", "test_scored20")
    )
    assert DPFM(max_iter=500).fit(train).perplexity(observed, scored) < 780
