"""Saying which rows were weighed down, or left without a topic."""

import numpy as np

from dpfm._rows.sources import Source
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note


def report_thinning(source: Source) -> None:
    """Say which of a source's rows are thinned, if any are."""
    thinning = source.annotations.thinning
    if thinning is not None:
        note(
            f"{_subject(thinning.numbers, source)} is so long that it would swamp a topic, from "
            "which a saved model could give it back. So the fit sees only a part of its counts."
        )


def report_holders(numbers: list[int], source: Source) -> None:
    """Say that these rows had topics to themselves, if there are any such rows."""
    if numbers:
        note(
            f"{_subject(np.unique(numbers), source)} had a topic mostly to itself, from which a "
            "saved model could give it back. So its counts are not kept in such a topic."
        )


def report_later_parts() -> None:
    note(
        "Some rows would supply most of a topic, from which a saved model could give them back. "
        "So partial_fit weighs such rows down, in this part and in later ones."
    )


def _subject(numbers: Array, source: Source) -> str:
    """The beginning of a sentence about each of some rows, or of the texts that they are from."""
    texts = source.annotations.texts
    if texts is not None:
        numbers = numbers[np.sort(np.unique(texts[numbers], return_index=True)[1])]
    names = listed(source.row_names(numbers))
    if len(numbers) == 1:
        return f"Row {names}" if texts is None else f"The text of row {names}"
    noun = "rows" if texts is None else "texts"
    return f"Each of {len(numbers):,} {noun} ({names})"
