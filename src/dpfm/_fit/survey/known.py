"""Known topics in a fit: their weights on the data's columns."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._counts import Columns, as_names
from dpfm._data.matching import match_columns
from dpfm._known_topics import KnownTopics, require_names
from dpfm._model import Structure, scale_within
from dpfm._utils.notes import counted, listed, note

_NOTABLE = 0.01  # of a topic's weight or of the counts


def with_known(
    structure: Structure, known: KnownTopics, columns: Columns, sample: csr_array
) -> Structure:
    if columns.names is None or known.column_names is None:
        if (size := known.columns.size) != columns.size:
            raise ValueError(
                f"fixed_topics has {size:,} columns and X has {columns.size:,}. Name both sides' "
                "columns, so that they can be matched."
            )
        places = np.arange(size)
    else:
        # Catalogues of signatures have a column for each topic.
        if len({*known.names} & {*columns.names}) > len({*known.column_names} & {*columns.names}):
            known = KnownTopics(known.column_names, known.names, None, known.weights.T.tobytes())
        places = match_columns(known.columns, columns)
        if (places < 0).all():
            own, wanted = listed(as_names(known.column_names or ())), listed(columns.names)
            raise ValueError(
                f"fixed_topics has none of the columns of X: it has {own}, in place of {wanted}."
            )
    require_names(known.names)
    if len(known.names) > structure.widths[0]:
        raise ValueError(
            f"fixed_topics has {len(known.names)} topics, but the first layer has room for "
            f"{structure.widths[0]}. Widen it with layers=."
        )
    names, table = as_names(known.names), np.zeros((columns.size, len(known.names)))
    np.add.at(table, places[places >= 0], known.weights.T[places >= 0])
    for block in structure.seen:
        if (is_empty := ~table[block.inputs].any(axis=0)).any():
            where = f"the kind {block.name!r}" if block.name else "the columns of X"
            raise ValueError(f"fixed_topics gives {listed(names[is_empty])} no weight on {where}.")
    if (lost := 1 - table.sum(axis=0) / known.weights.sum(axis=1)).max() > _NOTABLE:
        note(
            f"X lacks {counted((places < 0).sum(), 'column')} of fixed_topics, with up to "
            f"{lost.max():.0%} of a topic's weight. The topics are rescaled over the others."
        )
    if (share := sample.sum(axis=0) @ ~table.any(axis=1) / sample.sum()) > _NOTABLE:
        note(
            f"{share:.0%} of the counts are in columns on which fixed_topics has no weight, so "
            "only new topics can explain them. If it did not measure them, leave them out of X."
        )
    scale_within(table, [block.inputs for block in structure.kinds])
    return replace(structure, named=known.names, fixed=table)
