"""How groups and periods differ in the words that they use for one topic."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from dpfm._evaluate.editing import active_number
from dpfm._evaluate.factors import top
from dpfm._evaluate.prediction import Predictor
from dpfm._rows.suppliers import supplier_sums
from dpfm._support.arrays import Array
from dpfm._support.column_totals import ColumnTotals, UnitSums
from dpfm._support.notes import listed, note
from dpfm._tools.effects import ratios
from dpfm._tools.effects.attribution import Attribution
from dpfm._tools.effects.covariates import as_labels
from dpfm._tools.effects.curves import is_curve
from dpfm._tools.effects.estimates import checked_level
from dpfm._tools.effects.periods import as_periods
from dpfm._tools.effects.study import Study

_FEWEST_TOKENS = 10  # of a column in the topic, for it to be compared
_MOST_GROUPS = 100
_COLUMNS = "group", "feature", "frequency", "texts", "ratio", "lower", "upper", "p_value"


def wording(
    predictor: Predictor, X: Any, topic: Any, by: Any, covariates: Any, cluster: Any, level: Any
) -> pd.DataFrame:
    """The table that `BaseDPFM.wording` describes."""
    posterior = predictor.posterior
    topic = active_number(posterior, topic)
    level = checked_level(level)
    study = Study(posterior, X, covariates, () if by is None else by, None, cluster)
    grouping = Grouping(study, study.frame.loc[study.usable(study.by), study.by])
    n_groups = len(grouping.names)
    if not 2 <= n_groups <= _MOST_GROUPS:
        raise ValueError(
            f"By {listed(study.by)}, the usable rows fall into {n_groups:,} groups. A comparison "
            f"of wording needs from 2 to {_MOST_GROUPS}."
        )
    attribution = Attribution(predictor, study.corpus.parts())
    table = pd.DataFrame(grouping.compare(*attribution.of_topic(topic), level))
    if table.empty:
        raise ValueError(f"Fewer than two groups use topic {topic} enough to compare its words.")
    tested = set(table.dropna().group)
    untested = [name for name in grouping.names if name not in tested]
    if untested:
        note(
            f"There is no interval or test for {listed(untested, 6)}: too few rows or clusters "
            "use the topic, there or in the other groups."
        )
    table.attrs = {"topic": topic, "level": level}
    return table


class Grouping:
    """Each row's group by some covariates, of which numbers and dates are cut into periods."""

    def __init__(self, study: Study, frame: pd.DataFrame) -> None:
        """``frame`` has those of the study's rows that are to be compared."""
        columns = {
            name: as_periods(values) if is_curve(values) else values
            for name, values in frame.items()
        }
        grouped = pd.DataFrame(columns).groupby(list(frame), observed=True)
        keys = grouped.size().index.to_frame()
        labels = zip(*(as_labels(values) for _, values in keys.items()), strict=True)
        self.names = [", ".join(parts) for parts in labels]
        n_rows = len(study.frame)
        places = np.flatnonzero(study.frame.index.isin(frame.index))
        self._kinds = list(study.posterior.kind_columns().values())
        self._features = study.posterior.column_names()
        self._groups = np.full(n_rows, -1)
        self._groups[places] = grouped.ngroup()
        self._texts = np.arange(n_rows) if study.texts is None else study.texts
        self._units = np.arange(n_rows)
        clusters = study.clusters_of(frame)
        if clusters is not None:
            self._units[places] = clusters

    def is_in_large_group(self, rows: Array, fewest_texts: int, most_groups: int) -> Array:
        """Whether each of some rows is in one of the groups that have the most of their texts."""
        groups = self._groups[rows]
        _, firsts = _pairs(self._texts[rows], groups)
        n_texts = np.bincount(groups[firsts] + 1, minlength=2)[1:]  # -1 is no group
        largest = top(n_texts, most_groups)
        return np.isin(groups, largest[n_texts[largest] >= fewest_texts])

    def compare(self, rows: Array, counts: csr_array, level: float) -> dict[str, Array]:
        """The columns of a table with a line for each group and feature; none, if it has no lines.

        ``counts`` are a topic's in the ``rows`` that use it.
        """
        tables = []
        for columns in self._kinds:
            of_kind = counts if len(columns) == counts.shape[1] else counts[:, columns]
            lengths = of_kind @ np.ones(len(columns))
            is_used = (self._groups[rows] >= 0) & (lengths > 0)
            if len(np.unique(self._groups[rows[is_used]])) < 2:
                continue
            if not is_used.all():
                of_kind = of_kind[is_used]
            compared = np.flatnonzero(np.bincount(of_kind.indices, of_kind.data) >= _FEWEST_TOKENS)
            if len(compared):
                table = self._table(rows[is_used], of_kind[:, compared], lengths[is_used], level)
                table["feature"] = self._features[columns[compared]]
                tables.append(dict(zip(table, np.broadcast_arrays(*table.values()), strict=True)))
        if not tables:
            return {}
        lines = {
            name: np.hstack([table[name].ravel() for table in tables])
            for name in (*_COLUMNS, "tokens")
        }
        lines["q_value"] = _q_values(lines["p_value"], lines.pop("tokens"))
        order = np.lexsort([-lines["lower"], lines["group"]])
        lines = {name: values[order] for name, values in lines.items()}
        lines["group"] = np.array(self.names, object)[lines["group"]]
        return lines

    def _table(
        self, rows: Array, counts: csr_array, lengths: Array, level: float
    ) -> dict[str, Array]:
        """What is said of one kind's columns, as the groups that these rows have by those."""
        present, groups = np.unique(self._groups[rows], return_inverse=True)
        own, rest = _sides(counts, lengths, self._units[rows], groups)
        texts, firsts = _pairs(self._texts[rows], groups)
        by_text = supplier_sums(counts, texts)
        cells = np.repeat(groups[firsts], np.diff(by_text.indptr)), by_text.indices
        n_texts = np.zeros(own.counts.shape, int)
        np.add.at(n_texts, cells, by_text.data > 0)
        table = {"group": present[:, None], "frequency": own.counts / own.length, "texts": n_texts}
        return table | {"tokens": own.counts + rest.counts} | ratios.compare(own, rest, level)


def _q_values(p_values: Array, tokens: Array) -> Array:
    """False discovery rates, with weights (Genovese, Roeder and Wasserman 2006).

    Few of a topic's words are common enough for a change to show, so half of the weight follows
    their ``tokens`` in all groups together. The other half is even, which keeps rare words in play.
    """
    q_values = np.full(len(p_values), np.nan)
    is_tested = ~np.isnan(p_values)
    if is_tested.any():
        weights = (1 + tokens[is_tested] / tokens[is_tested].mean()) / 2
        weighted = np.minimum(1, p_values[is_tested] / weights)
        q_values[is_tested] = stats.false_discovery_control(weighted)
    return np.maximum(q_values, p_values)  # so that no finding has an interval that holds 1


def _pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """The number of each pair of two labels from -1 up, and where each such pair first comes."""
    keys = (first.astype(np.int64) + 1) * (second.max(initial=0) + 2) + second + 1
    _, places, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return numbers, places


def _sides(
    counts: csr_array, lengths: Array, units: Array, groups: Array
) -> tuple[ColumnTotals, ColumnTotals]:
    """The totals of each group's rows, and those of all other rows, with ``units`` as the units."""
    n_groups = groups.max() + 1
    pieces, firsts = _pairs(units, groups)  # a piece is what a unit has in one group
    by_piece, piece_lengths = supplier_sums(counts, pieces), np.bincount(pieces, lengths)
    own = UnitSums.of(by_piece, piece_lengths, groups[firsts], n_groups)
    owners = np.unique(units[firsts], return_inverse=True)[1]
    if owners.max() + 1 == len(owners):  # no unit has rows in two groups
        return own.totals(), UnitSums(*(sums.sum(axis=0) - sums for sums in own)).totals()

    # For the others, a unit that has rows in the group counts without those, and not whole.
    by_unit, unit_lengths = supplier_sums(by_piece, owners), np.bincount(owners, piece_lengths)
    of_all = UnitSums.of(by_unit, unit_lengths, np.zeros(len(unit_lengths), int), 1)
    wholes, whole_lengths = by_unit[owners], unit_lengths[owners]
    lost = UnitSums.of(wholes, whole_lengths, groups[firsts], n_groups)
    left = UnitSums.of(wholes - by_piece, whole_lengths - piece_lengths, groups[firsts], n_groups)
    rest = (total - less + more for total, less, more in zip(of_all, lost, left, strict=True))
    return own.totals(), UnitSums(*rest).totals()
