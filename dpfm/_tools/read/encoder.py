"""Computing texts' vectors with a sentence encoder in ONNX form."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from dpfm._model.native import thread_count
from dpfm._support.arrays import Array
from dpfm._support.extras import require

_DATA_SUFFIXES = ".npy", ".npz", ".csv", ".tsv", ".txt", ".parquet"  # no model's name ends so
_MOST_TOKENS = 256
_CHUNK_TEXTS = 32


def model_name(embeddings: Any) -> str | None:
    """The model that ``embeddings=`` names, if it names one. A folder goes by its full path."""
    if not isinstance(embeddings, str | os.PathLike):
        return None
    path = Path(embeddings).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if path.is_file() or path.suffix.lower() in _DATA_SUFFIXES or not isinstance(embeddings, str):
        return None
    return str(embeddings)


def _model_file(model: str, name: str, may_download: bool) -> str:
    """The local path of one of a model's files."""
    if Path(model).is_dir():
        path = Path(model, name)
        if not path.is_file():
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
    """A sentence encoder. ``model`` is a folder, or a name on the Hugging Face Hub."""

    def __init__(self, model: str, may_download: bool) -> None:
        runtime = require("onnxruntime", "embed", "Embedding texts")
        tokenizers = require("tokenizers", "embed", "Embedding texts")
        tokenizer_file = _model_file(model, "tokenizer.json", may_download)
        network_file = _model_file(model, "onnx/model.onnx", may_download)
        tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file)
        tokenizer.truncation = tokenizers.Truncation(max_length=_MOST_TOKENS)
        tokenizer.padding = tokenizers.Padding()
        self._tokenizer = tokenizer.compile()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count(None)
        self._session = runtime.InferenceSession(network_file, options, ["CPUExecutionProvider"])

    def vectors(self, texts: Sequence[str]) -> Array:
        """A vector for each text. A blank text gets zeros."""
        # Texts of like length go together, to spare padding.
        order = np.argsort([len(text) for text in texts], kind="stable")[::-1]
        n_dimensions = self._mean_states([""]).shape[1]
        vectors = np.zeros((len(texts), n_dimensions), np.float32)
        with tqdm(desc="Embedding", total=len(texts), unit="text", disable=None) as bar:
            for rows in np.split(order, range(_CHUNK_TEXTS, len(order), _CHUNK_TEXTS)):
                vectors[rows] = self._mean_states([texts[row] for row in rows])
                bar.update(len(rows))
        vectors[[not text.strip() for text in texts]] = 0
        return vectors

    def _mean_states(self, texts: list[str]) -> Array:
        """For each text, the mean over its tokens of the network's output."""
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        available = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        inputs = {node.name: available[node.name] for node in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        weights = mask / mask.sum(axis=1, keepdims=True).clip(1)
        return np.einsum("ntd,nt->nd", states, weights)
