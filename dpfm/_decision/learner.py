"""What the evidence rule keeps of its rows, which is enough to learn from more. It holds no row.

A rule's "columns" are all that a new row may hold: the data's, and then any embeddings' centres.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._decision.calibration import Calibration, Scores, calibrate, shortened
from dpfm._decision.evidence import EvidenceRule, row_lengths
from dpfm._decision.rehearsal import lacking, rehearsed, updated_mix
from dpfm._decision.shown_rows import only_shown
from dpfm._decision.softmax import (
    Examples,
    Precision,
    Weights,
    curvature,
    fit_softmax,
    steadied,
)
from dpfm._fit.update.growth import new_input_places
from dpfm._model.native import used_columns
from dpfm._model.structure import Structure, as_shares
from dpfm._rows.tf_idf import inverse_frequencies, token_weights
from dpfm._support.arrays import Array, stream_key

_MOST_DIRECT_WEIGHTS = 1 << 24  # columns by classes; beyond, the rule has the topics alone
_STANDARD_WIDTH = 128  # the evidence is scaled to the variance of this many standardised topics
_INTERCEPT_PENALTY = 1e-3  # for a class without rows
_CALIBRATION_ROWS = 1000  # over which a stream's temperature forgets
_SORTED_PENALTY = 10  # topics swing toward the classes of late, so their weights are held back
_LEAST_SPREAD, _LEAST_VARIANCE = 1e-8, 1e-5
_DRIFT = 3  # since topics move, a row counts for their weights by this power of how recent it is


class Penalties(NamedTuple):
    """The L2 penalties of the two sets of weights, in units of their inputs' variance."""

    topics: float = 60
    columns: float = 0.4


def _spread_of(moments: Array) -> float:
    """The evidence's variance, from any weighted sum of the rows' outer products."""
    means = moments[-1, :-1] / moments[-1, -1]
    squares = moments.diagonal()[:-1] / moments[-1, -1]
    return max(float((squares - means**2).sum()) / _STANDARD_WIDTH, _LEAST_SPREAD)


def _mean_row(tokens: csr_array) -> Array:
    """The mean of the rows that are not empty."""
    n_rows = max(int(np.count_nonzero(np.diff(tokens.indptr))), 1)
    return (np.bincount(tokens.indices, tokens.data, tokens.shape[1]) / n_rows).astype(np.float32)


def _variance_of(mean_row: Array) -> float:
    """The variance of unit rows: near 1 for texts, far less for large counts, which are alike."""
    return max(1 - float(np.square(mean_row, dtype=float).sum()), _LEAST_VARIANCE)


def _topic_prior(n_topics: int, penalty: float) -> Array:
    """The prior precision of the topics' weights and the intercept."""
    return np.diag(np.append(np.full(n_topics, penalty), _INTERCEPT_PENALTY))


def with_ones(evidence: Array) -> Array:
    """The rows' evidence, with a last column for the intercept."""
    return np.column_stack([evidence, np.ones(len(evidence))])


def fit_afresh(
    rows: Examples, n_classes: int, penalties: Penalties, start: Weights | None
) -> Weights:
    """The weights that these rows alone call for."""
    zero = Weights(
        np.zeros((rows.topics.shape[1], n_classes)),
        np.zeros((rows.columns.shape[1], n_classes), np.float32),
    )
    spread = _spread_of(rows.topics.T @ rows.topics)
    means = _mean_row(rows.columns)
    topics = _topic_prior(rows.topics.shape[1] - 1, penalties.topics * spread)
    columns = np.full((1, 1), penalties.columns * _variance_of(means), np.float32)
    return fit_softmax(rows, means, zero, Precision(topics, columns), start or zero)


@dataclass(eq=False)
class Learner:
    """One chain's rule, with the sums that let it go on learning."""

    weights: Weights  # without a line for any column if the rule has the topics alone
    curvature: Precision
    penalties: Penalties
    calibration: Calibration
    class_rows: Array  # the number of each class's rows
    recent: Array  # the same among the last rows
    class_columns: Array  # the sum of each class's rows as proportions; columns by classes
    means: Array  # of the labelled rows' weights, for each column with direct weights
    mean_evidence: Array  # that of `means`, by the topics that the weights were last fitted to
    column_rows: Array  # how many of the `n_rows` that were seen have each column
    n_rows: int = 0
    power: float = 0.5  # by which counts are damped; this one suits texts and large counts alike
    spread: float = 0  # of the evidence, by which the topics' penalty is scaled

    @classmethod
    def blank(cls, structure: Structure) -> Self:
        """The learner of a model with this structure, before any row."""
        assert structure.label_block is not None
        n_topics, n_classes = structure.widths[0], structure.label_block.size
        n_columns = structure.n_content_inputs
        n_direct = n_columns if n_columns * n_classes <= _MOST_DIRECT_WEIGHTS else 0
        direct = np.zeros((n_direct, n_classes), np.float32)
        return cls(
            weights=Weights(np.zeros((n_topics + 1, n_classes)), direct),
            curvature=Precision(np.zeros((n_topics + 1, n_topics + 1)), direct.copy()),
            penalties=Penalties(),
            calibration=Calibration.usual(),
            class_rows=np.zeros(n_classes),
            recent=np.zeros(n_classes),
            class_columns=direct.copy(),
            means=np.zeros(n_direct, np.float32),
            mean_evidence=np.zeros(n_topics),
            column_rows=np.zeros(n_columns, np.int64),
        )

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """Rebuild a saved learner. It shares no array with ``tree``, since `learn` changes them."""
        saved = cls(**deepcopy(tree))
        return replace(
            saved,
            weights=Weights(*saved.weights),
            curvature=Precision(*saved.curvature),
            penalties=Penalties(*saved.penalties),
            calibration=Calibration(*saved.calibration),
        )

    def grown(self, old: Structure, new: Structure) -> Self:
        """A copy with room for the further topics and columns of a model that has been updated."""
        topic_places = np.full(new.widths[0] - old.widths[0], old.widths[0])
        column_places = new_input_places(old, new)

        def with_topics(table: Array, axis: int = 0) -> Array:
            return np.insert(table, topic_places, 0, axis)

        def with_columns(table: Array) -> Array:
            return np.insert(table, column_places, 0, axis=0) if len(table) else table

        weights, held = self.weights, self.curvature
        return replace(
            self,
            weights=Weights(with_topics(weights.topics), with_columns(weights.columns)),
            curvature=Precision(
                with_topics(with_topics(held.topics), 1), with_columns(held.columns)
            ),
            calibration=deepcopy(self.calibration),
            class_rows=self.class_rows.copy(),
            class_columns=with_columns(self.class_columns),
            means=with_columns(self.means),
            mean_evidence=with_topics(self.mean_evidence),
            column_rows=with_columns(self.column_rows),
        )

    @property
    def has_columns(self) -> bool:
        """Whether the rule has direct weights for the columns, beside the topics'."""
        return len(self.weights.columns) > 0

    def base(self) -> Array:
        """The logits of a row of which nothing is known."""
        logs = np.log(self.class_rows + 0.5)
        return logs - logs.mean()

    def idf(self) -> Array:
        """Each column's inverse document frequency."""
        return inverse_frequencies(self.column_rows, self.n_rows)

    def shown_rows(self) -> Array:
        """How many rows of each class the direct weights have learnt from."""
        return self.class_columns.sum(axis=0) if self.has_columns else self.class_rows

    def count(self, matrix: csr_array) -> None:
        """Count rows toward the `idf`. They need no labels."""
        n_rows_with = np.bincount(matrix.indices, minlength=len(self.column_rows))
        self.column_rows = self.column_rows + n_rows_with
        self.n_rows += matrix.shape[0]

    def remember(self, matrix: csr_array, codes: Array, worth: Array) -> None:
        """Add labelled rows to their classes' sums. Each counts for its ``worth``."""
        n_classes, n_rows = len(self.class_rows), len(codes)
        self.class_rows = self.class_rows + np.bincount(codes, worth, n_classes)
        if self.has_columns:
            scales = worth / matrix.sum(axis=1).clip(1)
            members = csr_array((scales, (codes, np.arange(n_rows))), (n_classes, n_rows))
            added = (members @ matrix).tocoo()
            self.class_columns[added.col, added.row] += added.data

    def rule(self, evidence: Array) -> EvidenceRule:
        """The rule for topics that now have this table of evidence."""
        curves, base = self.calibration.curves, self.base()
        log_sharpness = curves[0, -1]  # that of the longest rows
        sharpness = float(np.exp(log_sharpness))
        topics, intercepts = self.weights.topics[:-1], self.weights.topics[-1]
        drift = (self._evidence_of_means(evidence) - self.mean_evidence) @ topics
        return EvidenceRule(
            evidence=evidence,
            weights=np.ascontiguousarray(sharpness * topics.T),
            intercepts=sharpness * (intercepts - base - drift),
            base=base,
            idf=self.idf(),
            power=self.power,
            direct=sharpness * self.weights.columns if self.has_columns else None,
            curves=curves - [[log_sharpness], [0]],
        )

    def fit(self, rows: Examples, used: Array, evidence: Array, start: Weights | None) -> None:
        """Take the weights from a whole corpus, whose ``rows`` have only the ``used`` columns."""
        self.means[used] = _mean_row(rows.columns)
        self.mean_evidence = self._evidence_of_means(evidence)
        self.spread = _spread_of(rows.topics.T @ rows.topics)
        weights = fit_afresh(rows, len(self.class_rows), self.penalties, start)
        self.weights.topics[:], self.weights.columns[used] = weights
        held = curvature(rows, self.means[used], weights)
        self.curvature.topics[:], self.curvature.columns[used] = held

    def learn(
        self, matrix: csr_array, codes: Array, is_shown: Array, evidence: Array, corpus_rows: int
    ) -> None:
        """Take in a minibatch, by the evidence of topics that have yet to learn from it.

        Earlier rows enter as a Gaussian, as in assumed density filtering. Beyond ``corpus_rows``,
        all rows must have come before. They then fade the earlier ones, and leave the temperature.
        Only the rows that ``is_shown`` marks reach the direct weights.
        """
        self.count(matrix)
        is_labelled = codes >= 0
        if not is_labelled.any():
            return
        part_of_stream = len(codes) / self.n_rows
        are_repeats = self.n_rows > corpus_rows
        matrix, codes, is_shown = matrix[is_labelled], codes[is_labelled], is_shown[is_labelled]
        rng = np.random.default_rng(stream_key("stream", self.n_rows))
        self._follow(evidence)
        class_sizes = np.bincount(codes, minlength=len(self.recent))
        self.recent = updated_mix(self.recent, class_sizes)
        mix = as_shares(self.recent + as_shares(self.class_rows + class_sizes))
        if not are_repeats and self.class_rows.any():
            self._recalibrate(matrix, codes, evidence, mix, rng)

        lack = lacking(self.class_rows, self.recent) * self.class_columns.any(axis=0)
        used, rows = self._examples(*self._with_rehearsal(matrix, codes, lack, rng), evidence)
        with_simulated = np.pad(is_shown, (0, len(rows.codes) - len(codes)), constant_values=True)
        rows = rows._replace(columns=only_shown(rows.columns, with_simulated))
        kept = 1.0
        if are_repeats:
            kept = float(np.exp(-len(codes) / max(self.class_rows.sum(), 1)))
            self._fade_columns(kept)
        self.remember(only_shown(matrix, is_shown), codes, np.ones(len(codes)))
        step = len(codes) / self.class_rows.sum()
        self.means *= 1 - step
        self.means[used] += step * _mean_row(rows.columns[: len(codes)])
        self.mean_evidence = self._evidence_of_means(evidence)

        offsets = np.log((mix + lack + 1e-9) / (as_shares(self.class_rows) + 1e-9))
        moments = curvature(rows, self.means[used], self._weights_of(used)).topics
        doubt = 1 + _SORTED_PENALTY * lack.sum()
        prior = self._fade_topics(min(kept, np.exp(-_DRIFT * part_of_stream)), moments, doubt)
        self._update(rows, used, offsets - offsets.mean(), prior)

    def _evidence_of_means(self, evidence: Array) -> Array:
        return np.einsum("m,mk->k", self.means, evidence[: len(self.means)], dtype=float)

    def _follow(self, evidence: Array) -> None:
        """Let the intercepts take up what the topics' movement has done to the mean row."""
        drift = self._evidence_of_means(evidence) - self.mean_evidence
        topics, held = self.weights.topics, self.curvature.topics
        topics[-1] -= drift @ topics[:-1]
        held[:-1] += np.outer(drift, held[-1])
        held[:, :-1] += np.outer(held[:, -1], drift)

    def _recalibrate(
        self, matrix: csr_array, codes: Array, evidence: Array, mix: Array, rng: np.random.Generator
    ) -> None:
        """Move the temperature by how the rule does on new rows, whose classes have this mix."""
        class_sizes = np.bincount(codes, minlength=len(self.class_rows))
        # A row counts as far as its class was learnt before this minibatch.
        worth = 1 - class_sizes[codes] / (self.class_rows + class_sizes)[codes]
        versions = matrix, shortened(matrix, rng)
        scores = [self._scores(version, codes, worth, evidence) for version in versions]
        self.calibration.information[:] *= np.exp(-worth.sum() / _CALIBRATION_ROWS)
        self.calibration = calibrate(scores, np.log(mix + 1e-9), self.calibration)

    def _with_rehearsal(
        self, matrix: csr_array, codes: Array, lack: Array, rng: np.random.Generator
    ) -> tuple[csr_array, Array]:
        """The rows and their codes, followed by simulated ones of the classes that they lack."""
        n_simulated = rng.poisson(len(codes) * lack)
        if not n_simulated.any():
            return matrix, codes
        simulated = rehearsed(self.class_columns, n_simulated, matrix.sum(axis=1), rng)
        simulated_codes = np.repeat(np.arange(len(n_simulated)), n_simulated)
        return sparse.vstack([matrix, simulated]), np.append(codes, simulated_codes)

    def _examples(self, matrix: csr_array, codes: Array, evidence: Array) -> tuple[Array, Examples]:
        """The columns that these rows use, and the rows with only those."""
        tokens = token_weights(matrix, self.idf(), self.power)
        used, narrow = used_columns(tokens if self.has_columns else tokens[:, :0])
        topics = with_ones(tokens @ evidence)
        return used, Examples(topics, narrow.astype(np.float32), codes, np.ones(len(codes)))

    def _scores(self, matrix: csr_array, codes: Array, worth: Array, evidence: Array) -> Scores:
        used, rows = self._examples(matrix, codes, evidence)
        lengths = row_lengths(matrix, self.power)
        return Scores.of(rows._replace(worth=worth), lengths, self._weights_of(used), self.base())

    def _weights_of(self, used: Array) -> Weights:
        return Weights(self.weights.topics, self.weights.columns[used])

    def _update(self, rows: Examples, used: Array, offsets: Array, topic_prior: Array) -> None:
        """Move the weights to these rows.

        ``offsets`` are the logits that tell their mix of classes from the corpus's.
        """
        topics, columns = self.weights
        held, means = self.curvature, self.means[used]
        centre = self._weights_of(used)
        prior = Precision(topic_prior + held.topics, self._column_prior() + held.columns[used])
        topics[-1] += offsets
        moved = fit_softmax(rows, means, centre, prior, centre)
        added = curvature(rows, means, moved)
        topics[:], columns[used] = moved
        topics[-1] -= offsets
        held.topics[:] += added.topics
        held.columns[used] += added.columns

    def _fade_topics(self, kept: float, moments: Array, doubt: float) -> Array:
        """Weigh the earlier rows down, and return the prior for the evidence's present spread."""
        topics, held = self.weights.topics, self.curvature.topics
        spread = doubt * _spread_of(kept * held + moments + 1e-12)
        prior = _topic_prior(len(held) - 1, self.penalties.topics * spread)
        old_prior = _topic_prior(len(held) - 1, self.penalties.topics * (self.spread or spread))
        topics[:] = np.linalg.solve(
            steadied(prior + kept * held), kept * (old_prior + held) @ topics
        )
        held *= kept
        self.spread = spread
        return prior

    def _column_prior(self) -> float:
        """The prior precision of each column's direct weights."""
        return self.penalties.columns * _variance_of(self.means)

    def _fade_columns(self, kept: float) -> None:
        """Weigh the earlier rows down in the direct weights, and in the classes' sums."""
        topics, columns = self.weights
        held, prior = self.curvature.columns, self._column_prior()
        lost = columns * ((1 - kept) * prior / (prior + kept * held))
        columns -= lost
        topics[-1] += self.means @ lost
        for sums in (held, self.class_rows, self.class_columns):
            sums *= kept
