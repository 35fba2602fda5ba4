"""Inference for new rows: the row kernel, run over the stored draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dpfm._evaluate.ascent import ascend
from dpfm._fit.swept_rows import SweptRows
from dpfm._model.draws import Draw
from dpfm._model.native import RowStart, RowSums, Sweep, add_dense_rates
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Sum, as_shares
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array, stream_key
from dpfm._support.limits import require_memory

_SHARE_RUNS, _SHARE_SETTLING, _SHARE_SWEEPS = 3, 2, 6
_LEAST_SETTLING = 2  # for predictions, beside as many sweeps as a draw gets

_CHUNK_CELLS = 1 << 20  # of rows x factors
_CHUNK_ENTRIES = 1 << 20


@dataclass
class Predictor:
    """A posterior, with how long new rows are swept under it."""

    posterior: Posterior
    sweeps: int  # at each draw
    threads: int
    settling: int | None = None  # sweeps at a chain's first draw that do not count

    @property
    def pooled_chains(self) -> list[list[Draw]]:
        """The chains that predictions pool. Multipliers are kept for the first chain alone."""
        chains = self.posterior.chains
        return chains if self.posterior.batches is None else chains[:1]

    def chunks(self, rows: Rows) -> Iterator[slice]:
        """Ranges of rows that bound the memory in use, and the wait for a Ctrl-C."""
        offsets = rows.matrix.indptr
        most_rows = max(1, _CHUNK_CELLS // max(self.posterior.structure.widths))
        begin = 0
        while begin < rows.size:
            end_by_entries = int(np.searchsorted(offsets, int(offsets[begin]) + _CHUNK_ENTRIES))
            end = min(rows.size, begin + most_rows, end_by_entries)
            yield slice(begin, end)
            begin = end

    def visit(
        self,
        rows: Rows,
        layer: int,
        chains: list[list[Draw]],
        last_weights: bool = False,
        has_scale: bool = False,
        start: RowStart = RowStart.LIKELIEST,
    ) -> Iterator[tuple[Draw, RowSums]]:
        """Move the rows from draw to draw of each chain, and give their sums at each.

        With ``last_weights``, only a draw's last sweep counts, and rates are multiplied by c + E.
        So they are with kinds, unless ``has_scale``: no total then holds theta's scale in place.
        """
        posterior = self.posterior
        is_scaled = has_scale or not (last_weights or posterior.structure.kinds)
        n_recorded = 1 if last_weights else self.sweeps
        settling = self.sweeps + _LEAST_SETTLING if self.settling is None else self.settling
        swept = SweptRows(posterior.structure, rows, self.threads)
        for chain, draws in enumerate(chains):
            for index, draw in enumerate(draws):
                loadings, scaling = swept.globals_of(draw)
                key = stream_key(posterior.seed, "predict", chain, index)
                sweep = Sweep(draw.parameters, loadings, key, 0, self.sweeps, n_recorded)
                sweep = sweep._replace(scaling=scaling)
                if index == 0:
                    sweep = sweep._replace(ungated=1, exact=self.sweeps + settling, start=start)
                sums = swept.core.average(sweep, layer, is_scaled, self.threads)
                _give_means(sums, swept.empty, draw, layer, n_recorded)
                yield draw, sums

    def describe(self, rows: Rows, layer: int, what: str = "shares") -> Array:
        """Each row's "shares", expected "counts" or "activations" in one layer.

        Its "fitted shares" are those of the topics, before any merges and drops. Its "shown shares"
        are 0 if it is empty, and not the corpus's.
        """
        width = self.posterior.structure.widths[layer]
        task = f"A result for {rows.size:,} rows"
        require_memory(8 * rows.size * width, task, "Pass fewer at once.")
        methods = {
            "shares": self._shares,
            "fitted shares": self._fitted_shares,
            "shown shares": self._shown_shares,
            "counts": self._counts,
            "activations": self._activations,
        }
        result = np.zeros((rows.size, width))
        for chunk in self.chunks(rows):
            result[chunk] = methods[what](rows[chunk], layer)
        return result

    def class_shares(self, rows: Rows) -> Array:
        """The paper's rule for classes: B theta / sum(theta), averaged over the draws."""
        posterior, chains = self.posterior, self.pooled_chains
        assert posterior.structure.label_block is not None
        result = np.zeros((rows.size, posterior.structure.label_block.size))
        set_aside = [
            np.flatnonzero(posterior.is_set_aside(chain))
            for chain, draws in enumerate(chains)
            for _ in draws
        ]
        for chunk in self.chunks(rows):
            visits = self.visit(rows[chunk], 0, chains)
            for dropped_topics, (draw, sums) in zip(set_aside, visits, strict=True):
                shares = sums.rates
                shares /= shares.sum(axis=1, keepdims=True)
                shares[:, dropped_topics] = 0
                add_dense_rates(shares, draw.loadings[-1].mean(), result[chunk], self.threads)
        return as_shares(result)

    def _fitted_shares(self, rows: Rows, layer: int = 0) -> Array:
        return as_shares(self._mean(rows, layer, "rates")[:, : self.posterior.structure.widths[0]])

    def _shares(self, rows: Rows, layer: int) -> Array:
        return ascend(self.posterior, self._fitted_shares(rows), layer)

    def _shown_shares(self, rows: Rows, layer: int) -> Array:
        shares = self._shares(rows, layer)
        shares[np.diff(rows.matrix.indptr) == 0] = 0
        return shares

    def _counts(self, rows: Rows, layer: int) -> Array:
        if layer == 0:
            totals = rows.matrix[:, : self.posterior.structure.n_features].sum(axis=1)[:, None]
        else:
            totals = self._mean(rows, layer, "totals")
        return self._shares(rows, layer) * totals

    def _activations(self, rows: Rows, layer: int) -> Array:
        """The chance that each factor is present; a merged topic is if any of its parts is."""
        width, curation = self.posterior.structure.widths[layer], self.posterior.curated
        chances = self._mean(rows, layer, "presence")[:, :width].clip(0, 1)
        if curation is None or layer > 0:
            return chances
        log_absence = np.log((1 - chances).clip(1e-300))
        return 1 - np.exp(curation.after_edits(log_absence))

    def _mean(self, rows: Rows, layer: int, name: str) -> Array:
        """The mean of one of `RowSums`, under the mean of the globals.

        Gates mix slowly, so a few short runs beat a long one.
        """
        short = replace(
            self, sweeps=self.sweeps * _SHARE_SWEEPS, settling=_SHARE_SETTLING * (1 + 4 * layer)
        )
        runs = [[self.posterior.mean_draw]] * _SHARE_RUNS
        visits = short.visit(rows, layer, runs)
        total = sum(getattr(sums, name).astype(float) for _, sums in visits)
        return np.divide(total, short.sweeps * len(runs))


def _give_means(sums: RowSums, empty: Array, draw: Draw, layer: int, n_recorded: int) -> None:
    """Give the empty rows the means of the training rows."""
    width = len(draw.alive[layer])
    sums.rates[empty, :width] = draw.mean_shares(layer)
    sums.presence[empty, :width] = draw.row_means[layer][Sum.OPEN] * n_recorded
    sums.totals[empty] = 0
