"""The evidence rule of a whole corpus, whose penalties and temperature are cross-fitted."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._data.label_block import Labels, places_in_class
from dpfm._data.sources import RowBatch, Source
from dpfm._evidence import row_lengths, token_weights, topic_evidence
from dpfm._fit.decision.calibration import Scores, calibrate, shortened
from dpfm._fit.decision.copies import copy_groups, with_texts
from dpfm._fit.decision.learner import Learner, Penalties, fit_afresh, with_ones
from dpfm._fit.decision.left_out import left_out_evidence
from dpfm._fit.decision.softmax import Examples, Weights
from dpfm._posterior import Posterior
from dpfm._utils.blas import one_blas_thread
from dpfm._utils.native import Array, stream_key

_MOST_ROWS, _MOST_ENTRIES = 200_000, 20_000_000  # that a rule is fitted to
_MOST_CELLS = 1 << 21  # of columns by classes; rarer columns reach the decision through topics only
_FOLDS = 5
_ENOUGH_SCORES = 1000  # further folds are skipped
_FEWEST_SCORES = 50  # to choose penalties by
_SHORTENED_ROWS, _MOST_SHORTENINGS = 4000, 8  # in all, and of one row
_POWERS = 0.0, 0.5, 1.0
_STRIDE, _MOST_STRIDES = 4.0, 5  # a penalty's factor in one move, and its moves in one direction
_LEAST_GAIN = 1  # in log likelihood, and also in standard errors, for a move to be made


class _Corpus:
    """The rows that a rule is fitted to. A row and its copies count as one."""

    def __init__(
        self, posterior: Posterior, source: Source, learner: Learner, rng: np.random.Generator
    ) -> None:
        labels = source.side
        assert isinstance(labels, Labels)
        batch = _training_rows(source, labels.codes, learner, rng)
        self.posterior, self.idf, self.joined = posterior, learner.idf(), labels.join(batch).matrix
        self.matrix = matrix = batch.matrix
        self.codes, groups = labels.codes[batch.numbers], copy_groups(matrix, self.idf, rng)
        self.worth, rows = 1 / np.bincount(groups)[groups], np.arange(len(groups))
        if source.texts is not None:
            groups = with_texts(groups, source.texts[batch.numbers])
        self.folds = _folds(self.codes, groups, np.isin(batch.numbers, labels.withheld), rng)
        sums = csr_array((np.ones(len(rows)), (groups, rows))) @ matrix
        sums.sort_indices()
        self.removed = matrix.astype(np.float32)
        if matrix.nnz:
            self.removed.data[:] = sums[np.repeat(groups, np.diff(matrix.indptr)), matrix.indices]
        uses = np.bincount(matrix.indices, minlength=matrix.shape[1])
        n_used = min(int(np.count_nonzero(uses)), _MOST_CELLS // len(learner.class_rows))
        self.used = np.sort(np.argsort(-uses, kind="stable")[: n_used * learner.has_columns])

    def examples(
        self, chain: int, rows: Array, versions: list[tuple[csr_array, float]], threads: int
    ) -> list[Examples]:
        """For each version of these rows, which is their counts and the power that damps them."""
        tokens = [token_weights(own, self.idf, power).astype("f4") for own, power in versions]
        left_out = self.joined[rows], self.removed[rows]
        evidence = left_out_evidence(self.posterior, chain, *left_out, tokens, threads)
        return [
            Examples(with_ones(topics), own[:, self.used], self.codes[rows], self.worth[rows])
            for topics, own in zip(evidence, tokens, strict=True)
        ]


def fit_learners(posterior: Posterior, source: Source, threads: int) -> list[Learner]:
    """One for each chain. The first chain's choices serve for all."""
    rng = np.random.default_rng(stream_key(posterior.seed, "decision"))
    sizes = posterior.structure.widths[0], source.columns.size, source.side.blocks[-1].size
    learner, learners = Learner.blank(*sizes), []
    with one_blas_thread():
        corpus = _Corpus(posterior, source, learner, rng)
        matrix, everyone = corpus.matrix, np.arange(len(corpus.codes))
        learner.remember(matrix, corpus.codes, corpus.worth)
        rows, start = _tune(corpus, learner, rng, threads)
        for chain in range(len(posterior.chains)):
            if chain:
                (rows,) = corpus.examples(chain, everyone, [(matrix, learner.power)], threads)
            evidence = topic_evidence(posterior, chain)
            learners.append(deepcopy(learner))
            learners[-1].fit(rows, corpus.used, evidence, None if chain else start)
    return learners


def _training_rows(
    source: Source, codes: Array, learner: Learner, rng: np.random.Generator
) -> RowBatch:
    """All labelled rows, or a sample that has every class. The learner counts every row."""
    labelled = rng.permutation(np.flatnonzero(codes >= 0))
    turns = np.full(len(codes), np.inf)
    turns[labelled] = np.arange(len(labelled))
    turns[labelled[np.unique(codes[labelled], return_index=True)[1]]] = -1
    limit, parts, n_entries = float(_MOST_ROWS), [], 0
    for matrix, numbers in (batch for window in source.windows(None) for batch in window):
        learner.count(matrix)
        wanted = turns[numbers] < limit
        parts.append(RowBatch(matrix[wanted], numbers[wanted]))
        n_entries += parts[-1].matrix.nnz
        while n_entries > _MOST_ENTRIES and limit > 1:
            limit *= 0.8
            masks = [turns[part.numbers] < limit for part in parts]
            parts = [RowBatch(m[own], at[own]) for (m, at), own in zip(parts, masks, strict=True)]
            n_entries = sum(part.matrix.nnz for part in parts)
    if learner.n_rows < len(codes):
        raise ValueError(f"y has {len(codes):,} labels, but X has fewer rows.")
    whole: csr_array = sparse.vstack([part.matrix for part in parts], format="csr")
    return RowBatch(whole, np.concatenate([part.numbers for part in parts]))


def _folds(codes: Array, groups: Array, withheld: Array, rng: np.random.Generator) -> list[Array]:
    """The rows to score, which are the withheld ones if there are any. Copies stay together.

    Each class is spread evenly over the folds, and one with a single row is never scored.
    """
    firsts = np.unique(groups)
    sizes = np.bincount(codes[firsts], minlength=codes.max() + 1)
    can_score = withheld[firsts] if withheld.any() else sizes[codes[firsts]] > 1
    rows = rng.permutation(firsts[can_score])
    numbers = np.full(len(codes), -1)
    numbers[rows] = (places_in_class(codes[rows]) + codes[rows]) % _FOLDS
    found, counts = np.unique(numbers[rows], return_counts=True)
    wanted = found[: 1 + np.searchsorted(np.cumsum(counts), _ENOUGH_SCORES)]
    return [np.flatnonzero(numbers[groups] == number) for number in wanted]


class _Attempt(NamedTuple):
    power: float
    penalties: Penalties
    fits: list[Weights]  # one for each fold
    scores: Scores
    losses: Array  # of the scored rows, once calibrated

    def beats(self, other: "_Attempt") -> bool:
        gains, worth = other.losses - self.losses, self.scores.worth
        error = np.sqrt(worth @ (gains - np.average(gains, weights=worth)) ** 2)
        return bool(worth @ gains >= _LEAST_GAIN * max(1, error))


def _tune(
    corpus: _Corpus, learner: Learner, rng: np.random.Generator, threads: int
) -> tuple[Examples, Weights | None]:
    """Set the learner's power, penalties and calibration. Returns its examples, and a start."""
    folds, everyone, base = corpus.folds, np.arange(len(corpus.codes)), learner.base()
    scored = np.concatenate([everyone[:0], *folds])
    can_choose = corpus.worth[scored].sum() >= _FEWEST_SCORES
    powers = _POWERS if can_choose else _POWERS[:1]
    versions = corpus.examples(0, everyone, [(corpus.matrix, own) for own in powers], threads)
    examples, whole = dict(zip(powers, versions, strict=True)), corpus.matrix[scored]
    if not folds:  # each class has one row, and without that its topics know nothing of it
        learner.power, learner.penalties = powers[0], learner.penalties._replace(topics=1e12)
        return versions[0], None
    places = np.split(np.arange(len(scored)), np.cumsum([len(own) for own in folds])[:-1])

    def scores(fits: list[Weights], rows: Examples, counts: csr_array, power: float) -> Scores:
        """Each fold's rows, by the weights that were fitted without them."""
        lengths, pairs = row_lengths(counts, power), zip(places, fits, strict=True)
        return Scores.joined(Scores.of(rows.take(at), lengths[at], own, base) for at, own in pairs)

    def attempt(power: float, penalties: Penalties, starts: Sequence[Weights | None]) -> _Attempt:
        rows = examples[power]
        fits = [
            fit_afresh(rows.take(np.delete(everyone, fold)), len(base), penalties, start)
            for fold, start in zip(folds, starts, strict=True)
        ]
        own = scores(fits, rows.take(scored), whole, power)
        losses = calibrate([own], base, learner.calibration).losses(own, base)
        return _Attempt(power, penalties, fits, own, losses)

    best = attempt(powers[0], learner.penalties, [None] * len(folds))
    for power in powers[1:]:
        if (tried := attempt(power, best.penalties, best.fits)).beats(best):
            best = tried
    names = ("topics", "columns") if learner.has_columns else ("topics",)
    for name in names if can_choose else ():
        first = best  # a penalty is lowered only if raising it did not help
        for factor in (_STRIDE, 1 / _STRIDE):
            for _ in range(_MOST_STRIDES if best is first else 0):
                moved = best.penalties._replace(**{name: getattr(best.penalties, name) * factor})
                if not (tried := attempt(best.power, moved, best.fits)).beats(best):
                    break
                best = tried

    n_copies = min(-(-_SHORTENED_ROWS // len(scored)), _MOST_SHORTENINGS)
    short = [(shortened(whole, rng), best.power) for _ in range(n_copies)]
    pairs = zip(corpus.examples(0, scored, short, threads), short, strict=True)
    parts = [best.scores, *(scores(best.fits, rows, *version) for rows, version in pairs)]
    learner.calibration = calibrate(parts, base, learner.calibration)
    learner.power, learner.penalties = best.power, best.penalties
    return examples[best.power], best.fits[0]
