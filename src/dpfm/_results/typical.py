"""The rows that are most typical of a factor, and what in them shows it."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import Counts
from dpfm._data.batches import marked
from dpfm._data.matching import as_text
from dpfm._data.passages import PLACE
from dpfm._data.vector_block import with_vectors
from dpfm._native import row_hashes
from dpfm._posterior import Posterior
from dpfm._results.editing import factor_number
from dpfm._results.factors import ranking, top
from dpfm._results.prediction import Predictor
from dpfm._results.quotes import find_words, quote
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array

_OWN, _FAINTEST = 40, 0.01  # a factor's most distinctive words, if they reach this of the first
_WORDS = 10  # of a row without a text


def _own_words(distinctiveness: Array) -> Array:
    """A weight for each column; 0 for others' words. The root lets several outweigh the first."""
    ranked = distinctiveness[top(distinctiveness, _OWN)]
    least = max(ranked[-1], _FAINTEST * ranked[0], 1e-12)
    return np.sqrt(np.where(distinctiveness >= least, distinctiveness, 0))


def _numbers(posterior: Posterior, topic: Any, layer: int) -> list[int]:
    active = posterior.layers[layer].active
    if topic is None:
        return [*np.flatnonzero(active).tolist()]
    given = topic if np.ndim(topic) else [topic]
    numbers = [factor_number(posterior, own, layer) for own in given]
    if idle := [own for own in numbers if not active[own]]:
        raise ValueError(f"Factor {idle[0]} is not active: it is surplus, merged or dropped.")
    return numbers


def kept_texts(counts: Counts) -> list[Any] | None:
    return counts.metadata["text"].tolist() if "text" in counts.metadata else None


def top_rows(
    predictor: Predictor, counts: Counts, topic: Any, n: int, layer: int, texts: Any
) -> pd.DataFrame:
    """``counts`` are in the model's columns. ``texts`` has one for each row, or is None."""
    posterior, matrix, n = predictor.posterior, counts.matrix, whole_number("n", n, 1)
    numbers = _numbers(posterior, topic, layer := posterior.layer_number(layer))
    if not (lengths := matrix.sum(axis=1)).any():
        raise ValueError("X has no counts in the model's columns.")
    whole = marked(with_vectors(posterior.structure, counts), posterior.columns, counts)
    shares = predictor.describe(whole, layer)
    rows = np.flatnonzero((lengths > 0) & ~pd.Index(row_hashes(matrix)).duplicated())
    # A short row is weak evidence, and a very long one is little better than a long one.
    trust = np.sqrt(lengths[rows] / (lengths[rows] + np.median(lengths[rows])))
    best = {number: rows[top(shares[rows, number] * trust, n)] for number in numbers}
    shown = set[int]().union(*best.values()) if texts is not None else ()
    found = find_words(posterior.columns, {row: as_text(texts[row]) for row in shown})
    scores, names = ranking(posterior, layer, "distinctiveness")[1], posterior.column_names()
    lines = []
    for number, positions in best.items():
        weights = _own_words(scores[number])
        for row in positions:
            line = {"factor": number, "position": row, "row": counts.metadata.index[row]}
            line |= {PLACE: counts.metadata[PLACE].iloc[row]} if PLACE in counts.metadata else {}
            line |= {"share": shares[row, number], "tokens": lengths[row]}
            if found:
                text, spans = quote(*found[row], weights)
                words = [text[start:end] for start, end in spans]
                lines.append(line | {"words": words, "quote": text, "spans": spans})
            else:
                own = matrix[[row]]
                leading = own.indices[top(own.data * scores[number, own.indices], _WORDS)]
                lines.append(line | {"words": list(names[leading])})
    return pd.DataFrame(lines)
