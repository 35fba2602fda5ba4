"""Batches that a model has not seen, whose rows may come in many parts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._fit.start.levels import with_multipliers_of
from dpfm._model.multipliers import Batches
from dpfm._model.posterior import Posterior
from dpfm._rows.batches import in_one_spelling, new_batch_names, number_batches, report_new_batches
from dpfm._rows.counts import Counts
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_MOST_ENTRIES = 10_000_000  # of the new batches together, from which their multipliers are found
_GOLDEN = (5**0.5 - 1) / 2  # whose multiples' fractions are evenly spread


def in_batches(
    posterior: Posterior, names: Array, tokens: csr_array, threads: int
) -> tuple[Rows, Array]:
    """Rows with their batches' multipliers, and those batches' names. New ones are estimated."""
    assert posterior.batches is not None
    batches = number_batches(names, tokens.sum(axis=1), earlier=posterior.batches)
    report_new_batches(batches, posterior.batches)
    rows = replace(Rows.numbered(tokens), batches=batches.numbers, n_batches=len(batches.names))
    return with_multipliers_of(posterior, rows, threads), batches.names


def with_new_batches(
    posterior: Posterior, parts: Iterable[tuple[Counts, csr_array]], threads: int
) -> Posterior:
    """The model with multipliers for all batches of some rows, however those are cut into parts.

    Each part comes with those of its tokens that may be used. A model without batches reads none.
    """
    known = posterior.batches
    if known is None:
        return posterior
    kept: list[csr_array] = []
    details: list[pd.DataFrame] = []  # of the kept rows
    n_rows = 0
    for counts, tokens in parts:
        names = in_one_spelling(new_batch_names(counts, posterior.columns.recipe), known.names)
        new = np.flatnonzero(~pd.Index(names).isin(known.names))
        kept.append(tokens[new])
        details.append(pd.DataFrame({"batch": names[new], "lot": (n_rows + new) * _GOLDEN % 1}))
        n_rows += len(counts)
        if sum(matrix.nnz for matrix in kept) > 2 * _MOST_ENTRIES:
            kept, details = map(list, zip(_sample(kept, details), strict=True))
    tokens, rows_details = _sample(kept, details)
    if rows_details.empty:
        return posterior
    rows, names = in_batches(posterior, rows_details.batch.to_numpy(), tokens, threads)
    assert rows.multipliers is not None
    unseen = 0, len(names) - len(known.names)
    sizes, n_tokens = np.pad(known.sizes, unseen), np.pad(known.n_tokens, unseen)
    return replace(posterior, batches=Batches(names, sizes, n_tokens, rows.multipliers))


def _sample(kept: list[csr_array], details: list[pd.DataFrame]) -> tuple[csr_array, pd.DataFrame]:
    """The rows with the lowest lots in each batch, up to its even part of `_MOST_ENTRIES`."""
    width = max(matrix.shape[1] for matrix in kept)
    for matrix in kept:  # of which some may lack embeddings
        matrix.resize(matrix.shape[0], width)
    tokens, rows = sparse.vstack(kept, format="csr"), pd.concat(details, ignore_index=True)
    if tokens.nnz <= _MOST_ENTRIES:
        return tokens, rows
    by_lot = rows.assign(size=np.diff(tokens.indptr)).sort_values("lot")
    n_before = by_lot.groupby("batch")["size"].cumsum() - by_lot["size"]
    chosen = np.sort(by_lot.index[n_before < _MOST_ENTRIES / rows.batch.nunique()])
    return tokens[chosen], rows.iloc[chosen]
