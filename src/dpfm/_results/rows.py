"""Results for new rows, from any source: shares, predictions and perplexity."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, split_tokens
from dpfm._data.batches import marked
from dpfm._data.inputs import all_rows, for_rows, new_parts
from dpfm._data.matching import move_columns
from dpfm._data.passages import first_passages, text_numbers
from dpfm._data.sources import is_dask_array
from dpfm._posterior import Posterior
from dpfm._results.factors import column_positions
from dpfm._results.prediction import Predictor
from dpfm._settings import resolve_seed
from dpfm._utils.checks import one_of, real_number
from dpfm._utils.native import Array


def describe(predictor: Predictor, X: Any, layer: int, what: str = "shares") -> pd.DataFrame:
    """``what`` is "shares", "counts" or "activations"."""
    posterior = predictor.posterior
    compute = partial(predictor.describe, layer=posterior.layer_number(layer), what=what)
    values, names = for_rows(posterior.columns, X, compute, posterior.structure)
    kept = posterior.living(layer)
    return pd.DataFrame(values[:, kept], names, posterior.factor_names(layer)[kept], copy=False)


def describe_texts(predictor: Predictor, X: Any, layer: int, what: str) -> pd.DataFrame:
    """The sum of each text's passages' "counts", or the mean of their "shares" by length."""
    counts = all_rows(predictor.posterior.columns, X)
    if (texts := text_numbers(counts.metadata)) is None:
        raise ValueError("by_text=True needs rows that are passages. Read them with passages=.")
    frame = describe(predictor, counts, layer, what)
    if what == "shares":
        lengths = counts.matrix.sum(axis=1) + 1e-9
        frame = frame.mul(lengths / np.bincount(texts, lengths)[texts], axis=0)
    return frame.groupby(texts).sum().set_axis(frame.index[first_passages(texts)])


def transform(predictor: Predictor, X: Any, layer: int, client: Any = None) -> Array:
    columns, widths = predictor.posterior.columns, predictor.posterior.structure.widths
    if client is None and not is_dask_array(X):
        compute = partial(predictor.describe, layer=layer)
        return for_rows(columns, X, compute, predictor.posterior.structure)[0]
    from dpfm._results.cluster import stack

    on_worker = partial(transform, replace(predictor, threads=1), layer=layer)
    return stack(X, client, on_worker, (columns.size, widths[layer]))


def distribution(predictor: Predictor, X: Any, columns: Any) -> Array:
    posterior = predictor.posterior
    chosen = column_positions(posterior, columns)
    if isinstance(columns, str) and columns in posterior.kind_columns():
        places = np.arange(posterior.columns.size)
        places[chosen] = -1
        X = (
            part._with(move_columns(part.matrix, places, len(places)), posterior.columns)
            for part in new_parts(posterior.columns, X)
        )
    return for_rows(posterior.columns, X, partial(predictor.distribution, columns=chosen))[0]


def perplexity(
    predictor: Predictor, X: Any, held_out: Any, share: float, seed: Any, unseen_only: bool
) -> float:
    share, seed = real_number("held_out_share", share, 0, 1), resolve_seed(seed)
    one_of("unseen_only", unseen_only, True, False)
    columns = predictor.posterior.columns
    parts = new_parts(columns, X)
    if held_out is None:
        pairs = (_split(columns, own, share, seed + at) for at, own in enumerate(parts))
        return _score(predictor, pairs, unseen_only)
    seen = (marked(part.matrix, columns, part) for part in parts)
    hidden = (part.matrix for part in new_parts(columns, held_out, "held_out"))
    return _score(predictor, zip_longest(seen, hidden), unseen_only)


def _split(columns: Columns, rows: Counts, share: float, seed: int) -> tuple[csr_array, csr_array]:
    seen, hidden = split_tokens(rows.matrix, share, seed)
    return marked(seen, columns, rows), hidden


def validator(columns: Columns, X: Any, threads: int) -> Callable[[Posterior], float]:
    """A quick perplexity of the same tokens, for each state of a fit."""
    pair = _split(columns, all_rows(columns, X, "validation"), 0.2, 0)
    if not pair[1].nnz:
        raise ValueError("validation has too few tokens to hold any out.")
    return lambda posterior: _score(Predictor(posterior, 1, threads), [pair])


def _score(
    predictor: Predictor, pairs: Iterable[tuple[csr_array, csr_array]], unseen_only: bool = False
) -> float:
    total, n_tokens = 0.0, 0
    for observed, scored in pairs:
        if observed is None or scored is None or observed.shape[0] != scored.shape[0]:
            raise ValueError(
                "X and held_out differ in their rows, but must be two parts of the same rows."
            )
        if unseen_only:
            scored = scored - scored * (observed[:, : scored.shape[1]] > 0)
        total += predictor.log_probability(observed, scored, unseen_only)
        n_tokens += scored.data.sum()
    if not n_tokens:
        raise ValueError("There are no held-out tokens to score; pass more data.")
    return float(np.exp(-total / n_tokens))
