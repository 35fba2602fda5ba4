"""What the survey has found, for the start and the edits."""

from typing import NamedTuple

from dpfm._data.sources import RowBatch
from dpfm._fit.burn_in.signal import Signal


class Findings(NamedTuple):
    sample: RowBatch | None = None  # from all over the corpus, with the rows' side data
    signal: Signal | None = None  # if the rows were tested for structure
    n_topics: int = 0  # the most to keep; 0 for no limit
    regroups: bool = False  # whether the upper layers are made from the topics' use
    deepness: float = 0  # see climb.py
