"""Computing texts' vectors with a sentence encoder in ONNX form."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from dpfm._native import thread_count
from dpfm._utils.extras import require
from dpfm._utils.native import Array

_FILES = "tokenizer.json", "onnx/model.onnx"
_DATA = ".npy", ".npz", ".csv", ".tsv", ".txt", ".parquet"  # endings that no model has
_MOST_TOKENS, _BATCH = 256, 32


def model_name(given: Any) -> str | None:
    """The model that ``embeddings=`` names, if it names one. A folder goes by its full path."""
    if not isinstance(given, str | os.PathLike):
        return None
    if (path := Path(given).expanduser()).is_dir():
        return str(path.resolve())
    is_file = path.is_file() or path.suffix.lower() in _DATA or not isinstance(given, str)
    return None if is_file else str(given)


def _file(model: str, name: str, may_download: bool) -> str:
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise FileNotFoundError(f"The embedding model {model} has no {name}.")
        return str(path)
    hub = require("huggingface_hub", "embed", "Embedding texts")
    try:
        return hub.hf_hub_download(model, name, local_files_only=not may_download)
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
        if may_download:
            cause = str(error).strip().splitlines()[0]
            raise ValueError(f"Cannot get {name} of the model {model!r}: {cause}") from error
        raise ValueError(
            f"The embedding model {model!r} is not on this machine. Download it with "
            f"embeddings={model!r}, or do without it with embeddings=False."
        ) from error


class Encoder:
    """``model`` is a folder, or a name on the Hugging Face Hub."""

    def __init__(self, model: str, may_download: bool) -> None:
        runtime = require("onnxruntime", "embed", "Embedding texts")
        tokenizers = require("tokenizers", "embed", "Embedding texts")
        words, network = (_file(model, name, may_download) for name in _FILES)
        tokenizer = tokenizers.Tokenizer.from_file(words)
        tokenizer.truncation = tokenizers.Truncation(max_length=_MOST_TOKENS)
        tokenizer.padding = tokenizers.Padding()
        self._tokenizer = tokenizer.compile()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count(None)
        self._session = runtime.InferenceSession(network, options, ["CPUExecutionProvider"])

    def vectors(self, texts: Sequence[str]) -> Array:
        """A blank text gets zeros. Those of like length go together, to spare padding."""
        order = np.argsort([len(text) for text in texts], kind="stable")[::-1]
        vectors = np.zeros((len(texts), self._means([""]).shape[1]), np.float32)
        with tqdm(desc="Embedding", total=len(texts), unit="text", disable=None) as bar:
            for rows in np.split(order, range(_BATCH, len(order), _BATCH)):
                vectors[rows] = self._means([texts[row] for row in rows])
                bar.update(len(rows))
        vectors[[not text.strip() for text in texts]] = 0
        return vectors

    def _means(self, texts: list[str]) -> Array:
        encoded = self._tokenizer.encode_batch(texts)
        ids = np.array([own.ids for own in encoded], np.int64)
        mask = np.array([own.attention_mask for own in encoded], np.int64)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        inputs = {own.name: known[own.name] for own in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        return np.einsum("ntd,nt->nd", states, mask / mask.sum(axis=1, keepdims=True).clip(1))
