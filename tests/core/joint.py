"""The model's joint distribution, drawn directly with NumPy, for the Geweke tests."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from dpfm._model import Block, Parameters, Structure, as_shares
from dpfm._utils.native import factor_table

# Rows are kept only up to this length. That is an event of the data, so posteriors are unchanged.
LONGEST = 400
LABEL_WEIGHT = 2


def structure_of(n_columns, *arguments, **keywords):
    return Structure((Block(n_columns),), *arguments, **keywords)


def with_labels(structure, n_classes):
    labels = Block(n_classes, "multinomial", 1 / n_classes, LABEL_WEIGHT, is_seen=False)
    return replace(structure, blocks=(*structure.blocks, labels))


def has_labels(structure):
    return len(structure.blocks) > 1


@dataclass
class Locals:
    counts: list  # per layer, rows x factors
    is_on: list
    scales: np.ndarray  # rows x (depth + 1)
    label_counts: np.ndarray  # the part of layer 0's counts that is label tokens

    def select(self, rows):
        return Locals(
            [layer[rows] for layer in self.counts],
            [layer[rows] for layer in self.is_on],
            self.scales[rows],
            self.label_counts[rows],
        )

    def is_possible(self):
        """A row with no factor on could have no label; its u is infinite."""
        return (self.counts[0].sum(axis=1) <= LONGEST) & np.isfinite(self.scales[:, -1])


def draw_globals(structure, rng):
    loadings = [np.zeros(shape) for shape in structure.shapes]
    for layer, inputs, prior in structure.dirichlets(structure.eta):
        size, width = loadings[layer][inputs].shape
        loadings[layer][inputs] = rng.dirichlet(np.full(size, prior), width).T
    dispersions = [rng.gamma(1.0, size=width) for width in structure.widths]
    return loadings, Parameters(dispersions, dispersions, rng.gamma(1.0, size=structure.widths[-1]))


def draw_locals(structure, loadings, parameters, n_rows, rng):
    depth = structure.depth
    scales = np.zeros((n_rows, depth + 1))
    for level, fixed in enumerate(structure.fixed_rates):
        scales[:, level] = fixed or rng.gamma(1.0, size=n_rows)
    counts, is_on = [None] * depth, [None] * depth
    sent = rng.poisson(parameters.top_rates, (n_rows, structure.widths[-1]))
    if structure.link == "gamma":
        return draw_gamma_locals(structure, loadings, parameters, scales, rng)
    for level in reversed(range(depth)):
        is_on[level] = sent > 0
        theta = rng.gamma(is_on[level] * parameters.dispersions[level]) / scales[:, [level]]
        counts[level] = rng.poisson(np.minimum(theta, 1e9))
        if level:
            sent = rng.multinomial(counts[level], loadings[level].T).sum(axis=1)
    label_counts = draw_labels(structure, theta, scales, rng)
    counts[0] += label_counts
    return Locals(counts, is_on, scales, label_counts)


def draw_labels(structure, theta, scales, rng):
    """Each factor's label tokens; also sets u in ``scales``."""
    if not has_labels(structure):
        return np.zeros(theta.shape, int)
    with np.errstate(divide="ignore", over="ignore"):
        scales[:, -1] = rng.gamma(LABEL_WEIGHT, size=len(theta)) / theta.sum(axis=1)
    return rng.multinomial(LABEL_WEIGHT, as_shares(theta))


def draw_gamma_locals(structure, loadings, parameters, scales, rng):
    """Theta from the top down, and then the counts that go up, each from its conditional."""
    thetas = [None] * structure.depth
    shapes = [None] * (structure.depth - 1) + [
        np.tile(parameters.dispersions[-1], (len(scales), 1))
    ]
    for level in reversed(range(structure.depth)):
        thetas[level] = rng.gamma(shapes[level]) / scales[:, [level]]
        if level:
            shapes[level - 1] = thetas[level] @ loadings[level].T
    label_counts = draw_labels(structure, thetas[0], scales, rng)
    counts = [rng.poisson(np.minimum(thetas[0], 1e9)) + label_counts]
    for level in range(1, structure.depth):
        customers = np.minimum(counts[-1], LONGEST).ravel()
        cells = np.repeat(np.arange(len(customers)), customers)
        seats = np.arange(len(cells)) - np.repeat(customers.cumsum() - customers, customers)
        shape = shapes[level - 1].ravel()[cells]
        tables = np.bincount(
            cells, rng.random(len(cells)) * (shape + seats) <= shape, len(customers)
        )
        chances = as_shares(loadings[level] * thetas[level][:, None])
        counts.append(
            rng.multinomial(tables.astype(int).reshape(counts[-1].shape), chances).sum(axis=1)
        )
    return Locals(counts, [layer > 0 for layer in counts], scales, label_counts)


def draw_data(structure, loadings, state, rng):
    """Counts of rows x columns x factors, given what each factor holds."""
    words, labels = np.split(loadings[0].T, [structure.n_features], axis=1)
    parts = [rng.multinomial(state.counts[0] - state.label_counts, as_shares(words))]
    if has_labels(structure):
        parts.append(rng.multinomial(state.label_counts, as_shares(labels)))
    return np.concatenate(parts, axis=2).transpose(0, 2, 1)


def as_matrix(split):
    return csr_array(split.sum(axis=2))


def as_tables(loadings):
    tables = [factor_table(*table.shape) for table in loadings]
    for table, values in zip(tables, loadings, strict=True):
        table[:, : values.shape[1]] = np.maximum(values, 1e-15)
    return tables


def to_native(structure, state, split, rng):
    collapsed = (split.sum(axis=(1, 2)) > 0) & (structure.kernel == "collapsed")
    own = split[collapsed]
    units = np.broadcast_to(np.arange(own.shape[2], dtype=np.uint16), own.shape)
    cells = np.repeat(np.arange(own.size) // own.shape[2], own.ravel())
    # Within a cell, the model's tokens are in no particular order.
    tokens = np.repeat(units.ravel(), own.ravel())[np.argsort(cells + rng.random(len(cells)))]
    is_on = np.hstack([state.is_on[0] & ~collapsed[:, None], *state.is_on[1:]])
    rows, places = np.nonzero(is_on)
    layers = np.repeat(np.arange(structure.depth), structure.widths)[places]
    unit_numbers = np.concatenate([np.arange(width) for width in structure.widths])[places]
    return {
        "tokens": tokens,
        "holding_offsets": np.concatenate([[0], is_on.sum(axis=1).cumsum()]),
        "holdings": np.ravel([layers, unit_numbers, np.hstack(state.counts)[rows, places]], "F"),
        "scales": state.scales.ravel(),
    }


def from_native(structure, flat, split):
    n_rows = len(split)
    counts = [np.zeros((n_rows, width), int) for width in structure.widths]
    is_on = [np.zeros((n_rows, width), bool) for width in structure.widths]
    rows = np.repeat(np.arange(n_rows), np.diff(flat["holding_offsets"]))
    layers, units, held = flat["holdings"].reshape(-1, 3).T
    for level in range(structure.depth):
        own = layers == level
        counts[level][rows[own], units[own]] = held[own]
        is_on[level][rows[own], units[own]] = True
    label_counts = np.zeros_like(counts[0])
    if structure.kernel == "collapsed":
        cells = np.repeat(np.arange(n_rows * split.shape[1]), split.sum(axis=2).ravel())
        owners, columns = np.divmod(cells, split.shape[1])
        np.add.at(label_counts, (owners, flat["tokens"]), columns >= structure.n_features)
        np.add.at(counts[0], (owners, flat["tokens"]), 1)
        is_on[0] = counts[0] > 0  # an empty row's gates are stored, but never read
    return Locals(counts, is_on, flat["scales"].reshape(n_rows, -1), label_counts)


def levels_with_r(structure):
    return range(structure.depth)[-1 if structure.link == "gamma" else 0 :]


def row_summaries(structure, loadings, parameters, state, split):
    """Bounded or light-tailed functions of each row, within and across layers."""
    result = {}
    below = split.sum(axis=2)
    for level, counts in enumerate(state.counts):
        size, held = np.log1p(counts), counts > 0
        rate = state.scales[:, level] / (1 + state.scales[:, level])
        result[f"held {level}"] = held.sum(axis=1)
        result[f"size {level}"] = size.sum(axis=1)
        result[f"first and last {level}"] = size[:, 0] - size[:, -1]
        result[f"rate {level}"] = rate
        result[f"rate by size {level}"] = rate * size.sum(axis=1)
        if level in levels_with_r(structure):
            result[f"size by r {level}"] = size @ np.log1p(parameters.dispersions[level])
        result[f"fit {level}"] = (np.log1p(below) @ loadings[level] * size).sum(axis=1)
        if structure.link == "bernoulli" and (level or structure.kernel == "blocked"):
            result[f"on {level}"] = state.is_on[level].sum(axis=1)
            result[f"on by rate {level}"] = rate * result[f"on {level}"]
        below = counts
    if structure.link == "bernoulli":
        result["held by top rate"] = held @ np.log1p(parameters.top_rates)
    result["u"] = state.scales[:, -1] / (1 + state.scales[:, -1])
    return result
