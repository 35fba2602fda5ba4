import warnings

from dpfm import read


def cells(counts):
    """{(row name, column name): count}."""
    entries = counts.matrix.tocoo()
    names = range(counts.shape[1]) if counts.feature_names is None else counts.feature_names
    return {
        (counts.row_names[row], names[column]): value
        for row, column, value in zip(entries.row, entries.col, entries.data, strict=True)
    }


def read_noting(source, reader=read, **options):
    """The counts, and all that the user was told."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        counts = reader(source, **options)
    return counts, " ".join(str(warning.message) for warning in caught)


def saved(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path
