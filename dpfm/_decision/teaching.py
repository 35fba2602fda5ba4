"""Giving further rows to a classifier's learners, in `partial_fit` and in an update."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._decision.evidence import evidence_table, topic_evidence
from dpfm._decision.learner import Learner
from dpfm._decision.shown_rows import report_unshown, rows_to_show
from dpfm._fit.start.levels import with_multipliers_of
from dpfm._fit.svi_chain import SviChain
from dpfm._fit.update.growth import new_input_places
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Structure, Sum, as_shares, is_active
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory
from dpfm._rows.suppliers import has_enough_texts
from dpfm._support.arrays import Array, stream_key
from dpfm._support.blas import one_blas_thread


def rule_counts(rows: Rows, structure: Structure, rng: np.random.Generator) -> csr_array:
    """Training rows as a rule takes them: without their labels, and free of their batches."""
    return rows.with_matrix(rows.matrix[:, : structure.n_content_inputs]).levelled_counts(rng)


def further_rows_to_show(learners: Sequence[Learner], source: InMemory) -> Array:
    """Whether the direct weights may learn from each row of a part. The first has no learners."""
    labels, texts = source.annotations.labels, source.annotations.texts
    assert labels is not None
    shown_before, n_rows = np.zeros(labels.block.size), source.n_rows
    if learners:
        shown_before, n_rows = learners[0].shown_rows(), n_rows + learners[0].n_rows
    suppliers = np.arange(source.n_rows)
    if texts is not None and (learners or has_enough_texts(texts)):
        suppliers = texts
    is_shown = rows_to_show(labels.codes, suppliers, np.ones(source.n_rows), shown_before, n_rows)
    report_unshown(labels.codes, is_shown, np.asarray(labels.block.labels))
    return is_shown


def teach_minibatch(
    learners: Sequence[Learner],
    chains: Sequence[SviChain],
    rows: Rows,
    codes: Array,
    is_shown: Array,
) -> None:
    """Give each chain's learner a minibatch that the chain is about to learn from."""
    with one_blas_thread():
        for learner, chain in zip(learners, chains, strict=True):
            structure, sums = chain.structure, chain.state.sums[0]
            if chain.scaling is not None:
                rows = replace(rows, multipliers=chain.scaling.multipliers)
            rng = np.random.default_rng(stream_key("levelling", learner.n_rows))
            psi = chain.loadings[0][: structure.n_content_inputs, : structure.widths[0]]
            prevalence = as_shares(sums[Sum.ASSIGNED]).astype(np.float32)
            evidence = evidence_table(psi, prevalence, is_active(sums))
            counts = rule_counts(rows, structure, rng)
            learner.learn(counts, codes, is_shown, evidence, chain.state.n_rows)


def updated_learners(
    learners: Sequence[Learner],
    old: Posterior,
    new: Posterior,
    source: InMemory,
    minibatch_size: int,
    threads: int,
) -> list[Learner]:
    """New learners that have also seen the rows of an update, which made ``new`` of ``old``."""
    labels = source.annotations.labels
    assert labels is not None
    rng = np.random.default_rng(stream_key(new.seed, "decision", new.n_rows))
    matrix = rule_counts(with_multipliers_of(new, source.annotated(), threads), new.structure, rng)
    n_minibatches = math.ceil(source.n_rows / minibatch_size)
    minibatches = np.array_split(rng.permutation(source.n_rows), n_minibatches)
    is_shown = further_rows_to_show(learners, source)
    updated = [learner.grown(old.structure, new.structure) for learner in learners]
    with one_blas_thread():
        for chain, learner in enumerate(updated):
            evidence = _evidence_before(old, new, chain)
            corpus_rows = learner.n_rows + source.n_rows
            for rows in minibatches:
                learner.learn(
                    matrix[rows], labels.codes[rows], is_shown[rows], evidence, corpus_rows
                )
    return updated


def _evidence_before(old: Posterior, new: Posterior, chain: int) -> Array:
    """The updated topics' evidence, but that of the old topics as it was before the update.

    They have since seen the new rows' labels, and so would seem surer than they are.
    """
    evidence = topic_evidence(new, chain)
    places = new_input_places(old.structure, new.structure)
    earlier = np.insert(topic_evidence(old, chain), places, 0, axis=0)
    old_topics = np.flatnonzero(earlier.any(axis=0))
    evidence[:, old_topics] = earlier[:, old_topics]
    return evidence
