"""What a fit leaves: the stored draws, and their summary layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from dpfm._model.agreement import Nearest, Profiles, nearest_topics, profiles
from dpfm._model.columns import Columns, as_names
from dpfm._model.curation import Curation, UserEdits
from dpfm._model.draws import Draw, SparseLoadings
from dpfm._model.history import History
from dpfm._model.multipliers import Batches
from dpfm._model.recipe import Recipe
from dpfm._model.size_scores import SizeScores
from dpfm._model.structure import Structure, Sum, as_array, as_shares, is_active, scale_within
from dpfm._support.arrays import Array
from dpfm._support.checks import whole_number
from dpfm._support.notes import counted

# Of EM, that divide a factor's tokens among its parents. With more, a few meta-topics that together
# fit a row displace the one that is most like it.
ASCENT_STEPS = 2
_LEAST_KEPT = 0.1  # of a meta-topic's weight; if the rest is dropped, it goes too
_LEAST_KNOWN_USE = 0.25  # of one row, in all rows together, for a known topic to be active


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
    """All that a model has learnt, and what a user has said of it. A model file holds this."""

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
    size_scores: SizeScores | None = None  # by which it counted them
    coherence: Array | None = None  # of each fitted topic of the first chain, if a fit measured it
    stream: dict[str, Any] | None = None  # what it takes to go on exactly, after partial_fit
    batches: Batches | None = None  # if the rows had any
    curated: Curation | None = None  # once a topic of the first chain has been merged or dropped
    added: dict[str, Any] | None = None  # by the last update: rows, columns and topics

    def __post_init__(self) -> None:
        if self.structure.priors and not self.given_names:
            names: list[list[str | None]] = [[None] * width for width in self.structure.widths]
            for topic, prior in enumerate(self.structure.priors):
                names[0][topic] = prior.name
            self.given_names = names

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name, own in vars(Posterior).items() if isinstance(own, cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        structure = Structure.from_tree(tree["structure"])
        chains = [[Draw.from_tree(draw, structure) for draw in chain] for chain in tree["chains"]]
        if not chains or not all(chains):
            raise ValueError("it holds no draws")
        if tuple(map(len, tree["given_names"])) not in ((), structure.widths):
            raise ValueError("the factors' names do not fit the layers")
        saved_columns = tree["columns"]
        columns = Columns(
            size=structure.n_features,
            names=as_array(saved_columns["names"]),
            recipe=Recipe.from_tree(saved_columns["recipe"]),
            groups=as_array(saved_columns.get("groups")),
            n_first=saved_columns.get("n_first"),
        )
        if tree.get("coherence") is not None and len(tree["coherence"]) != structure.widths[0]:
            raise ValueError("the coherences do not fit the topics")
        parts: dict[str, Any] = {
            "structure": structure,
            "columns": columns,
            "chains": chains,
            "history": History(**tree["history"]),
        }
        if tree.get("curated"):
            parts["curated"] = Curation.from_tree(tree["curated"], structure.widths[0])
        if tree.get("size_scores"):
            parts["size_scores"] = SizeScores(**tree["size_scores"])
        if tree.get("batches"):
            parts["batches"] = Batches.from_tree(tree["batches"], structure)
        return cls(**tree | parts)

    @property
    def edits(self) -> UserEdits:
        return UserEdits(self.given_names, self.curated)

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
        n_active = [int(layer.active.sum()) for layer in self.layers]
        text = f"Kept {counted(n_active[0], 'topic')}"
        if len(n_active) > 1:
            text += f" under {counted(n_active[1], 'meta-topic')}"
        text += "."
        is_full = self.fitted_layers[0].active.all()
        if is_full and (self.n_supported or 0) > self.structure.widths[0]:
            text += " The rows hold more, so a wider first layer would find more."
        return text

    def layer_number(self, layer: Any, name: str = "layer") -> int:
        """Check that an argument of this name is the number of a layer."""
        return whole_number(name, layer, 0, self.structure.depth - 1)

    def given_name(self, layer: int, number: int) -> str | None:
        """The name that a user has given to a factor, if any."""
        return self.given_names[layer][number] if self.given_names else None

    def factor_names(self, layer: int) -> Array:
        """Each factor's given name, or else the one that is made from its number."""
        stem = "topic" if layer == 0 else f"layer{layer}_topic"
        numbers = range(self.structure.widths[layer])
        return as_names(self.given_name(layer, number) or f"{stem}{number}" for number in numbers)

    def is_listed(self, layer: int) -> Array:
        """Whether frames list each factor: it is alive or has a name, and no edit has hidden it."""
        is_alive = self.chains[0][-1].alive[layer]
        has_name = [self.given_name(layer, number) is not None for number in range(len(is_alive))]
        return (is_alive | has_name) & self.edits.is_shown(layer, len(is_alive))

    def column_names(self) -> Array:
        """The columns' names; x0, x1 and so on if they have none."""
        if self.columns.names is not None:
            return self.columns.names
        return as_names(f"x{column}" for column in range(self.columns.size))

    def kind_columns(self) -> dict[str | None, Array]:
        """Each kind's columns; or all, under None."""
        return {block.name: block.inputs for block in self.structure.data_blocks}

    @cached_property
    def mean_draw(self) -> Draw:
        """The mean of the chain that is shown, the first. Each numbers its factors differently."""
        return Draw.average(self.chains[0])

    @cached_property
    def mean_draws(self) -> list[Draw]:
        """The mean of each chain."""
        return [self.mean_draw, *map(Draw.average, self.chains[1:])]

    @cached_property
    def topic_profiles(self) -> list[Profiles]:
        """The profiles of each chain's fitted topics."""
        return [profiles(mean, 0) for mean in self.mean_draws]

    @cached_property
    def edited_profiles(self) -> Profiles:
        """The profiles of the first chain's topics, after the user's merges."""
        if self.curated is None:
            return self.topic_profiles[0]
        return profiles(self.mean_draw, 0, self.curated.mixing(self.fitted_layers[0].prevalence))

    @cached_property
    def nearest(self) -> list[Nearest]:
        """For each other chain, its topics that are most like the first's."""
        first, *others = self.topic_profiles
        return [nearest_topics(first, other) for other in others]

    @cached_property
    def fitted_layers(self) -> list[Layer]:
        """The first chain's layers, without the user's merges and drops."""
        return self._layers_of(self.mean_draw)

    @cached_property
    def layers(self) -> list[Layer]:
        """The layers as results show them, with the user's merges and drops."""
        curation = self.curated
        if curation is None:
            return self.fitted_layers
        topics, *upper = self.fitted_layers
        shown_topics = replace(
            topics,
            components=curation.mixing(topics.prevalence) @ topics.components,
            prevalence=curation.merged(topics.prevalence),
            dispersion=curation.merged(topics.dispersion),
            active=curation.after_edits(topics.active) > 0,
        )
        layers = [shown_topics]
        for below, layer in zip(self.fitted_layers, upper, strict=False):
            is_lost = below.active & ~layers[-1].active
            weights = curation.merged(layer.components) if below is topics else layer.components
            weights = weights * ~is_lost + 1e-12
            kept_weights = weights.sum(axis=1)
            shown = replace(
                layer,
                components=as_shares(weights),
                prevalence=layer.prevalence * kept_weights,
                active=layer.active & (kept_weights > _LEAST_KEPT),
            )
            layers.append(shown)
        return layers

    @cached_property
    def by_tokens(self) -> list[Layer]:
        """The `layers` as a reader is told them, with each size and weight as a part of the tokens.

        The model's own say how often a factor is switched on, however little it then explains.
        """
        layers = [self.layers[0]]
        for layer in self.layers[1:]:
            child_sizes = layers[-1].prevalence * layers[-1].active
            sizes = layer.prevalence * layer.active
            for _ in range(ASCENT_STEPS):  # as for a row that has the whole corpus's shares
                tokens = as_shares(layer.components.T * sizes).T * child_sizes
                sizes = tokens.sum(axis=1)
            parts = as_shares(tokens + 1e-12 * layer.components)
            layers.append(replace(layer, components=parts, prevalence=sizes))
        return layers

    def summarise(self, chain: int) -> list[Layer]:
        """The layers of any chain, as they were fitted."""
        return self._layers_of(self.mean_draws[chain]) if chain else self.fitted_layers

    def _layers_of(self, draw: Draw) -> list[Layer]:
        layers: list[Layer] = []
        for layer, means in enumerate(draw.row_means):
            loadings = draw.loadings[layer]
            pooled = loadings.counts().astype(float).toarray()
            kinds = []
            if layer == 0:
                kinds = [block.inputs for block in self.structure.kinds]
            else:  # switching on a factor that explains nothing means nothing
                pooled[~layers[-1].active] = 0
            pooled += loadings.prior
            scale_within(pooled, kinds)
            active = is_active(means) & draw.alive[layer]
            if layer == 0:
                if self.n_supported:  # the rows showed every topic that is alive
                    active = draw.alive[0].copy()
                # The few rows that use a known topic would be credited to others without it.
                n_frozen = self.structure.n_frozen
                active[:n_frozen] = means[Sum.SHARE, :n_frozen] * self.n_rows >= _LEAST_KNOWN_USE
            summary = Layer(
                components=np.ascontiguousarray(pooled.T),
                prevalence=as_shares(means[Sum.ASSIGNED]),
                dispersion=draw.parameters.dispersions[layer].copy(),
                active=active,
                eta=loadings.prior,
            )
            layers.append(summary)
        return layers

    def content_topics(self, chain: int) -> Array:
        """A chain's fitted topics over all that new rows may hold, as inputs by topics."""
        topics = self.summarise(chain)[0].components.T
        if self.structure.embedding_block is None:
            return topics
        draws = self.chains[chain]
        centres = SparseLoadings.average([draw.topic_loadings[1] for draw in draws]).mean()
        return np.vstack([topics, centres[:, : topics.shape[1]]])

    def projected(self, layer: int) -> Array:
        """Each factor of a layer as the distribution of its tokens over the data's columns."""
        return reduce(np.matmul, (below.components for below in self.by_tokens[layer::-1]))

    def is_set_aside(self, chain: int) -> Array:
        """For each fitted topic of a chain: whether it was dropped, or is the twin of one."""
        is_dropped = self.curation.is_dropped[self.curation.targets]
        if not chain or not is_dropped.any():
            return is_dropped
        numbers, is_twin, _ = self.nearest[chain - 1]
        return np.isin(np.arange(len(is_dropped)), numbers[is_dropped & is_twin])
