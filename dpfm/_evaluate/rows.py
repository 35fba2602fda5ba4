"""Results for new rows, from any source: shares, predictions and perplexity."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._evaluate import next_token
from dpfm._evaluate.factors import column_positions
from dpfm._evaluate.new_batches import with_new_batches
from dpfm._evaluate.new_rows import for_rows, readable_twice, rows_with_tokens, with_batches_of
from dpfm._evaluate.prediction import Predictor
from dpfm._model.columns import Columns
from dpfm._model.posterior import Posterior
from dpfm._rows.batches import new_batch_names
from dpfm._rows.counts import Counts, split_tokens
from dpfm._rows.inputs import all_rows, new_parts
from dpfm._rows.matching import move_columns
from dpfm._rows.passages import first_passages, text_numbers
from dpfm._rows.sources import is_dask_array, is_streamed
from dpfm._settings.checked import resolve_seed
from dpfm._support.arrays import Array
from dpfm._support.checks import one_of, real_number
from dpfm._support.notes import each_note_once

_VALIDATION_SHARE = 0.2  # of the tokens


def describe(predictor: Predictor, X: Any, layer: int, what: str = "shares") -> pd.DataFrame:
    """A frame of each row's "shares", "counts" or "activations" in one layer."""
    posterior = predictor.posterior
    compute = partial(predictor.describe, layer=posterior.layer_number(layer), what=what)
    values, row_names = for_rows(posterior, X, compute, predictor.threads, what != "shown shares")
    is_listed = posterior.is_listed(layer)
    factor_names = posterior.factor_names(layer)[is_listed]
    return pd.DataFrame(values[:, is_listed], row_names, factor_names, copy=False)


def describe_texts(predictor: Predictor, X: Any, layer: int, what: str) -> pd.DataFrame:
    """The sum of each text's passages' "counts", or the mean of their "shares" by length."""
    counts = all_rows(predictor.posterior.columns, X)
    texts = text_numbers(counts.metadata)
    if texts is None:
        raise ValueError("by_text=True needs rows that are passages. Read them with passages=.")
    frame = describe(predictor, counts, layer, what)
    if what != "counts":
        lengths = counts.matrix.sum(axis=1) + 1e-9
        frame = frame.mul(lengths / np.bincount(texts, lengths)[texts], axis=0)
    return frame.groupby(texts).sum().set_axis(frame.index[first_passages(texts)])


def transform(predictor: Predictor, X: Any, layer: int, client: Any = None) -> Array:
    """Each row's shares of a layer's factors, worked out here or on a cluster."""
    posterior = predictor.posterior
    if client is not None or is_dask_array(X):
        predictor = replace(predictor, threads=1)
    if not is_dask_array(X):
        compute = partial(predictor.describe, layer=layer)
        return for_rows(posterior, X, compute, predictor.threads, client=client)[0]
    from dpfm._evaluate.cluster import lazy_results

    with each_note_once():
        predictor = replace(predictor, posterior=with_batches_of(posterior, X, predictor.threads))
    sizes = posterior.columns.size, posterior.structure.widths[layer]
    return lazy_results(X, client, partial(transform, predictor, layer=layer), sizes)


def distribution(predictor: Predictor, X: Any, columns: Any) -> Array:
    """Each row's chances for its next token. A kind's name hides the rows' tokens of that kind."""
    posterior = predictor.posterior
    chosen = column_positions(posterior, columns)
    places = np.arange(posterior.columns.size)
    if isinstance(columns, str) and columns in posterior.kind_columns():
        places[chosen] = -1
    parts = (_only_counts(part, places) for part in new_parts(posterior.columns, X))
    compute = partial(next_token.distribution, predictor, columns=chosen)
    return for_rows(posterior, parts, compute, predictor.threads)[0]


def _only_counts(counts: Counts, places: Array) -> Counts:
    """The rows without their embeddings, and without the columns whose places are -1."""
    other = counts._with(move_columns(counts.matrix, places, len(places)), counts._columns)
    other.embeddings = None
    return other


# Some rows, the tokens of them that the model sees, and those that it has to predict.
_Split = tuple[Counts, csr_array, csr_array]


def perplexity(
    predictor: Predictor, X: Any, held_out: Any, share: float, seed: Any, unseen_only: bool
) -> float:
    """The perplexity of ``held_out`` given ``X``, or else of a random ``share`` of its tokens."""
    share = real_number("held_out_share", share, 0, 1)
    seed = resolve_seed(seed)
    one_of("unseen_only", unseen_only, True, False)
    posterior = predictor.posterior
    X, held_out = readable_twice(posterior, X), readable_twice(posterior, held_out)

    def splits() -> Iterator[_Split]:
        parts = new_parts(posterior.columns, X)
        if held_out is None:
            return _split_at_random(parts, share, seed)
        return _paired(parts, new_parts(posterior.columns, held_out, "held_out"))

    with each_note_once():
        if is_streamed(X):
            seen_parts = ((counts, seen) for counts, seen, _ in splits())
            with_all = with_new_batches(posterior, seen_parts, predictor.threads)
            predictor = replace(predictor, posterior=with_all)
        return _score(predictor, splits(), unseen_only)


def _split_at_random(parts: Iterable[Counts], share: float, seed: int) -> Iterator[_Split]:
    for number, part in enumerate(parts):
        yield part, *split_tokens(part.matrix, share, seed + number)


def _paired(seen_parts: Iterable[Counts], hidden_parts: Iterable[Counts]) -> Iterator[_Split]:
    for seen, hidden in zip_longest(seen_parts, hidden_parts):
        if seen is None or hidden is None or len(seen) != len(hidden):
            raise ValueError(
                "X and held_out differ in their rows, but must be two parts of the same rows."
            )
        yield seen, seen.matrix, hidden.matrix


def validator(columns: Columns, X: Any, threads: int) -> Callable[[Posterior], float]:
    """A function that gives a quick perplexity of the same tokens, for each state of a fit."""
    counts = all_rows(columns, X, "validation")
    seen, hidden = split_tokens(counts.matrix, _VALIDATION_SHARE, 0)
    if hidden.nnz == 0:
        raise ValueError("validation has too few tokens to hold any out.")
    if columns.recipe.batch_column is not None:
        new_batch_names(counts, columns.recipe)  # so that bad names are refused before the fit
    splits = [(counts, seen, hidden)]
    return lambda posterior: _score(Predictor(posterior, 1, threads, settling=10), splits)


def _score(predictor: Predictor, splits: Iterable[_Split], unseen_only: bool = False) -> float:
    total = 0.0
    n_tokens = 0
    for counts, seen, scored in splits:
        if unseen_only:
            scored = scored - scored * (seen > 0)
        rows = rows_with_tokens(predictor.posterior, counts, seen, predictor.threads)
        total += next_token.log_probability(predictor, rows, scored, unseen_only)
        n_tokens += scored.data.sum()
    if n_tokens == 0:
        raise ValueError("There are no held-out tokens to score; pass more data.")
    return float(np.exp(-total / n_tokens))
