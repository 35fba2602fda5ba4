"""Files that cannot be read: what they are, and how to get their counts out."""

from pathlib import Path

from dpfm._tools.read.files import suffix

_R = (
    "a file of R's. Write its counts with Matrix::writeMM and their names with writeLines, or as "
    "a 10x folder with DropletUtils::write10xCounts, or as CSV with write.csv"
)
_ZARR = "a zarr store. If it is an AnnData, pass anndata.read_zarr(path), or save that as .h5ad"
_MUDATA = (
    'a MuData, with several modalities. Pass one, such as mudata.read_h5ad(path, "rna"), or save '
    "it as .h5ad"
)
_LOOM = "a loom file. Pass anndata.io.read_loom(path), or save that as .h5ad"
_SEURAT = 'an h5Seurat file. Convert it with SeuratDisk::Convert(path, dest = "h5ad")'

_BY_SUFFIX = {
    **dict.fromkeys((".rds", ".rda", ".rdata", ".qs", ".qs2"), _R),
    ".zarr": _ZARR,
    ".h5mu": _MUDATA,
    ".loom": _LOOM,
    ".h5seurat": _SEURAT,
}
_BY_START: dict[bytes | tuple[bytes, ...], str] = {
    b"\xd0\xcf\x11\xe0": "an old or locked Office file. Save it as .xlsx or CSV",
    b"%PDF": "a PDF. Extract its text first",
    b"\x93NUMPY": "a dense .npy array. Save it with scipy.sparse.save_npz",
    (b"X\n\0\0\0", b"RDX2\n", b"RDX3\n"): _R,
    b"MuData (": _MUDATA,
}
# By the name of something at the top of a folder, a zip archive or an HDF5 file
_BY_MEMBER = {
    **dict.fromkeys((".zgroup", ".zarray", "zarr.json"), _ZARR),
    "mod": _MUDATA,
    "row_attrs": _LOOM,
    "cell.names": _SEURAT,
}


def refuse_by_start(path: Path, start: bytes) -> None:
    """Refuse a file whose ending or first bytes show a foreign format."""
    for signature, description in _BY_START.items():
        if start.startswith(signature):
            raise ValueError(f"{path} is {description}.")
    if suffix(path) in _BY_SUFFIX:
        raise ValueError(f"{path} is {_BY_SUFFIX[suffix(path)]}.")


def refuse_by_members(path: Path, members: list[str]) -> None:
    """Refuse a container whose members' names show a foreign format."""
    for member, description in _BY_MEMBER.items():
        if member in members:
            raise ValueError(f"{path} is {description}.")
