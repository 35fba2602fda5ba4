"""Dividing each count among the topics, by its row's shares."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._evaluate.explained_rows import ExplainedRows
from dpfm._evaluate.prediction import Predictor
from dpfm._model.native import SparseMatrix
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

# A smaller share is mostly made of the words that the topic has in common with the row's others.
_LEAST_SHARE = 0.1


class Attribution:
    """Some rows, from which the counts of any one topic can be had. They are free of batches."""

    def __init__(
        self, predictor: Predictor, parts: Iterator[Rows], explained: ExplainedRows | None = None
    ) -> None:
        """If the same rows have been ``explained`` already, their shares are not inferred again."""
        self._posterior = posterior = predictor.posterior
        if posterior.structure.embedding_block is not None:  # here only the counts have a say
            explained = None
        self._topics = posterior.fitted_layers[0].components
        psi = np.ascontiguousarray(self._topics.T, np.float32)
        all_ratios, all_weights = [], []
        n_done = 0
        for part in parts:
            for chunk in predictor.chunks(part):
                rows = part[chunk]
                if explained is None:
                    shares = predictor.describe(rows, 0, "fitted shares")
                else:
                    shares = explained.fitted_shares[n_done : n_done + rows.size]
                n_done += rows.size
                theta = (shares / self._norms(rows)).astype(np.float32)
                counts = SparseMatrix(rows.levelled(), predictor.threads)
                rates = counts.rates(theta, psi).clip(1e-30)
                all_ratios.append(counts.with_values(counts.values / rates).as_csr())
                is_notable = posterior.curation.merged(shares) >= _LEAST_SHARE
                all_weights.append(csr_array(theta * is_notable[:, posterior.curation.targets]))
        self._ratios = sparse.vstack(all_ratios, format="csr")  # x_nm / sum_k theta_nk psi_mk
        self._theta = sparse.vstack(all_weights, format="csc")

    def _norms(self, rows: Rows) -> Array | float:
        """Rows by topics: the sum of each topic's weights under the row's batch's multipliers."""
        if rows.batches is None or rows.multipliers is None:
            return 1
        multipliers = rows.multipliers[:, : self._topics.shape[1]]
        return (multipliers @ self._topics.T / self._topics.sum(axis=1))[rows.batches]

    def of_topic(self, topic: int) -> tuple[Array, csr_array]:
        """The numbers of the rows that use a topic, and their expected counts of its columns."""
        parts = np.flatnonzero(self._posterior.curation.targets == topic)
        used = self._theta[:, parts]
        rows, places = np.unique(used.indices, return_inverse=True)
        theta = np.zeros((len(parts), len(rows)))
        theta[np.repeat(np.arange(len(parts)), np.diff(used.indptr)), places] = used.data
        counts = self._ratios[rows]
        theta = np.repeat(theta, np.diff(counts.indptr), axis=1)
        counts.data = counts.data * (theta * self._topics[parts][:, counts.indices]).sum(axis=0)
        return rows, counts
