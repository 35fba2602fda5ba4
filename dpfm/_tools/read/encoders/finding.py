"""Where an encoder's files are, and what tells it from any other."""

import hashlib
import mmap
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from dpfm._support.extras import require

_DATA_SUFFIXES = ".npy", ".npz", ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".json", ".jsonl"
_TOKENIZER, _NETWORK = "tokenizer.json", "onnx/model.onnx"
_DESCRIPTIONS = ["modules.json", "*config*.json"]
# How ONNX's protobuf writes the name of a file of weights: a key, and the length of its value
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


def encoder_name(embeddings: Any) -> str | None:
    """The encoder that ``embeddings=`` may name. A folder goes by its full path."""
    if not isinstance(embeddings, str | os.PathLike):
        return None
    path = Path(embeddings).expanduser()
    if path.suffix.lower() in _DATA_SUFFIXES or path.is_file():
        return None
    if path.is_dir():
        return str(path.resolve())
    return embeddings if isinstance(embeddings, str) else None


class EncoderFiles(NamedTuple):
    """An encoder on this machine."""

    name: str
    folder: Path
    revision: str | None  # on the Hub

    @property
    def tokenizer(self) -> Path:
        return self.folder / _TOKENIZER

    @property
    def network(self) -> Path:
        return self.folder / _NETWORK

    def weights(self) -> list[str]:
        """The files, beside the network's own, in which it keeps its weights."""
        if not self.network.stat().st_size:
            return []
        with (
            self.network.open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            names = {data[key.end() : key.end() + key[1][0]] for key in _LOCATION.finditer(data)}
        return [f"onnx/{os.fsdecode(name)}" for name in sorted(names)]

    def require(self, names: list[str]) -> None:
        for name in names:
            if not (self.folder / name).is_file():
                raise FileNotFoundError(f"The embedding model {self.name} has no {name}.")

    def digest(self) -> str:
        """A hash of the tokenizer, the network and its weights."""
        whole = hashlib.sha256()
        for name in (_TOKENIZER, _NETWORK, *self.weights()):
            with (self.folder / name).open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()


def find_encoder(name: str, revision: str | None, may_download: bool) -> EncoderFiles:
    """The files of a folder, or of a revision of a repository on the Hugging Face Hub."""
    is_local = Path(name).is_absolute()
    if is_local and not Path(name).is_dir():
        raise FileNotFoundError(
            f"There is no embedding model at {name}. Say where it is with embeddings=, or do "
            "without it with embeddings=False."
        )
    files = EncoderFiles(name, Path(name), None)
    if not is_local:
        files = _from_hub(name, revision, [_TOKENIZER, _NETWORK, *_DESCRIPTIONS], may_download)
    files.require([_TOKENIZER, _NETWORK])
    weights = files.weights()
    if weights and not is_local:
        _from_hub(name, files.revision, weights, may_download)
    files.require(weights)
    return files


def _from_hub(
    name: str, revision: str | None, patterns: list[str], may_download: bool
) -> EncoderFiles:
    hub = require("huggingface_hub", "embed", "Embedding texts")
    try:
        folder = hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, local_files_only=not may_download
        )
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
        if may_download:
            cause = str(error).strip().splitlines()[0]
            raise ValueError(
                f"embeddings={name!r} is no file, folder or column, and the Hub gives no such "
                f"model: {cause}"
            ) from error
        raise ValueError(
            f"The embedding model {name!r} is not on this machine. Download it with "
            f"embeddings={name!r}, or do without it with embeddings=False."
        ) from error
    return EncoderFiles(name, Path(folder), revision=Path(folder).name)
