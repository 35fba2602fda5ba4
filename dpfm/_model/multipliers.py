"""Batches: the topics are shared, and each batch has its own multiplier for each input.

Within a block, batch b has the topics phi_mk beta_mb / Z_kb, where Z_kb = sum_m phi_mk beta_mb.
The priors are phi_mk ~ Gamma(alpha_mk, 1) and beta_mb ~ Gamma(a, a), where alpha_mk is eta plus any
prior counts. With the counts n, a step draws

    S_k     ~ Gamma(sum_m alpha_mk, 1), the sum of phi_k, on which the data have no bearing
    u_kb    ~ Gamma(n_kb, Z_kb)
    phi_mk  ~ Gamma(alpha_mk + n_mk, 1 + sum_b u_kb beta_mb)
    beta_mb ~ Gamma(a + n_mb, a + sum_k u_kb phi_mk)

Below, phi is divided by S and u multiplied by it. Labels have no multipliers but 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dpfm._model.native import Scaling, draw_gamma, draw_loadings, factor_table, product
from dpfm._model.prior import prior_counts_added
from dpfm._model.state import BatchCounts, State
from dpfm._model.structure import LOADING_FLOOR, Block, Structure, scale_within
from dpfm._support.arrays import Array, stream_key

PRIOR = 20.0  # a: the counts that a batch needs in a column to move its multiplier half way
_ROUNDS = 3  # between the multipliers and the norms that follow from them


@dataclass(frozen=True, eq=False)
class Batches:
    """What a model keeps of the batches that it has seen."""

    names: Array
    sizes: Array  # in rows
    n_tokens: Array
    multipliers: Array  # batches by inputs, in the first chain

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        batches = cls(**tree | {"names": np.array(tree["names"], object)})
        shape = len(batches.names), structure.n_inputs
        have_sizes = batches.sizes.shape == batches.n_tokens.shape == shape[:1]
        if batches.multipliers.shape != shape or not have_sizes:
            raise ValueError("the multipliers do not fit the batches")
        return batches


def _gamma(shapes: Array, key: int | None, name: str) -> Array:
    """Draw gammas at a rate of 1; without a key, take their means."""
    if key is None:
        return shapes.astype(np.float32)
    drawn = draw_gamma(shapes.astype(float).ravel(), stream_key(key, name))
    return drawn.reshape(shapes.shape).astype(np.float32)


def _gamma_table(counts: Array, key: int | None, threads: int) -> Array:
    """Do as `_gamma` for PRIOR + counts. Many are drawn faster as a Dirichlet times its sum."""
    if key is None:
        return counts + np.float32(PRIOR)
    whole = np.ascontiguousarray(counts.round(), np.int64)
    dirichlet = factor_table(*counts.shape)
    draw_loadings(whole, PRIOR, stream_key(key, "multipliers"), dirichlet, threads)
    sums = _gamma(PRIOR * len(whole) + whole.sum(axis=0), key, "sums")
    return dirichlet[:, : whole.shape[1]] * sums


def _biased_blocks(structure: Structure) -> Iterator[tuple[int, Block]]:
    """The blocks that have multipliers, with their numbers."""
    return ((number, block) for number, block in enumerate(structure.blocks) if block.is_content)


def _prior_totals(structure: Structure, block: Block, n_rows: int) -> Array:
    """Each topic's prior counts in a block, apart from eta."""
    is_inside = np.zeros(structure.n_inputs, bool)
    is_inside[block.inputs] = True
    totals = np.zeros(structure.widths[0])
    for topic, prior in enumerate(structure.priors):
        totals[topic] = prior.counts(n_rows)[is_inside[prior.columns]].sum()
    return totals


class _Auxiliaries(NamedTuple):
    """The first two draws of a step, in one block, for the topics up to the last one in use."""

    block: Block
    key: int | None
    prior_totals: Array
    by_topic: Array  # n_k
    sums: Array  # S
    rates: Array  # u, as topics by batches


def _auxiliaries(state: State, structure: Structure, key: int | None) -> Iterator[_Auxiliaries]:
    counts = state.batches
    assert counts is not None
    width = 1 + int(np.flatnonzero(counts.by_topic.any(axis=(1, 2))).max(initial=0))
    width = max(width, len(structure.priors))
    for number, block in _biased_blocks(structure):
        block_key = key if key is None or number == 0 else stream_key(key, "block", number)
        by_topic = counts.by_topic[:width, number]
        shapes = by_topic.clip(1)
        rates = counts.exposures[:width, number] * _gamma(shapes, block_key, "u") / shapes
        prior_totals = _prior_totals(structure, block, state.n_rows)[:width]
        sums = _gamma(counts.eta * block.size + prior_totals, block_key, "S").clip(1e-10)
        yield _Auxiliaries(block, block_key, prior_totals, by_topic.sum(axis=1), sums, rates)


def rescale(
    topics: Array, state: State, structure: Structure, threads: int, key: int | None = None
) -> Scaling:
    """Make that step, by its means if there is no key.

    ``topics`` is inputs by topics: Dirichlet(alpha_mk + n_mk), as if there were no batches. It is
    freed of them in place.
    """
    counts = state.batches
    assert counts is not None
    multipliers = np.ones(counts.multipliers.shape[::-1], np.float32)
    norms = np.ones((len(multipliers), len(structure.blocks), topics.shape[1]), np.float32)
    for number, drawn in enumerate(_auxiliaries(state, structure, key)):
        inputs, u, width = drawn.block.inputs, drawn.rates, len(drawn.sums)
        rates = drawn.sums + product(counts.multipliers[inputs], u.T, threads)
        shapes = state.eta[0] * len(inputs) + drawn.prior_totals + drawn.by_topic
        phi = topics[inputs, :width] * _gamma(shapes, drawn.key, "phi").clip(1e-10) / rates
        topics[inputs, :width] = np.maximum(phi / phi.sum(axis=0), LOADING_FLOOR)
        beta = _gamma_table(counts.by_input[inputs], drawn.key, threads)
        beta /= PRIOR + product(phi, u, threads)
        multipliers[:, inputs] = beta.T
        norms[:, number] = product(beta.T, topics[inputs], threads)
    return Scaling(multipliers, norms)


def exposure_of_eta(state: State, structure: Structure, key: int, threads: int) -> float:
    """sum_mk log(1 + sum_b u_kb beta_mb) over the topics that are not frozen.

    With phi integrated out, this is what the data add to the rate of eta's gamma posterior. Its u
    is the one that `rescale` draws from the same key, so that phi then follows from it.
    """
    assert state.batches is not None
    total = 0.0
    for drawn in _auxiliaries(state, structure, key):
        rates = product(state.batches.multipliers[drawn.block.inputs], drawn.rates.T, threads)
        first_free = structure.n_frozen if drawn.block.is_data else 0
        total += np.log1p(rates / drawn.sums, dtype=float)[:, first_free:].sum()
    return total


def mean_topics(state: State, structure: Structure) -> Array:
    """Inputs by topics: the mean of Psi given the counts, as if there were no batches."""
    with prior_counts_added(state.counts[0], structure.priors, state.n_rows):
        topics = state.counts[0].astype(np.float32) + np.float32(state.eta[0])
    scale_within(topics, [block.inputs for block in structure.blocks])
    return topics


def multipliers_under(topics: Array, counts: BatchCounts, structure: Structure) -> Array:
    """Batches by inputs: the multipliers' means given these topics, which are free of batches.

    Only their prior tells a column's multipliers from its weights, so the two wander together in a
    chain. Multipliers therefore suit only the topics that they were worked out for.
    """
    multipliers = np.ones(counts.multipliers.shape, np.float32)
    for number, block in _biased_blocks(structure):
        phi, beta = topics[block.inputs], counts.multipliers[block.inputs]
        for _ in range(_ROUNDS):
            u = counts.by_topic[:, number] / product(phi.T, beta)
            beta = (PRIOR + counts.by_input[block.inputs]) / (PRIOR + product(phi, u))
        multipliers[block.inputs] = beta
    return np.ascontiguousarray(multipliers.T)


def _biases(counts: BatchCounts, structure: Structure) -> Array:
    """Inputs by topics: the factor by which the batches, all together, have raised each count."""
    biases = np.ones(structure.shapes[0], np.float32)
    for number, block in _biased_blocks(structure):
        exposures = counts.exposures[:, number]
        prior_total = np.float32(counts.eta * block.size)
        biased = prior_total + product(counts.multipliers[block.inputs], exposures.T)
        biases[block.inputs] = biased / (prior_total + exposures.sum(axis=1))
    return biases


def counts_without_batches(table: Array, counts: BatchCounts, structure: Structure) -> Array:
    """Counts of inputs by topics, as they would be if all multipliers were 1."""
    return table / _biases(counts, structure)


def without_batches(state: State, structure: Structure) -> State:
    """The state that the same rows would have if all multipliers were 1."""
    assert state.batches is not None
    topic_counts = counts_without_batches(state.counts[0], state.batches, structure)
    return replace(state, counts=[topic_counts, *state.counts[1:]], batches=None)


def with_batches(state: State, structure: Structure, multipliers: Array, sizes: Array) -> State:
    """Undo `without_batches`: deal a state's rows at random to batches of these relative sizes.

    The counts by batch are those for which `rescale` gives these multipliers again. A batch of size
    0 gets none.
    """
    topics = mean_topics(state, structure)
    shape = structure.widths[0], len(structure.blocks), len(sizes)
    counts = BatchCounts(
        by_input=np.zeros(multipliers.shape[::-1], np.float32),
        by_topic=np.zeros(shape, np.float32),
        exposures=np.zeros(shape, np.float32),
        multipliers=multipliers.T.astype(np.float32),
        eta=state.eta[0],
    )
    shares = sizes / max(sizes.sum(), 1e-300)
    for number, block in _biased_blocks(structure):
        phi, beta = topics[block.inputs], counts.multipliers[block.inputs]
        counts.by_topic[:, number] = np.outer(state.counts[0][block.inputs].sum(axis=0), shares)
        counts.exposures[:, number] = counts.by_topic[:, number] / product(phi.T, beta)
        expected = product(phi, counts.exposures[:, number])
        counts.by_input[block.inputs] = (beta * (PRIOR + expected) - PRIOR).clip(0) * (sizes > 0)
    topic_counts = (state.counts[0] * _biases(counts, structure)).astype(np.float32)
    return replace(state, counts=[topic_counts, *state.counts[1:]], batches=counts)
