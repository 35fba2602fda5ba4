"""Cutting a long text into passages."""

import re
from itertools import pairwise

import numpy as np

from dpfm._tools.read.words import UNSPACED_RUN

# A word with the spaces after it. In a script without spaces, two characters count as one word.
_WORD = re.compile(rf"(?:{UNSPACED_RUN.pattern[1:-2]}{{1,2}}[^\w\s]*|\S{{1,40}})\s*")
# A sentence does not end after an initial or a short title, such as "J." or "Mr.", nor before a
# small letter.
SENTENCE_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[!?\u0964\u061f])[\"')\u201d\u2019\u00bb]*+"
    r"\s++(?![a-z])|[\u3002\uff01\uff1f][\u300d\u201d]*\s*|\n\s*\n\s*"
)


def cut_passages(text: str, size: int) -> list[str]:
    """Cut a text into even passages of about ``size`` words, which joined are the text.

    A cut moves to the nearest end of a sentence, if there is one within half a passage.
    """
    word_starts = np.array([word.start() for word in _WORD.finditer(text)])
    n_passages = round(len(word_starts) / size)
    if n_passages < 2:
        return [text]
    end_characters = [0, *(end.end() for end in SENTENCE_END.finditer(text)), len(text)]

    # Ends and cuts are measured in words here.
    sentence_ends = np.searchsorted(word_starts, end_characters)
    length = len(word_starts) / n_passages
    even_cuts = np.arange(1, n_passages) * length
    midpoints = (sentence_ends[1:] + sentence_ends[:-1]) / 2
    nearest_ends = sentence_ends[np.searchsorted(midpoints, even_cuts)]
    cuts = np.where(abs(nearest_ends - even_cuts) < length / 2, nearest_ends, even_cuts)

    cut_characters = np.unique(word_starts[cuts.astype(int)])
    return [text[start:stop] for start, stop in pairwise([0, *cut_characters, len(text)])]
