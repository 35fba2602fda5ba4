"""Cutting text into words."""

import os
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dpfm._read.files import read_lines

# scikit-learn's list lacks these, and what is left of "doesn't" or "we've" ...
_ALSO_STOPPED = "aren couldn did didn does doesn doing don hadn hasn haven having isn just ll"
_ALSO_STOPPED += " mustn shall shouldn ve wasn weren wouldn"
# ... and has these, which can be a topic's subject.
_NOT_STOPPED = "bill cry detail fire front interest mill system thick thin"

# Thai, Lao, kana and Han, which are written without spaces.
_UNSPACED = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"


@cache
def _word_pattern() -> re.Pattern[str]:
    r"""A letter, then letters, digits or marks. \w alone would cut Hindi at every vowel sign."""
    codes = range(0x300, 0xFFFF)
    marks = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    return re.compile(rf"[^\W\d_](?:[^\W_]|[{marks}])+")


_ASCII_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]+")  # the same rule, but faster
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_INVISIBLE = re.compile("[\u00ad\u200c\u200d\u2060\ufeff]")


def _stop_list(stop_words: Any) -> set[str]:
    if stop_words is False or (isinstance(stop_words, str) and stop_words.lower() == "none"):
        return set()
    if stop_words is True or (isinstance(stop_words, str) and stop_words.lower() == "english"):
        return (set(ENGLISH_STOP_WORDS) | set(_ALSO_STOPPED.split())) - set(_NOT_STOPPED.split())
    if not isinstance(stop_words, str | os.PathLike):
        return {str(word) for word in stop_words}
    if not Path(stop_words).is_file():
        raise FileNotFoundError(
            f'There is no file {stop_words}. stop_words= takes "english", "none" or a file.'
        )
    return {word for line in read_lines(Path(stop_words)) for word in re.split(r"[\s,;]+", line)}


class Tokeniser:
    """A model saves `recipe`, so any change to how words are cut needs a new entry in it."""

    def __init__(self, stop_words: Any, token_pattern: str | None, lowercase: bool) -> None:
        self.lowercase = lowercase
        self.stop_words = {self._normalised(word).lower() for word in _stop_list(stop_words)}
        try:
            self.pattern = None if token_pattern is None else re.compile(token_pattern)
        except re.error as error:
            raise ValueError(f"token_pattern= is not a regular expression: {error}.") from None
        if self.pattern and self.pattern.groups > 1:
            raise ValueError("token_pattern= may have one group at most; write others as (?:...).")

    def recipe(self) -> dict[str, Any]:
        return {
            "stop_words": sorted(self.stop_words),
            "token_pattern": self.pattern and self.pattern.pattern,
            "lowercase": bool(self.lowercase),
        }

    def _normalised(self, text: str) -> str:
        text = _COLOUR_CODE.sub("", text) if "\x1b" in text else text
        if not text.isascii():
            text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        return text.lower() if self.lowercase else text

    def __call__(self, text: str) -> list[str]:
        """Stop words are still in. Unspaced scripts give overlapping pairs of characters."""
        text = self._normalised(text)
        if self.pattern:
            return self.pattern.findall(text)
        if text.isascii():
            return _ASCII_WORD.findall(text)
        runs = _UNSPACED_RUN.findall(text)
        pairs = [run[at : at + 2] for run in runs for at in range(max(1, len(run) - 1))]
        return _word_pattern().findall(_UNSPACED_RUN.sub(" ", text)) + pairs
