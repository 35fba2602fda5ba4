"""Write cells.h5ad and protocols.h5ad: synthetic counts of genes in four types of blood cell."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

MARKERS = {
    "B cell": ["CD79A", "MS4A1", "TCL1A"],
    "Monocyte": ["S100A8", "S100A9", "FCN1"],
    "NK cell": ["GNLY", "NKG7", "GZMB"],
    "T cell": ["CD3D", "CD3E", "IL7R"],
}

rng = np.random.default_rng(0)
genes = [gene for own in MARKERS.values() for gene in own] + [f"GENE{at}" for at in range(88)]
programmes = rng.lognormal(0, 0.5, len(genes)) * rng.lognormal(0, 0.4, (len(MARKERS), len(genes)))
for at, programme in enumerate(programmes):
    programme[3 * at : 3 * at + 3] *= 30
programmes /= programmes.sum(axis=1, keepdims=True)
types = rng.choice(len(MARKERS), 300, p=[0.25, 0.15, 0.2, 0.4])
shares = rng.gamma(0.1 + 5 * np.eye(len(MARKERS))[types])
shares /= shares.sum(axis=1, keepdims=True)
counts = rng.multinomial(rng.poisson(120, len(types)), shares @ programmes)
cells = pd.DataFrame(
    {"subpop": pd.Categorical.from_codes(types, list(MARKERS))},
    [f"cell{at}" for at in range(len(types))],
)
anndata.AnnData(sparse.csr_matrix(counts), cells, pd.DataFrame(index=genes)).write_h5ad(
    "cells.h5ad"
)

# The same cells again, half of them under a protocol that favours other genes.
cells["protocol"] = pd.Categorical.from_codes(np.arange(len(types)) % 2, ["droplet", "plate"])
rates = shares @ programmes * rng.lognormal(0, 0.7, (2, len(genes)))[cells.protocol.cat.codes]
counts = rng.multinomial(400, rates / rates.sum(axis=1, keepdims=True))
anndata.AnnData(sparse.csr_matrix(counts), cells, pd.DataFrame(index=genes)).write_h5ad(
    "protocols.h5ad"
)
