"""From a source to final columns: read it, then choose its columns or match them to a model's."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_groups, as_names, as_vectors
from dpfm._data.matching import are_alike, match_columns, move_columns, report_mismatch
from dpfm._data.passages import PLACE, TEXT
from dpfm._read.cells import as_labels
from dpfm._read.encoder import Encoder, model_name
from dpfm._read.entries import Entries
from dpfm._read.files import suffix
from dpfm._read.formats import open_path
from dpfm._read.objects import open_object
from dpfm._read.options import LIMITS, Options
from dpfm._read.request import ReadResult, Request
from dpfm._read.row_data import given_values, given_vectors, keep_batches
from dpfm._read.side_files import read_kinds
from dpfm._read.table import Table
from dpfm._read.table_counts import TableCounter
from dpfm._read.vocabularies import find_vocabulary, load_vocabulary
from dpfm._read.words import as_columns
from dpfm._recipe import Recipe
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note

_MOST_WORDS = 20_000


def _in_columns(block: csr_array, found: ReadResult) -> csr_array:
    return block if found.targets is None else move_columns(block, found.targets, found.shape[1])


class Reading:
    """A source that has been read into ``entries``."""

    unknown: ReadResult | None = None  # the columns that a model lacks, which `update` can add

    def __init__(self, source: Any, like: Any, options: Options, entries: Entries) -> None:
        if like is not None and not hasattr(type(like), "_columns"):
            raise TypeError(f"like= takes a fitted model or Counts, not a {type(like).__name__}.")
        model = Columns(0) if like is None else like._columns
        if (limited := [name for name in LIMITS if name in options.given()]) and like is not None:
            raise ValueError(f"{limited[0]}= cannot change the columns of a fitted model.")
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        self.name, self.entries = str(path or "The input"), entries
        if path and options.format != "texts" and len(own := [*path.glob("docword.*")]) == 1:
            path = own[0]
        width = len(model.recipe.vocabulary or ()) or model.size or None
        request = Request(options, entries, model.recipe, width)
        named, saved = model_name(options.embeddings), model.recipe.encoder
        if named and saved not in (None, named):
            raise ValueError(f"The model was fitted to embeddings by {saved!r}, not by {named!r}.")
        encoder = saved if options.embeddings is None else named
        request.texts = [] if encoder else None
        opened = open_path(path, request) if path else open_object(source, request)
        found = TableCounter(opened, request).count() if isinstance(opened, Table) else opened
        found = found.transposed() if request.options.transpose and entries.transposed else found
        self.found, merge = found, request.setting("merge_spellings", True)
        self._entry_columns = found.shape[1] if found.targets is None else len(found.targets)
        if not found.shape[0]:
            raise ValueError(f"{self.name} has no rows.")
        self._label(options.labels, merge)
        keep_batches(found, options, None if like is None else model.recipe)
        if found.passages is not None:
            self._describe_passages(found.passages)
        elif options.passages:
            raise ValueError(f"passages= cuts texts, but {self.name} has {found.kind}.")
        self._embed(options.embeddings, encoder, request.texts)
        is_unnamed, has_vocab = found.feature_names is None, options.vocab is not None
        if found.kind == "columns" and (is_unnamed or has_vocab):
            self._name(path, options.vocab, model.recipe)
        if options.groups is not None:
            self._group(options.groups)
        if like is not None:
            self._match(replace(model, recipe=replace(model.recipe, merge_spellings=merge)))
            self.recipe: Recipe = model.recipe
            return
        stated = Recipe(
            found.kind,
            merge_spellings=options.merge_spellings,
            encoder=encoder,
            suffix=suffix(path) if path and options.format else None,
            options=options.lasting() or None,
        )
        self.recipe = Recipe.from_tree(stated.tree() | found.recipe)
        if has_vocab and found.kind != "columns":
            if found.feature_groups is not None:
                raise ValueError(
                    "vocab= does not say which kind each item is of. Leave it out, or use like=."
                )
            names = load_vocabulary(options.vocab)
            self._match(Columns(len(names), names, self.recipe))
            self.unknown, self.recipe = None, replace(self.recipe, is_closed=True)
        if (with_defaults := found.kind == "words" and not has_vocab) or limited:
            self._limit(options, with_defaults)
        if is_unnamed and self.found.shape != found.shape and found.feature_names is not None:
            self.recipe = replace(self.recipe, vocabulary=tuple(found.feature_names))
        if not self.found.shape[1]:
            raise ValueError(f"{self.name} has no {found.kind} to count.")

    def _embed(self, given: Any, encoder: str | None, texts: list[str] | None) -> None:
        """Only a model that the user names may be downloaded, and not one that a file names."""
        found = self.found
        if encoder and texts:
            found.embeddings = Encoder(encoder, may_download=given is not None).vectors(texts)
        elif encoder and given is not None:
            raise ValueError(f"embeddings= names a model for texts, but {self.name} has none.")
        elif given is not None:
            vectors = None if given is False else given_vectors(given, found.rows())
            found.embeddings = as_vectors(vectors, found.shape[0])

    def _label(self, labels: Any, merge: bool) -> None:
        found, n_rows = self.found, self.found.shape[0]
        if labels is not None:
            cells = np.array(given_values(labels, found.rows(), "labels"), object)
            if cells.ndim != 1:
                raise ValueError("labels= must hold one label for each row.")
            found.labels = as_labels(cells, merge)
        if found.labels is not None and (size := len(found.labels)) != n_rows:
            raise ValueError(f"There are {size:,} labels for {n_rows:,} rows of {self.name}.")

    def _describe_passages(self, passages: pd.DataFrame) -> None:
        """Each gets its text's name, label and metadata."""
        found, texts = self.found, passages[TEXT].to_numpy()
        found.row_names = pd.Index(texts) if found.row_names is None else found.row_names[texts]
        found.labels = None if found.labels is None else found.labels[texts]
        if found.metadata is not None:
            if taken := [name for name in (TEXT, PLACE) if name in found.metadata]:
                raise ValueError(f"{self.name} has a column {listed(taken)} already. Rename it.")
            passages = found.metadata.iloc[texts].reset_index(drop=True).assign(**passages)
        found.shape, found.metadata = (len(texts), found.shape[1]), passages

    def _group(self, groups: Any) -> None:
        if self.found.kind != "columns":
            raise ValueError(
                f"groups= lists the kinds of a matrix's columns, but {self.name} has "
                f"{self.found.kind}. For a long table, set group_column=."
            )
        is_file, width = isinstance(groups, str | os.PathLike), self.found.shape[1]
        groups = read_kinds(Path(groups), width) if is_file else groups
        self.found.feature_groups = as_groups(groups, width)

    def _name(self, path: Path | None, vocab: Any, recipe: Recipe) -> None:
        n_rows, width = self.found.shape
        names, origin = find_vocabulary(path, vocab, width)
        if names is None and recipe.vocabulary and len(recipe.vocabulary) == width:
            names = as_names(recipe.vocabulary)
        if names is not None and (size := len(names)) != width:
            hint = " If its rows are the features, set transpose=True." * (size == n_rows)
            sizes = f"{size:,} names, but {self.name} has {width:,} columns"
            raise ValueError(f"{origin} has {sizes}.{hint}")
        self.found.feature_names = names

    def _blocks(self) -> Iterator[csr_array]:
        return self.entries.blocks(self.found.shape[0], max(1, self._entry_columns))

    def _matrices(self) -> Iterator[csr_array]:
        return (_in_columns(block, self.found) for block in self._blocks())

    def _moved(self, places: Array, names: Array, groups: Array | None) -> ReadResult:
        earlier, shape = self.found.targets, (self.found.shape[0], len(names))
        targets = places if earlier is None else np.append(places, -1)[earlier]
        return replace(
            self.found, shape=shape, feature_names=names, targets=targets, feature_groups=groups
        )

    def _column_sums(self) -> Array:
        """Each column's number of rows, and of tokens."""
        sums = np.zeros((2, self.found.shape[1]))
        for block in self._matrices():
            sums += [np.bincount(block.indices, own, sums.shape[1]) for own in (None, block.data)]
        return sums

    def _match(self, wanted: Columns) -> None:
        """By name if both sides have names, and else in order."""
        given, kind, width = self.found.feature_names, self.found.kind, self.found.shape[1]
        if given is None or wanted.names is None:
            if kind != "columns":
                raise ValueError(f"The model's columns have no names to match {kind} to.")
            if width != wanted.size:
                sizes = f"{width:,} columns, but the model has {wanted.size:,}"
                hint = " Name them with vocab=." * (wanted.names is not None)
                raise ValueError(f"{self.name} has {sizes}.{hint}")
            self.found.feature_names = wanted.names
        elif not are_alike(self.found.columns, wanted):
            recipe = wanted.recipe
            if recipe.word_rules and (kind == "words" or recipe.stemmer):
                places = as_columns(given, wanted)
            else:
                places = match_columns(self.found.columns, wanted)
            kind = self.found.recipe.get("kind", kind)  # counts remember what they were read from
            report_mismatch(self.name, given, wanted.names, places, self._column_sums()[1], kind)
            if (is_unknown := places < 0).any():
                others, groups = is_unknown.cumsum() * is_unknown - 1, self.found.feature_groups
                groups = None if groups is None else groups[is_unknown]
                self.unknown = self._moved(others, given[is_unknown], groups)
            self.found = self._moved(places, wanted.names, wanted.groups)
        if wanted.groups is not None:
            self.found.feature_groups = wanted.groups

    def _limit(self, options: Options, with_defaults: bool) -> None:
        (n_rows, width), names = self.found.shape, self.found.feature_names
        fewest = 1 if n_rows < 20 else 2 if n_rows < 1000 else 5
        defaults = (fewest, 1.0, _MOST_WORDS) if with_defaults else (0, 1.0, width)
        least, most, size = map(options.given().get, LIMITS, defaults)
        bounds = [limit * n_rows if isinstance(limit, float) else limit for limit in (least, most)]
        spread, totals = self._column_sums()
        allowed = np.flatnonzero((spread >= bounds[0]) & (spread <= bounds[1]))
        kept = np.sort(allowed[np.argsort(-spread[allowed], kind="stable")[:size]])
        if len(kept) == width:
            self.recipe = replace(self.recipe, fewest_rows=int(np.ceil(bounds[0])))
            return
        if names is None:
            fault = "have no names, so new data could not be matched to those that are kept"
            raise ValueError(f"The columns of {self.name} {fault}. Name them with vocab=.")
        if not len(kept):
            limits = f"min_df={least} and max_df={most}, of {n_rows:,} rows"
            raise ValueError(f"Nothing in {self.name} is within {limits}. Widen those limits.")
        needed = spread[kept].min() if len(kept) < len(allowed) else np.ceil(bounds[0])
        too_common = tuple(names[spread > bounds[1]]) or None
        self.recipe = replace(self.recipe, fewest_rows=int(needed), too_common=too_common)
        places = np.full(width, -1)
        places[kept] = np.arange(len(kept))
        if (dropped := totals * (places < 0)).any():
            sums = ((own.sum(axis=1), own @ (places >= 0)) for own in self._matrices())
            emptied = sum(int(((before > 0) & (after == 0)).sum()) for before, after in sums)
            commonest = names[np.argsort(-dropped, kind="stable")[: np.count_nonzero(dropped)]]
            note(
                f"The limits min_df={least}, max_df={most} and max_features={size} drop "
                f"{width - len(kept):,} of {width:,} {self.found.kind}, with "
                f"{dropped.sum() / totals.sum():.1%} of the tokens, and so empty "
                f"{counted(emptied, 'row')}. The commonest are {listed(commonest, 8)}."
            )
        groups = self.found.feature_groups
        self.found = self._moved(places, names[kept], None if groups is None else groups[kept])

    def parts(self) -> Iterator[Counts]:
        found, start = self.found, 0
        names = pd.RangeIndex(found.shape[0]) if found.row_names is None else found.row_names
        for block in self._blocks():
            block.data = block.data.astype(np.int64, copy=False)
            matrix = _in_columns(block, found)
            rows = slice(start, start := start + matrix.shape[0])
            labels = None if found.labels is None else found.labels[rows]
            metadata = None if found.metadata is None else found.metadata.iloc[rows]
            part = Counts(
                matrix, found.feature_names, names[rows], labels, metadata, found.feature_groups
            )
            part.embeddings = None if found.embeddings is None else found.embeddings[rows]
            part._recipe = self.recipe
            if (unknown := self.unknown) is not None:
                names_and_kinds = unknown.feature_names, None, None, None, unknown.feature_groups
                part._unknown = Counts(_in_columns(block, unknown), *names_and_kinds)
            yield part
