"""The table of topics that goes into a paper."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.explained_rows import ExplainedRows
from dpfm._evaluate.largest import leaders
from dpfm._evaluate.prediction import Predictor
from dpfm._rows.inputs import all_rows
from dpfm._tools.show import typical
from dpfm._tools.show.hierarchy import build_hierarchy


def summary(predictor: Predictor, X: Any, n_features: int) -> pd.DataFrame:
    """The table that `BaseDPFM.summary` describes."""
    posterior = predictor.posterior
    topics = sorted(build_hierarchy(posterior, n_features)[0], key=lambda topic: -topic.prevalence)
    numbers = [topic.number for topic in topics]
    table = pd.DataFrame({"topic": numbers, "name": posterior.factor_names(0)[numbers]})
    table["grade"] = [topic.grade for topic in topics]
    if posterior.structure.depth > 1:
        parents = [topic.parents[0].parent.number if topic.parents else None for topic in topics]
        table["meta_topic"] = pd.array(parents, "Int64")
        table["meta_topic_name"] = table.meta_topic.map(dict(enumerate(posterior.factor_names(1))))
    table["share"] = [topic.prevalence for topic in topics]
    table["words"] = [topic.listing() for topic in topics]
    if X is None:
        return table
    rows = ExplainedRows.of(predictor, all_rows(posterior.columns, X))
    leading = leaders(rows.shares(0)[~rows.is_empty])
    n_led = np.bincount(leading[leading >= 0], minlength=posterior.structure.widths[0])
    table.insert(len(table.columns) - 1, "rows", n_led[numbers])
    texts = typical.kept_texts(rows.counts)
    if texts is not None:
        most_typical = typical.top_rows(rows, None, 1, 0, texts)
        table["quote"] = table.topic.map(most_typical.set_index("factor").quote)
    return table
