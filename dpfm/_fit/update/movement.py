"""Saying which old topics an update has given other words, since their names may no longer fit."""

import numpy as np

from dpfm._model.posterior import Posterior
from dpfm._support.notes import listed, note, quoted

_TOP = 10  # columns, by which a topic is read
_LEAST_GROWTH = 4  # of a column's weight, for it to be new to a topic
_LEAST_PART = 0.2  # of the top columns' weight, that the new ones have in a topic that has moved


def report_moved(old: Posterior, new: Posterior) -> None:
    """Name the old topics that have moved, each with the columns that it has gained."""
    before, after = old.layers[0], new.layers[0]
    topic_names, column_names = new.factor_names(0), new.column_names()
    moves = []
    for topic in np.flatnonzero(before.active):
        weights = after.components[topic]
        top = np.argsort(-weights, kind="stable")[:_TOP]
        earlier = np.pad(before.components[topic], (0, new.columns.size - old.columns.size))
        gained = top[weights[top] > _LEAST_GROWTH * earlier[top]]
        if weights[gained].sum() > _LEAST_PART * weights[top].sum():
            moves.append(f"{quoted(topic_names[topic])} has gained {listed(column_names[gained])}")
    if moves:
        note(f"The words of old topics have moved, so check their names: {'; '.join(moves)}.")
