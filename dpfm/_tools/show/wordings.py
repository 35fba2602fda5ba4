"""What the report says of each topic's wording: only words that many texts of a group have."""

from typing import Any

import numpy as np

from dpfm._support.arrays import Array
from dpfm._tools.effects.attribution import Attribution
from dpfm._tools.effects.study import Study
from dpfm._tools.effects.wording import Grouping

_MOST_GROUPS = 30
_WORDS = 8  # for each group
_LONGEST_NAME = 240  # characters
_LEVEL, _FALSE_DISCOVERIES = 0.95, 0.05


def add_wordings(
    comparisons: dict[str, dict[str, Any]],
    study: Study,
    attribution: Attribution,
    fewest_texts: int,
) -> None:
    """Add to each covariate's comparison, for each topic, the words that mark its groups."""
    groupings = {
        name: Grouping(study, study.frame.loc[study.is_usable([name]), [name]])
        for name in comparisons
    }
    for topic in np.flatnonzero(study.posterior.layers[0].active).tolist():
        rows, counts = attribution.of_topic(topic)
        for name, grouping in groupings.items():
            # A ratio tells of both of its sides, so smaller groups are not among the others either.
            is_used = grouping.is_in_large_group(rows, fewest_texts, _MOST_GROUPS)
            wordings = comparisons[name].setdefault("wordings", {})
            wordings[topic] = []
            if is_used.any():
                table = grouping.compare(rows[is_used], counts[is_used], _LEVEL)
                wordings[topic] = _marking_words(table, fewest_texts)


def _marking_words(table: dict[str, Array], fewest_texts: int) -> list[list[Any]]:
    """Each group and its leading words, each with its ratio and the ends of that one's interval."""
    if not table:
        return []
    is_shown = (table["q_value"] < _FALSE_DISCOVERIES) & (table["ratio"] > 1)
    by_group: dict[str, list[list[Any]]] = {}
    for line in np.flatnonzero(is_shown & (table["texts"] >= fewest_texts)):
        words = by_group.setdefault(table["group"][line], [])
        if len(words) < _WORDS:
            numbers = (float(f"{table[name][line]:.2g}") for name in ("ratio", "lower", "upper"))
            words.append([table["feature"][line][:_LONGEST_NAME], *numbers])
    return [[group, words] for group, words in by_group.items()]
