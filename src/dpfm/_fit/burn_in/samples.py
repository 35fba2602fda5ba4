"""The part of a fit's start that is made on a sample of the rows, before its first iteration.

Long rows climb by EM, and short ones are swept under blurred topics; those between get some of
each. The sample is in this process, so SVI and a cluster start as one machine's Gibbs does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfm._data.sources import RowBatch, first_rows
from dpfm._fit.burn_in import climb, start
from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.gibbs_chain import local_chains
from dpfm._fit.phases import Phase, Place
from dpfm._model import Structure, Sum
from dpfm._state import State
from dpfm._utils.native import stream_key

import os
_ROWS_PER_TOPIC, _FEWEST_ENTRIES = int(os.environ.get("RPT",8)), 100_000  # of the first sample
_SPARE, _FEWEST_SPARE = 0.6, 4  # topics; with none to spare, a start often joins two that differ


def _first(sample: RowBatch, n_rows: int) -> RowBatch:
    return RowBatch(sample.matrix[:n_rows], sample.numbers[:n_rows])


def sizes(findings: Findings, structure: Structure, n_rows: int, ends_on_all: bool) -> tuple[int, ...]:
    """The rows of each sample. They double up to all, as far as the survey's sample reaches."""
    assert findings.sample is not None
    matrix, n_topics = findings.sample.matrix, findings.n_topics or structure.widths[0]
    fewest = max(_ROWS_PER_TOPIC * n_topics, _FEWEST_ENTRIES * matrix.shape[0] / matrix.nnz)
    halvings = range(int(np.log2(max(1, n_rows / fewest))), ends_on_all - 1, -1)
    return tuple(dict.fromkeys(min(n_rows >> at, matrix.shape[0]) for at in halvings))


def _n_started(findings: Findings) -> int:
    """The topics that a start has, before the surplus is merged away; 0 for all."""
    return findings.n_topics and findings.n_topics + max(_FEWEST_SPARE, round(_SPARE * findings.n_topics))


def _climbed(
    structure: Structure, findings: Findings, seeds: list[int], threads: int
) -> list[State]:
    """A state for each seed, with as much of EM as the rows' length calls for."""
    assert findings.sample is not None
    deepness, width = findings.deepness, structure.widths[0]
    rows = first_rows(findings.sample.matrix, deepness * findings.sample.matrix.nnz)
    started, passes = _n_started(findings) or width, int(deepness * climb.PASSES)
    kept = min(width, started - round(deepness * (started - findings.n_topics)) * bool(findings.n_topics))
    states = [start.blank_state(structure, rows.shape[0], kept) for _ in seeds]
    if not passes:
        return states
    units, pulls = np.flatnonzero(states[0].alive[0]), np.zeros(structure.shapes[0], np.float32)
    weights = np.array([block.weight for block in structure.blocks])[structure.block_numbers()]
    parts = [block.inputs for block in structure.blocks] if len(structure.blocks) > 1 else []
    own = climb.Climb(rows * weights if weights.max() > 1 else rows, parts, 0, threads)
    spare = (0, 0), (0, started - kept)
    with structure.pulls(rows.shape[0]).added_to(pulls):
        pulls = pulls[:, units] + np.float32(structure.eta[0])
    for state, seed in zip(states, seeds, strict=True):
        first = np.pad(state.counts[0][:, units], spare)
        own.scatter(first.shape[1], stream_key(seed, "climb"), first / first.sum(axis=0).clip(1e-9))
        if findings.signal and started > kept:
            own.prior = np.pad(pulls, spare, constant_values=structure.eta[0])
            own.run(passes // 8)
            own.merge_to(len(units), findings.signal, (units < len(structure.named)).sum())
        own.prior = pulls
        own.run(passes)
        state.counts[0][:, units] = own.by_column
        state.sums[0][Sum.ASSIGNED] = state.counts[0].sum(axis=0)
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
    counts = [np.float32(own * ratio) for own in state.counts]
    return replace(state, counts=counts, sums=[own * ratio for own in state.sums], n_rows=n_rows)
