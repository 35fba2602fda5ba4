"""How an embedding joins its row: as a token for each of its nearest centres, in a further block.

A model saves the centres. So that they give no row away, each is a coarsely rounded mean of several
distinct rows, and there are too few of them to solve for the rows.
"""

import hashlib
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.shards import Shards
from dpfm._data.sources import SideData, Source
from dpfm._model import Block, Structure
from dpfm._utils.blas import one_blas_thread
from dpfm._utils.native import Array

_MOST_CENTRES, _ROUNDS = 2000, 3
_POOLED, _BITS = 8, 256  # a centre is the mean of so many rows, rounded to about so many bits
_SPREAD = 0.4  # a row gets this many tokens, times the root of the number of centres
_SAMPLE, _FEWEST_ROWS, _BATCH = 20_000, 4 * _POOLED, 1024


def _unit(vectors: Array) -> Array:
    vectors = vectors.astype(float)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)).astype("f4")


def _nearest(points: Array, others: Array, n: int) -> csr_array:
    """Points by others, with a 1 for each point's ``n`` nearest."""
    places = np.zeros((len(points), n), np.int32)
    with one_blas_thread():
        for at in range(0, len(points), _BATCH):
            distances = -points[at : at + _BATCH] @ others.T
            places[at : at + _BATCH] = np.sort(np.argpartition(distances, n - 1)[:, :n])
    entries = np.ones(places.size, np.int8), places.ravel(), n * np.arange(len(points) + 1)
    return csr_array(entries, (len(points), len(others)))


def _new_block(sample: Array, n_columns: int) -> Block:
    """By spherical k-means."""
    sample = np.unique(_unit(sample[sample.any(axis=1)]), axis=0)
    if len(sample) < _FEWEST_ROWS:
        found = f"{_FEWEST_ROWS} or more distinct directions; these have {len(sample)}"
        raise ValueError(f"A fit needs embeddings in {found}. Leave them out.")
    origin, size = sample.mean(axis=0), min(_MOST_CENTRES, len(sample) // 2)
    points = _unit(sample - origin)
    centres = np.random.default_rng(0).permutation(points)[:size]
    for _ in range(_ROUNDS):
        centres = _unit(_nearest(points, centres, 1).T @ points + 1e-3 * centres)
    centres = _nearest(centres, points, _POOLED) @ points
    levels = 2 ** min(6, (_BITS - 1) // len(origin))
    steps = np.ceil(levels * (abs(centres) / abs(centres).max(axis=1, keepdims=True).clip(1e-30)))
    centres, inputs = np.copysign(steps, centres).astype(np.int8), n_columns + np.arange(size)
    return Block(inputs, "multinomial", is_seen=False, centres=centres, origin=origin)


def _tokens(block: Block, vectors: Array, n: int | None = None) -> csr_array:
    assert block.origin is not None and block.centres is not None
    if vectors.shape[1] != len(block.origin):
        raise ValueError(
            f"The embeddings have {vectors.shape[1]:,} numbers for each row, but the model was "
            f"fitted to {len(block.origin):,}. Compute them in the same way."
        )
    n = n or round(_SPREAD * block.size**0.5)
    found = _nearest(_unit(vectors) - block.origin, _unit(block.centres), n)
    found = csr_array(found * vectors.any(axis=1, keepdims=True), dtype=np.int64)
    found.eliminate_zeros()
    return found


def _block_of(structure: Structure) -> Block | None:
    return next((block for block in structure.blocks if block.centres is not None), None)


def own_vectors(X: Any) -> Iterator[Array]:
    """The embeddings of counts, of a list of them, or of shards."""
    if isinstance(X, str | os.PathLike):
        shards = Shards.open(Path(X))
        found: Iterator[Any] = map(shards.embeddings, range(len(shards.paths)))
        return takewhile(lambda own: own is not None, found)
    parts = (own for own in (X if isinstance(X, list | tuple) else [X]) if isinstance(own, Counts))
    return (own.embeddings for own in parts if own.embeddings is not None)


def vector_side(X: Any, source: Source, earlier: Structure | None) -> SideData:
    """What the embeddings of ``X`` add to a fit. One that goes on keeps the ``earlier`` centres."""
    block, n_rows = earlier and _block_of(earlier), sum(map(len, own_vectors(X)))
    if not n_rows:
        blank = csr_array((source.n_rows, block.size if block else 0), dtype=np.int64)
        return SideData((block,), blank) if block else SideData()
    if n_rows != source.n_rows:
        raise ValueError(f"Only {n_rows:,} of {source.n_rows:,} rows have embeddings.")
    if earlier and not block:
        raise ValueError("The model was fitted without embeddings, so it cannot go on with them.")
    rng = np.random.default_rng(0)
    sample = (own[rng.random(len(own)) < _SAMPLE / n_rows] for own in own_vectors(X))
    block = block or _new_block(np.vstack([*sample]), source.columns.size)
    tokens, nearest = (
        sparse.vstack([_tokens(block, own, n) for own in own_vectors(X)], format="csr")
        for n in (None, 1)
    )
    digest = hashlib.sha256(tokens.indices.astype(np.int32).data).hexdigest()
    return SideData((block,), tokens, digest, tested=nearest)


def with_vectors(structure: Structure, counts: Counts) -> csr_array:
    """New rows' counts, and then their embeddings' tokens if both they and the model have some."""
    if counts.embeddings is None or (block := _block_of(structure)) is None:
        return counts.matrix
    return sparse.hstack([counts.matrix, _tokens(block, counts.embeddings)], format="csr")


def all_inputs(structure: Structure, counts: Counts) -> csr_array:
    """The same, for rows that are to be fitted: those without embeddings get an empty block."""
    block = _block_of(structure)
    matrix = csr_array(with_vectors(structure, counts), copy=True)
    matrix.resize(len(counts), counts.shape[1] + (block.size if block else 0))
    return matrix
