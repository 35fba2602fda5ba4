"""Log fold changes: how much more of a column a topic's own rows have than other topics' rows.

They are measured on rows, and not read off Psi. The counts say little of how far beyond its purest
rows a topic lies, and a ratio of weights depends on that far more than the draws show.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri

from dpfm._counts import Counts, split_tokens
from dpfm._data.batches import marked
from dpfm._data.inputs import all_rows
from dpfm._results.factors import column_positions, top
from dpfm._results.prediction import Predictor
from dpfm._utils.checks import one_of, real_number, whole_number
from dpfm._utils.native import Array

_OWN_PART = 0.5  # of the rows that a topic's shares add up to
_FEWEST_ROWS = 5
_HALF_COUNT = 0.5  # added to each count, so that none gives an infinite ratio


class _Tally(NamedTuple):
    """Of topics' own rows, each as topics by columns."""

    counts: Array
    variances: Array  # of the counts, given the lengths
    lengths: Array  # the tokens of the column's kind

    def log_frequencies(self) -> tuple[Array, Array]:
        """And their variances, to first order."""
        counts = self.counts + _HALF_COUNT
        return np.log(counts / (self.lengths + 1)), (self.variances + _HALF_COUNT) / counts**2


def fold_changes(
    predictor: Predictor, X: Any, topic: Any, n: int, against: Any, level: float, columns: Any
) -> pd.DataFrame:
    posterior, n = predictor.posterior, whole_number("n", n, 1)
    misses = 1 - real_number("level", level, 0, 1 - 1e-12)
    if (
        columns is None
    ):  # the leaders are partly the luckiest, so all of the misses may fall on them
        misses *= min(1, n / posterior.columns.size)
    reach = -ndtri(misses / 2)
    active = np.flatnonzero(posterior.layers[0].active)
    if len(active) < 2:
        raise ValueError("The model has one active topic, so there is none to compare it with.")
    places = range(len(active)) if topic is None else [_place("topic", topic, active)]
    if isinstance(against, str):
        one_of("against, if not a topic's number,", against, "rest", "highest")
    else:
        against = _place("against", against, active)
        if not (places := [at for at in places if at != against]):
            raise ValueError(f"Topic {topic} cannot be compared with itself.")
    wanted = None if columns is None else column_positions(posterior, columns)
    tally = _tally(predictor, all_rows(posterior.columns, X), active)
    logs, variances = tally.log_frequencies()
    other_logs, other_variances = _others(tally, against).log_frequencies()
    changes, reaches = logs - other_logs, reach * np.sqrt(variances + other_variances)
    bits = np.array([changes, changes - reaches, changes + reaches]) / np.log(2)
    features, names, parts = posterior.column_names(), posterior.factor_names(0), []
    for at in places:
        chosen = top(bits[1, at], n) if wanted is None else wanted
        part = {"topic": active[at], "name": names[active[at]], "feature": features[chosen]}
        part["frequency"] = tally.counts[at, chosen] / tally.lengths[at, chosen].clip(1)
        part["log2_fold_change"], part["lower"], part["upper"] = bits[:, at, chosen]
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _place(name: str, number: Any, active: Array) -> int:
    if whole_number(name, number, 0) not in active:
        raise ValueError(f"There is no active topic {number}; there are {active.tolist()}.")
    return int(np.searchsorted(active, number))


def _own_rows(predictor: Predictor, matrix: csr_array, topics: Array) -> Array:
    """Topics by rows: whether the row is among those with the largest shares of the topic."""
    filled = np.flatnonzero(np.diff(matrix.indptr))
    if len(filled) < 2 * _FEWEST_ROWS:
        raise ValueError(f"X has too few rows with counts; {2 * _FEWEST_ROWS} is the very least.")
    chosen = np.zeros((len(topics), matrix.shape[0]), bool)
    for own, shares in zip(chosen, predictor.describe(matrix[filled], 0).T[topics], strict=True):
        own[filled[top(shares, max(_FEWEST_ROWS, round(_OWN_PART * shares.sum())))]] = True
    return chosen


def _tally(predictor: Predictor, given: Counts, topics: Array) -> _Tally:
    """Each half of the tokens chooses the rows in which the other half is counted.

    Tokens that had chosen their own rows would confirm the choice. The variance is the one that is
    seen among the rows, or the Poisson one if that is larger.
    """
    matrix, columns = given.matrix, predictor.posterior.columns
    halves = split_tokens(matrix, 0.5, 0)
    first, second = (_own_rows(predictor, marked(half, columns, given), topics) for half in halves)
    tally = _Tally(*np.zeros((3, len(topics), matrix.shape[1])))
    for at, rows in enumerate(map(np.flatnonzero, first | second)):
        counted = halves[0][rows] * second[at, rows, None] + halves[1][rows] * first[at, rows, None]
        for kind in predictor.posterior.kind_columns().values():
            own = csr_array(counted, dtype=float)[:, kind]
            counts, lengths = own.sum(axis=0), own.sum(axis=1)
            means = counts / max(lengths.sum(), 1)
            squares = own.power(2).sum(axis=0) - 2 * means * (own.T @ lengths)
            squares += means**2 * np.square(lengths).sum()
            tally.counts[at, kind], tally.lengths[at, kind] = counts, lengths.sum()
            tally.variances[at, kind] = np.maximum(squares * len(rows) / (len(rows) - 1), counts)
    return tally


def _others(tally: _Tally, against: int | str) -> _Tally:
    """What each topic is compared with."""
    if against == "rest":
        return _Tally(*(own.sum(axis=0) - own for own in tally))
    if against != "highest":
        return _Tally(*(own[[int(against)]] for own in tally))
    frequencies = tally.counts / tally.lengths.clip(1)
    second, first = np.argsort(frequencies, axis=0, kind="stable")[-2:]
    rivals = np.where(first == np.arange(len(frequencies))[:, None], second, first)
    return _Tally(*(np.take_along_axis(own, rivals, 0) for own in tally))
