"""Turning users' files and objects into counts."""

from pathlib import Path
from typing import Any

from dpfm._rows.counts import Counts
from dpfm._rows.shards import require_replaceable, write_shards
from dpfm._support.checks import whole_number
from dpfm._support.files import PathLike, scratch_folder
from dpfm._tools.read.entries import Entries, SpilledEntries
from dpfm._tools.read.options import Options
from dpfm._tools.read.reading import Reading


def read(source: Any, *, like: Any = None, **options: Any) -> Counts:
    """Read texts, a table or a matrix as counts. What is decided for you is told in a warning.

    Parameters
    ----------
    source : path, data frame, AnnData, matrix, or iterable of texts, token lists or gensim rows
        A file's format is recognised from its content and name; it may be compressed.
    like : fitted model or Counts, optional
        Read as that one's input was read, into its columns. Unknown names are counted and reported.
    **options
        The manual's reference lists them all. The commonest are:

        text_column : str
            A table's column of texts.
        row_column, item_column, count_column : str
            The columns of a long table. Without ``count_column``, each line counts once.
        group_column : str
            A long table's column of the items' kinds, such as "diagnosis" or "drug".
        label_column : str
            The column of labels.
        batch_column : str
            The column of each row's batch, such as its donor or protocol; or give ``batches``.
        vocab : path, sequence or mapping
            The names of a matrix's columns, or the only words or items to count.
        stop_words, extra_stop_words, stemmer, phrases, token_pattern, lowercase
            How texts are cut into words.
        passages : int
            Cut texts, at the ends of sentences, into rows of about this many words.
        transpose : bool
            Whether a table or a matrix has a line for each feature.
        embeddings : array, DataFrame, path or str
            A vector for each row, or their file or column; or an encoder of texts, such as
            "Xenova/all-MiniLM-L6-v2", which is downloaded if need be.
        min_df, max_df, max_features
            Which words are kept.

    Returns
    -------
    Counts
        The matrix, with its columns' names and its rows' names, labels and metadata.

    Examples
    --------
    >>> counts = read(["Cats chase cats.", "The dogs chase cats."])
    >>> list(counts.feature_names), counts.matrix.toarray().tolist()
    (['cats', 'chase', 'dogs'], [[2, 1, 0], [1, 1, 1]])
    """
    reading = Reading(source, like, Options.checked(options), Entries())
    return next(reading.parts())  # entries in memory make one part


def convert(
    source: Any, folder: PathLike, *, like: Any = None, shard_size: int = 250_000, **options: Any
) -> dict[str, int]:
    """Write what `read` would give as a folder of shards, without holding the counts in memory.

    Parameters
    ----------
    source : path, data frame, AnnData, matrix or iterable
        Anything that `read` takes.
    folder : path
        Where the shards go. An earlier folder of shards is replaced once the new one is whole.
    like : fitted model or Counts, optional
        Read as that one's input was read, into its columns.
    shard_size : int, default=250_000
        About how many non-zeros a shard has.
    **options
        Those of `read`.

    Returns
    -------
    dict
        The numbers of ``rows``, ``columns``, ``tokens`` and ``shards``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     convert(["Cats chase cats.", "Dogs bark."], f"{folder}/shards")
    {'rows': 2, 'columns': 4, 'tokens': 5, 'shards': 1}
    """
    checked_options = Options.checked(options)
    shard_size = whole_number("shard_size", shard_size, 1)
    target = Path(folder).resolve()
    require_replaceable(target)
    with scratch_folder(folder) as scratch:
        reading = Reading(source, like, checked_options, SpilledEntries(scratch, shard_size))
        return write_shards(reading.parts(), target, scratch)
