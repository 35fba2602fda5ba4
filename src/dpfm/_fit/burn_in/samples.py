"""The part of a fit's start that is made on a sample of the rows, before its first iteration.

Long rows climb by EM, and short ones are swept under blurred topics; those between get some of
each. The sample is in this process, so SVI and a cluster start as one machine's Gibbs does.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from dpfm._data.sources import RowBatch, first_rows
from dpfm._fit.burn_in import climb, start
from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.gibbs_chain import local_chains
from dpfm._fit.phases import Phase, Place
from dpfm._model import Structure, Sum
from dpfm._native import unmarked
from dpfm._state import State
from dpfm._utils.native import Array, stream_key

_PASSES_WITH_SPARE = 25
_ROWS_PER_TOPIC, _ENTRIES_PER_COLUMN, _FEWEST_ENTRIES = 20, 10, 200_000  # of the first sample
_SPARE, _FEWEST_SPARE = 0.6, 4  # topics; with none to spare, a start often joins two that differ


def _first(sample: RowBatch, n_rows: int) -> RowBatch:
    return RowBatch(sample.matrix[:n_rows], sample.numbers[:n_rows])


def sizes(
    findings: Findings, structure: Structure, n_rows: int, ends_on_all: bool
) -> tuple[int, ...]:
    """The rows of each sample. They double up to all, as far as the survey's sample reaches."""
    assert findings.sample is not None
    matrix, n_topics = findings.sample.matrix, findings.n_topics or structure.widths[0]
    n_entries = max(_FEWEST_ENTRIES, _ENTRIES_PER_COLUMN * structure.n_features)
    fewest = max(_ROWS_PER_TOPIC * n_topics, n_entries * matrix.shape[0] / matrix.nnz)
    halvings = range(int(np.log2(max(1, n_rows / fewest))), ends_on_all - 1, -1)
    return tuple(dict.fromkeys(min(n_rows >> at, matrix.shape[0]) for at in halvings))


def _climb(structure: Structure, findings: Findings, threads: int) -> climb.Climb:
    """As much of the sample, and as many passes, as the rows' length calls for."""
    assert findings.sample is not None
    rows = first_rows(findings.sample.matrix, findings.deepness * findings.sample.matrix.nnz)
    rows, batches = unmarked(rows, structure.shapes[0][0])
    # A short kind counts for more here, or EM would divide the topics by the long kind's noise.
    longest = max(block.share for block in structure.seen)
    boosts = [np.sqrt(longest / max(own.share, 1e-4)) * own.is_seen for own in structure.blocks]
    weights = np.maximum(boosts, [own.weight for own in structure.blocks])[
        structure.block_numbers()
    ]
    rows = csr_array(rows * weights) if weights.max() > 1 else rows
    passes = int(findings.deepness * climb.PASSES)
    own = climb.Climb(rows, structure.parts, threads, passes, structure.fixed)
    if structure.n_batches:
        own.take_batches(batches, structure.n_batches, structure.eta[0])
    return own


def _settle(own: climb.Climb, structure: Structure, state: State, is_needed: bool) -> State:
    """Climb to the end, and return the state with those topics. EM's are its living ones."""
    state, prior = for_rows(state, own.shape[0]), np.full(structure.shapes[0], state.eta[0])
    with structure.pulls(state.n_rows).added_to(prior):
        has_settled = own.run(prior[:, state.alive[0]])
    if is_needed and not has_settled:
        message = "The fit has not settled: its start was still climbing. Try fewer topics."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    state.counts[0][:, state.alive[0]] = own.by_column
    state.sums[0][Sum.ASSIGNED] = state.counts[0].sum(axis=0)
    if own.batches:
        blank = np.zeros((2, structure.widths[0], structure.n_batches), np.float32)
        state.batches = own.batches._replace(by_topic=blank[0], exposures=blank[1])
        state.batches.by_topic[state.alive[0]] = own.batches.by_topic
        state.batches.exposures[state.alive[0]] = own.batches.exposures
    return state


def climbed_from(
    structure: Structure, findings: Findings, states: list[State], threads: int
) -> list[State]:
    """A fitted model's states, with their topics moved to suit the rows."""
    if not (own := _climb(structure, findings, threads)).passes:
        return states
    moved = []
    for state in states:
        own.begin(state.counts[0][:, state.alive[0]] + state.eta[0])
        moved.append(
            for_rows(_settle(own, structure, state, findings.deepness > 0.5), state.n_rows)
        )
    return moved


def _clusters(own: climb.Climb, findings: Findings, size: int, key: int) -> Array:
    """Inputs by clusters: the sums of rows that lie together along the survey's directions."""
    assert findings.sample is not None and findings.signal is not None
    n_topics, columns, directions = findings.signal
    rows = findings.sample.matrix[: own.shape[0], columns]
    places = rows @ directions[:, : n_topics - 1] / rows.sum(axis=1).clip(1)[:, None]
    if not (places.size and 0 < size <= len(places)):
        return np.zeros((own.shape[1], size))
    # One thread keeps the result the same on any machine size.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        numbers = KMeans(size, random_state=key % 2**32).fit_predict(scale(places))
    return own.rows.T @ np.eye(size)[numbers]


def _climbed(
    structure: Structure, findings: Findings, seeds: list[int], threads: int
) -> list[State]:
    """A state for each seed. The deeper the rows, the more of the spare topics EM merges itself."""
    n_topics, own = findings.n_topics or structure.widths[0], _climb(structure, findings, threads)
    spare = max(_FEWEST_SPARE, round(_SPARE * n_topics)) * bool(findings.n_topics)
    spare *= not structure.n_fixed  # they would copy known topics
    merged = round(findings.deepness * spare)
    if structure.n_batches:  # under EM they would each take a batch
        spare, merged = spare - merged, 0
    unsupported = np.setdiff1d(
        np.arange(structure.n_fixed, len(structure.named)), structure.start().topics
    )
    kept = min(structure.widths[0], n_topics + len(unsupported) + spare - merged)
    states = [start.blank_state(structure, own.shape[0], kept) for _ in seeds]
    for at, seed in enumerate(seeds if own.passes else ()):
        alive = states[at].alive[0]
        first = np.pad(states[at].counts[0][:, alive], ((0, 0), (0, merged)))
        key = stream_key(seed, "climb")
        if structure.kinds and findings.signal:  # a short kind is lost on topics that start alike
            is_blank = ~first.any(axis=0)
            first[:, is_blank] = _clusters(own, findings, int(is_blank.sum()), key)
        own.scatter(first, key)
        if findings.signal and merged:
            own.run(structure.eta[0], _PASSES_WITH_SPARE)
            own.merge_to(alive.sum(), alive[: len(structure.named)].sum())
        if structure.n_batches:
            own.run_evenly(structure.eta[0])
        states[at] = _settle(own, structure, states[at], findings.deepness > 0.5)
    return states


def start_on(
    structure: Structure,
    findings: Findings,
    stages: Sequence[tuple[int, Phase]],
    seeds: list[int],
    threads: int,
) -> list[State]:
    """Each stage is a number of the sample's rows, and the phase that they go through."""
    assert findings.sample is not None
    states = _climbed(structure, findings, seeds, threads)
    for stage, (n_rows, phase) in enumerate(stages):
        keys = [stream_key(seed, "sample", stage) for seed in seeds]
        batch = _first(findings.sample, n_rows)
        states = [for_rows(own, len(batch.numbers)) for own in states]
        for chain in local_chains(structure, states, keys, batch):
            for done in range(1, phase.length + 1):
                place = Place(done, phase, done, None)
                chain.visit(start.visit_at(place, chain.state), threads)
                start.conclude(place, chain, threads)
    return states


def for_rows(state: State, n_rows: int) -> State:
    """The state that so many rows of the same kind would have."""
    ratio = n_rows / state.n_rows if state.sums[0].any() else 1
    counts = [(own * ratio).astype("f4") for own in state.counts]
    state = replace(state, batches=state.batches and state.batches.scaled(ratio))
    return replace(state, counts=counts, sums=[own * ratio for own in state.sums], n_rows=n_rows)
