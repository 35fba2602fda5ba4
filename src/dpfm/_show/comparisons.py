"""What the report says of covariates: means over many rows, and nothing of any one."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._posterior import Posterior
from dpfm._results.effects import Study, between, by_place, is_curve, plain_design
from dpfm._results.unmixing import Unmixing
from dpfm._show.effect_figures import as_labels
from dpfm._utils.notes import listed, note

_FEWEST_ROWS = 10  # in a group that is shown, and at or beyond each end of a curve
_MOST_GROUPS = 30


def summarise(
    posterior: Posterior, X: Any, by: Any, covariates: Any, cluster: Any
) -> list[dict[str, Any]]:
    if by is None and covariates is None:
        if cluster is not None:
            raise ValueError(
                "A cluster applies only to a comparison. Name covariates to compare by."
            )
        return []
    if X is None:
        raise ValueError("Covariates can be shown only if the data are given.")
    study = Study(posterior, X, covariates, by, None, cluster)
    names = list(study.frame)
    if by is None:
        keys = [cluster if isinstance(cluster, str) else None, _row_title(X)]
        names = [name for name in names if name not in keys and not _names_rows(study.frame[name])]
    varied = np.cumprod([layer.active.sum() > 1 for layer in posterior.layers]).sum()
    unmixings = [study.unmixing(layer) for layer in range(max(1, varied))]
    found = {name: _compare(study, name, unmixings) for name in names}
    shown = [own for own in found.values() if own]
    if skipped := [name for name in study.frame if not found.get(name)]:
        message = (
            f"The report cannot compare by {listed(skipped, 8)}: it needs two groups of "
            f"{_FEWEST_ROWS} rows, or a number or a date, and not the rows' names."
        )
        if by is not None or not shown:
            raise ValueError(message)
        note(message)
    return shown


def _row_title(X: Any) -> Any:
    return getattr(getattr(X, "row_names", None), "name", None)


def _names_rows(column: pd.Series) -> bool:
    """Whole numbers that never repeat are taken for identifiers."""
    known = column.dropna()
    return known.dtype.kind == "f" and known.is_unique and bool((known % 1 == 0).all())


def _compare(study: Study, name: str, unmixings: list[Unmixing]) -> dict[str, Any] | None:
    column = study.frame[name]
    if column.count() < 2 * _FEWEST_ROWS:
        return None
    is_kept = study.usable([name])
    if is_curve(column[is_kept]):
        ordered = column[is_kept].sort_values()
        first, last = ordered.iloc[_FEWEST_ROWS - 1], ordered.iloc[-_FEWEST_ROWS]
        if first >= last:
            return None
        values = between(first, last)
        details = {"places": ((values - first) / (last - first)).round(4).tolist()}
    else:
        sizes = column[is_kept].value_counts()
        large = sizes[sizes >= _FEWEST_ROWS].head(_MOST_GROUPS)
        if len(large) < 2:
            return None
        is_kept &= column.isin(large.index).to_numpy()
        values = large.index.to_series().sort_values()
        details = {"hidden": int((sizes > 0).sum()) - len(large)}
    own = column[is_kept].to_frame()
    design = plain_design(own if "places" in details else own.astype("category"))
    sums, layers = design.evaluate(by_place(values.to_frame())), []
    for unmixing in unmixings:
        table = study.regress(design, unmixing).estimate(sums, 0.95)
        lines = table[["estimate", "lower", "upper"]].clip(0, 1).round(5).to_numpy()
        by_factor = lines.reshape(-1, len(values), 3).tolist()
        layers.append(dict(zip(unmixing.factors.tolist(), by_factor, strict=True)))
    labels = as_labels(values, rounded="places" in details)
    return details | {"name": name, "rows": len(own), "labels": labels, "layers": layers}
