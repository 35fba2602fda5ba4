"""What a fit leaves: the stored draws, and their summary layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from dpfm._agreement import twins
from dpfm._counts import Columns, as_names
from dpfm._curation import Curation
from dpfm._draws import Draw
from dpfm._history import History
from dpfm._model import Structure, Sum, as_array, as_shares, is_active, scale_within
from dpfm._recipe import Recipe
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array

_LEAST_KEPT = 0.1  # of a meta-topic's weight; if the rest is dropped, it goes too


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """One layer of a fitted model, averaged over the draws of the chain that is shown.

    Attributes
    ----------
    components : ndarray of shape (factors, inputs)
        Each factor's distribution over the columns, or over the active factors of the layer below.
        With kinds of columns, a topic has a distribution over each kind.
    prevalence : ndarray of shape (factors,)
        Each factor's share of the layer's counts.
    dispersion : ndarray of shape (factors,)
        The shape r of each factor's gamma prior; 0 if burn-in took the factor out of the model.
    active : ndarray of bool, of shape (factors,)
        False for surplus factors, whose components are only noise, and for topics that were
        dropped or merged into another.
    eta : float
        The Dirichlet prior of the components, as set or as learnt.
    """

    components: Array
    prevalence: Array
    dispersion: Array
    active: Array
    eta: float

    def __repr__(self) -> str:
        n_factors, n_inputs = self.components.shape
        return f"Layer({n_factors} factors over {n_inputs} inputs, {self.active.sum()} active)"


@dataclass(eq=False)
class Posterior:
    structure: Structure
    columns: Columns
    seed: int
    chains: list[list[Draw]]
    history: History
    n_iter: int
    n_steps: int  # the count of SVI's steps from which partial_fit goes on
    burn_in: int
    n_rows: int
    row_lengths: Array  # evenly spaced quantiles
    given_names: Sequence[Sequence[str | None]] = ()  # by layer and factor, once any is named
    n_supported: int | None = None  # the topics that the survey found, if it counted them
    stream: dict[str, Any] | None = None  # what it takes to go on exactly, after partial_fit
    multipliers: Array | None = None  # the batches of `columns` by columns, in the first chain
    curated: Curation | None = None  # once a topic of the first chain has been merged or dropped
    added: dict[str, Any] | None = None  # by the last update: rows, columns and topics

    def __post_init__(self) -> None:
        if (named := self.structure.named) and not self.given_names:
            names: list[list[str | None]] = [[None] * width for width in self.structure.widths]
            names[0][: len(named)] = named
            self.given_names = names

    def __getstate__(self) -> dict[str, Any]:
        cached = "layers", "fitted_layers", "mean_draw", "twins"
        return {name: value for name, value in vars(self).items() if name not in cached}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        structure = Structure.from_tree(tree["structure"])
        chains = [[Draw.from_tree(draw, structure) for draw in chain] for chain in tree["chains"]]
        if not chains or not all(chains):
            raise ValueError("it holds no draws")
        if tuple(map(len, tree["given_names"])) not in ((), structure.widths):
            raise ValueError("the factors' names do not fit the layers")
        names, recipe = as_array(tree["columns"]["names"]), tree["columns"]["recipe"]
        groups = as_array(tree["columns"].get("groups"))
        batches = as_array(tree["columns"].get("batches"))
        if batches is not None and tree["multipliers"].shape != (
            len(batches),
            structure.n_features,
        ):
            raise ValueError("the multipliers do not fit the batches")
        parts: dict[str, Any] = {
            "structure": structure,
            "columns": Columns(
                structure.n_features, names, Recipe.from_tree(recipe), groups, batches
            ),
            "chains": chains,
            "history": History(**tree["history"]),
        }
        if tree.get("curated"):
            parts["curated"] = Curation.from_tree(tree["curated"], structure.widths[0])
        return cls(**tree | parts)

    @property
    def curation(self) -> Curation:
        return self.curated or Curation.none(self.structure.widths[0])

    @property
    def dropped(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.curation.is_dropped).tolist())

    @property
    def has_structure(self) -> bool | None:
        """Whether the rows differ beyond chance; None if they were not tested."""
        return None if self.n_supported is None else self.n_supported > 1

    def describe_size(self) -> str:
        """A sentence or two on how many factors the fit kept."""
        topics, *upper = (int(layer.active.sum()) for layer in self.layers)
        text = f"Kept {topics} topic{'s' * (topics != 1)}"
        text += f" under {upper[0]} meta-topic{'s' * (upper[0] != 1)}." if upper else "."
        if (self.n_supported or 0) > self.structure.widths[0]:
            text += " The rows hold more, so a wider first layer would find more."
        return text

    def layer_number(self, layer: Any, name: str = "layer") -> int:
        return whole_number(name, layer, 0, self.structure.depth - 1)

    def given_name(self, layer: int, number: int) -> str | None:
        return self.given_names[layer][number] if self.given_names else None

    def factor_names(self, layer: int) -> Array:
        stem, width = f"layer{layer}_topic" if layer else "topic", self.structure.widths[layer]
        return as_names(self.given_name(layer, at) or f"{stem}{at}" for at in range(width))

    def living(self, layer: int) -> Array:
        """A mask of the factors that frames show: those not retired, and those with a name."""
        names = self.given_names[layer] if self.given_names else [None]
        kept = self.chains[0][-1].alive[layer] | np.array([own is not None for own in names])
        return kept if layer else kept & self.curation.is_shown

    def column_names(self) -> Array:
        names = self.columns.names
        return as_names(f"x{at}" for at in range(self.columns.size)) if names is None else names

    def kind_columns(self) -> dict[str | None, Array]:
        """Each kind's columns; or all, under None."""
        return {block.name: block.inputs for block in self.structure.seen}

    @cached_property
    def mean_draw(self) -> Draw:
        """Of the chain that is shown, the first. Each numbers its factors in its own way."""
        return Draw.average(self.chains[0])

    @cached_property
    def twins(self) -> list[Array]:
        return twins(self.chains)

    @cached_property
    def fitted_layers(self) -> list[Layer]:
        return self.summarise(0)

    @cached_property
    def layers(self) -> list[Layer]:
        """As they are told: with the user's merges and drops."""
        if (curation := self.curated) is None:
            return self.fitted_layers
        topics, *upper = self.fitted_layers
        layers = [
            replace(
                topics,
                components=curation.mixing(topics.prevalence) @ topics.components,
                prevalence=curation.merged(topics.prevalence),
                dispersion=curation.merged(topics.dispersion),
                active=curation.told(topics.active) > 0,
            )
        ]
        for below, layer in zip(self.fitted_layers, upper, strict=False):
            is_lost = below.active & ~layers[-1].active
            weights = curation.merged(layer.components) if below is topics else layer.components
            weights = weights * ~is_lost + 1e-12
            kept = weights.sum(axis=1)
            changes = {"components": as_shares(weights), "prevalence": layer.prevalence * kept}
            layers.append(replace(layer, **changes, active=layer.active & (kept > _LEAST_KEPT)))
        return layers

    def summarise(self, chain: int) -> list[Layer]:
        draw = Draw.average(self.chains[chain]) if chain else self.mean_draw
        layers: list[Layer] = []
        for level, means in enumerate(draw.row_means):
            loadings = draw.loadings[level]
            pooled = loadings.counts().astype(float).toarray()
            if layers:  # switching on a factor that explains nothing means nothing
                pooled[~layers[-1].active] = 0
            pooled += loadings.prior
            scale_within(pooled, [] if level else [block.inputs for block in self.structure.kinds])
            active = is_active(means) & draw.alive[level]
            if self.n_supported and not level:  # a known topic stays alive even if no row has it
                active[self.structure.n_fixed :] = draw.alive[0][self.structure.n_fixed :]
            layer = Layer(
                components=np.ascontiguousarray(pooled.T),
                prevalence=as_shares(means[Sum.ASSIGNED]),
                dispersion=draw.parameters.dispersions[level].copy(),
                active=active,
                eta=loadings.prior,
            )
            layers.append(layer)
        return layers

    def projected(self, level: int) -> Array:
        """Each factor of a layer as a distribution over the data's columns."""
        return reduce(np.matmul, (layer.components for layer in self.layers[level::-1]))

    def is_set_aside(self, chain: int) -> Array:
        """For each fitted topic of a chain: whether it was dropped, or is the twin of one."""
        is_dropped = self.curation.is_dropped[self.curation.targets]
        if not chain or not is_dropped.any():
            return is_dropped
        return np.isin(np.arange(len(is_dropped)), self.twins[chain - 1][is_dropped])
