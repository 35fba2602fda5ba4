"""A formula and covariates as the matrix of a regression."""

import ast
import math
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dpfm._utils.extras import require
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note, quoted

_PART_ROWS = 20_000  # that are dense at once
_MOST_TERMS = 1000
_ROUNDING = 1e-10  # of a singular value, beside the largest


def _formulaic(part: str = "") -> Any:
    return require(f"formulaic{part}", "effects", "Estimating effects")


@contextmanager
def _blaming(formula: str) -> Iterator[None]:
    """A formula is code, and may fail in any way."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # `Design` itself finds the rows whose group is unknown.
            warnings.filterwarnings("ignore", ".*categories outside|Constructing a Categorical")
            yield
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        raise ValueError(f"The formula {quoted(formula)} cannot be used: {reason}") from error


def _parse(formula: str) -> Any:
    formulaic = _formulaic()
    with _blaming(formula):
        parsed = formulaic.Formula(formula)
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f'formula must be one right-hand side, such as "group + age"; got {quoted(formula)}.'
        )
    return parsed


class Formula:
    """A right-hand side, and those of the ``known`` covariates that it names."""

    def __init__(self, text: Any, known: Collection[str]) -> None:
        self.text, self._known = text, known
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f'formula must be text such as "group + age"; got {text!r}.')
        # R's names have points, which Python would take for attributes.
        chains = r"""`[^`]*`|"[^"]*"|'[^']*'|[^\W\d]\w*(\.\w+)+"""
        self.parsed = _parse(re.sub(chains, self._as_one_name, text))
        uses: list[tuple[str, bool]] = []
        for factor in (factor for term in self.parsed for factor in term.factors):
            if factor.eval_method.value == "lookup":
                uses.append((factor.expr, False))
            elif factor.eval_method.value == "python":
                code = re.sub("`([^`]*)`", lambda found: f"Q({found[1]!r})", factor.expr)
                with _blaming(text):
                    uses += self._names_in(ast.parse(code.strip()), False)
        self.names = list(dict.fromkeys(name for name, _ in uses))
        self.codes = {name for name in self.names if (name, False) not in uses}  # only within C()

    def _as_one_name(self, found: re.Match[str]) -> str:
        starts = [found[0].rsplit(".", size)[0] for size in range(found[0].count("."))]
        name = next((own for own in starts if found[1] and own in self._known), None)
        return found[0] if name is None else found[0].replace(name, f"`{name}`", 1)

    def _names_in(self, node: ast.AST, is_wrapped: bool) -> Iterator[tuple[str, bool]]:
        """Each name, and whether C() wraps it. formulaic's own list misses ``bs(day)``'s."""
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                yield name, is_wrapped
            case ast.Call(ast.Name(function), arguments, keywords):
                for at, child in enumerate([*arguments, *keywords]):
                    yield from self._names_in(child, function == "C" and not at)
            case ast.keyword("df" | "degree", ast.Constant(int(size))) if size > _MOST_TERMS:
                raise ValueError(f"it asks for {size:,} terms, and the limit is {_MOST_TERMS:,}.")
            case ast.Lambda(parameters, body):
                bound = {own.arg for own in parameters.args}
                yield from (own for own in self._names_in(body, False) if own[0] not in bound)
            case ast.Name(name):
                given = *_formulaic(".transforms").TRANSFORMS, "int", "float", "str", "bool"
                if name in self._known or name not in given:
                    yield name, is_wrapped
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._names_in(child, False)


def _group_name(value: float | pd.Timestamp) -> Any:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return int(value) if value.is_integer() else value


class Design:
    """The regression's columns, turned so that they are orthonormal over all the rows."""

    def __init__(self, formula: Formula, frame: pd.DataFrame) -> None:
        """``frame`` is typed, and has no missing cell. The formula sees all of it at once."""
        self.formula = formula
        for name in frame.select_dtypes("category"):
            if (n_groups := frame[name].nunique()) > _MOST_TERMS:
                raise ValueError(
                    f"The covariate {quoted(name)} has {n_groups:,} groups, and the limit is "
                    f"{_MOST_TERMS:,}. Authors or patients belong in cluster."
                )
        self._first_dates = {name: frame[name].min() for name in frame.select_dtypes("datetime")}
        self._require_few(self._fewest_terms(frame), len(frame))
        self.matrix, self._spec, has_terms = self._made(frame, formula.parsed)
        if not has_terms.all():
            size = counted(int((~has_terms).sum()), "row")
            note(f"The formula {quoted(formula.text)} gives {size} no group, so they are left out.")
            frame = frame[has_terms]
            self.matrix, self._spec, _ = self._made(frame, formula.parsed, may_lack=False)
        self.frame, self.terms = frame, list(self._spec.column_names)
        self._require_few(len(self.terms), len(frame))
        require_memory(32 * _PART_ROWS * len(self.terms), "This formula", "Use fewer terms.")
        self._orthonormalise()

    def _require_few(self, n_terms: int, n_rows: int) -> None:
        if not 0 < n_terms < min(n_rows, _MOST_TERMS + 2):
            raise ValueError(
                f"The formula {quoted(self.formula.text)} makes {counted(n_terms, 'term')} or more "
                f"of {counted(n_rows, 'row')}. It needs fewer terms than rows, and from 1 to "
                f"{_MOST_TERMS:,}."
            )

    def _fewest_terms(self, frame: pd.DataFrame) -> int:
        """A lower bound from each factor's own width, so that a huge matrix is never made."""
        maker, terms = self._maker(frame), self.formula.parsed
        tools = _formulaic(".utils.stateful_transforms")
        widths = {}  # with and without a group to compare with
        for factor in {factor for term in terms for factor in term.factors}:
            with _blaming(self.formula.text):
                if factor.eval_method.value == "lookup":
                    values = maker.layered_context[factor.expr]
                else:
                    values = tools.stateful_eval(factor.expr, maker.layered_context, {}, {}, None)
                kind = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
                values = getattr(values, "__wrapped__", values)
                own = pd.DataFrame(values if isinstance(values, dict) else np.c_[values])
                if own.dtypes.iloc[0].kind == "O" or (kind and kind.value == "categorical"):
                    widths[factor] = (n_groups := own.iloc[:, 0].nunique()), n_groups - 1
                else:
                    widths[factor] = own.shape[1], own.shape[1]
        whole, reduced = (
            [math.prod(int(widths[factor][at]) for factor in term.factors) for term in terms]
            for at in (0, 1)
        )
        return max(1, *whole, sum(reduced))

    def _made(
        self, frame: pd.DataFrame, spec: Any, may_lack: bool = True
    ) -> tuple[Any, Any, Array]:
        """The terms, how they were made, and which rows have a value for each group."""
        with _blaming(self.formula.text):
            maker = self._maker(frame)
            made = maker.get_model_matrix(spec, output="sparse", na_action="ignore")
            has_terms = np.ones(len(frame), bool)
            for code, (_, state) in made.model_spec.encoder_state.items():
                if "categories" in state:
                    groups = pd.Series(maker.factor_cache[code].values.__wrapped__)
                    has_terms &= groups.isin(state["categories"]).to_numpy()
            if not may_lack and not has_terms.all():
                raise ValueError(
                    "some values have no group, or categories outside those of the rows."
                )
        return made.tocsr(), made.model_spec, has_terms

    def _maker(self, frame: pd.DataFrame) -> Any:
        """It sees a date as the days since the first, and a group's name as 1 and not 1.0."""
        frame = frame.reset_index(drop=True)
        for name in frame.select_dtypes("category"):  # pandas objects to any that the fit lacked
            frame[name] = frame[name].cat.remove_unused_categories()
        for name in frame.select_dtypes(["datetime", float]):
            if name in self.formula.codes:
                frame[name] = frame[name].astype("category").map(_group_name).astype(object)
            elif name in self._first_dates:
                frame[name] = (frame[name] - self._first_dates[name]) / pd.Timedelta(days=1)
        return _formulaic(".materializers").PandasMaterializer(frame, context={})

    def evaluate(self, frame: pd.DataFrame) -> Array:
        """The formula's terms for any values of the covariates."""
        return self._made(frame, self._spec, may_lack=False)[0].toarray()

    def require_own_values(self) -> None:
        """Before `evaluate`: a row's terms must be the same when it stands alone."""
        ends = (own.argsort().iloc[[0, -1]] for _, own in self.frame.items())
        for row in {0, *chain.from_iterable(ends)}:
            alone, among = self.evaluate(self.frame.iloc[[row]]), self.matrix[[row]].toarray()
            if not (is_same := np.isclose(alone, among)[0]).all():
                raise ValueError(
                    f"The term {quoted(self.terms[is_same.argmin()])} depends on other rows, so "
                    "it means nothing at new values. Write its number out, or make it a covariate."
                )

    def triangle(self, rows: Array) -> Array:
        """R of the QR decomposition of these rows' terms."""
        triangle: Any = np.zeros((0, len(self.terms)))
        for start in range(0, len(rows), _PART_ROWS):
            values = self.matrix[rows[start : start + _PART_ROWS]].toarray()
            if not (is_finite := np.isfinite(values).all(axis=0)).all():
                raise ValueError(
                    f"The term {quoted(self.terms[is_finite.argmin()])} is infinite or undefined "
                    "for some rows."
                )
            triangle = np.linalg.qr(np.vstack([triangle, values]), mode="r")
        return triangle

    def _orthonormalise(self) -> None:
        triangle = self.triangle(np.arange(len(self.frame)))
        self._scales = np.where(triangle.any(axis=0), np.linalg.norm(triangle, axis=0), 1)
        _, sizes, directions = np.linalg.svd(triangle / self._scales)
        is_kept = sizes > _ROUNDING * sizes[0]
        self._unknown = directions[~is_kept].T
        self.basis: Array = directions[is_kept].T / sizes[is_kept] / self._scales[:, None]

    def rows(self, rows: slice) -> Array:
        return self.matrix[rows] @ self.basis

    def can_estimate(self, contrasts: Array) -> Array:
        """Whether the data determine each of these weighted sums of the terms' coefficients."""
        scaled = contrasts / self._scales
        unknown_parts = np.linalg.norm(scaled @ self._unknown, axis=1)
        return unknown_parts <= 1e-6 * np.linalg.norm(scaled, axis=1)

    def require_distinct_terms(self) -> None:
        if not (is_known := self.can_estimate(np.eye(len(self.terms)))).all():
            raise ValueError(
                f"The data cannot tell the effects of {listed(np.array(self.terms)[~is_known], 6)} "
                "apart: a term is constant, or is made up of the others. Leave one out."
            )
