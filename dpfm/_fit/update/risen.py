"""The inputs that are commoner in new rows than any use of the old topics would make them.

More rows of the old kind have none, however few topics the model has.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import kl_div

from dpfm._fit.update.window import Window
from dpfm._model.native import CoreRows, RowStart, Statistics, Sweep, padded_table
from dpfm._model.state import State
from dpfm._model.structure import as_shares, scale_within
from dpfm._rows.suppliers import supplier_numbers, supplier_sums
from dpfm._support.arrays import Array
from dpfm._support.column_totals import ColumnTotals

_FALSE_DISCOVERIES = 0.15  # a lenient rate, since a topic has to pass held-out rows as well
_LEAST_EVIDENCE = 0.5  # that a topic needs, of what one input needs to have risen
_SMOOTHING = 0.2  # tokens that each input gains, over all topics
_MARGIN = 1.5  # times as many rows are taken as would hold the surplus if they shared it evenly


class Risen(NamedTuple):
    """The inputs of a window that have risen."""

    inputs: Array
    evidence: Array  # each one's, as a multiple of the least that any has
    surplus_parts: Array  # of each one's tokens, that the old topics do not explain

    def densest_rows(self, matrix: csr_array) -> Array:
        """The rows that have most of the surplus, for their lengths."""
        risen, lengths = matrix[:, self.inputs], matrix.sum(axis=1)
        usual_density = risen.sum(axis=0) @ (1 - self.surplus_parts) / lengths.sum()
        densities = (risen.sum(axis=1) / lengths.clip(1) - usual_density).clip(0)
        n_rows = round(_MARGIN * densities.sum() ** 2 / max((densities**2).sum(), 1e-300))
        n_rows = min(n_rows, np.count_nonzero(densities))
        return np.sort(np.argsort(-densities, kind="stable")[:n_rows])

    def is_in(self, counts: Array) -> Array:
        """Whether each topic in a table of inputs by topics has enough of the risen inputs."""
        evidence = np.einsum("m,mk->k", self.evidence, as_shares(counts[self.inputs]))
        return evidence >= _LEAST_EVIDENCE


def explained_counts(window: Window, old: State, threads: int) -> Array:
    """The new rows' counts by input and topic, under the old topics."""
    structure = window.structure
    means = [counts + eta for counts, eta in zip(old.counts, old.eta, strict=True)]
    scale_within(means[0], [block.inputs for block in structure.blocks])
    for upper in means[1:]:
        scale_within(upper, [])
    loadings = [padded_table(table) for table in means]
    sweep = Sweep(old.parameters, loadings, key=0, ungated=2, exact=3, start=RowStart.LIKELIEST)
    statistics = Statistics(structure)
    CoreRows(structure, window.rows.matrix).collect(sweep, statistics, threads)
    return statistics.counts[0]


def _independent_counts(rows: csr_array) -> Array:
    """Each column's count, divided by how much more it varies among the rows than a Poisson."""
    totals = ColumnTotals.of(rows)
    return totals.counts / (totals.variances / totals.counts.clip(1)).clip(1)


def _expected_counts(old_counts: Array, new_counts: Array, eta: float) -> tuple[Array, Array]:
    """Each input's count in the new rows if it has not risen, and the variance of that estimate.

    The tables are inputs by topics. The old topics are mixed as the new rows use them, or as the
    old rows did, whichever gives the input more: a small topic suits its own rows better than any
    others, so that the new rows' use of it understates its words.
    """
    sizes = old_counts.sum(axis=0) + 1
    # What only a topic's prior explains is no sign of that topic, and is spread over all.
    known = (new_counts * (old_counts / (old_counts + eta))).sum(axis=0)
    as_used = known / sizes + (new_counts.sum() - known.sum()) / sizes.sum()
    as_before = np.full(len(sizes), new_counts.sum() / sizes.sum())
    weights = np.array([as_used, as_before])
    # The prior's own counts are so many that all common inputs would seem to rise.
    smoothed = old_counts + _SMOOTHING / len(sizes)
    expected = np.einsum("mk,jk->jm", smoothed, weights)
    variances = np.einsum("mk,jk->jm", smoothed, weights**2)
    return expected.max(axis=0), np.choose(expected.argmax(axis=0), variances)


def find_risen(window: Window, old: State, most_unseen: Array, threads: int) -> Risen:
    """Test each input of the whole model, which may have had ``most_unseen`` uncounted tokens.

    The ``old`` state's counts include any prior counts. Each input has a likelihood-ratio test of
    two counts, in which the repeats within a row or a text count as little as they tell.
    """
    structure, is_alive = window.structure, old.alive[0]
    n_inputs = structure.n_content_inputs
    matrix = supplier_sums(window.rows.matrix, supplier_numbers(window.rows, by_text=True))
    explained = explained_counts(window, old, threads)
    pooled_priors = window.pooled_priors(old.eta)
    found, expected, variances, independent = np.zeros((4, n_inputs))
    for inputs in (block.inputs for block in structure.blocks if block.is_content):
        old_counts = old.counts[0][inputs][:, is_alive] - pooled_priors[inputs, None]
        new_counts = explained[inputs][:, is_alive]
        found[inputs] = new_counts.sum(axis=1)
        expected[inputs], variances[inputs] = _expected_counts(old_counts, new_counts, old.eta[0])
        independent[inputs] = _independent_counts(matrix[:, inputs])
    ratios = (expected + 1e-30) / (variances + 1e-30)  # old tokens for each new one
    before = expected * ratios * independent / found.clip(1)
    before += most_unseen[window.inputs[:n_inputs]]
    if_unchanged = (independent + before) / (1 + ratios)
    deviances = 2 * (kl_div(independent, if_unchanged) + kl_div(before, if_unchanged * ratios))
    degrees_of_freedom = max(1, np.count_nonzero(np.diff(matrix.indptr)) - 1)
    chances = stats.f.sf(deviances, 1, degrees_of_freedom) / 2
    chances[independent <= if_unchanged] = 1
    risen = np.flatnonzero(stats.false_discovery_control(chances) < _FALSE_DISCOVERIES)
    evidence = deviances[risen] / deviances[risen].min(initial=np.inf)
    return Risen(risen, evidence, (1 - expected[risen] / found[risen].clip(1)).clip(0))
