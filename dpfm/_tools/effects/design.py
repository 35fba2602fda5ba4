"""A formula and covariates as the matrix of a regression."""

import ast
import math
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._support.arrays import Array
from dpfm._support.extras import require
from dpfm._support.limits import require_memory
from dpfm._support.notes import counted, listed, note, quoted

_CHUNK_ROWS = 20_000  # in a chunk of rows that is made dense
_MOST_TERMS = 1000
_ROUNDING = 1e-10  # of a singular value, beside the largest

# A name with points in it; or else anything in quotation marks, so that it is passed over.
_DOTTED_NAME = r"""`[^`]*`|"[^"]*"|'[^']*'|[^\W\d]\w*(\.\w+)+"""


def _formulaic(submodule: str = "") -> Any:
    return require(f"formulaic{submodule}", "effects", "Estimating effects")


@contextmanager
def _blaming(formula: str) -> Iterator[None]:
    """Report any error in the block as the formula's, which is code and may fail in any way."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # `Design` itself finds the rows whose group is unknown.
            warnings.filterwarnings("ignore", ".*categories outside|Constructing a Categorical")
            yield
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        without_colours = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        reason = without_colours.partition("\n")[0]
        raise ValueError(f"The formula {quoted(formula)} cannot be used: {reason}") from error


def _parse(formula: str) -> Any:
    """formulaic's parse of a formula, which must be a single right-hand side."""
    formulaic = _formulaic()
    with _blaming(formula):
        parsed = formulaic.Formula(formula)
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError(
            f'formula must be one right-hand side, such as "group + age"; got {quoted(formula)}.'
        )
    return parsed


class _Use(NamedTuple):
    """A place where a formula names a covariate."""

    name: str
    is_wrapped: bool  # in C(), which makes groups of the values


class Formula:
    """A right-hand side, and those of the ``known`` covariates that it names."""

    def __init__(self, text: Any, known: Collection[str]) -> None:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f'formula must be text such as "group + age"; got {text!r}.')
        self.text = text
        self._known = known
        # R's names have points, which Python would take for attributes.
        self.parsed = _parse(re.sub(_DOTTED_NAME, self._quote_known_name, text))
        uses: list[_Use] = []
        for term in self.parsed:
            for factor in term.factors:
                uses += self._uses_in_factor(factor)
        self.names = list(dict.fromkeys(use.name for use in uses))
        # The covariates that stand only within C(), so that their numbers are codes of groups.
        self.codes = set(self.names) - {use.name for use in uses if not use.is_wrapped}

    def _quote_known_name(self, match: re.Match[str]) -> str:
        """A match of `_DOTTED_NAME`, with its longest start that is a covariate in backticks.

        Only a start that has a point in it counts.
        """
        text = match[0]
        if not match[1]:  # it is in quotation marks already
            return text
        for n_dropped in range(text.count(".")):
            name = text.rsplit(".", n_dropped)[0]
            if name in self._known:
                return text.replace(name, f"`{name}`", 1)
        return text

    def _uses_in_factor(self, factor: Any) -> list[_Use]:
        """The uses of covariates in one of formulaic's factors, the multiplicands of a term."""
        if factor.eval_method.value == "lookup":
            return [_Use(factor.expr, is_wrapped=False)]
        if factor.eval_method.value == "python":
            code = re.sub("`([^`]*)`", lambda match: f"Q({match[1]!r})", factor.expr)
            with _blaming(self.text):
                return list(self._uses_in_code(ast.parse(code.strip()), is_wrapped=False))
        return []

    def _uses_in_code(self, node: ast.AST, is_wrapped: bool) -> Iterator[_Use]:
        """The uses of covariates in Python code. formulaic's own list misses ``bs(day)``'s."""
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                yield _Use(name, is_wrapped)
            case ast.Call(ast.Name(function), arguments, keywords):
                for index, child in enumerate([*arguments, *keywords]):
                    yield from self._uses_in_code(child, is_wrapped=function == "C" and index == 0)
            case ast.keyword("df" | "degree", ast.Constant(int(size))) if size > _MOST_TERMS:
                raise ValueError(f"it asks for {size:,} terms, and the limit is {_MOST_TERMS:,}.")
            case ast.Lambda(parameters, body):
                bound = {parameter.arg for parameter in parameters.args}
                for use in self._uses_in_code(body, is_wrapped=False):
                    if use.name not in bound:
                        yield use
            case ast.Name(name):
                built_in = (*_formulaic(".transforms").TRANSFORMS, "int", "float", "str", "bool")
                if name in self._known or name not in built_in:
                    yield _Use(name, is_wrapped)
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self._uses_in_code(child, is_wrapped=False)


def _group_name(value: float | pd.Timestamp) -> Any:
    """A number or a date as the name of a group: 1 and not 1.0, and midnight without its time."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return int(value) if value.is_integer() else value


def _require_few_groups(frame: pd.DataFrame) -> None:
    for name in frame.select_dtypes("category"):
        n_groups = frame[name].nunique()
        if n_groups > _MOST_TERMS:
            raise ValueError(
                f"The covariate {quoted(name)} has {n_groups:,} groups, and the limit is "
                f"{_MOST_TERMS:,}. Authors or patients belong in cluster."
            )


def _factor_widths(factor: Any, context: Any) -> tuple[int, int]:
    """The number of columns of a formula's factor: with all its groups, and with one left out."""
    if factor.eval_method.value == "lookup":
        values = context[factor.expr]
    else:
        transforms = _formulaic(".utils.stateful_transforms")
        values = transforms.stateful_eval(factor.expr, context, {}, {}, None)
    metadata = getattr(values, "__formulaic_metadata__", None)
    value_kind = getattr(metadata, "kind", None)
    values = getattr(values, "__wrapped__", values)
    table = pd.DataFrame(values if isinstance(values, dict) else np.c_[values])
    if table.dtypes.iloc[0].kind == "O" or (value_kind and value_kind.value == "categorical"):
        n_groups = int(table.iloc[:, 0].nunique())
        return n_groups, n_groups - 1
    return table.shape[1], table.shape[1]


class Design:
    """The regression's terms in a ``matrix``, and a ``basis`` in which they are orthonormal."""

    def __init__(self, formula: Formula, frame: pd.DataFrame) -> None:
        """``frame`` is typed, and has no missing cell. The formula sees all of it at once."""
        self.formula = formula
        _require_few_groups(frame)
        self._first_dates = {name: frame[name].min() for name in frame.select_dtypes("datetime")}
        self._require_few_terms(self._fewest_terms(frame), len(frame))
        self.matrix, self._spec, has_groups = self._made(frame, formula.parsed)
        if not has_groups.all():
            rows = counted(int((~has_groups).sum()), "row")
            note(f"The formula {quoted(formula.text)} gives {rows} no group, so they are left out.")
            frame = frame[has_groups]
            self.matrix, self._spec, _ = self._made(frame, formula.parsed, needs_groups=True)
        self.frame = frame
        self.terms = list(self._spec.column_names)
        self._require_few_terms(len(self.terms), len(frame))
        require_memory(32 * _CHUNK_ROWS * len(self.terms), "This formula", "Use fewer terms.")
        self._orthonormalise()

    def _require_few_terms(self, n_terms: int, n_rows: int) -> None:
        if not 0 < n_terms < min(n_rows, _MOST_TERMS + 2):
            raise ValueError(
                f"The formula {quoted(self.formula.text)} makes {counted(n_terms, 'term')} or more "
                f"of {counted(n_rows, 'row')}. It needs fewer terms than rows, and from 1 to "
                f"{_MOST_TERMS:,}."
            )

    def _fewest_terms(self, frame: pd.DataFrame) -> int:
        """A lower bound on the number of terms, found without making a matrix that may be huge."""
        context = self._materialiser(frame).layered_context
        terms = self.formula.parsed
        full_widths = {}
        reduced_widths = {}
        for factor in {factor for term in terms for factor in term.factors}:
            with _blaming(self.formula.text):
                full_widths[factor], reduced_widths[factor] = _factor_widths(factor, context)
        widest = 1
        reduced_total = 0
        for term in terms:
            widest = max(widest, math.prod(full_widths[factor] for factor in term.factors))
            reduced_total += math.prod(reduced_widths[factor] for factor in term.factors)
        return max(widest, reduced_total)

    def _made(
        self, frame: pd.DataFrame, spec: Any, needs_groups: bool = False
    ) -> tuple[Any, Any, Array]:
        """The matrix of terms, how it was made, and which rows have a group in every factor."""
        with _blaming(self.formula.text):
            materialiser = self._materialiser(frame)
            matrix = materialiser.get_model_matrix(spec, output="sparse", na_action="ignore")
            has_groups = np.ones(len(frame), bool)
            for expression, (_, state) in matrix.model_spec.encoder_state.items():
                if "categories" in state:
                    groups = pd.Series(materialiser.factor_cache[expression].values.__wrapped__)
                    has_groups &= groups.isin(state["categories"]).to_numpy()
            if needs_groups and not has_groups.all():
                raise ValueError(
                    "some values have no group, or categories outside those of the rows."
                )
        return matrix.tocsr(), matrix.model_spec, has_groups

    def _materialiser(self, frame: pd.DataFrame) -> Any:
        """formulaic's maker of terms for these covariates.

        It sees a date as the days since the first, and a group's name as 1 and not 1.0.
        """
        frame = frame.reset_index(drop=True)
        for name in frame.select_dtypes("category"):  # pandas objects to any that the fit lacked
            frame[name] = frame[name].cat.remove_unused_categories()
        for name in frame.select_dtypes(["datetime", float]):
            if name in self.formula.codes:
                frame[name] = frame[name].astype("category").map(_group_name).astype(object)
            elif name in self._first_dates:
                frame[name] = (frame[name] - self._first_dates[name]) / pd.Timedelta(days=1)
        return _formulaic(".materializers").PandasMaterializer(frame, context={})

    def comparisons(self) -> dict[str, str]:
        """For each term that sets one group against another, a phrase that names both."""
        phrases = {}
        for expression, (_, state) in self._spec.encoder_state.items():
            by_term = {f"{expression}[T.{group}]": group for group in state.get("categories", ())}
            left_out = [group for term, group in by_term.items() if term not in self.terms]
            if len(left_out) == 1:
                for term in by_term.keys() & self.terms:
                    phrases[term] = f"{by_term[term]} compared with {left_out[0]}"
        return phrases

    def evaluate(self, frame: pd.DataFrame) -> Array:
        """The formula's terms for any values of the covariates."""
        matrix, _, _ = self._made(frame, self._spec, needs_groups=True)
        return matrix.toarray()

    def require_own_values(self) -> None:
        """Raise unless a row's terms are the same when it stands alone, as `evaluate` needs."""
        extreme_rows = [column.argsort().iloc[[0, -1]] for _, column in self.frame.items()]
        for row in {0, *chain.from_iterable(extreme_rows)}:
            alone = self.evaluate(self.frame.iloc[[row]])
            among_others = self.matrix[[row]].toarray()
            is_same = np.isclose(alone, among_others)[0]
            if not is_same.all():
                raise ValueError(
                    f"The term {quoted(self.terms[is_same.argmin()])} depends on other rows, so "
                    "it means nothing at new values. Write its number out, or make it a covariate."
                )

    def triangle(self, rows: Array) -> Array:
        """The triangle R of the QR decomposition of these rows' terms."""
        triangle: Any = np.zeros((0, len(self.terms)))
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = self.matrix[rows[start : start + _CHUNK_ROWS]].toarray()
            is_finite = np.isfinite(chunk).all(axis=0)
            if not is_finite.all():
                raise ValueError(
                    f"The term {quoted(self.terms[is_finite.argmin()])} is infinite or undefined "
                    "for some rows."
                )
            triangle = np.linalg.qr(np.vstack([triangle, chunk]), mode="r")
        return triangle

    def _orthonormalise(self) -> None:
        """Find the basis, and the null space: the directions that the data do not determine."""
        triangle = self.triangle(np.arange(len(self.frame)))
        self._scales = np.where(triangle.any(axis=0), np.linalg.norm(triangle, axis=0), 1)
        _, singular_values, directions = np.linalg.svd(triangle / self._scales)
        is_kept = singular_values > _ROUNDING * singular_values[0]
        self._null_space = directions[~is_kept].T
        self.basis: Array = directions[is_kept].T / singular_values[is_kept] / self._scales[:, None]

    def rows(self, rows: slice) -> Array:
        """These rows' terms in the orthonormal basis."""
        return self.matrix[rows] @ self.basis

    def can_estimate(self, contrasts: Array) -> Array:
        """Whether the data determine each of these weighted sums of the terms' coefficients."""
        scaled = contrasts / self._scales
        in_null_space = np.linalg.norm(scaled @ self._null_space, axis=1)
        return in_null_space <= 1e-6 * np.linalg.norm(scaled, axis=1)

    def require_distinct_terms(self) -> None:
        """Raise unless the data determine every term's coefficient."""
        is_known = self.can_estimate(np.eye(len(self.terms)))
        if not is_known.all():
            raise ValueError(
                f"The data cannot tell the effects of {listed(np.array(self.terms)[~is_known], 6)} "
                "apart: a term is constant, or is made up of the others. Leave one out."
            )
