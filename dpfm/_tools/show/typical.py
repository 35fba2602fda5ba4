"""The rows that are most typical of a factor, and what in them shows it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.editing import active_number
from dpfm._evaluate.explained_rows import ExplainedRows
from dpfm._evaluate.factors import ranking, top
from dpfm._model.native import row_hashes
from dpfm._model.posterior import Posterior
from dpfm._rows.counts import Counts
from dpfm._rows.matching import as_text
from dpfm._rows.passages import PLACE
from dpfm._support.arrays import Array
from dpfm._support.checks import whole_number
from dpfm._tools.show.quotes import find_words, quote

# A factor's telling words are its most distinctive ones, if they reach this part of the first.
_MOST_TELLING_WORDS, _FAINTEST = 40, 0.01
_LISTED_WORDS = 10  # of a row without a text


def _telling_words(distinctiveness: Array) -> Array:
    """A weight for each column; 0 for others' words. The root lets several outweigh the first."""
    ranked = distinctiveness[top(distinctiveness, _MOST_TELLING_WORDS)]
    least = max(ranked[-1], _FAINTEST * ranked[0], 1e-12)
    return np.sqrt(np.where(distinctiveness >= least, distinctiveness, 0))


def _chosen_factors(posterior: Posterior, topic: Any, layer: int) -> list[int]:
    """The numbers of the factors that are asked for; of all active ones, if that is None."""
    if topic is None:
        return np.flatnonzero(posterior.layers[layer].active).tolist()
    given = topic if isinstance(topic, Iterable) and not isinstance(topic, str) else [topic]
    return [active_number(posterior, factor, layer) for factor in given]


def kept_texts(counts: Counts) -> list[Any] | None:
    """Each row's text, if the rows were read with ``keep_text=True``."""
    return counts.metadata["text"].tolist() if "text" in counts.metadata else None


def top_rows(explained: ExplainedRows, topic: Any, n: int, layer: int, texts: Any) -> pd.DataFrame:
    """A line for each factor's ``n`` most typical rows. ``texts`` has one for each row, if any."""
    posterior = explained.posterior
    matrix, metadata = explained.counts.matrix, explained.counts.metadata
    n = whole_number("n", n, 1)
    layer = posterior.layer_number(layer)
    factors = _chosen_factors(posterior, topic, layer)
    lengths = matrix.sum(axis=1)
    if not lengths.any():
        raise ValueError("X has no counts in the model's columns.")
    shares = explained.shares(layer)
    candidates = np.flatnonzero((lengths > 0) & ~pd.Index(row_hashes(matrix)).duplicated())
    # A short row is weak evidence, and a very long one is little better than a long one.
    trust = np.sqrt(lengths[candidates] / (lengths[candidates] + np.median(lengths[candidates])))
    best = {factor: candidates[top(shares[candidates, factor] * trust, n)] for factor in factors}
    words_in_texts = {}
    if texts is not None:
        quoted_texts = {row: as_text(texts[row]) for rows in best.values() for row in rows}
        words_in_texts = find_words(posterior.columns, quoted_texts)
    distinctiveness = ranking(posterior, layer, "distinctiveness")[1]
    column_names = posterior.column_names()
    lines = []
    for factor, rows in best.items():
        if words_in_texts:
            word_weights = _telling_words(distinctiveness[factor])
        for row in rows:
            line = {"factor": factor, "position": row, "row": metadata.index[row]}
            if PLACE in metadata:
                line[PLACE] = metadata[PLACE].iloc[row]
            line |= {"share": shares[row, factor], "tokens": lengths[row]}
            if words_in_texts:
                text, spans = quote(*words_in_texts[row], word_weights)
                words = [text[begin:end] for begin, end in spans]
                line |= {"words": words, "quote": text, "spans": spans}
            else:
                entries = slice(*matrix.indptr[row : row + 2])
                columns = matrix.indices[entries]
                scores = matrix.data[entries] * distinctiveness[factor, columns]
                line["words"] = list(column_names[columns[top(scores, _LISTED_WORDS)]])
            lines.append(line)
    return pd.DataFrame(lines)
