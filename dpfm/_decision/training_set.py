"""The rows of a corpus that its rule is fitted to, and the folds in which they are scored."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._decision.learner import Learner, with_ones
from dpfm._decision.left_out import left_out_evidence
from dpfm._decision.shown_rows import only_shown, report_unshown, rows_to_show
from dpfm._decision.softmax import Examples
from dpfm._decision.teaching import rule_counts
from dpfm._fit.start.levels import with_multipliers_of
from dpfm._model.posterior import Posterior
from dpfm._rows.label_block import places_in_class
from dpfm._rows.near_copies import copy_groups, with_texts
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source
from dpfm._rows.suppliers import has_enough_texts
from dpfm._rows.tf_idf import token_weights
from dpfm._support.arrays import Array

_MOST_ROWS, _MOST_ENTRIES = 200_000, 20_000_000  # that a rule is fitted to
_MOST_CELLS = 1 << 21  # of columns by classes; rarer columns reach the decision through topics only
_FOLDS = 5
_ENOUGH_SCORES = 1000  # further folds are skipped


class TrainingSet:
    """Labelled rows, of which a row and its copies count as one. The learner counts all rows."""

    def __init__(
        self,
        posterior: Posterior,
        source: Source,
        learner: Learner,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        labels, structure = source.annotations.labels, posterior.structure
        assert labels is not None
        n_inputs = structure.n_content_inputs
        rows = _sample(_counted_parts(source, learner, n_inputs), labels.codes, rng)
        self.posterior = posterior
        self.threads = threads
        self.idf = learner.idf()
        self.codes = labels.codes[rows.numbers]
        self.matrix = rule_counts(with_multipliers_of(posterior, rows, threads), structure, rng)
        self.with_labels = sparse.hstack([self.matrix, rows.matrix[:, n_inputs:]], format="csr")
        groups = copy_groups(rows.matrix[:, : structure.n_features], self.idf, rng)
        self.worth = 1 / np.bincount(groups)[groups]
        suppliers = groups
        if rows.texts is not None:
            groups = with_texts(groups, rows.texts)
            if has_enough_texts(source.annotations.texts):
                suppliers = groups
        self.is_shown = rows_to_show(
            self.codes, suppliers, self.worth, learner.shown_rows(), learner.n_rows
        )
        report_unshown(self.codes, self.is_shown, np.asarray(labels.block.labels))
        self.folds = _folds(self.codes, groups, np.isin(rows.numbers, labels.withheld), rng)
        self.removed = _with_group_sums(self.matrix, groups)
        self.used = _commonest_columns(self.matrix, learner)

    def examples(
        self, chain: int, rows: Array, versions: list[tuple[csr_array, float]]
    ) -> list[Examples]:
        """The examples of each version of these rows, given as counts and their damping power."""
        tokens = [
            token_weights(counts, self.idf, power).astype(np.float32) for counts, power in versions
        ]
        evidence = left_out_evidence(
            self.posterior, chain, self.with_labels[rows], self.removed[rows], tokens, self.threads
        )
        is_shown, codes, worth = self.is_shown[rows], self.codes[rows], self.worth[rows]
        return [
            Examples(with_ones(topics), only_shown(columns[:, self.used], is_shown), codes, worth)
            for topics, columns in zip(evidence, tokens, strict=True)
        ]


def _counted_parts(source: Source, learner: Learner, n_inputs: int) -> Iterator[Rows]:
    """One pass over all rows, which the learner counts on the way."""
    for part in map(source.annotations.attach, source.parts()):
        learner.count(part.matrix[:, :n_inputs])
        yield part
    assert source.annotations.labels is not None
    n_labels = len(source.annotations.labels.codes)
    if learner.n_rows < n_labels:
        raise ValueError(f"y has {n_labels:,} labels, but X has fewer rows.")


def _sample(parts: Iterator[Rows], codes: Array, rng: np.random.Generator) -> Rows:
    """All labelled rows; or, if they are too many, a sample that has every class."""
    labelled = rng.permutation(np.flatnonzero(codes >= 0))
    turns = np.full(len(codes), np.inf)  # the rows are taken in this order
    turns[labelled] = np.arange(len(labelled))
    turns[labelled[np.unique(codes[labelled], return_index=True)[1]]] = -1
    last_turn = float(_MOST_ROWS)
    kept: list[Rows] = []
    n_entries = 0
    for part in parts:
        kept.append(part[turns[part.numbers] < last_turn])
        n_entries += kept[-1].matrix.nnz
        while n_entries > _MOST_ENTRIES and last_turn > 1:
            last_turn *= 0.8
            kept = [rows[turns[rows.numbers] < last_turn] for rows in kept]
            n_entries = sum(rows.matrix.nnz for rows in kept)
    return Rows.stacked(kept)


def _with_group_sums(matrix: csr_array, groups: Array) -> csr_array:
    """The matrix in which each entry has the sum of its column over its row's group."""
    n_rows = len(groups)
    sums = csr_array((np.ones(n_rows), (groups, np.arange(n_rows)))) @ matrix
    sums.sort_indices()
    result = matrix.astype(np.float32)
    if matrix.nnz:
        result.data[:] = sums[np.repeat(groups, np.diff(matrix.indptr)), matrix.indices]
    return result


def _commonest_columns(matrix: csr_array, learner: Learner) -> Array:
    """The columns that get direct weights, in order."""
    if not learner.has_columns:
        return np.zeros(0, np.int64)
    n_rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    n_columns = min(int(np.count_nonzero(n_rows_with)), _MOST_CELLS // len(learner.class_rows))
    return np.sort(np.argsort(-n_rows_with, kind="stable")[:n_columns])


def _folds(
    codes: Array, groups: Array, is_withheld: Array, rng: np.random.Generator
) -> list[Array]:
    """The rows to score, which are the withheld ones if there are any. Copies stay together.

    Each class is spread evenly over the folds, and one with a single row is never scored.
    """
    firsts = np.unique(groups)
    class_sizes = np.bincount(codes[firsts], minlength=codes.max() + 1)
    can_score = is_withheld[firsts] if is_withheld.any() else class_sizes[codes[firsts]] > 1
    rows = rng.permutation(firsts[can_score])
    fold_numbers = np.full(len(codes), -1)
    fold_numbers[rows] = (places_in_class(codes[rows]) + codes[rows]) % _FOLDS
    filled, fold_sizes = np.unique(fold_numbers[rows], return_counts=True)
    wanted = filled[: 1 + np.searchsorted(np.cumsum(fold_sizes), _ENOUGH_SCORES)]
    return [np.flatnonzero(fold_numbers[groups] == number) for number in wanted]
