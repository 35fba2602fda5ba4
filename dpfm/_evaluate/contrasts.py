"""Log fold changes: how much more of a column a topic's own rows have than other topics' rows.

They are measured on rows, and not read off Psi. The counts say little of how far beyond its purest
rows a topic lies, and a ratio of weights depends on that far more than the draws show. Rows with
batches are first divided by their multipliers.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from dpfm._evaluate.editing import active_number
from dpfm._evaluate.factors import column_positions, top
from dpfm._evaluate.new_rows import rows_with_tokens
from dpfm._evaluate.prediction import Predictor
from dpfm._model.posterior import Posterior
from dpfm._rows.counts import Counts, split_tokens
from dpfm._rows.inputs import all_rows
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array
from dpfm._support.checks import one_of, real_number, whole_number
from dpfm._support.column_totals import ColumnTotals

_PUREST_PART = 0.5  # of the rows that a topic's shares add up to
_FEWEST_ROWS = 5
_HALF_COUNT = 0.5  # added to each count, so that none gives an infinite ratio


class _Tally(NamedTuple):
    """The sums of topics' own rows, each as topics by columns."""

    counts: Array
    variances: Array  # of the counts, given the lengths
    lengths: Array  # the tokens of the column's kind
    # Each variance's square over its degrees of freedom. These add up, as Satterthwaite has it.
    unevenness: Array

    def log_frequencies(self) -> tuple[Array, Array, Array]:
        """The logarithms of the frequencies, and their variances and unevenness to first order."""
        counts = self.counts + _HALF_COUNT
        variances = (self.variances + _HALF_COUNT) / counts**2
        return np.log(counts / (self.lengths + 1)), variances, self.unevenness / counts**4


def fold_changes(
    predictor: Predictor, X: Any, topic: Any, n: int, against: Any, level: float, columns: Any
) -> pd.DataFrame:
    """The table that `BaseDPFM.fold_changes` describes."""
    posterior = predictor.posterior
    n = whole_number("n", n, 1)
    miss_rate = 1 - real_number("level", level, 0, 1 - 1e-12)
    if columns is None:
        # The leaders are partly the luckiest, so all of the misses may fall on them.
        miss_rate *= min(1, n / posterior.columns.size)
    active = np.flatnonzero(posterior.layers[0].active)
    places, against = _compared(posterior, topic, against)
    wanted = None if columns is None else column_positions(posterior, columns)
    tally = _tally(predictor, all_rows(posterior.columns, X), active)
    logs, own_variances, own_unevenness = tally.log_frequencies()
    other_logs, other_variances, other_unevenness = _others(tally, against).log_frequencies()
    changes, variances = logs - other_logs, own_variances + other_variances
    freedom = variances**2 / (own_unevenness + other_unevenness).clip(1e-300)
    margins = _student_quantiles(freedom, miss_rate) * np.sqrt(variances)
    estimates, lower, upper = np.array([changes, changes - margins, changes + margins]) / np.log(2)
    column_names, topic_names = posterior.column_names(), posterior.factor_names(0)
    parts = []
    for place in places:
        chosen = top(lower[place], n) if wanted is None else wanted
        part = {
            "topic": active[place],
            "name": topic_names[active[place]],
            "feature": column_names[chosen],
            "frequency": tally.counts[place, chosen] / tally.lengths[place, chosen].clip(1),
            "log2_fold_change": estimates[place, chosen],
            "lower": lower[place, chosen],
            "upper": upper[place, chosen],
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _student_quantiles(freedom: Array, miss_rate: float) -> Array:
    """The half-widths of intervals, in standard errors. Each exact one would take microseconds."""
    known = np.geomspace(1, 1e4, 200)
    return np.interp(freedom, known, -stdtrit(known, miss_rate / 2))


def _compared(posterior: Posterior, topic: Any, against: Any) -> tuple[list[int], int | str]:
    """The topics to report and what they are compared with, by their places among the active."""
    active = np.flatnonzero(posterior.layers[0].active).tolist()
    if len(active) < 2:
        raise ValueError("The model has one active topic, so there is none to compare it with.")
    places = list(range(len(active)))
    if topic is not None:
        places = [active.index(active_number(posterior, topic))]
    if isinstance(against, str) and against not in posterior.factor_names(0):
        return places, one_of("against, if not a topic,", against, "rest", "highest")
    rival = active.index(active_number(posterior, against))
    if places == [rival]:
        raise ValueError(f"Topic {topic} cannot be compared with itself.")
    return [place for place in places if place != rival], rival


def _purest_rows(predictor: Predictor, rows: Rows, topics: Array) -> Array:
    """Topics by rows: whether the row is among those with the largest shares of the topic."""
    filled = np.flatnonzero(np.diff(rows.matrix.indptr))
    if len(filled) < 2 * _FEWEST_ROWS:
        raise ValueError(f"X has too few rows with counts; {2 * _FEWEST_ROWS} is the very least.")
    is_chosen = np.zeros((len(topics), rows.size), bool)
    for place, shares in enumerate(predictor.describe(rows[filled], 0).T[topics]):
        n_rows = max(_FEWEST_ROWS, round(_PUREST_PART * shares.sum()))
        is_chosen[place, filled[top(shares, n_rows)]] = True
    return is_chosen


def _tally(predictor: Predictor, given: Counts, topics: Array) -> _Tally:
    """Sum each topic's rows. Each half of the tokens chooses the rows in which the other counts.

    Tokens that had chosen their own rows would confirm the choice. The variance is the one that is
    seen among the rows, or the Poisson one if that is larger.
    """
    posterior = predictor.posterior
    whole = rows_with_tokens(posterior, given, given.matrix, predictor.threads)
    halves = [whole.with_matrix(half) for half in split_tokens(given.matrix, 0.5, 0)]
    by_first, by_second = (_purest_rows(predictor, half, topics) for half in halves)
    first, second = (half.levelled() for half in halves)
    tally = _Tally(*np.zeros((4, len(topics), posterior.columns.size)))
    for place in range(len(topics)):
        rows = np.flatnonzero(by_first[place] | by_second[place])
        counted = first[rows] * by_second[place, rows, None]
        counted = csr_array(counted + second[rows] * by_first[place, rows, None], dtype=float)
        for columns in posterior.kind_columns().values():
            totals = ColumnTotals.of(counted[:, columns])
            variances = np.maximum(totals.variances, totals.counts)
            tally.counts[place, columns] = totals.counts
            tally.lengths[place, columns] = totals.length
            tally.variances[place, columns] = variances
            tally.unevenness[place, columns] = variances**2 / max(1, totals.n_units - 1)
    return tally


def _others(tally: _Tally, against: int | str) -> _Tally:
    """The tally that each topic is compared with."""
    if against == "rest":
        return _Tally(*(table.sum(axis=0) - table for table in tally))
    if against != "highest":
        return _Tally(*(table[[int(against)]] for table in tally))
    frequencies = tally.counts / tally.lengths.clip(1)
    second, first = np.argsort(frequencies, axis=0, kind="stable")[-2:]
    rivals = np.where(first == np.arange(len(frequencies))[:, None], second, first)
    return _Tally(*(np.take_along_axis(table, rivals, 0) for table in tally))
