"""Suppliers: what no stored part of a model may give back. Each is a row, or a text's passages."""

from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

# In a smaller corpus, any topic is mostly one supplier's. With fewer texts, each passage counts as
# a supplier; with fewer rows, nothing is promised.
FEWEST_SUPPLIERS = 10

Table = TypeVar("Table", Array, csr_array)


def has_enough_texts(texts: Array | None) -> bool:
    """Whether a corpus's rows are passages of so many texts that each can be one supplier."""
    return texts is not None and len(np.unique(texts)) >= FEWEST_SUPPLIERS


def supplier_numbers(rows: Rows, by_text: bool, copies: pd.Series | None = None) -> Array:
    """The number of each row's supplier, counted from 0 among these rows.

    With ``copies``, as `find_copies` gives them, each group of those is one supplier.
    """
    if rows.texts is None or not by_text:
        numbers = np.arange(rows.size)
    else:
        numbers = np.unique(rows.texts, return_inverse=True)[1]
    if copies is None:
        return numbers
    groups = copies.reindex(rows.numbers, fill_value=-1).to_numpy()
    return pd.factorize(np.where(groups < 0, numbers, rows.size + groups))[0]


def supplier_sums(table: Table, suppliers: Array) -> Table:
    """The sum of each supplier's lines of a table."""
    n_rows = len(suppliers)
    if np.array_equal(suppliers, np.arange(n_rows)):
        return table
    return csr_array((np.ones(n_rows, table.dtype), (suppliers, np.arange(n_rows)))) @ table


def amounts_by_supplier(pools: Array, suppliers: Array, amounts: Array) -> pd.Series:
    """What each supplier gives to each pool, such as a batch or a class, indexed by those two."""
    return pd.Series(amounts, dtype=float).groupby([pools, suppliers]).sum()
