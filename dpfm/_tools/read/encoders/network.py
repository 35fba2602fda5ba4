"""An encoder's network, which turns tokens into vectors."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dpfm._model.native import thread_count
from dpfm._support.arrays import Array
from dpfm._support.extras import require
from dpfm._support.notes import listed
from dpfm._tools.read.encoders.finding import EncoderFiles
from dpfm._tools.read.encoders.rules import BY_NETWORK

_INPUT_TYPES = {"tensor(int32)": np.int32, "tensor(float)": np.float32, "tensor(bool)": np.bool_}
_TEXT_OUTPUTS = "sentence_embedding", "text_embeds"
_TOKEN_OUTPUTS = "token_embeddings", "last_hidden_state"


@contextmanager
def reporting_failure(files: EncoderFiles) -> Iterator[None]:
    """Turn the errors of onnxruntime and tokenizers, which share no class, into a user's."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"The embedding model {files.name} cannot be run: {cause}") from error


def _inputs(ids: Array) -> dict[str, Array]:
    """All that a network may ask for, for texts of one length."""
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.tile(np.arange(ids.shape[1]), (len(ids), 1)),
    }


def _pooled(states: Array, pooling: str, n_skipped: int) -> Array:
    """One vector for each text, from the states of its tokens after the first ``n_skipped``."""
    counted = states[:, n_skipped:]
    if pooling == "cls":
        return states[:, 0]
    if pooling == "lasttoken":
        return states[:, -1]
    if pooling == "max":
        return counted.max(axis=1)
    if pooling == "weightedmean":
        return np.average(counted, axis=1, weights=1 + np.arange(n_skipped, states.shape[1]))
    if pooling == "mean_sqrt_len_tokens":
        return counted.sum(axis=1) / np.sqrt(counted.shape[1])
    return counted.mean(axis=1)


class Network:
    """A running ONNX file."""

    def __init__(self, files: EncoderFiles) -> None:
        runtime = require("onnxruntime", "embed", "Embedding texts")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count(None)
        options.log_severity_level = 4  # its errors are raised too
        self._files = files
        with reporting_failure(files):
            self._session = runtime.InferenceSession(
                str(files.network), options, ["CPUExecutionProvider"]
            )
        self._input_types = {
            node.name: _INPUT_TYPES.get(node.type, np.int64) for node in self._session.get_inputs()
        }
        unknown = self._input_types.keys() - _inputs(np.zeros((1, 1))).keys()
        if unknown:
            raise ValueError(
                f"The embedding model {files.name} asks for {listed(sorted(unknown))}, which a "
                "sentence encoder does not. Give the vectors themselves."
            )
        outputs = self._session.get_outputs()
        names = [node.name for node in outputs]
        self._token_output = next((name for name in _TOKEN_OUTPUTS if name in names), names[0])
        self._text_output = next((name for name in _TEXT_OUTPUTS if name in names), None)
        if len(outputs) == 1 and len(outputs[0].shape) == 2:
            self._text_output = names[0]

    @property
    def pools_itself(self) -> bool:
        return self._text_output is not None

    def vectors(self, ids: Array, poolings: list[str], n_skipped: int) -> Array:
        """A vector for each line of tokens. The lines have one length, so none is padded."""
        available = _inputs(ids)
        inputs: dict[str, Array] = {
            name: available[name].astype(dtype) for name, dtype in self._input_types.items()
        }
        output = self._text_output if poolings == [BY_NETWORK] else self._token_output
        with reporting_failure(self._files):
            result = self._session.run([output], inputs)[0].astype(np.float32)
            if poolings == [BY_NETWORK]:
                return result
            _, _, _ = result.shape  # which fails unless it is texts by tokens by dimensions
        return np.hstack([_pooled(result, pooling, n_skipped) for pooling in poolings])
