"""Inference for new rows: the row kernel, run over the stored draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np
from scipy.sparse import csr_array, hstack

from dpfm._data.batches import marks
from dpfm._data.matching import move_columns
from dpfm._draws import Draw
from dpfm._model import Sum, as_shares
from dpfm._native import (
    Rows,
    RowSums,
    Scaling,
    Start,
    Sweep,
    add_dense_rates,
    add_sparse_rates,
    row_hashes,
    unmarked,
    used_columns,
)
from dpfm._posterior import Posterior
from dpfm._results.ascent import ascend
from dpfm._results.batches import multipliers_for
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, stream_key

_SHARE_RUNS, _SHARE_SETTLING, _SHARE_SWEEPS = 3, 2, 6

_BATCH_CELLS = 1 << 20  # of rows x factors
_BATCH_ENTRIES = 1 << 20


@dataclass
class Predictor:
    posterior: Posterior
    sweeps: int
    threads: int
    settling: int = 10  # sweeps at a chain's first draw that do not count
    multipliers: Array | None = None  # of the batches that the rows are marked with, by columns

    def for_batches(self, matrix: csr_array) -> "Predictor":
        """The predictor for these rows, and for any of them."""
        if self.posterior.multipliers is None:
            return self
        return replace(self, multipliers=multipliers_for(self.posterior, matrix, self.threads))

    def norms(self, draw: Draw, numbers: Array) -> Array:
        """Z, for these batches by topics."""
        assert self.multipliers is not None
        stored, own = draw.loadings[0], self.multipliers[numbers]
        return (own @ stored.counts() + stored.prior * own.sum(axis=1)[:, None]) / stored.sizes()

    def batches(self, matrix: csr_array) -> Iterator[slice]:
        """Ranges of rows that bound the memory in use, and the wait for a Ctrl-C."""
        most = max(1, _BATCH_CELLS // max(self.posterior.structure.widths))
        start, n_rows = 0, matrix.shape[0]
        while start < n_rows:
            full = np.searchsorted(matrix.indptr, int(matrix.indptr[start]) + _BATCH_ENTRIES)
            stop = min(n_rows, start + most, int(full))
            yield slice(start, stop)
            start = stop

    def visit(
        self,
        batch: csr_array,
        layer: int,
        chains: list[list[Draw]],
        last_weights: bool = False,
        has_scale: bool = False,
        start: Start = Start.LIKELIEST,
    ) -> Iterator[tuple[Draw, RowSums]]:
        """Move the rows from draw to draw of each chain.

        With ``last_weights``, only a draw's last sweep counts, and rates are multiplied by c + E.
        So they are with kinds, unless ``has_scale``: no total then holds theta's scale in place.
        """
        scaled = has_scale or not (last_weights or self.posterior.structure.kinds)
        posterior = self.posterior
        batch, numbers = unmarked(batch, posterior.structure.shapes[0][0])
        (used, narrow), scaling = used_columns(batch), None
        present, numbers = np.unique(numbers, return_inverse=True)
        if len(present):
            narrow = hstack([narrow, marks(numbers, len(present))], format="csr")
        rows = Rows(posterior.structure, narrow, row_hashes(batch), used)
        width, empty = posterior.structure.widths[layer], np.flatnonzero(np.diff(batch.indptr) == 0)
        recorded, last = 1 if last_weights else self.sweeps, None
        for chain, draws in enumerate(chains):
            for index, draw in enumerate(draws):
                if draw is not last:
                    last, upper = draw, draw.loadings[1 : posterior.structure.depth]
                    loadings = [
                        draw.topics(used, self.threads),
                        *(own.mean(None, self.threads) for own in upper),
                    ]
                    if self.multipliers is not None:
                        multipliers = self.multipliers[np.ix_(present, used)]
                        scaling = Scaling(multipliers, self.norms(draw, present))
                key, first = stream_key(posterior.seed, "predict", chain, index), index == 0
                sweeps = int(first), self.sweeps + self.settling * first, recorded
                sweep = Sweep(
                    draw.parameters, loadings, key, *sweeps, Start(start * first), scaling
                )
                rates, presence, totals = sums = rows.average(sweep, layer, scaled, self.threads)
                if len(empty):
                    rates[empty, :width] = draw.mean_shares(layer)
                    presence[empty, :width] = draw.row_means[layer][Sum.OPEN] * recorded
                    totals[empty] = 0
                yield draw, sums

    def describe(self, matrix: csr_array, layer: int, what: str = "shares") -> Array:
        """Each row's "shares", expected "counts" or "activations" in one layer."""
        n_rows, width = matrix.shape[0], self.posterior.structure.widths[layer]
        require_memory(8 * n_rows * width, f"A result for {n_rows:,} rows", "Pass fewer at once.")
        result, own = np.zeros((n_rows, width)), self.for_batches(matrix)
        for rows in self.batches(matrix):
            if what == "activations":
                result[rows] = own._mean(matrix[rows], layer, "presence")[:, :width].clip(0, 1)
                if (curation := self.posterior.curated) and not layer:  # that any part is present
                    absent = np.log((1 - result[rows]).clip(1e-300))
                    result[rows] = 1 - np.exp(curation.told(absent))
                continue
            result[rows] = ascend(self.posterior, own._topic_shares(matrix[rows]), layer)
            if what == "counts":
                batch = matrix[rows]
                lengths = batch[:, : self.posterior.structure.n_features].sum(axis=1)
                result[rows] *= own._mean(batch, layer, "totals") if layer else lengths[:, None]
        return result

    def _mean(self, batch: csr_array, layer: int, name: str) -> Array:
        """One of `RowSums`, under the mean of the globals.

        Gates mix slowly, so a few short runs beat a long one.
        """
        short = replace(
            self, sweeps=self.sweeps * _SHARE_SWEEPS, settling=_SHARE_SETTLING * (1 + 4 * layer)
        )
        runs = [[self.posterior.mean_draw]] * _SHARE_RUNS
        parts = (getattr(own, name).astype(float) for _, own in short.visit(batch, layer, runs))
        return reduce(np.add, parts) / (short.sweeps * len(runs))

    def _topic_shares(self, batch: csr_array) -> Array:
        return as_shares(self._mean(batch, 0, "rates")[:, : self.posterior.structure.widths[0]])

    def distribution(self, matrix: csr_array, columns: Array) -> Array:
        """The chance of each of ``columns`` being each row's next token."""
        shape = matrix.shape[0], len(columns)
        require_memory(
            8 * shape[0] * shape[1],
            f"A result of {shape[0]:,} rows by {shape[1]:,} columns",
            "Pass fewer rows at once, or choose columns with columns=.",
        )
        result, predictor = np.zeros(shape), self.for_batches(matrix)
        for kind, own in enumerate(self.posterior.kind_columns().values()):
            places = np.flatnonzero(np.isin(columns, own))
            for rows in self.batches(matrix) if len(places) else ():
                mixture = Mixture(predictor, matrix[rows], kind)
                part = np.zeros((len(mixture.totals), len(places)))
                for draw, rates in mixture:
                    loadings = draw.loadings[0].mean(columns[places], self.threads)
                    add_dense_rates(rates, loadings, part, self.threads)
                if predictor.multipliers is not None:
                    part *= predictor.multipliers[np.ix_(mixture.numbers, columns[places])]
                if mixture.has_repeats:
                    part += mixture.repeats()[:, columns[places]]
                result[rows, places] = part / mixture.totals[:, None]
        return result

    def unseen_block(self, matrix: csr_array) -> Array:
        """The last block's B theta / sum(theta), averaged over the draws, without its tokens."""
        result = np.zeros((matrix.shape[0], self.posterior.structure.blocks[-1].size))
        chains = self.posterior.chains
        aside = [self.posterior.is_set_aside(at) for at, draws in enumerate(chains) for _ in draws]
        for rows in self.batches(matrix):
            visits = self.visit(matrix[rows], 0, chains)
            for is_dropped, (draw, (rates, *_)) in zip(aside, visits, strict=True):
                rates /= rates.sum(axis=1, keepdims=True)
                rates[:, np.flatnonzero(is_dropped)] = 0
                add_dense_rates(rates, draw.loadings[-1].mean(), result[rows], self.threads)
        return as_shares(result)

    def log_probability(
        self, observed: csr_array, held_out: csr_array, unseen_only: bool = False
    ) -> float:
        """The sum, over the tokens of ``held_out``, of the log chance of being its row's next.

        With ``unseen_only``, that is given that it is in none of the row's observed columns.
        """
        result, kinds = 0.0, range(len(self.posterior.kind_columns()))
        predictor = self.for_batches(observed)
        for rows, kind in product(self.batches(observed), kinds):
            mixture = Mixture(predictor, observed[rows], kind)
            seen, scored = mixture.own, mixture.of_kind(held_out[rows])
            if not scored.nnz:
                continue
            wanted = seen + scored if unseen_only else scored
            used, narrow = used_columns(wanted)
            weights = np.zeros(narrow.nnz)
            for draw, rates in mixture:
                loadings = draw.loadings[0].mean(used, self.threads)
                add_sparse_rates(rates, loadings, narrow, weights, self.threads)
            if predictor.multipliers is not None:
                weights *= predictor.multipliers[
                    mixture.numbers[wanted.tocoo().row], wanted.indices
                ]
            weighed = (
                csr_array((weights, wanted.indices, wanted.indptr), wanted.shape)
                + mixture.repeats()
            )
            totals, own = mixture.totals, weighed * (scored > 0)
            if unseen_only:  # the maximum is against rounding
                totals = np.maximum(totals - (weighed * (seen > 0)).sum(axis=1), own.sum(axis=1))
            result += (
                scored.data * np.log(own.data / np.repeat(totals, np.diff(own.indptr)))
            ).sum()
        return float(result)


class Mixture:
    """The next token of some rows, over all draws: column m has weight rates . Psi_m + repeats.

    It is the next of one kind, where there are kinds of columns.
    """

    def __init__(self, predictor: Predictor, batch: csr_array, kind: int = 0) -> None:
        self.predictor, self.batch = predictor, batch
        self.block = predictor.posterior.structure.blocks[kind]
        self.has_repeats = self.block.has_repeats
        tokens, self.numbers = unmarked(batch, predictor.posterior.structure.shapes[0][0])
        self.own = self.of_kind(tokens)
        self.totals, self._repeat = np.zeros((2, batch.shape[0]))

    def of_kind(self, matrix: csr_array) -> csr_array:
        if self.block.size == matrix.shape[1]:
            return matrix
        places = np.full(matrix.shape[1], -1)
        places[self.block.inputs] = self.block.inputs
        return move_columns(matrix, places, len(places))

    def __iter__(self) -> Iterator[tuple[Draw, Array]]:
        """Under the negative binomial, a draw gives (x_m + rate_m) / (sum x + sum rate)."""
        lengths = self.own.sum(axis=1)
        present, places = np.unique(self.numbers, return_inverse=True)
        # The multipliers are the first chain's.
        chains = self.predictor.posterior.chains[: 1 if len(present) else None]
        for draw, (rates, *_) in self.predictor.visit(
            self.batch, 0, chains, has_scale=self.has_repeats
        ):
            total = rates.sum(axis=1, dtype=np.float64)
            if self.has_repeats:
                scale = 1 / (total + self.predictor.sweeps * lengths)
                rates *= scale[:, None].astype(np.float32)
                self._repeat += self.predictor.sweeps * scale
                total = np.ones_like(total)
            self.totals += total
            if len(present):
                norms = self.predictor.norms(draw, present)
                rates[:, : norms.shape[1]] /= norms[places]
            yield draw, rates

    def repeats(self) -> csr_array:
        return csr_array(self.own * self._repeat[:, None])
