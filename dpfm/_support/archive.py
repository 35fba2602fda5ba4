"""The file format: a zip of one JSON document and the .npy arrays that it refers to."""

import array
import io
import json
import zipfile
from typing import Any

import numpy as np

from dpfm._support.files import PathLike, UnreadableError, replacing, reporting_damage
from dpfm._version import __version__

FORMAT_VERSION = 5

_DOCUMENT = "dpfm.json"
_ARRAY = "$array"


def as_tree(value: Any) -> Any:
    """The value as dicts and lists of numbers, strings and arrays, without any of our classes."""
    if hasattr(value, "__dataclass_fields__"):
        value = value.tree() if hasattr(value, "tree") else value.__getstate__()
    if isinstance(value, dict):
        return {name: as_tree(part) for name, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_tree(part) for part in value]
    return np.array(value) if isinstance(value, array.array) else value


def write_archive(path: PathLike, tree: dict[str, Any], compress: bool) -> None:
    """Write a tree to a file, which is replaced only once the new one is whole."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with replacing(path) as file, zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:

        def encode(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if not isinstance(value, np.ndarray):
                raise TypeError(f"A model file cannot hold {value!r}.")
            if value.dtype == object:
                return value.tolist()
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {_ARRAY: name}

        header = {"format_version": FORMAT_VERSION, "written_by": __version__}
        archive.writestr(_DOCUMENT, json.dumps(header | as_tree(tree), default=encode))


def read_archive(path: PathLike) -> dict[str, Any]:
    """The tree in a file, in the format that it was written in."""
    foreign = UnreadableError(f"{path} is not a dpfm model file.")
    with reporting_damage(path), open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        with zipfile.ZipFile(file) as archive:
            if _DOCUMENT not in archive.namelist():
                raise foreign
            text = archive.read(_DOCUMENT)
            header = json.loads(text)
            if header["format_version"] > FORMAT_VERSION:
                raise UnreadableError(
                    f"{path} was saved by a newer dpfm ({header.get('written_by')}, format "
                    f"{header['format_version']}); this is {__version__}. Upgrade dpfm to open it."
                )

            def decode(value: dict[str, Any]) -> Any:
                if value.keys() != {_ARRAY}:
                    return value
                # Reading the member to its end verifies its checksum before NumPy parses it.
                return np.load(io.BytesIO(archive.read(value[_ARRAY])), allow_pickle=False)

            return json.loads(text, object_hook=decode)
