"""How an embedding joins its row: as a token for each of its nearest centres, in a further block.

A model saves the centres. So that they give no row away, each is a coarsely rounded mean of several
distinct rows, and there are too few of them to solve for the rows.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.structure import Block, Structure
from dpfm._rows.annotations import BlockTokens
from dpfm._rows.counts import Counts
from dpfm._rows.shards import Shards
from dpfm._rows.vector_order import report_unrelated_vectors
from dpfm._support.arrays import Array
from dpfm._support.blas import one_blas_thread

_MOST_CENTRES = 2000
_ROUNDS = 3  # of k-means
POOLED, _BITS = 8, 256  # a centre is the mean of so many rows, rounded to about so many bits
_SPREAD = 0.4  # a row gets this many tokens, times the root of the number of centres
_SAMPLE = 20_000  # rows among which the centres are found
_FEWEST_ROWS = 4 * POOLED
_FAR = 0.7  # rows get a further centre if no old one has this much of their cosine with that
_CHUNK_ROWS = 1024


def _unit(vectors: Array) -> Array:
    """Scale each vector to a length of 1."""
    vectors = vectors.astype(float)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)).astype("f4")


def _nearest(points: Array, others: Array, n: int) -> csr_array:
    """Points by others, with a 1 for each point's ``n`` nearest."""
    places = np.zeros((len(points), n), np.int32)
    with one_blas_thread():
        for begin in range(0, len(points), _CHUNK_ROWS):
            chunk = slice(begin, begin + _CHUNK_ROWS)
            distances = -points[chunk] @ others.T
            places[chunk] = np.sort(np.argpartition(distances, n - 1)[:, :n])
    entries = np.ones(places.size, np.int8), places.ravel(), n * np.arange(len(points) + 1)
    return csr_array(entries, (len(points), len(others)))


def _distinct_directions(vectors: Array) -> Array:
    return np.unique(_unit(vectors[vectors.any(axis=1)]), axis=0)


def _pools(points: Array) -> csr_array:
    """Centres by points: the nearest points of each centre that spherical k-means finds."""
    n_centres = min(_MOST_CENTRES, len(points) // 2)
    centres = np.random.default_rng(0).permutation(points)[:n_centres]
    for _ in range(_ROUNDS):
        centres = _unit(_nearest(points, centres, 1).T @ points + 1e-3 * centres)
    return _nearest(centres, points, POOLED)


def _new_block(sample: Array, first_input: int) -> Block:
    """Find the centres of a sample of embeddings."""
    sample = _distinct_directions(sample)
    if len(sample) < _FEWEST_ROWS:
        raise ValueError(
            f"A fit needs embeddings in {_FEWEST_ROWS} or more distinct directions; these have "
            f"{len(sample)}. Leave them out."
        )
    origin = sample.mean(axis=0)
    points = _unit(sample - origin)
    centres = _coarse(_pools(points) @ points)
    inputs = first_input + np.arange(len(centres))
    return Block(inputs, "multinomial", is_data=False, centres=centres, origin=origin)


def with_further_centres(block: Block, vectors: Array) -> Block:
    """The block with centres for those regions of these embeddings in which it has none."""
    assert block.origin is not None and block.centres is not None
    _require_length(block, vectors)
    is_sampled = np.random.default_rng(0).random(len(vectors)) < _SAMPLE / len(vectors)
    points = _unit(_distinct_directions(vectors[is_sampled]) - block.origin)
    if len(points) < _FEWEST_ROWS:
        return block
    means = _unit(_pools(points) @ points)
    old, new = _unit(block.centres), _coarse(means)
    old_cosines = np.einsum("cd,cd->c", means, _nearest(means, old, 1) @ old)
    own_cosines = np.einsum("cd,cd->c", means, _unit(new))
    centres = np.vstack([block.centres, new[old_cosines < _FAR * own_cosines]])
    return replace(block, inputs=block.inputs[0] + np.arange(len(centres)), centres=centres)


def _coarse(centres: Array) -> Array:
    """Round each centre to small whole numbers, which keep its direction."""
    n_steps = 2 ** min(6, (_BITS - 1) // centres.shape[1])
    largest = abs(centres).max(axis=1, keepdims=True).clip(1e-30)
    return np.copysign(np.ceil(n_steps * (abs(centres) / largest)), centres).astype(np.int8)


def _require_length(block: Block, vectors: Array) -> None:
    assert block.origin is not None
    if vectors.shape[1] != len(block.origin):
        raise ValueError(
            f"The embeddings have {vectors.shape[1]:,} numbers for each row, but the model was "
            f"fitted to {len(block.origin):,}. Compute them in the same way."
        )


def embedding_tokens(block: Block, vectors: Array) -> csr_array:
    """Rows by centres, with a token for each of the nearest. A vector of zeros gets none."""
    assert block.origin is not None and block.centres is not None
    _require_length(block, vectors)
    n_tokens = round(_SPREAD * block.size**0.5)
    tokens = _nearest(_unit(vectors) - block.origin, _unit(block.centres), n_tokens)
    tokens = csr_array(tokens * vectors.any(axis=1, keepdims=True), dtype=np.int64)
    tokens.eliminate_zeros()
    return tokens


def _vectors_of(X: Any) -> Iterator[Array]:
    """The embeddings of counts, of each of a list of them, or of each shard."""
    if isinstance(X, str | os.PathLike):
        shards = Shards.open(Path(X))
        by_shard: Iterator[Any] = map(shards.embeddings, range(len(shards.paths)))
        yield from takewhile(lambda vectors: vectors is not None, by_shard)
        return
    for part in X if isinstance(X, list | tuple) else [X]:
        if isinstance(part, Counts) and part.embeddings is not None:
            yield part.embeddings


def embeddings_of(
    X: Any, n_rows: int, n_columns: int, earlier: Structure | None
) -> BlockTokens | None:
    """What the embeddings of ``X`` add to a fit. One that goes on keeps the ``earlier`` centres."""
    block = None if earlier is None else earlier.embedding_block
    n_embedded = sum(map(len, _vectors_of(X)))
    if not n_embedded:
        if block is None:
            return None
        blank = csr_array((n_rows, block.size), dtype=np.int64)
        return BlockTokens(block, blank, "")
    if n_embedded != n_rows:
        raise ValueError(f"Only {n_embedded:,} of {n_rows:,} rows have embeddings.")
    if isinstance(X, Counts) and X.embeddings is not None and X._recipe.encoder is None:
        report_unrelated_vectors(X.matrix, X.embeddings)
    if earlier is None:
        rng = np.random.default_rng(0)
        sample = [part[rng.random(len(part)) < _SAMPLE / n_rows] for part in _vectors_of(X)]
        block = _new_block(np.vstack(sample), n_columns)
    elif block is None:
        raise ValueError("The model was fitted without embeddings, so it cannot go on with them.")
    tokens = sparse.vstack([embedding_tokens(block, part) for part in _vectors_of(X)], "csr")
    digest = hashlib.sha256(tokens.indices.astype(np.int32).data).hexdigest()
    return BlockTokens(block, tokens, digest)
