"""Comparisons of draws with exact laws."""

import numpy as np
import pandas as pd
from scipy import stats

# The chance that one comparison fails a correct sampler, under a new seed or compiler.
FALSE_ALARM = 1e-6
Z_LIMIT = stats.norm.isf(FALSE_ALARM / 2)


def assert_follows(draws, cdf, edges):
    """Pearson's test on the bins that ``edges`` close from above; thin bins are pooled."""
    edges = np.unique(edges)
    expected = len(draws) * cdf(edges)
    kept, last = [], 0
    for index, below in enumerate(expected):
        if below - last >= 50 and len(draws) - below >= 50:
            kept.append(index)
            last = below
    if not kept:  # nearly all mass is on one value, so count the exceptions
        inside = int(np.argmax(expected >= len(draws) / 2))
        exceptions = int((draws > edges[inside]).sum())
        chance = max(0.0, 1 - expected[inside] / len(draws))
        assert stats.binom.sf(exceptions - 1, len(draws), chance) > FALSE_ALARM
        assert np.median(draws) == edges[inside]
        return
    observed = np.bincount(np.searchsorted(edges[kept], draws), minlength=len(kept) + 1)
    bins = np.diff(expected[kept], prepend=0, append=len(draws))
    assert stats.chisquare(observed, bins).pvalue > FALSE_ALARM


QUANTILES = np.concatenate([[3e-4, 2e-3], np.linspace(0.01, 0.99, 50), [0.998, 0.9997]])


def whole_edges(mean, deviation):
    around = np.floor(mean + deviation * stats.norm.ppf(QUANTILES))
    return np.concatenate([np.arange(12), around[around >= 0]])


def largest_drift(changes):
    """The largest mean change of any summary, in standard errors, and that summary's name."""
    changes = pd.DataFrame(changes)
    changes = changes.loc[:, changes.std() > 0]
    scores = (changes.mean() / changes.sem()).abs()
    return scores.max(), scores.idxmax()
