"""Folders of shards: .npz files of consecutive rows, and perhaps an index with the names."""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from dpfm._model.columns import Columns, as_names
from dpfm._model.recipe import Recipe
from dpfm._rows.counts import Counts, as_counts, as_groups
from dpfm._support.arrays import Array
from dpfm._support.files import reporting_damage, require_writable
from dpfm._support.upgrade.reading import upgraded_recipe

INDEX = "shards.json"
_ROWS, _VECTORS = "rows.json", "embeddings"  # members that SciPy passes over

RowDetails = tuple[pd.Index | None, Array | None, pd.DataFrame | None]  # names, labels, metadata


def natural_order(name: str) -> tuple[str, str]:
    """A key by which shard 10 follows shard 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _npz_files(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() == ".npz"]
    return sorted(paths, key=lambda path: natural_order(path.name))


def is_shard_folder(path: Path) -> bool:
    """Whether it was written as one, or holds nothing but numbered .npz files."""
    if not path.is_dir():
        return False
    stems = {re.sub(r"\d+", "", file.name) for file in path.iterdir() if file.name[0] != "."}
    return (path / INDEX).is_file() or (len(stems) == 1 and stems.pop().lower().endswith(".npz"))


@dataclass
class Shards:
    """The files of a folder of shards, in order, and what its index says of the columns."""

    paths: list[Path]
    columns: Columns = Columns(0)  # noqa: RUF009, since it is frozen. Only an index names them.

    @classmethod
    def open(cls, folder: Path) -> Self:
        """List a folder's shards. A single .npz file is taken for a folder of one."""
        if folder.is_file() and folder.suffix.lower() == ".npz":
            return cls([folder])
        if not folder.is_dir():
            hint = " For other files, pass dpfm.read(path)." if folder.exists() else ""
            raise FileNotFoundError(f"There is no folder of .npz shards at {folder}.{hint}")
        paths = _npz_files(folder)
        if not paths:
            raise ValueError(f"{folder} holds no .npz shards.")
        if not (folder / INDEX).exists():
            return cls(paths)
        with reporting_damage(folder / INDEX):
            index = json.loads((folder / INDEX).read_bytes())
            n_shards, names, recipe = index["shards"], index["feature_names"], index["recipe"]
        if n_shards != len(paths):
            raise ValueError(f"{folder} has {len(paths)} shards, but {INDEX} lists {n_shards}.")
        names = None if names is None else as_names(names)
        groups = as_groups(index.get("feature_groups"), index["columns"])
        recipe = Recipe.from_tree(upgraded_recipe(recipe))
        return cls(paths, Columns(index["columns"], names, recipe, groups))

    def read(self, index: int) -> Counts:
        """One shard's rows, with all that is known of them."""
        path = self.paths[index]
        with reporting_damage(path), path.open("rb") as file:
            matrix = sparse.load_npz(file)
        counts = Counts(as_counts(matrix, str(path)), None, *self.row_details(index))
        counts.embeddings = self.embeddings(index)
        return counts._with(counts.matrix, self.columns)

    def embeddings(self, index: int) -> Array | None:
        """One shard's embeddings, if it has any."""
        with reporting_damage(self.paths[index]), np.load(self.paths[index]) as archive:
            return archive.get(_VECTORS)

    def row_details(self, index: int) -> RowDetails:
        """One shard's names, labels and metadata of rows, without reading its matrix."""
        with reporting_damage(self.paths[index]), zipfile.ZipFile(self.paths[index]) as archive:
            if _ROWS not in archive.namelist():
                return None, None, None
            rows = json.loads(archive.read(_ROWS))
            labels = None if rows["labels"] is None else np.array(rows["labels"], object)
            metadata = pd.DataFrame(rows.get("metadata"))
            for name, (groups, is_ordered) in rows.get("categories", {}).items():
                metadata[name] = pd.Categorical(rows["metadata"][name], groups, is_ordered)
            metadata.attrs = rows.get("attrs", {})
            names = pd.Index(rows["names"], name=rows["title"])
            return names, labels, None if metadata.empty else metadata


def read_parts(folder: str | os.PathLike[str]) -> Iterator[tuple[str, Counts]]:
    """One pass in order, with each shard's name for messages."""
    shards = Shards.open(Path(folder))
    width = None
    for index, path in enumerate(shards.paths):
        part = shards.read(index)
        width = width or part.shape[1]
        require_width(str(path), part.shape[1], shards.paths[0].name, width)
        yield str(path), part


def details_of(X: Any) -> Iterable[RowDetails]:
    """The details that came with counts, with each of a list of them, or with each shard.

    No matrix is read.
    """
    if isinstance(X, str | os.PathLike):
        shards = Shards.open(Path(X))
        return map(shards.row_details, range(len(shards.paths)))
    parts = X if isinstance(X, list | tuple) and X else [X]
    if not all(isinstance(part, Counts) for part in parts):
        return [(None, None, None)]
    return [(part.row_names, part.labels, part.metadata) for part in parts]


def require_width(name: str, width: int, first: str, expected: int) -> None:
    """Raise an error unless a part has as many columns as the ``first`` one."""
    if width != expected:
        raise ValueError(f"{name} has {width:,} columns, but {first} has {expected:,}.")


def require_replaceable(folder: Path) -> None:
    """Raise an error unless the folder is new, empty, or holds only what `write_shards` wrote."""
    if not folder.exists():
        require_writable(folder)
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    are_shards = all(re.fullmatch(r"shard\d+\.npz", name) for name in names - {INDEX})
    if names and not (INDEX in names and are_shards):
        raise FileExistsError(f"{folder} exists and holds more than shards. Choose a new folder.")


def write_shards(parts: Iterable[Counts], target: Path, scratch: Path) -> dict[str, int]:
    """Write a shard for each part, and return the corpus's sizes.

    ``scratch`` is a folder beside the target, which the caller removes.
    """
    folder = scratch / "new"
    folder.mkdir()
    sizes = {"rows": 0, "columns": 0, "tokens": 0, "shards": 0}
    for part in parts:
        _write_shard(part, folder / f"shard{sizes['shards']:06}.npz")
        sizes["rows"] += int(part.shape[0])
        sizes["tokens"] += int(part.matrix.data.sum())
        sizes["shards"] += 1
    sizes["columns"] = int(part.shape[1])
    names = None if part.feature_names is None else part.feature_names.tolist()
    groups = None if part.feature_groups is None else part.feature_groups.tolist()
    columns = {"feature_names": names, "feature_groups": groups, "recipe": part._recipe.tree()}
    (folder / INDEX).write_text(json.dumps(sizes | columns))
    _replace(target, folder, scratch / "old")
    return sizes


def _write_shard(part: Counts, path: Path) -> None:
    assert part.row_names is not None
    cells = part.metadata.astype(object).where(part.metadata.notna(), None)
    rows = {
        "title": part.row_names.name,
        "names": part.row_names.tolist(),
        "labels": None if part.labels is None else part.labels.tolist(),
        "metadata": {str(name): column.tolist() for name, column in cells.items()},
        "categories": {
            str(name): [column.cat.categories.tolist(), column.cat.ordered]
            for name, column in part.metadata.select_dtypes("category").items()
        },
        "attrs": {"thousands": part.metadata.attrs.get("thousands")},
    }
    sparse.save_npz(path, part.matrix)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_ROWS, json.dumps(rows, default=str))
        if part.embeddings is not None:
            with archive.open(f"{_VECTORS}.npy", "w", force_zip64=True) as member:
                np.save(member, part.embeddings)


def _replace(target: Path, new: Path, aside: Path) -> None:
    """Put a new folder in the target's place. The old one goes aside, and back if that fails."""
    if target.exists():
        require_replaceable(target)
        target.rename(aside)
    try:
        new.rename(target)
    except BaseException:
        if aside.exists() and not target.exists():
            aside.rename(target)
        raise
