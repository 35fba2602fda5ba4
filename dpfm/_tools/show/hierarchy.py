"""The active factors, their features and the links between them: what every picture shows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._evaluate import grades, stability
from dpfm._evaluate.factors import labels, ranking, top
from dpfm._model.posterior import Posterior
from dpfm._model.structure import as_shares
from dpfm._support.arrays import Array
from dpfm._support.checks import real_number, whole_number
from dpfm._support.escaping import printable

_LEAST_WEIGHT = 0.01  # of the heaviest in its kind
# A child belongs to a parent only if its weight in that parent reaches both of these.
_LEAST_LINK = 0.001
_LEAST_LIFT = 0.25  # times the child's prevalence
_GRADE_RANKS = {None: 0, "stable": 0, "variable": 1, "weak": 2}


class Link(NamedTuple):
    """The tie between a factor and one in the layer below it."""

    parent: "Factor"
    child: "Factor"
    weight: float  # the part of the parent's tokens that are the child's
    share: float  # the part of the child's tokens that are the parent's


class Features(NamedTuple):
    """A factor's leading columns of one kind."""

    heaviest: list[tuple[int, float]]
    relevant: list[tuple[int, float]]
    names: list[str]  # of the relevant ones


@dataclass(eq=False)
class Factor:
    """An active topic or meta-topic, with what a picture shows of it."""

    layer: int
    number: int
    name: str | None  # the user's
    prevalence: float  # its part of all tokens
    divergence: float  # from the corpus; a meta-topic of filler is large, but has little
    heaviest: list[tuple[int, float]]  # columns and their weights
    relevant: list[tuple[int, float]]
    features: list[str]  # the names of the relevant ones, which it is called by
    stability: float | None = None  # if there are several chains
    grade: str | None = None  # "stable", "variable" or "weak", if the model can tell
    is_foldable: bool = False  # whether it is a weak topic that a picture may leave out
    kinds: dict[str, Features] = field(default_factory=dict)  # if the columns have kinds
    children: list[Link] = field(default_factory=list, repr=False)  # heaviest first
    parents: list[Link] = field(default_factory=list, repr=False)  # largest share first

    @property
    def rank(self) -> int:
        """The place of its grade, with the best first."""
        return _GRADE_RANKS[self.grade]

    @property
    def mark(self) -> str:
        """What follows the factor's description if it is variable or weak."""
        return f" ({self.grade})" if self.rank else ""

    @property
    def title(self) -> str:
        """The factor's number and any name, such as 'topic 3 "cars"'."""
        numbered = f"{factor_noun(self.layer)} {self.number}"
        return numbered if self.name is None else f'{numbered} "{printable(self.name)}"'

    def leading_children(self, n: int) -> list[Link]:
        """The links to its ``n`` heaviest children, without the weak topics if it has others."""
        sound = [link for link in self.children if not link.child.is_foldable]
        return (sound or self.children)[:n]

    def words(self, n: int | None = None) -> str:
        """The factor's `listing`, made printable."""
        return self.listing(n, printable)

    def listing(self, n: int | None = None, escape: Callable[[str], str] = str) -> str:
        """The names of ``n`` features, or of all. With kinds, each lists its share of them."""
        if not self.kinds:
            return joined([escape(name) for name in self.features[:n]])
        n_each = math.ceil((n or len(self.features)) / len(self.kinds))
        listings = []
        for kind_name, features in self.kinds.items():
            names = [escape(name) for name in features.names[:n_each]]
            listings.append(f"[{escape(kind_name)}] {joined(names)}")
        return "; ".join(listings)


def factor_noun(layer: int) -> str:
    """The noun for a factor of this layer."""
    if layer == 0:
        return "topic"
    if layer == 1:
        return "meta-topic"
    return f"layer-{layer} meta-topic"


def joined(names: list[str]) -> str:
    """The names with commas between them, or with bars if any has a comma itself."""
    separator = " | " if any("," in name for name in names) else ", "
    return separator.join(names)


def build_hierarchy(
    posterior: Posterior, n_features: int = 8, min_weight: float = 0.05
) -> list[list[Factor]]:
    """Each layer's active factors, by their grades, and then by their parts of the tokens.

    Links lighter than ``min_weight`` are left out, but every factor keeps its heaviest child, and
    its main parent if it has one.
    """
    n_features = whole_number("n_features", n_features, 1)
    min_weight = real_number("min_weight", min_weight, 0, 1)
    names = posterior.column_names()
    hierarchy: list[list[Factor]] = []
    for layer in range(len(posterior.layers)):
        factors = _active_factors(posterior, layer, n_features, names)
        if layer > 0 and factors:
            _link(factors, hierarchy[-1], posterior, min_weight)
        hierarchy.append(factors)
    return hierarchy


def _active_factors(posterior: Posterior, layer: int, n: int, names: Array) -> list[Factor]:
    """A layer's active factors with ``n`` features each, in order, and as yet without links."""
    weights, distinctiveness = ranking(posterior, layer, "distinctiveness")
    relevance = distinctiveness  # without kinds it is not used, since the labels are the features
    if posterior.structure.kinds:
        _, relevance = ranking(posterior, layer, "relevance")
    stabilities = stability.across_chains(posterior, layer)
    factor_grades = grades.grades(posterior, layer, stabilities)
    is_foldable = grades.is_dispensable(posterior)
    factors = []
    for number, label in labels(posterior, n, layer).items():
        by_kind = {}
        for kind_name, columns in posterior.kind_columns().items():
            heaviest = columns[top(weights[number][columns], n)].tolist()
            if kind_name is None:
                relevant = label
            else:
                relevant = _most_relevant(relevance[number], weights[number], columns, n)
            by_kind[kind_name] = Features(
                heaviest=_with_weights(heaviest, weights[number]),
                relevant=_with_weights(relevant, weights[number]),
                names=list(names[relevant]),
            )
        factor = Factor(
            layer=layer,
            number=number,
            name=posterior.given_name(layer, number),
            prevalence=float(posterior.by_tokens[layer].prevalence[number]),
            divergence=float(distinctiveness[number].sum()),
            heaviest=_in_turns([features.heaviest for features in by_kind.values()], n),
            relevant=_in_turns([features.relevant for features in by_kind.values()], n),
            features=_in_turns([features.names for features in by_kind.values()], n),
            stability=None if stabilities is None else float(stabilities[number]),
            grade=factor_grades[number],
            is_foldable=layer == 0 and bool(is_foldable[number]),
            kinds={name: features for name, features in by_kind.items() if name is not None},
        )
        factors.append(factor)
    return sorted(factors, key=lambda factor: factor.rank)


def _with_weights(columns: list[int], weights: Array) -> list[tuple[int, float]]:
    return list(zip(columns, weights[columns].tolist(), strict=True))


def _most_relevant(relevance: Array, weights: Array, columns: Array, n: int) -> list[int]:
    """A factor's ``n`` most relevant of the ``columns`` of one kind.

    A kind may have few columns, so those that the factor hardly uses are left out.
    """
    used = columns[weights[columns] >= _LEAST_WEIGHT * weights[columns].max()]
    return used[top(relevance[used], n)].tolist()


def _in_turns(lists: Sequence[list[Any]], n: int) -> list[Any]:
    """The first item of each list, then the second of each, and so on, up to ``n`` items."""
    items = chain.from_iterable(zip_longest(*lists))
    return [item for item in items if item is not None][:n]


def _link(
    parents: list[Factor], children: list[Factor], posterior: Posterior, min_weight: float
) -> None:
    """Fill in the links between the factors of two neighbouring layers."""
    layer = parents[0].layer
    child_numbers = [child.number for child in children]
    cells = np.ix_([parent.number for parent in parents], child_numbers)
    weights = posterior.by_tokens[layer].components[cells]
    shares = as_shares(weights.T * [parent.prevalence for parent in parents]).T

    # A child that no parent switches on comes from the background.
    child_sizes = posterior.layers[layer - 1].prevalence[child_numbers]
    least_weights = np.maximum(_LEAST_LINK, _LEAST_LIFT * child_sizes)
    belongs = posterior.layers[layer].components[cells] >= least_weights
    has_parent = belongs.any(axis=0)
    main_parents = (shares * belongs).argmax(axis=0)
    heaviest_children = np.where(has_parent, weights, weights - 1).argmax(axis=1)
    is_kept = (weights >= min_weight) & has_parent
    is_kept[main_parents, np.arange(len(children))] = has_parent
    is_kept[np.arange(len(parents)), heaviest_children] = True

    for row, column in np.argwhere(is_kept):
        link = Link(
            parents[row], children[column], float(weights[row, column]), float(shares[row, column])
        )
        link.parent.children.append(link)
        link.child.parents.append(link)
    for parent in parents:
        parent.children.sort(key=lambda link: -link.weight)
    for child in children:
        child.parents.sort(key=lambda link: -link.share)


def roots(hierarchy: list[list[Factor]]) -> list[Factor]:
    """The top layer's factors, and then those below that stand on their own."""
    orphans = []
    for factors in reversed(hierarchy[:-1]):
        orphans += [factor for factor in factors if not factor.parents]
    return [*hierarchy[-1], *orphans]


def as_frame(hierarchy: list[list[Factor]]) -> pd.DataFrame:
    """A table with a line for each factor and parent; a factor without a parent has one line."""
    lines: list[tuple[Any, ...]] = []
    for factor in chain.from_iterable(hierarchy):
        details = (factor.layer, factor.number, factor.name, factor.prevalence, factor.listing())
        trust = factor.stability, factor.grade
        for link in factor.parents:
            lines.append((*details, link.parent.number, link.weight, link.share, *trust))
        if not factor.parents:
            lines.append((*details, None, np.nan, np.nan, *trust))
    columns = ["layer", "factor", "name", "prevalence", "features", "parent", "weight", "share"]
    frame = pd.DataFrame(lines, columns=[*columns, "stability", "grade"])
    return frame.astype({"parent": "Int64", "stability": float})
