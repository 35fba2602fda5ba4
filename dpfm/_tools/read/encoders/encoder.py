"""Computing texts' vectors. A long text is read in windows, whose vectors are averaged."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from dpfm._model.recipe import Recipe
from dpfm._support.arrays import Array
from dpfm._support.extras import require
from dpfm._tools.read.encoders.finding import find_encoder
from dpfm._tools.read.encoders.network import Network, reporting_failure
from dpfm._tools.read.encoders.rules import EncoderRules, stated_rules

_CHUNK_TEXTS = 2048
_RUN_TOKENS = 2048  # that the network takes at once


def _n_leading(whole: list[int], part: list[int]) -> int:
    """How many tokens of ``whole`` come before ``part``."""
    return next(
        start for start in range(len(whole) + 1) if whole[start : start + len(part)] == part
    )


class Encoder:
    """A sentence encoder: a folder, or a name on the Hugging Face Hub.

    It must be the one in a model's ``recipe``, if that has any, and is then run by the same rules.
    """

    def __init__(self, name: str, recipe: Recipe, prefix: str | None, may_download: bool) -> None:
        tokenizers = require("tokenizers", "embed", "Embedding texts")
        saved = None if recipe.encoder_rules is None else EncoderRules(**recipe.encoder_rules)
        if saved and saved.digest is None and name != recipe.encoder:
            raise ValueError(
                f"The model was fitted to embeddings by {recipe.encoder!r}, not by {name!r}."
            )
        revision = saved.revision if saved and name == recipe.encoder else None
        files = find_encoder(name, revision, may_download)
        digest = files.digest()
        if saved and saved.digest not in (None, digest):
            raise ValueError(
                f"The model was fitted to embeddings by {recipe.encoder!r}, and the files now in "
                f"{name!r} differ from those. Give the same encoder with embeddings=, or fit again."
            )
        self._network = Network(files)
        self.rules = saved or stated_rules(files, digest, self._network.pools_itself)
        if prefix is not None:
            self.rules = self.rules._replace(prefix=prefix)
        with reporting_failure(files):
            tokenizer = tokenizers.Tokenizer.from_file(str(files.tokenizer))
            tokenizer.truncation = tokenizer.padding = None
            self._tokenizer = tokenizer.compile()

        # Each window has the special tokens and the prefix.
        with_special, bare = self._ids(["a"])[0], self._ids(["a"], add_special_tokens=False)[0]
        n_opening = _n_leading(with_special, bare)
        prefix_ids = self._ids([self.rules.prefix.rstrip()], add_special_tokens=False)[0]
        self._n_before = n_opening + len(prefix_ids)
        self._n_after = len(with_special) - n_opening - len(bare)
        self._room = self.rules.n_tokens - self._n_before - self._n_after
        if self._room < 1:
            raise ValueError(f"embedding_prefix= fills all {self.rules.n_tokens} tokens of {name}.")

    def _ids(self, texts: list[str], **options: Any) -> list[list[int]]:
        if self.rules.lowercase:
            texts = [text.lower() for text in texts]
        # JSON can hold half of a character, which a tokenizer refuses.
        texts = [text.encode(errors="ignore").decode() for text in texts]
        return [list(encoding.ids) for encoding in self._tokenizer.encode_batch(texts, **options)]

    def vectors(self, texts: Sequence[str]) -> Array:
        """A vector for each text. A blank text gets zeros."""
        n_dimensions = self._run(self._ids([f"{self.rules.prefix}a"])).shape[1]
        vectors = np.zeros((len(texts), n_dimensions), np.float32)
        with tqdm(desc="Embedding", total=len(texts), unit="text", disable=None) as bar:
            for begin in range(0, len(texts), _CHUNK_TEXTS):
                chunk = slice(begin, begin + _CHUNK_TEXTS)
                self._add_vectors(texts[chunk], vectors[chunk], bar)
        return vectors

    def _add_vectors(self, texts: Sequence[str], sums: Array, bar: Any) -> None:
        """Add each window's vector to its text's line of ``sums``, by its part of the tokens."""
        by_length: dict[int, list[tuple[int, float, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            windows = self._windows(text) if text.strip() else []
            sizes = np.array([len(ids) - self._n_before - self._n_after for ids in windows])
            for ids, size in zip(windows, sizes, strict=True):
                by_length[len(ids)].append((row, size / sizes.sum(), ids))
        n_before = bar.n
        n_done = 0.0
        for length, alike in by_length.items():
            n_at_once = 1 + _RUN_TOKENS // length
            for begin in range(0, len(alike), n_at_once):
                rows, weights, lines = zip(*alike[begin : begin + n_at_once], strict=True)
                np.add.at(sums, list(rows), np.array(weights)[:, None] * self._run(lines))
                n_done += sum(weights)
                bar.update(n_before + int(n_done) - bar.n)
        bar.update(n_before + len(texts) - bar.n)

    def _windows(self, text: str) -> list[list[int]]:
        """The tokens of those stretches of a text that are read."""
        (ids,) = self._ids([self.rules.prefix + text])
        end = len(ids) - self._n_after
        starts = np.arange(self._n_before, end, self._room)
        n_windows = min(len(starts), self.rules.most_windows)
        chosen = starts[np.linspace(0, len(starts) - 1, n_windows).round().astype(int)]
        before, after = ids[: self._n_before], ids[end:]
        return [before + ids[start : min(start + self._room, end)] + after for start in chosen]

    def _run(self, lines: Sequence[list[int]]) -> Array:
        rules = self.rules
        n_skipped = self._n_before if rules.prefix and not rules.pools_prefix else 0
        return self._network.vectors(np.array(lines), rules.poolings, n_skipped)
