"""Whether the data bear out the topics that the user named by keywords."""

import numpy as np

from dpfm._model.posterior import Posterior
from dpfm._model.prior import remove_prior_counts
from dpfm._model.structure import Structure, Sum
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note

_LEADING = 50  # a topic's most distinctive columns, among which there has to be a keyword


def _report_small(names: list[str], data: str, cure: str) -> None:
    if names:
        topics = f"{counted(len(names), 'keyword topic')}, left small: {listed(names, 30)}"
        note(f"{data} do not support {topics}. {cure}")


def report_without_company(structure: Structure) -> None:
    """Warn of the keywords that go with no columns, which is all that the first rows can tell."""
    names = [prior.name for prior in structure.priors if not prior.has_theme]
    _report_small(names, "The first rows", "Start with more rows, or try other keywords.")


def report_unsupported(posterior: Posterior) -> None:
    """Warn of the keyword topics that stayed small, or that have left their keywords."""
    structure = posterior.structure
    if structure.n_frozen == len(structure.priors):
        return
    scores = _distinctiveness(posterior)
    small, strayed = [], []
    for topic, prior in enumerate(structure.priors):
        if prior.is_frozen:
            continue
        least_leading = max(np.sort(scores[:, topic])[-_LEADING:][0], 1e-9)
        if not prior.has_theme or not posterior.fitted_layers[0].active[topic]:
            small.append(prior.name)
        elif not (scores[prior.columns, topic] >= least_leading).any():
            strayed.append(prior.name)
    _report_small(small, "The data", "Try commoner or more telling keywords.")
    if strayed:
        note(
            f"The keywords of {listed(strayed, 30)} are not among the leading columns "
            "that the data gave to that topic, so the name may not fit. Raise keyword_weight=, or "
            "allow more topics with layers=."
        )


def _distinctiveness(posterior: Posterior) -> Array:
    """Columns by the topics that have priors, by the last draw's counts without the prior's."""
    priors, draw = posterior.structure.priors, posterior.chains[0][-1]
    stored = draw.loadings[0].counts()
    counts = stored[:, : len(priors)].toarray().astype(float)
    sizes = draw.row_means[0][Sum.ASSIGNED] * posterior.n_rows
    remove_prior_counts(counts, priors, posterior.n_rows, sizes)
    totals = (counts.sum(axis=1) + stored[:, len(priors) :].sum(axis=1)).clip(1)
    expected = np.outer(totals / totals.sum(), counts.sum(axis=0))
    return counts * np.log((counts + 1e-9) / (expected + 1e-9))
