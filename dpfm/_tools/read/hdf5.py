"""Opening HDF5 files, of which AnnData and Cell Ranger each have a layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dpfm._support.extras import require
from dpfm._support.files import reporting_damage
from dpfm._tools.read.files import open_bytes

HDF5_START = b"\x89HDF"


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "anndata", "Reading .h5 and .h5ad")
    with (
        open_bytes(path, seekable=True) as file,
        reporting_damage(path),
        h5py.File(file) as contents,
    ):
        yield contents


def tenx_groups(contents: Any) -> list[str]:
    """The groups with a matrix of Cell Ranger's: "matrix", or before version 3, each genome."""
    return [
        name
        for name, group in contents.items()
        if hasattr(group, "keys") and {"barcodes", "indptr"} <= group.keys()
    ]
