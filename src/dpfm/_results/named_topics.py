"""Whether the data bear out the topics that the user named by keywords."""

import numpy as np

from dpfm._model import Structure
from dpfm._posterior import Posterior
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note

_LEADING = 50  # a topic's most distinctive columns, among which there has to be a keyword


def _has_company(structure: Structure) -> Array:
    """Whether other columns go with each topic's keywords; the topic then starts from those."""
    return np.isin(np.arange(len(structure.named)), structure.start().topics)


def _report_small(names: Array, data: str, cure: str) -> None:
    if len(names):
        topics = f"{counted(len(names), 'keyword topic')}, left small: {listed(names, 30)}"
        note(f"{data} do not support {topics}. {cure}")


def report_without_company(structure: Structure) -> None:
    """All that can be told at the start of `partial_fit`."""
    if structure.n_fixed:
        return
    names = np.array(structure.named, object)[~_has_company(structure)]
    _report_small(names, "The first rows", "Start with more rows, or try other keywords.")


def report_unsupported(posterior: Posterior) -> None:
    if posterior.structure.n_fixed or not len(names := np.array(posterior.structure.named, object)):
        return
    is_small = ~(_has_company(posterior.structure) & posterior.layers[0].active[: len(names)])
    _report_small(names[is_small], "The data", "Try commoner or more telling keywords.")
    if (has_strayed := ~is_small & ~_keywords_lead(posterior)).any():
        note(
            f"The keywords of {listed(names[has_strayed], 30)} are not among the leading columns "
            "that the data gave to that topic, so the name may not fit. Raise keyword_weight=, or "
            "allow more topics with layers=."
        )


def _keywords_lead(posterior: Posterior) -> Array:
    """By the last draw's counts, without the prior's."""
    inputs, topics, pulled = posterior.structure.pulls(posterior.n_rows)
    stored = posterior.chains[0][-1].loadings[0].counts()
    own = stored[:, : len(posterior.structure.named)].toarray().astype(float)
    own[inputs, topics] = (own[inputs, topics] - pulled).clip(0)
    totals = (stored.sum(axis=1) - np.bincount(inputs, pulled, len(own))).clip(1)
    expected = np.outer(totals / totals.sum(), own.sum(axis=0))
    scores = own * np.log((own + 1e-9) / (expected + 1e-9))
    limits = np.sort(scores, axis=0)[-min(_LEADING, len(own))].clip(1e-9)
    return np.bincount(topics, scores[inputs, topics] >= limits[topics], own.shape[1]) > 0
