"""The active factors, their features and the links between them: what every picture shows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._results import stability
from dpfm._results.factors import labels, ranking, top
from dpfm._utils.checks import real_number, whole_number
from dpfm._utils.escaping import printable
from dpfm._utils.native import Array

_LEAST_WEIGHT = 0.01  # of the heaviest in its kind
_LEAST_LINK, _LEAST_DUE = 0.001, 0.25  # a weight in a parent; and that, over the child's prevalence


class Link(NamedTuple):
    parent: "Factor"
    child: "Factor"
    weight: float  # of the child within the parent
    share: float  # of the child's counts that the parent explains


class Features(NamedTuple):
    """A factor's leading columns of one kind."""

    heaviest: list[tuple[int, float]]
    relevant: list[tuple[int, float]]
    names: list[str]  # of the relevant ones


@dataclass(eq=False)
class Factor:
    layer: int
    number: int
    name: str | None  # the user's
    prevalence: float
    divergence: float  # from the corpus; a meta-topic of filler is large, but has little
    heaviest: list[tuple[int, float]]  # columns and their weights
    relevant: list[tuple[int, float]]
    features: list[str]  # the names of the relevant ones, which it is called by
    stability: float | None = None  # if there are several chains
    kinds: dict[str, Features] = field(default_factory=dict)  # if the columns have kinds
    children: list[Link] = field(default_factory=list, repr=False)  # heaviest first
    parents: list[Link] = field(default_factory=list, repr=False)  # largest share first

    @property
    def is_doubtful(self) -> bool:
        return self.stability is not None and self.stability < stability.STABLE

    @property
    def mark(self) -> str:
        return " (doubtful)" * self.is_doubtful

    @property
    def title(self) -> str:
        own = f"{kind(self.layer)} {self.number}"
        return own if self.name is None else f'{own} "{printable(self.name)}"'

    def words(self, n: int | None = None) -> str:
        return self.listing(n, printable)

    def listing(self, n: int | None = None, shown: Callable[[str], str] = str) -> str:
        """Kind by kind, each with its part of ``n``."""
        if not self.kinds:
            return joined([shown(name) for name in self.features[:n]])
        size = -(-(n or len(self.features)) // len(self.kinds))
        return "; ".join(
            f"[{shown(kind)}] {joined([shown(name) for name in own.names[:size]])}"
            for kind, own in self.kinds.items()
        )


def kind(layer: int) -> str:
    return ("topic", "meta-topic", f"layer-{layer} meta-topic")[min(layer, 2)]


def joined(names: list[str]) -> str:
    return (" | " if any("," in name for name in names) else ", ").join(names)


def build_hierarchy(
    posterior: Posterior, n_features: int = 8, min_weight: float = 0.05
) -> list[list[Factor]]:
    """Each layer's active factors, the stable ones first, and then by prevalence.

    Links lighter than ``min_weight`` are left out, but every factor keeps its heaviest child, and
    its main parent if it has one.
    """
    n = whole_number("n_features", n_features, 1)
    least, names = real_number("min_weight", min_weight, 0, 1), posterior.column_names()
    levels: list[list[Factor]] = []
    for level, layer in enumerate(posterior.layers):
        (projected, terms), factors = ranking(posterior, level, "distinctiveness"), []
        relevance = (
            ranking(posterior, level, "relevance")[1] if posterior.structure.kinds else terms
        )
        found = stability.across_chains(posterior, level)
        for number, label in labels(posterior, n, level).items():
            weights, kinds = projected[number], {}
            for group, own in posterior.kind_columns().items():
                chosen = label if group is None else _relevant(relevance[number], weights, own, n)
                largest = _weighed(own[top(weights[own], n)], weights)
                kinds[group] = Features(largest, _weighed(chosen, weights), list(names[chosen]))
            heaviest, relevant, features = (
                _in_turns(own, n) for own in zip(*kinds.values(), strict=True)
            )
            name = posterior.given_name(level, number)
            sizes = float(layer.prevalence[number]), float(terms[number].sum())
            named = {key: own for key, own in kinds.items() if key is not None}
            score = None if found is None else float(found[number])
            factors.append(
                Factor(level, number, name, *sizes, heaviest, relevant, features, score, named)
            )
        factors.sort(key=lambda factor: factor.is_doubtful)
        if levels:
            _link(factors, levels[-1], layer.components, least)
        levels.append(factors)
    return levels


def _weighed(columns: Iterable[int], weights: Array) -> list[tuple[int, float]]:
    return [(int(at), float(weights[at])) for at in columns]


def _relevant(scores: Array, weights: Array, columns: Array, n: int) -> list[int]:
    """A kind may have few columns, so those that the factor hardly uses are left out."""
    used = columns[weights[columns] >= _LEAST_WEIGHT * weights[columns].max()]
    return used[top(scores[used], n)].tolist()


def _in_turns(lists: Sequence[list[Any]], n: int) -> list[Any]:
    """The first of each kind, then the second of each, and so on."""
    return [own for turn in zip_longest(*lists) for own in turn if own is not None][:n]


def _link(parents: list[Factor], children: list[Factor], components: Array, least: float) -> None:
    weights = components[np.ix_([p.number for p in parents], [c.number for c in children])]
    shares = as_shares(weights.T * [parent.prevalence for parent in parents]).T
    # A factor that no parent gives even a part of its due comes from the background.
    due = np.maximum(_LEAST_LINK, [_LEAST_DUE * child.prevalence for child in children])
    belongs = weights >= due
    kept = (weights >= least) & belongs.any(axis=0)
    kept[(shares * belongs).argmax(axis=0), np.arange(len(children))] = belongs.any(axis=0)
    kept[np.arange(len(parents)), weights.argmax(axis=1)] = True
    for row, column in np.argwhere(kept):
        link = Link(
            parents[row], children[column], float(weights[row, column]), float(shares[row, column])
        )
        link.parent.children.append(link)
        link.child.parents.append(link)
    for parent in parents:
        parent.children.sort(key=lambda link: -link.weight)
    for child in children:
        child.parents.sort(key=lambda link: -link.share)


def roots(levels: list[list[Factor]]) -> list[Factor]:
    """The top layer's factors, and then those below that stand on their own."""
    return [*levels[-1], *(own for level in levels[-2::-1] for own in level if not own.parents)]


def as_frame(levels: list[list[Factor]]) -> pd.DataFrame:
    """A line for each factor and parent; a factor without a parent has one line."""
    lines = []
    for factor in (factor for level in levels for factor in level):
        own = factor.layer, factor.number, factor.name, factor.prevalence, factor.listing()
        links: list[tuple[Any, ...]] = [
            (link.parent.number, link.weight, link.share) for link in factor.parents
        ]
        lines += [(*own, *link, factor.stability) for link in links or [(None, np.nan, np.nan)]]
    columns = ["layer", "factor", "name", "prevalence", "features", "parent", "weight", "share"]
    frame = pd.DataFrame(lines, columns=[*columns, "stability"])
    return frame.astype({"parent": "Int64", "stability": float})
