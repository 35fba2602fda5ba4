"""What the report says of each topic's wording: only words that many texts of a group have."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.prediction import Predictor
from dpfm._tools.effects.attribution import Attribution
from dpfm._tools.effects.study import Study
from dpfm._tools.effects.wording import Grouping

_MOST_GROUPS = 30
_WORDS = 8  # for each group
_LONGEST_NAME = 240  # characters
_LEVEL, _FALSE_DISCOVERIES = 0.95, 0.05


def add_wordings(
    comparisons: dict[str, dict[str, Any]], study: Study, predictor: Predictor, fewest_texts: int
) -> None:
    """Add to each covariate's comparison, for each topic, the words that mark its groups."""
    if not comparisons:
        return
    posterior = predictor.posterior
    groupings = {
        name: Grouping(study, study.frame.loc[study.is_usable([name]), [name]])
        for name in comparisons
    }
    attribution = Attribution(predictor, study.corpus.parts())
    for topic in np.flatnonzero(posterior.layers[0].active).tolist():
        rows, counts = attribution.of_topic(topic)
        for name, grouping in groupings.items():
            # A ratio tells of both of its sides, so smaller groups are not among the others either.
            is_used = grouping.is_in_large_group(rows, fewest_texts, _MOST_GROUPS)
            table = grouping.compare(posterior, rows[is_used], counts[is_used], _LEVEL)
            is_shown = (table.q_value < _FALSE_DISCOVERIES) & (table.ratio > 1)
            shown = table[is_shown & (table.texts >= fewest_texts)]
            by_group = shown.groupby("group", sort=False)
            wordings = comparisons[name].setdefault("wordings", {})
            wordings[topic] = [[group, _words(lines)] for group, lines in by_group]


def _words(lines: pd.DataFrame) -> list[list[Any]]:
    """A group's leading words, each with its ratio and the ends of that one's interval."""
    leading = lines.head(_WORDS)[["feature", "ratio", "lower", "upper"]]
    return [
        [feature[:_LONGEST_NAME], *(float(f"{value:.2g}") for value in values)]
        for feature, *values in leading.itertuples(index=False)
    ]
