"""Cutting a long text into passages."""

import re
from itertools import pairwise

import numpy as np

from dpfm._read.words import UNSPACED_RUN

_WORD = re.compile(rf"(?:{UNSPACED_RUN.pattern[1:-2]}{{1,2}}[^\w\s]*|\S{{1,40}})\s*")
# Not after an initial or a short title, such as "J." or "Mr.", nor before a small letter.
SENTENCE_END = re.compile(
    r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[!?\u0964\u061f])[\"')\u201d\u2019\u00bb]*+"
    r"\s++(?![a-z])|[\u3002\uff01\uff1f][\u300d\u201d]*\s*|\n\s*\n\s*"
)


def cut_passages(text: str, size: int) -> list[str]:
    """Even parts of about ``size`` words, which joined are the text.

    A cut moves to the nearest end of a sentence, if there is one within half a passage.
    """
    starts = np.array([word.start() for word in _WORD.finditer(text)])
    if (n_parts := round(len(starts) / size)) < 2:
        return [text]
    ends = np.searchsorted(
        starts, [0, *(end.end() for end in SENTENCE_END.finditer(text)), len(text)]
    )
    step = len(starts) / n_parts
    even = np.arange(1, n_parts) * step
    nearest = ends[np.searchsorted((ends[1:] + ends[:-1]) / 2, even)]
    cuts = starts[np.where(abs(nearest - even) < step / 2, nearest, even).astype(int)]
    return [text[start:stop] for start, stop in pairwise([0, *np.unique(cuts), len(text)])]
