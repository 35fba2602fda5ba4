"""Turning users' files and objects into counts."""

import tempfile
from pathlib import Path
from typing import Any

from dpfm._counts import Counts
from dpfm._data.shards import require_replaceable, write_shards
from dpfm._read.entries import Entries, SpilledEntries
from dpfm._read.options import Options
from dpfm._read.reading import Reading
from dpfm._utils.checks import whole_number
from dpfm._utils.files import PathLike


def read(source: Any, *, like: Any = None, **options: Any) -> Counts:
    """Read texts, a table or a matrix as counts. What is decided for you is told in a warning.

    Parameters
    ----------
    source : path, DataFrame, AnnData, matrix, or iterable of texts, token lists or gensim rows
        A file's format is recognised from its content and name; it may be compressed.
    like : fitted model or Counts, optional
        Read as that one's input was read, into its columns. Unknown names are counted and reported.
    text_column : str
        A table's column of texts.
    row_column, item_column, count_column : str
        The columns of a long table. Without ``count_column``, each line counts once.
    label_column : str
        The column of labels.
    vocab : path, sequence or mapping
        The names of a matrix's columns, or the only words or items to count.
    stop_words, token_pattern, lowercase, min_df, max_df, max_features
        How texts are cut into words, and which are kept.
    **options
        The page on inputs lists the rest, which settle what an ambiguous file leaves open.

    Examples
    --------
    >>> counts = read(["Cats chase cats.", "The dogs chase cats."])
    >>> list(counts.feature_names), counts.matrix.toarray().tolist()
    (['cats', 'chase', 'dogs'], [[2, 1, 0], [1, 1, 1]])
    """
    return next(Reading(source, like, Options.checked(options), Entries()).parts())


def convert(
    source: Any, folder: PathLike, *, like: Any = None, shard_size: int = 250_000, **options: Any
) -> dict[str, int]:
    """Write what `read` would give as a folder of shards, without holding the counts in memory.

    A shard has about ``shard_size`` non-zeros. Returns the numbers of rows, columns, tokens and
    shards. An earlier folder of shards is replaced, but only once the new one is whole.
    """
    checked, size = Options.checked(options), whole_number("shard_size", shard_size, 1)
    target = Path(folder).resolve()
    require_replaceable(target)
    with tempfile.TemporaryDirectory(".partial", ".", target.parent) as scratch:
        reading = Reading(source, like, checked, SpilledEntries(Path(scratch), size))
        return write_shards(reading.parts(), target, Path(scratch))
