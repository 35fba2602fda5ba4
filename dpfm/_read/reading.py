"""From a source to final columns: read it, then choose its columns or match them to a model's."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.matching import match_names, move_columns, report_mismatch
from dpfm._read.entries import Entries
from dpfm._read.formats import read_path
from dpfm._read.found import Request
from dpfm._read.objects import read_object
from dpfm._read.options import Options
from dpfm._read.vocabularies import load_labels, load_vocabulary
from dpfm._recipe import Recipe
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

_LIMITS = ("min_df", "max_df", "max_features")
_MOST_WORDS = 20_000


def _like(like: Any) -> tuple[Array | None, int | None, Recipe]:
    """The names, number and recipe of a model's columns, or of other counts'."""
    if like is None:
        return None, None, Recipe()
    if not hasattr(type(like), "_columns"):
        raise TypeError(f"like= takes a fitted model or Counts, not a {type(like).__name__}.")
    return like._columns.names, like._columns.size, like._columns.recipe


class Reading:
    """A source that has been read into ``entries``."""

    def __init__(self, source: Any, like: Any, options: Options, entries: Entries) -> None:
        wanted, width, recipe = _like(like)
        limited = [name for name in _LIMITS if getattr(options, name) is not None]
        if like is not None and limited:
            raise ValueError(f"{limited[0]}= cannot change the columns of a fitted model.")
        is_path = isinstance(source, str | os.PathLike)
        self.name, self.entries = str(source) if is_path else "The input", entries
        entries.transposed = bool(options.transpose)
        request = Request(options, entries, recipe, width)
        if is_path:
            found = read_path(Path(source).expanduser(), request)
        else:
            found = read_object(source, request)
            found = found.transposed() if options.transpose else found
        if options.labels is not None:
            found.labels = load_labels(options.labels, request.setting("merge_spellings", True))
        self.found = found
        self._entry_columns = found.shape[1] if found.targets is None else len(found.targets)
        if options.vocab is not None and found.kind == "columns" and not found.vocabulary_file:
            found.feature_names = load_vocabulary(options.vocab)
            if isinstance(options.vocab, str | os.PathLike):
                found.vocabulary_file = str(options.vocab)
        elif options.vocab is not None and found.kind != "columns" and like is None:
            wanted = load_vocabulary(options.vocab)
        self._check_sizes()
        if wanted is not None and found.feature_names is not None:
            self._match(wanted, request.setting("merge_spellings", True))
        elif width is not None:
            self._take_in_order(wanted, width)
        if like is None and (limited or (wanted is None and found.kind == "words")):
            self._limit(options, with_defaults=wanted is None and found.kind == "words")
        if like is not None:
            self.found.recipe = recipe.tree()
            return
        self.found.recipe.setdefault("kind", found.kind)
        if not self.found.shape[1]:
            raise ValueError(f"{self.name} has no {found.kind} to count.")

    def _check_sizes(self) -> None:
        (n_rows, n_columns), names, labels = (
            self.found.shape,
            self.found.feature_names,
            self.found.labels,
        )
        if not n_rows:
            raise ValueError(f"{self.name} has no rows.")
        if names is not None and len(names) != n_columns:
            own = self.found.vocabulary_file or "The vocabulary"
            hint = " If its rows are the features, set transpose=True." * (len(names) == n_rows)
            raise ValueError(
                f"{own} ends on line {len(names):,}, but {self.name} has "
                f"{n_columns:,} columns.{hint}"
            )
        if labels is not None and len(labels) != n_rows:
            raise ValueError(
                f"There are {len(labels):,} labels for {n_rows:,} rows of {self.name}."
            )

    def _matrices(self) -> Iterator[csr_array]:
        (n_rows, width), targets = self.found.shape, self.found.targets
        for block in self.entries.blocks(n_rows, max(1, self._entry_columns)):
            yield block if targets is None else move_columns(block, targets, width)

    def _move(self, places: Array, names: Array | None, width: int) -> None:
        earlier = self.found.targets
        targets = places if earlier is None else np.append(places, -1)[earlier]
        shape = self.found.shape[0], width
        self.found = replace(self.found, shape=shape, feature_names=names, targets=targets)

    def _column_sums(self, of_counts: bool) -> Array:
        width = self.found.shape[1]
        sums = np.zeros(width)
        for block in self._matrices():
            sums += np.bincount(block.indices, block.data if of_counts else None, width)
        return sums

    def _match(self, wanted: Array, fold: bool) -> None:
        given = self.found.feature_names
        assert given is not None
        if not np.array_equal(given, wanted):
            places = match_names(given, wanted, fold)
            totals = self._column_sums(of_counts=True)
            report_mismatch(self.name, given, wanted, places, totals, self.found.kind)
            self._move(places, wanted, len(wanted))

    def _take_in_order(self, names: Array | None, width: int) -> None:
        found = self.found
        if found.kind != "columns":
            raise ValueError(f"The model's columns have no names to match {found.kind} to.")
        if found.shape[1] != width:
            hint = " Name them with vocab=." * (names is not None)
            raise ValueError(
                f"{self.name} has {found.shape[1]:,} columns, but the model has {width:,}.{hint}"
            )
        found.feature_names = names

    def _limit(self, options: Options, with_defaults: bool) -> None:
        n_rows, names = self.found.shape[0], self.found.feature_names
        usual = (1 if n_rows < 20 else 2 if n_rows < 1000 else 5, 1.0 if n_rows < 100 else 0.5)
        defaults = (*usual, _MOST_WORDS) if with_defaults else (0, 1.0, self.found.shape[1])
        given = (getattr(options, name) for name in _LIMITS)
        least, most, size = (d if g is None else g for g, d in zip(given, defaults, strict=True))
        bounds = [limit * n_rows if isinstance(limit, float) else limit for limit in (least, most)]
        spread = self._column_sums(of_counts=False)
        allowed = np.flatnonzero((spread >= bounds[0]) & (spread <= bounds[1]))
        kept = np.sort(allowed[np.argsort(-spread[allowed], kind="stable")[:size]])
        if len(spread) and not len(kept):
            raise ValueError(
                f"Nothing in {self.name} is within min_df={least} and max_df={most}, of {n_rows:,} "
                f"rows. Widen those limits{'' if names is None else f' to keep {listed(names)}'}."
            )
        places = np.full(len(spread), -1)
        places[kept] = np.arange(len(kept))
        if names is None and len(kept) < len(spread):
            raise ValueError(
                f"The columns of {self.name} have no names, so new data could not be matched to "
                "those that are kept. Name them with vocab=."
            )
        self._move(places, None if names is None else names[kept], len(kept))

    def parts(self) -> Iterator[Counts]:
        found, start = self.found, 0
        names = pd.RangeIndex(found.shape[0]) if found.row_names is None else found.row_names
        for matrix in self._matrices():
            rows = slice(start, start := start + matrix.shape[0])
            part = Counts(
                matrix,
                found.feature_names,
                names[rows],
                None if found.labels is None else found.labels[rows],
                None if found.metadata is None else found.metadata.iloc[rows],
            )
            part._recipe = Recipe.from_tree(found.recipe)
            yield part
