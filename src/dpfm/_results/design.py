"""A formula and covariates as the matrix of a regression, which is made a part at a time."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from dpfm._utils.extras import require
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, quoted

_HELD_ROWS = 20_000  # beyond this, knots and centres come from a sample, and no matrix is kept
_MOST_TERMS = 1000
_ROUNDING = 1e-10  # of a singular value, beside the largest


@contextmanager
def _blaming(formula: str) -> Iterator[None]:
    """A formula is code, and may fail in any way."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*categories outside")
            yield
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        raise ValueError(f"The formula {quoted(formula)} cannot be used: {reason}") from error


def _parse(formula: Any) -> Any:
    if not isinstance(formula, str) or not formula.strip():
        raise ValueError(f'formula must be text such as "group + age"; got {formula!r}.')
    formulaic = require("formulaic", "effects", "Estimating effects")
    with _blaming(formula):
        parsed = formulaic.Formula(formula)
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f'formula must be one right-hand side, such as "group + age"; got {quoted(formula)}.'
        )
    return parsed


def variables(formula: Any) -> list[str]:
    """The covariates that a formula names. formulaic's own list misses those in ``bs(day)``."""
    found = []
    for factor in (factor for term in _parse(formula) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            found.append(factor.expr)
        elif factor.eval_method.value == "python":
            found += re.findall("`([^`]*)`", factor.expr)
            with _blaming(formula):
                found += _names_in(ast.parse(re.sub("`[^`]*`", "(0)", factor.expr).strip()))
    return list(dict.fromkeys(found))


def _names_in(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            yield name
        case ast.Name(name) if name not in ("np", "contr"):
            yield name
        case _:
            function = node.func if isinstance(node, ast.Call) else None
            for child in ast.iter_child_nodes(node):
                if not (child is function and isinstance(child, ast.Name)):
                    yield from _names_in(child)


def _is_only_wrapped(name: str, formula: str) -> bool:
    """Whether the formula uses it as ``C(name)``, and in no other way."""
    rest = re.sub(rf"\bC\(\s*`?{re.escape(name)}`?\s*(?=[,)])", "C(0", formula)
    return rest != formula and name not in variables(rest)


def _group_name(value: float | pd.Timestamp) -> Any:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return int(value) if value.is_integer() else value


class Design:
    """The regression's columns, turned so that they are orthonormal over all the rows."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        """``frame`` is typed, and has no missing cell."""
        self.formula, self.frame = formula, frame
        for name in frame.select_dtypes("category"):
            if (n_groups := frame[name].nunique()) > _MOST_TERMS:
                raise ValueError(
                    f"The covariate {quoted(name)} has {n_groups:,} groups, and the limit is "
                    f"{_MOST_TERMS:,}. Authors or patients belong in cluster."
                )
        self._first_dates = {name: frame[name].min() for name in frame.select_dtypes("datetime")}
        self._wrapped = [name for name in frame if _is_only_wrapped(name, formula)]
        with _blaming(formula):
            made = _parse(formula).get_model_matrix(
                self._plain(self._sample()), context={}, output="sparse", na_action="ignore"
            )
        self._spec, self.terms = made.model_spec, list(made.model_spec.column_names)
        if not 0 < len(self.terms) < min(len(frame), _MOST_TERMS + 2):
            raise ValueError(
                f"The formula {quoted(formula)} has {counted(len(self.terms), 'term')} for "
                f"{counted(len(frame), 'row')}. It needs fewer than the rows, from 1 to "
                f"{_MOST_TERMS:,}."
            )
        require_memory(32 * _HELD_ROWS * len(self.terms), "This formula", "Use fewer terms.")
        self._held = made.toarray() if len(frame) <= _HELD_ROWS else None
        self._orthonormalise()

    def _sample(self) -> pd.DataFrame:
        """It has each column's extremes, and all values of those that could be groups."""
        frame = self.frame
        if len(frame) <= _HELD_ROWS:
            return frame
        rows: list[Any] = [np.random.default_rng(0).choice(len(frame), _HELD_ROWS, replace=False)]
        for _, column in frame.items():
            firsts = np.flatnonzero(~column.duplicated())
            rows.append(
                firsts if len(firsts) <= _MOST_TERMS else [column.argmin(), column.argmax()]
            )
        return frame.iloc[np.unique(np.concatenate(rows))]

    def _plain(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A date is the number of days since the first. A group is called 1, and not 1.0."""
        frame = frame.reset_index(drop=True)
        for name in frame.select_dtypes("category"):  # pandas objects to any that the fit lacked
            frame[name] = frame[name].cat.remove_unused_categories()
        for name in frame.select_dtypes(["datetime", float]):
            if name in self._wrapped:
                frame[name] = frame[name].astype("category").map(_group_name).astype(object)
            elif name in self._first_dates:
                frame[name] = (frame[name] - self._first_dates[name]) / pd.Timedelta(days=1)
        return frame

    def evaluate(self, frame: pd.DataFrame) -> Array:
        """The formula's terms for any values of the covariates."""
        with _blaming(self.formula):
            return self._spec.get_model_matrix(self._plain(frame), context={}).toarray()

    def _terms_of(self, rows: slice) -> Array:
        return self.evaluate(self.frame.iloc[rows]) if self._held is None else self._held[rows]

    def _orthonormalise(self) -> None:
        triangle: Any = np.zeros((0, len(self.terms)))
        for start in range(0, len(self.frame), _HELD_ROWS):
            values = self._terms_of(slice(start, start + _HELD_ROWS))
            if not (is_finite := np.isfinite(values).all(axis=0)).all():
                raise ValueError(
                    f"The term {quoted(self.terms[is_finite.argmin()])} is infinite or undefined "
                    "for some rows."
                )
            triangle = np.linalg.qr(np.vstack([triangle, values]), mode="r")
        self._scales = np.where(triangle.any(axis=0), np.linalg.norm(triangle, axis=0), 1)
        _, sizes, directions = np.linalg.svd(triangle / self._scales)
        is_kept = sizes > _ROUNDING * sizes[0]
        self._unknown = directions[~is_kept].T
        self.basis: Array = directions[is_kept].T / sizes[is_kept] / self._scales[:, None]

    def rows(self, rows: slice) -> Array:
        return self._terms_of(rows) @ self.basis

    def can_estimate(self, contrasts: Array) -> Array:
        """Whether the data determine each of these weighted sums of the terms' coefficients."""
        scaled = contrasts / self._scales
        return np.linalg.norm(scaled @ self._unknown, axis=1) <= 1e-6 * np.linalg.norm(
            scaled, axis=1
        )

    def require_distinct_terms(self) -> None:
        if not (is_known := self.can_estimate(np.eye(len(self.terms)))).all():
            raise ValueError(
                f"The data cannot tell the effects of {listed(np.array(self.terms)[~is_known], 6)} "
                "apart: a term is constant, or is made up of the others. Leave one out."
            )
