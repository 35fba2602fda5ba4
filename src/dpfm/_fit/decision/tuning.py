"""The evidence rule of a whole corpus, whose penalties and temperature are cross-fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._data.label_block import Labels, places_in_class
from dpfm._data.sources import RowBatch, Source
from dpfm._evidence import one_blas_thread, token_weights
from dpfm._fit.decision.learner import (
    USUAL_CALIBRATION,
    Learner,
    Penalties,
    spread_of,
    topic_prior,
    with_ones,
)
from dpfm._fit.decision.left_out import left_out_evidence
from dpfm._fit.decision.softmax import (
    Calibration,
    Examples,
    Precision,
    Weights,
    calibrate,
    curvature,
    fit_softmax,
)
from dpfm._posterior import Posterior
from dpfm._utils.native import Array, stream_key

_MOST_ROWS, _MOST_ENTRIES = 200_000, 20_000_000  # that a rule is fitted to
_MOST_CELLS = 1 << 21  # of columns by classes; rarer columns reach the decision through topics only
_FOLDS = 5
_ENOUGH_SCORES = 1000  # further folds are skipped
_FEWEST_SCORES = 50  # to choose penalties by
_STRIDE, _MOST_STRIDES = 4, 3  # a penalty's factor in one move, and its moves in one direction
_LEAST_GAIN = 1  # in log likelihood, and also in standard errors, for a move to be made


def fit_learners(posterior: Posterior, source: Source, threads: int) -> list[Learner]:
    """One for each chain. The first chain's choices serve for all."""
    labels, width = source.side, posterior.structure.widths[0]
    assert isinstance(labels, Labels)
    rng = np.random.default_rng(stream_key(posterior.seed, "decision"))
    learner = Learner.blank(width, source.columns.size, labels.blocks[-1].size)
    batch = _training_rows(source, labels.codes, learner, rng)
    codes, withheld = labels.codes[batch.numbers], np.isin(batch.numbers, labels.withheld)
    learner.class_rows = np.bincount(codes)
    tokens = token_weights(batch.matrix, learner.idf())
    uses = np.bincount(tokens.indices, minlength=tokens.shape[1])
    n_used = min(int(np.count_nonzero(uses)), _MOST_CELLS // len(learner.class_rows))
    used = np.sort(np.argsort(-uses, kind="stable")[: n_used * learner.has_columns])
    columns, learners = tokens[:, used].astype(np.float32), []
    with one_blas_thread():
        for chain in range(len(posterior.chains)):
            evidence = left_out_evidence(
                posterior, chain, labels.join(batch).matrix, tokens, threads
            )
            rows, start = Examples(with_ones(evidence), columns, codes), None
            learner.spread = spread_of(rows.topics.T @ rows.topics)
            if chain == 0:
                folds = _folds(codes, withheld, rng)
                learner.penalties, learner.calibration, start = _tune(rows, folds, learner)
            weights = _fit(rows, learner, learner.penalties, start)
            held = curvature(rows, weights)
            direct, direct_held = np.zeros((2, *learner.weights.columns.shape), np.float32)
            direct[used], direct_held[used] = weights.columns, held.columns
            own = weights._replace(columns=direct), held._replace(columns=direct_held)
            learners.append(replace(learner, weights=own[0], curvature=own[1]))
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


def _folds(codes: Array, withheld: Array, rng: np.random.Generator) -> list[Array]:
    """Masks of the rows to score, which are the withheld ones if there are any.

    Each class is spread evenly over them, and one with a single row is never scored.
    """
    can_score = withheld if withheld.any() else np.bincount(codes)[codes] > 1
    rows = rng.permutation(np.flatnonzero(can_score))
    numbers = np.full(len(codes), -1)
    numbers[rows] = (places_in_class(codes[rows]) + codes[rows]) % _FOLDS
    folds = [numbers == number for number in np.unique(numbers[rows])]
    return folds[: 1 + np.searchsorted(np.cumsum([own.sum() for own in folds]), _ENOUGH_SCORES)]


def _fit(rows: Examples, learner: Learner, penalties: Penalties, start: Weights | None) -> Weights:
    n_classes = len(learner.class_rows)
    zero = Weights(
        np.zeros((rows.topics.shape[1], n_classes)),
        np.zeros((rows.columns.shape[1], n_classes), np.float32),
    )
    topics = topic_prior(rows.topics.shape[1] - 1, penalties.topics * learner.spread)
    prior = Precision(topics, np.full((1, 1), penalties.columns, np.float32))
    return fit_softmax(rows, zero, prior, start or zero)


class _Attempt(NamedTuple):
    penalties: Penalties
    calibration: Calibration
    fits: list[Weights]  # one for each fold
    losses: Array  # of the scored rows


def _tune(
    rows: Examples, folds: list[Array], learner: Learner
) -> tuple[Penalties, Calibration, Weights | None]:
    """Move each penalty while the scored rows' calibrated log loss falls. Also returns a start."""
    if not folds:
        return learner.penalties, USUAL_CALIBRATION, None
    splits = [(rows.take(~scored), rows.take(scored)) for scored in folds]
    codes = np.concatenate([scored.codes for _, scored in splits])

    def attempt(penalties: Penalties, earlier: _Attempt | None) -> _Attempt:
        fits, parts, base = [], [], learner.base()
        for at, (training, scored) in enumerate(splits):
            fits.append(_fit(training, learner, penalties, earlier.fits[at] if earlier else None))
            parts.append(fits[-1].logits(scored))
        logits = np.vstack(parts)
        calibration = calibrate(logits, codes, base, USUAL_CALIBRATION)
        return _Attempt(penalties, calibration, fits, calibration.losses(logits, codes, base))

    best = attempt(learner.penalties, None)
    names = Penalties._fields[: 1 + learner.has_columns] if len(codes) >= _FEWEST_SCORES else ()
    for name in names:
        first = best
        for factor in (_STRIDE, 1 / _STRIDE):
            for _ in range(_MOST_STRIDES if best is first else 0):
                moved = {name: getattr(best.penalties, name) * factor}
                tried = attempt(best.penalties._replace(**moved), best)
                gains = best.losses - tried.losses
                if gains.sum() < _LEAST_GAIN * max(1, gains.std() * np.sqrt(len(gains))):
                    break
                best = tried
    return best.penalties, best.calibration, best.fits[0]
