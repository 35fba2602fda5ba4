"""Tiny sentence encoders, whose vectors can be worked out by hand."""

import json

import numpy as np
import pytest

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "owl", "wren", "mast", "sail", "bond", "fund", "query"]
WIDTH = 32


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class TinyEncoder:
    """In its network, a token's state is that token's own vector plus a tenth of the text's sum.

    ``outputs`` may include "sentence_embedding", which is that sum with its entries reversed.
    """

    def __init__(
        self, folder, seed=0, id_type="INT64", inputs=(), outputs=("states",), weights_file=None
    ):
        onnx = pytest.importorskip("onnx")
        pytest.importorskip("onnxruntime")
        self.folder = folder
        self.table = np.random.default_rng(seed).normal(size=(len(WORDS), WIDTH)).astype("f4")
        node, described = onnx.helper.make_node, onnx.helper.make_tensor_value_info
        nodes = [
            node("Gather", ["table", "input_ids"], ["own"]),
            node("ReduceSum", ["own", "token_axis"], ["sum"]),
            node("Mul", ["sum", "tenth"], ["context"]),
            node("Add", ["own", "context"], ["states"]),
            node("ReduceSum", ["own", "token_axis"], ["flat_sum"], keepdims=0),
            node("MatMul", ["flat_sum", "reversal"], ["sentence_embedding"]),
        ]
        constants = {
            "table": self.table,
            "token_axis": np.array([1]),
            "tenth": np.array(0.1, "f4"),
            "reversal": np.eye(WIDTH, dtype="f4")[::-1].copy(),
        }
        shapes = {"states": ["n", "t", WIDTH], "sentence_embedding": ["n", WIDTH]}
        id_type = getattr(onnx.TensorProto, id_type)
        graph = onnx.helper.make_graph(
            nodes,
            "tiny",
            [described(name, id_type, ["n", "t"]) for name in ("input_ids", *inputs)],
            [described(name, onnx.TensorProto.FLOAT, shapes[name]) for name in outputs],
            [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        versions = {"opset_imports": [onnx.helper.make_opsetid("", 14)], "ir_version": 8}
        (folder / "onnx").mkdir(parents=True, exist_ok=True)
        if weights_file:
            (folder / "onnx" / weights_file).unlink(missing_ok=True)
        onnx.save(
            onnx.helper.make_model(graph, **versions),
            str(folder / "onnx/model.onnx"),
            save_as_external_data=bool(weights_file),
            location=weights_file,
        )
        vocabulary = {word: number for number, word in enumerate(WORDS)}
        tokenizer = {
            **dict.fromkeys(["truncation", "padding", "normalizer", "decoder"]),
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        }
        self.describe("tokenizer.json", tokenizer)

    def describe(self, name, contents):
        write_json(self.folder / name, contents)
        return self

    def with_modules(self, pooling, *further):
        """Describe the folder as sentence-transformers does."""
        kinds = ["Transformer", "Pooling", *further]
        modules = [
            {"path": f"{number}_{kind}", "type": f"sentence_transformers.models.{kind}"}
            for number, kind in enumerate(kinds)
        ]
        return self.describe("modules.json", modules).describe("1_Pooling/config.json", pooling)

    def tokens(self, text):
        return self.table[[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]]

    def states(self, text):
        return self.tokens(text) + 0.1 * self.tokens(text).sum(axis=0)
