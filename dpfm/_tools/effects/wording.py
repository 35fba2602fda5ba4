"""How groups and periods differ in the words that they use for one topic."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from dpfm._evaluate.editing import active_number
from dpfm._evaluate.prediction import Predictor
from dpfm._model.posterior import Posterior
from dpfm._rows.suppliers import supplier_sums
from dpfm._support.arrays import Array
from dpfm._support.column_totals import ColumnTotals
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
    table = grouping.compare(posterior, *attribution.of_topic(topic), level)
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
        n_texts = pd.Series(self._texts[rows]).groupby(groups).nunique().drop(-1, errors="ignore")
        return np.isin(groups, n_texts[n_texts >= fewest_texts].nlargest(most_groups).index)

    def compare(
        self, posterior: Posterior, rows: Array, counts: csr_array, level: float
    ) -> pd.DataFrame:
        """A line for each group and column, from a topic's ``counts`` in the rows that use it."""
        is_grouped = self._groups[rows] >= 0
        rows, counts = rows[is_grouped], counts[is_grouped]
        tables = []
        for columns in posterior.kind_columns().values():
            of_kind = counts if len(columns) == counts.shape[1] else counts[:, columns]
            compared = np.flatnonzero(of_kind.sum(axis=0) >= _FEWEST_TOKENS)
            if len(compared):
                names = posterior.column_names()[columns[compared]]
                tables += self._tables(
                    rows, of_kind[:, compared], of_kind.sum(axis=1), names, level
                )
        if not tables:
            return pd.DataFrame(columns=[*_COLUMNS, "q_value"])
        table = pd.concat(tables).sort_values(["group", "lower"], ascending=[True, False])
        table = table.reset_index(drop=True)[list(_COLUMNS)]
        table["group"] = np.array(self.names, object)[table.group]
        tested = table.p_value.dropna()
        table["q_value"] = pd.Series(stats.false_discovery_control(tested), tested.index, float)
        return table

    def _tables(
        self, rows: Array, counts: csr_array, lengths: Array, features: Array, level: float
    ) -> list[pd.DataFrame]:
        """A table for each group that has any of one kind's tokens, if another has some too."""
        groups = self._groups[rows]
        present = np.unique(groups[lengths > 0])
        if len(present) < 2:
            return []

        def side(is_chosen: Array) -> ColumnTotals:
            units = pd.factorize(self._units[rows[is_chosen]])[0]
            table = supplier_sums(counts[is_chosen], units)
            return ColumnTotals.of(table, np.bincount(units, lengths[is_chosen]))

        tables = []
        for group in present:
            is_own = groups == group
            own = side(is_own)
            by_text = supplier_sums(counts[is_own], pd.factorize(self._texts[rows[is_own]])[0])
            columns = {
                "group": group,
                "feature": features,
                "frequency": own.counts / own.length,
                "texts": (by_text > 0).sum(axis=0),
            }
            tables.append(pd.DataFrame(columns | ratios.compare(own, side(~is_own), level)))
        return tables
