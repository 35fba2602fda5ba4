"""From a source to final columns: read it, then choose its columns or match them to a model's."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model.columns import Columns, as_names
from dpfm._model.recipe import Recipe
from dpfm._rows.counts import Counts, as_groups, as_vectors
from dpfm._rows.matching import (
    folded,
    have_same_columns,
    match_columns,
    move_columns,
    report_mismatch,
)
from dpfm._rows.passages import PLACE, TEXT
from dpfm._rows.vector_order import report_unrelated_vectors
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note
from dpfm._tools.read import orientation
from dpfm._tools.read.cells import as_labels
from dpfm._tools.read.encoders.encoder import Encoder
from dpfm._tools.read.encoders.finding import encoder_name
from dpfm._tools.read.entries import Entries
from dpfm._tools.read.files import suffix
from dpfm._tools.read.formats import open_path
from dpfm._tools.read.objects import open_object
from dpfm._tools.read.options import LIMITS, Options
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.row_data import given_values, given_vectors, keep_batches, take_vector_column
from dpfm._tools.read.side_files import read_kinds
from dpfm._tools.read.table import Table
from dpfm._tools.read.table_counts import TableCounter
from dpfm._tools.read.vocabularies import find_vocabulary, load_vocabulary
from dpfm._tools.read.words import find_columns

_MOST_WORDS = 20_000


def _in_columns(matrix: csr_array, result: ReadResult) -> csr_array:
    """A part of the entries, moved to the columns that ``result`` describes."""
    if result.targets is None:
        return matrix
    return move_columns(matrix, result.targets, result.shape[1])


def _sums_of(matrices: Iterator[csr_array], width: int) -> tuple[Array, Array]:
    """Each column's number of rows, and its number of tokens, in all of some parts."""
    n_rows = np.zeros(width)
    n_tokens = np.zeros(width)
    for matrix in matrices:
        n_rows += np.bincount(matrix.indices, minlength=width)
        n_tokens += np.bincount(matrix.indices, matrix.data, minlength=width)
    return n_rows, n_tokens


def _file_to_read(path: Path, options: Options) -> Path:
    """The path itself; or, in a folder of UCI's, the one file of counts."""
    if options.format == "texts":
        return path
    count_files = list(path.glob("docword.*"))
    return count_files[0] if len(count_files) == 1 else path


def _choose_encoder(options: Options, recipe: Recipe) -> str | None:
    """The encoder that may have to embed the texts: the user's choice, or else the model's."""
    return recipe.encoder if options.embeddings is None else encoder_name(options.embeddings)


def _read_source(source: Any, path: Path | None, request: Request) -> ReadResult:
    """Add a source's counts to the request's entries, and return the rest that it holds."""
    opened = open_path(path, request) if path else open_object(source, request)
    result = TableCounter(opened, request).count() if isinstance(opened, Table) else opened
    if request.options.transpose and request.entries.transposed:
        return result.transposed()
    return result


def _default_min_df(n_rows: int) -> int:
    """How many rows a word must be in, unless the user says otherwise."""
    if n_rows < 20:
        return 1
    return 2 if n_rows < 1000 else 5


def _as_rows(limit: float, n_rows: int) -> float:
    """A value of min_df or max_df as a number of rows. A float is a share of them."""
    return limit * n_rows if isinstance(limit, float) else limit


class Reading:
    """A source whose counts have been read into ``entries``, and whose columns are settled.

    ``result`` describes its rows and columns, and ``recipe`` how it was read.
    """

    unknown: ReadResult | None = None  # the columns that a model lacks, which `update` can add

    def __init__(self, source: Any, like: Any, options: Options, entries: Entries) -> None:
        if like is not None and not hasattr(type(like), "_columns"):
            raise TypeError(f"like= takes a fitted model or Counts, not a {type(like).__name__}.")
        model = Columns(0) if like is None else like._columns
        stated_limits = [name for name in LIMITS if name in options.stated()]
        if stated_limits and like is not None:
            raise ValueError(f"{stated_limits[0]}= cannot change the columns of a fitted model.")
        self.entries = entries
        self.name = "The input"
        path = None
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            self.name = str(path)
            path = _file_to_read(path, options)

        # Read the source.
        encoder = _choose_encoder(options, model.recipe)
        expected_width = len(model.recipe.vocabulary or ()) or model.size or None
        request = Request(options, entries, model.recipe, expected_width)
        if encoder:
            request.texts = []
        self.result = as_read = _read_source(source, path, request)
        self._n_entry_columns = (
            as_read.shape[1] if as_read.targets is None else len(as_read.targets)
        )
        if not as_read.shape[0]:
            raise ValueError(f"{self.name} has no rows.")
        if as_read.is_wide_table and orientation.is_open(request):
            orientation.require_rows(self.name, as_read, self._matrices())

        # Describe its rows.
        merge_spellings = request.setting("merge_spellings", True)
        self._label_rows(options.labels, merge_spellings)
        keep_batches(as_read, options, None if like is None else model.recipe)
        if as_read.passages is not None:
            self._describe_passages(as_read.passages)
        elif options.passages:
            raise ValueError(f"passages= cuts texts, but {self.name} has {as_read.kind}.")
        self._embed_rows(request, encoder)

        # Describe its columns.
        was_unnamed = as_read.feature_names is None
        if as_read.kind == "columns" and (was_unnamed or options.vocab is not None):
            self._name_columns(path, options.vocab, model.recipe)
        if options.groups is not None:
            self._set_kinds(options.groups)

        # Match the columns to a model's, or else choose among them.
        if like is not None:
            recipe = replace(model.recipe, merge_spellings=merge_spellings)
            self._match_columns(replace(model, recipe=recipe))
            # Where these rows' batches and vectors are from may differ from the model's.
            own_fields = ["encoder", "encoder_rules"]
            if model.recipe.batch_column is not None:
                own_fields.append("batch_column")
            own = {name: as_read.recipe[name] for name in own_fields if name in as_read.recipe}
            self.recipe: Recipe = replace(model.recipe, **own)
            return
        stated = Recipe(
            as_read.kind,
            merge_spellings=options.merge_spellings,
            suffix=suffix(path) if path and options.format else None,
            options=options.lasting() or None,
        )
        self.recipe = Recipe.from_tree(stated.tree() | as_read.recipe)
        self._choose_columns(options, bool(stated_limits), was_unnamed)

    def _choose_columns(self, options: Options, has_limits: bool, was_unnamed: bool) -> None:
        """Keep the words or items that ``vocab=`` lists, and the columns within the limits."""
        as_read = self.result
        if options.vocab is not None and as_read.kind != "columns":
            if as_read.feature_groups is not None:
                raise ValueError(
                    "vocab= does not say which kind each item is of. Leave it out, or use like=."
                )
            names = load_vocabulary(options.vocab)
            n_tokens = self._column_sums()[1].sum()
            self._match_columns(Columns(len(names), names, self.recipe))
            self._record_left_out(n_tokens - self._column_sums()[1].sum(), n_tokens)
            self.unknown = None
            self.recipe = replace(self.recipe, is_closed=True)
        has_default_limits = as_read.kind == "words" and options.vocab is None
        if has_limits or has_default_limits:
            self._apply_limits(options, has_default_limits)
        # A new matrix without names will have the dropped columns too, so all names are kept.
        if was_unnamed and self.result.shape != as_read.shape and as_read.feature_names is not None:
            self.recipe = replace(self.recipe, vocabulary=tuple(as_read.feature_names))
        if not self.result.shape[1]:
            raise ValueError(f"{self.name} has no {as_read.kind} to count.")

    def _record_left_out(self, n_left_out: float, n_tokens: float) -> None:
        """Record the tokens that the choice of columns loses, so that it is said only once."""
        n_earlier, n_all = self.recipe.left_out or (0, int(n_tokens))
        self.recipe = replace(self.recipe, left_out=(n_earlier + int(n_left_out), n_all))

    def _embed_rows(self, request: Request, encoder: str | None) -> None:
        """Give the rows their vectors: a column's, an encoder's or those of ``embeddings=``."""
        result, options = self.result, request.options
        given = (
            request.recipe.embedding_column if options.embeddings is None else options.embeddings
        )
        titles = {folded(str(title)) for title in result.rows()}
        is_column = isinstance(given, str) and folded(given) in titles
        if encoder and request.texts and not is_column:
            # Only an encoder that the user names may be downloaded, and not one that a file names.
            may_download = options.embeddings is not None
            running = Encoder(encoder, request.recipe, options.embedding_prefix, may_download)
            result.embeddings = running.vectors(request.texts)
            result.recipe |= {"encoder": encoder, "encoder_rules": running.rules._asdict()}
            return
        if options.embedding_prefix is not None:
            raise ValueError("embedding_prefix= is for an encoder. Name one with embeddings=.")
        if is_column:
            vectors = take_vector_column(result, str(given))
        elif options.embeddings is None:
            return
        elif encoder:
            raise ValueError(f"embeddings= names a model for texts, but {self.name} has none.")
        elif given is False:
            vectors = None
        else:
            vectors = given_vectors(given, result.rows(), options.thousands)
        result.embeddings = as_vectors(vectors, result.shape[0])
        if result.embeddings is not None:
            first_part = next(self._matrices())
            report_unrelated_vectors(first_part, result.embeddings[: first_part.shape[0]])

    def _label_rows(self, labels: Any, merge_spellings: bool) -> None:
        """Give the rows the user's labels, if any, and check that each row has one label."""
        result = self.result
        if labels is not None:
            cells = np.array(given_values(labels, result.rows(), "labels"), object)
            if cells.ndim != 1:
                raise ValueError("labels= must hold one label for each row.")
            result.labels = as_labels(cells, merge_spellings)
        n_rows = result.shape[0]
        if result.labels is not None and len(result.labels) != n_rows:
            n_labels = len(result.labels)
            raise ValueError(f"There are {n_labels:,} labels for {n_rows:,} rows of {self.name}.")

    def _describe_passages(self, passages: pd.DataFrame) -> None:
        """Make the passages the rows, each with its text's name, label and metadata."""
        result = self.result
        texts = passages[TEXT].to_numpy()
        result.row_names = pd.Index(texts) if result.row_names is None else result.row_names[texts]
        if result.labels is not None:
            result.labels = result.labels[texts]
        if result.metadata is not None:
            taken = [name for name in (TEXT, PLACE) if name in result.metadata]
            if taken:
                raise ValueError(f"{self.name} has a column {listed(taken)} already. Rename it.")
            passages = result.metadata.iloc[texts].reset_index(drop=True).assign(**passages)
        result.metadata = passages
        result.shape = (len(texts), result.shape[1])

    def _set_kinds(self, groups: Any) -> None:
        """Give a matrix's columns the kinds in ``groups``, which is a file or a sequence."""
        if self.result.kind != "columns":
            raise ValueError(
                f"groups= lists the kinds of a matrix's columns, but {self.name} has "
                f"{self.result.kind}. For a long table, set group_column=."
            )
        width = self.result.shape[1]
        if isinstance(groups, str | os.PathLike):
            groups = read_kinds(Path(groups), width)
        self.result.feature_groups = as_groups(groups, width)

    def _name_columns(self, path: Path | None, vocab: Any, recipe: Recipe) -> None:
        """Name a matrix's columns by ``vocab``, by a file beside it, or as the model's were."""
        n_rows, width = self.result.shape
        names, origin = find_vocabulary(path, vocab, width)
        if names is None and recipe.vocabulary and len(recipe.vocabulary) == width:
            names = as_names(recipe.vocabulary)
        if names is not None and len(names) != width:
            message = f"{origin} has {len(names):,} names, but {self.name} has {width:,} columns."
            if len(names) == n_rows:
                message += " If its rows are the features, set transpose=True."
            raise ValueError(message)
        self.result.feature_names = names

    def _parts_as_read(self) -> Iterator[csr_array]:
        """The counts in parts, in the columns that the reader gave them."""
        return self.entries.parts(self.result.shape[0], max(1, self._n_entry_columns))

    def _matrices(self) -> Iterator[csr_array]:
        """The counts in parts, in the columns that have been settled so far."""
        return (_in_columns(matrix, self.result) for matrix in self._parts_as_read())

    def _as_read(self, mask: Array) -> Array:
        """A mask of the present columns, as one of those that the reader gave."""
        targets = self.result.targets
        return mask if targets is None else np.append(mask, False)[targets]

    def _moved(self, places: Array, names: Array, groups: Array | None) -> ReadResult:
        """The result with other columns. ``places`` holds each present column's new one, or -1."""
        earlier = self.result.targets
        return replace(
            self.result,
            shape=(self.result.shape[0], len(names)),
            feature_names=names,
            feature_groups=groups,
            targets=places if earlier is None else np.append(places, -1)[earlier],  # -1 stays -1
        )

    def _column_sums(self) -> tuple[Array, Array]:
        """Each column's number of rows, and its number of tokens."""
        width, targets = self.result.shape[1], self.result.targets
        if targets is None or np.bincount(targets + 1)[1:].max(initial=0) > 1:
            return _sums_of(self._matrices(), width)
        # No two columns become one, so their sums can be moved in place of all the entries.
        sums = _sums_of(self._parts_as_read(), len(targets))
        n_rows, n_tokens = (np.bincount(targets + 1, each, width + 1)[1:] for each in sums)
        return n_rows, n_tokens

    def _match_columns(self, wanted: Columns) -> None:
        """Put the counts in the wanted columns: by name if both sides have names, else in order."""
        names = self.result.feature_names
        if names is None or wanted.names is None:
            self._match_in_order(wanted)
        elif not have_same_columns(self.result.columns, wanted):
            self._match_by_name(names, wanted.names, wanted)
        if wanted.groups is not None:
            self.result.feature_groups = wanted.groups

    def _match_in_order(self, wanted: Columns) -> None:
        kind = self.result.kind
        if kind != "columns":
            raise ValueError(f"The model's columns have no names to match {kind} to.")
        width = self.result.shape[1]
        if width != wanted.size:
            message = f"{self.name} has {width:,} columns, but the model has {wanted.size:,}."
            if wanted.names is not None:
                message += " Name them with vocab=."
            raise ValueError(message)
        self.result.feature_names = wanted.names

    def _match_by_name(self, names: Array, wanted_names: Array, wanted: Columns) -> None:
        """Move the columns to their places among the wanted, and the rest to ``unknown``."""
        result = self.result
        if wanted.recipe.word_rules and (result.kind == "words" or wanted.recipe.stemmer):
            places = find_columns(names, wanted)
        else:
            places = match_columns(result.columns, wanted)
        kind = result.recipe.get("kind", result.kind)  # counts remember what they were read from
        _, totals = self._column_sums()
        report_mismatch(self.name, names, wanted, places, totals, kind)
        is_unknown = places < 0
        if is_unknown.any():
            places_among_unknown = np.where(is_unknown, is_unknown.cumsum() - 1, -1)
            groups = None if result.feature_groups is None else result.feature_groups[is_unknown]
            self.unknown = self._moved(places_among_unknown, names[is_unknown], groups)
        self.result = self._moved(places, wanted_names, wanted.groups)

    def _apply_limits(self, options: Options, has_default_limits: bool) -> None:
        """Drop the columns that are outside min_df, max_df and max_features."""
        n_rows, width = self.result.shape
        stated = options.stated()
        min_df = stated.get("min_df", _default_min_df(n_rows) if has_default_limits else 0)
        max_df = stated.get("max_df", 1.0)
        max_features = stated.get("max_features", _MOST_WORDS if has_default_limits else width)
        fewest_rows = _as_rows(min_df, n_rows)
        most_rows = _as_rows(max_df, n_rows)

        rows_of_column, totals = self._column_sums()
        allowed = np.flatnonzero((rows_of_column >= fewest_rows) & (rows_of_column <= most_rows))
        most_widespread_first = allowed[np.argsort(-rows_of_column[allowed], kind="stable")]
        kept = np.sort(most_widespread_first[:max_features])
        if len(kept) == width:
            self.recipe = replace(self.recipe, fewest_rows=int(np.ceil(fewest_rows)))
            return
        names = self.result.feature_names
        if names is None:
            fault = "have no names, so new data could not be matched to those that are kept"
            raise ValueError(f"The columns of {self.name} {fault}. Name them with vocab=.")
        if not len(kept):
            limits = f"min_df={min_df} and max_df={max_df}, of {n_rows:,} rows"
            raise ValueError(f"Nothing in {self.name} is within {limits}. Widen those limits.")

        if len(kept) < len(allowed):  # max_features set a higher bar than min_df
            fewest_rows = rows_of_column[kept].min()
        self.recipe = replace(
            self.recipe,
            fewest_rows=int(np.ceil(fewest_rows)),
            too_common=tuple(names[rows_of_column > most_rows]) or None,
        )
        places = np.full(width, -1)
        places[kept] = np.arange(len(kept))
        self._record_left_out(totals[places < 0].sum(), totals.sum())
        limits = f"min_df={min_df}, max_df={max_df} and max_features={max_features}"
        self._report_dropped(limits, names, totals, is_kept=places >= 0)
        groups = self.result.feature_groups
        self.result = self._moved(places, names[kept], None if groups is None else groups[kept])

    def _report_dropped(self, limits: str, names: Array, totals: Array, is_kept: Array) -> None:
        """Tell the user what the limits drop, unless those columns are all empty."""
        dropped = np.where(is_kept, 0, totals)
        if not dropped.any():
            return
        n_emptied = 0
        had, keeps = self._as_read(np.ones_like(is_kept)), self._as_read(is_kept)
        for matrix in self._parts_as_read():
            is_emptied = (matrix @ had > 0) & (matrix @ keeps == 0)
            n_emptied += int(is_emptied.sum())
        commonest = names[np.argsort(-dropped, kind="stable")[: np.count_nonzero(dropped)]]
        note(
            f"The limits {limits} drop {np.count_nonzero(~is_kept):,} of {len(totals):,} "
            f"{self.result.kind}, with {dropped.sum() / totals.sum():.1%} of the tokens, and so "
            f"empty {counted(n_emptied, 'row')}. The commonest are {listed(commonest, 8)}."
        )

    def parts(self) -> Iterator[Counts]:
        """Yield the counts in their final columns, in parts of consecutive rows."""
        result = self.result
        names = pd.RangeIndex(result.shape[0]) if result.row_names is None else result.row_names
        start = 0
        for as_read in self._parts_as_read():
            as_read.data = as_read.data.astype(np.int64, copy=False)
            matrix = _in_columns(as_read, result)
            rows = slice(start, start + matrix.shape[0])
            start = rows.stop
            labels = None if result.labels is None else result.labels[rows]
            metadata = None if result.metadata is None else result.metadata.iloc[rows]
            part = Counts(
                matrix, result.feature_names, names[rows], labels, metadata, result.feature_groups
            )
            part.embeddings = None if result.embeddings is None else result.embeddings[rows]
            part._recipe = self.recipe
            if self.unknown is not None:
                part._unknown = Counts(
                    _in_columns(as_read, self.unknown),
                    self.unknown.feature_names,
                    feature_groups=self.unknown.feature_groups,
                )
            yield part
