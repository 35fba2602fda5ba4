"""Known topics in a fit: their weights on the data's columns."""

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.columns import Columns, as_names
from dpfm._model.prior import TopicPrior
from dpfm._model.structure import Structure, scale_within
from dpfm._rows.matching import match_columns
from dpfm._settings.checks import is_anothers_name
from dpfm._settings.known_topics import KnownTopics
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note

_NOTABLE = 0.01  # of a topic's weight or of the counts


def known_priors(
    known: KnownTopics, columns: Columns, sample: csr_array, structure: Structure
) -> list[TopicPrior]:
    """A frozen prior for each known topic, over the data's columns."""
    known, places = _matched(known, columns)
    _require_names_and_room(known, structure.widths[0])
    table = np.zeros((columns.size, len(known.names)))
    np.add.at(table, places[places >= 0], known.weights.T[places >= 0])
    for block in structure.data_blocks:
        is_empty = ~table[block.inputs].any(axis=0)
        if is_empty.any():
            where = f"the kind {block.name!r}" if block.name else "the columns of X"
            names = listed(as_names(known.names)[is_empty])
            raise ValueError(f"fixed_topics gives {names} no weight on {where}.")
    _report_mismatch(known, places, table, sample)
    scale_within(table, [block.inputs for block in structure.kinds])
    all_columns = np.arange(columns.size)
    return [
        TopicPrior(name, all_columns, weights.copy(), is_frozen=True)
        for name, weights in zip(known.names, table.T, strict=True)
    ]


def _matched(known: KnownTopics, columns: Columns) -> tuple[KnownTopics, Array]:
    """The topics the right way round, and the place of each of their columns in the data, or -1."""
    if columns.names is None or known.column_names is None:
        if known.columns.size != columns.size:
            raise ValueError(
                f"fixed_topics has {known.columns.size:,} columns and X has {columns.size:,}. Name "
                "both sides' columns, so that they can be matched."
            )
        return known, np.arange(columns.size)
    # Catalogues of signatures have a column for each topic.
    places = match_columns(known.columns, columns)
    transposed_places = match_columns(known.transposed().columns, columns)
    if (transposed_places >= 0).sum() > (places >= 0).sum():
        known, places = known.transposed(), transposed_places
    if (places < 0).all():
        raise ValueError(
            f"fixed_topics has none of the columns of X, such as {listed(columns.names)}. Its "
            f"columns are {listed(known.column_names or ())}, and its lines {listed(known.names)}."
        )
    return known, places


def _require_names_and_room(known: KnownTopics, width: int) -> None:
    for topic, name in enumerate(known.names):
        if name in known.names[:topic] or is_anothers_name(name, topic):
            raise ValueError(
                f"fixed_topics cannot call its topic {topic} {name!r}, which is another's name."
            )
    if len(known.names) > width:
        raise ValueError(
            f"fixed_topics has {len(known.names)} topics, but the first layer has room for "
            f"{width}. Widen it with layers=."
        )


def _report_mismatch(known: KnownTopics, places: Array, table: Array, sample: csr_array) -> None:
    most_lost = (1 - table.sum(axis=0) / known.weights.sum(axis=1)).max()
    if most_lost > _NOTABLE:
        note(
            f"X lacks {counted((places < 0).sum(), 'column')} of fixed_topics, with up to "
            f"{most_lost:.0%} of a topic's weight. The topics are rescaled over the others."
        )
    unexplained = sample.sum(axis=0) @ ~table.any(axis=1) / sample.sum()
    if unexplained > _NOTABLE:
        note(
            f"{unexplained:.0%} of the counts are in columns on which fixed_topics has no weight, "
            "so only new topics can explain them. If it did not measure them, leave them out of X."
        )
