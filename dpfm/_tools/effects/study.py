"""Rows with their covariates and clusters, as effects and the report's comparisons take them."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.posterior import Posterior
from dpfm._rows.column_types import as_groups, typed
from dpfm._rows.joining import in_row_order, row_details
from dpfm._rows.passages import TEXT, text_numbers
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note, quoted
from dpfm._tools.effects.corpus import Corpus
from dpfm._tools.effects.covariates import covariate_names, gather
from dpfm._tools.effects.curves import Curves, as_numbers
from dpfm._tools.effects.design import Design, Formula
from dpfm._tools.effects.regression import Regression
from dpfm._tools.effects.unmixing import Unmixing


class Study:
    """The covariates of ``formula``, or else those of ``by``, or else all, typed in ``frame``."""

    def __init__(
        self, posterior: Posterior, X: Any, covariates: Any, by: Any, formula: Any, cluster: Any
    ) -> None:
        self.posterior = posterior
        self.corpus = Corpus(posterior, X)
        X = self.corpus.X
        self.by = [] if by is None else _as_names(by)
        self.formula = None
        names = self.by
        if formula is not None:
            self.formula = Formula(formula, self.by + covariate_names(X, covariates))
            names = self.formula.names
            _require_names(formula, names, self.by)
        cells = _gathered(X, covariates, names, by, cluster)
        self.has_given_clusters = cluster is not None
        self.texts = _text_numbers(X)
        self.clusters = self.texts
        if cluster is not None:
            self.clusters = _cluster_numbers(X, covariates, cells, cluster)
        self.frame = _typed(cells, names, self.formula.codes if self.formula else ())

    def _lacks(self, names: list[str]) -> dict[str, Array]:
        """For each thing that a row needs, as a message names it, whether each row lacks it."""
        gaps = self.frame[names].isna()
        missing = [quoted(name) for name in names if gaps[name].any()]
        lacks_covariate = gaps.any(axis=1).to_numpy()
        if self.clusters is not None and (self.clusters < 0).any():
            lacks_covariate = lacks_covariate | (self.clusters < 0)
            missing.append("their cluster")
        return {" or ".join(missing): lacks_covariate, "counts": self.corpus.patterns == 0}

    def is_usable(self, names: list[str]) -> Array:
        """Whether each row has counts and all these covariates."""
        return ~np.any(list(self._lacks(names).values()), axis=0)

    def usable(self, names: list[str], unmixing: Unmixing | None = None) -> Array:
        """As `is_usable`, with a note that counts the other rows, or an error if they are all."""
        lacks = self._lacks(names)
        if unmixing is not None:
            lacks["the kinds of columns that tell the topics apart"] = unmixing.is_blind()
        is_kept = np.ones(len(self.frame), bool)
        reasons = []
        for cause, is_lacking in lacks.items():
            n_rows = (is_kept & is_lacking).sum()
            if n_rows:
                reasons.append(f"{n_rows:,} without {cause}")
            is_kept &= ~is_lacking
        if not is_kept.any():
            raise ValueError(f"No row can be used: there are {' and '.join(reasons)}.")
        if reasons:
            note(f"Of {counted(len(is_kept), 'row')}, these are left out: {'; '.join(reasons)}.")
        return is_kept

    def unmixing(self, layer: Any) -> Unmixing:
        """The unmixing of the rows into a layer's shares."""
        layer = self.posterior.layer_number(layer)
        if min(below.active.sum() for below in self.posterior.layers[: layer + 1]) < 2:
            raise ValueError(
                f"Layer {layer} has, or rests on, only one active factor, so no share can differ."
            )
        return Unmixing(self.posterior, layer, self.corpus)

    def clusters_of(self, frame: pd.DataFrame) -> Array | None:
        """The clusters of these rows, numbered from 0, for a comparison by these covariates.

        Unless clusters were given, they are the batches if a covariate goes by batch. The cells of
        one donor are no further evidence of what goes with the donor's diagnosis.
        """
        is_kept = self.frame.index.isin(frame.index)
        clusters, batches = self.clusters, self.corpus.batches
        if batches is not None and not self.has_given_clusters:
            kept_batches = batches[is_kept]
            if any(_goes_by_batch(column, kept_batches) for _, column in frame.items()):
                clusters = batches
        return None if clusters is None else pd.factorize(clusters[is_kept])[0]

    def regress(self, design: Design, unmixing: Unmixing, contrasts: Array) -> Regression:
        """The regression of the shares on a design of some of the rows."""
        is_kept = self.frame.index.isin(design.frame.index)
        return Regression(unmixing, is_kept, design, self.clusters_of(design.frame), contrasts)

    def curves(self, frame: pd.DataFrame, unmixing: Unmixing, fewest_rows: int = 1) -> Curves:
        """The smooth curves of the shares along the covariates of some of the rows."""
        is_kept = self.frame.index.isin(frame.index)
        return Curves(unmixing, is_kept, frame, self.clusters_of(frame), fewest_rows)


def _as_names(by: Any) -> list[str]:
    if isinstance(by, pd.Series):
        return ["by" if by.name is None else str(by.name)]
    names = list(by) if np.iterable(by) and not isinstance(by, str) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"by must be the name of a covariate, or several; got {by!r}.")
    return list(dict.fromkeys(names))


def _require_names(formula: Any, names: list[str], by: list[str]) -> None:
    if not names:
        raise ValueError(f"The formula {quoted(formula)} names no covariate.")
    absent = [name for name in by if name not in names]
    if absent:
        raise ValueError(f"The formula {quoted(formula)} does not use {listed(absent)}.")


def _gathered(X: Any, covariates: Any, names: list[str], by: Any, cluster: Any) -> pd.DataFrame:
    """The cells of the covariates with these names, or of all if there are none, and the cluster's.

    A series that is given as ``by`` is joined to the rows by itself.
    """
    if not names:
        return gather(X, covariates)
    wanted = [*names, cluster] if isinstance(cluster, str) else names
    if not isinstance(by, pd.Series):
        return gather(X, covariates, wanted)
    (series_name,) = _as_names(by)
    others = [name for name in wanted if name != series_name]
    cells = gather(X, covariates, others) if others else pd.DataFrame()
    cells[series_name] = gather(X, by.rename(series_name))[series_name]
    return cells


def _typed(cells: pd.DataFrame, names: list[str], codes: Any) -> pd.DataFrame:
    """The named covariates as groups, numbers or dates; without names, all that can be typed."""
    columns = {}
    for name in names or cells:
        try:
            columns[name] = typed(cells[name], cells.attrs.get("thousands"), name in codes)
        except ValueError as error:
            if names:
                raise
            note(f"{error} It is left out.")
    return pd.DataFrame(columns, cells.index)


def _text_numbers(X: Any) -> Array | None:
    """The number of each row's text, if the rows are passages."""
    if TEXT not in next(row_details(X)):
        return None
    return text_numbers(pd.concat(details[[TEXT]] for details in row_details(X)))


def _cluster_numbers(X: Any, covariates: Any, cells: pd.DataFrame, cluster: Any) -> Array:
    """The number of each row's cluster, or -1 where it has none."""
    if isinstance(cluster, str):
        values = cells[cluster] if cluster in cells else gather(X, covariates, [cluster])[cluster]
    else:
        values = in_row_order(X, cluster, "clusters")
    if np.shape(values) != (len(cells),):
        rows = counted(len(cells), "row")
        raise ValueError(f"cluster must be a covariate's name, or a value for each of {rows}.")
    # Names stay text, since 007 and 7 may be two patients.
    return as_groups(pd.Series(np.asarray(values, object))).cat.codes.to_numpy()


def _goes_by_batch(column: pd.Series, batches: Array) -> bool:
    """Whether a covariate varies more between the batches than within them.

    One that merely tells the batches apart does not count: it asks how those very ones differ.
    """
    batches = pd.factorize(batches)[0]
    sizes = np.bincount(batches)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = pd.factorize(column)[0]
    pair_sizes = pd.DataFrame({"batch": batches, "value": values}).value_counts()
    is_one_to_one = len(pair_sizes) == len(sizes) == values.max() + 1
    if is_one_to_one and (is_categorical or len(sizes) <= 2):
        return False
    if is_categorical:  # the sums of squares of the groups' indicators
        batch_sizes = sizes[pair_sizes.index.get_level_values("batch")]
        within = len(column) - (pair_sizes**2 / batch_sizes).sum()
        total = len(column) - (np.bincount(values) ** 2).sum() / len(column)
    else:
        numbers = as_numbers(column)
        within = ((numbers - (np.bincount(batches, numbers) / sizes)[batches]) ** 2).sum()
        total = ((numbers - numbers.mean()) ** 2).sum()
    return bool(within < total / 2)
