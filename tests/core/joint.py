"""The model's joint distribution, drawn directly with NumPy, for the Geweke tests."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from dpfm._model.native import Scaling, factor_table
from dpfm._model.prior import TopicPrior
from dpfm._model.structure import Block, Parameters, Structure, as_shares, scale_within

# Rows are kept only up to this length. That is an event of the data, so posteriors are unchanged.
LONGEST = 400
LABEL_WEIGHT = 2  # tokens in a row
MOST_OF_A_KIND = 6  # tokens in a row
REPEAT = 0xFFFF
MULTIPLIER_PRIOR = 1.0  # a weak one, so that batches differ much


def structure_of(n_columns, *arguments, **keywords):
    return Structure((Block(np.arange(n_columns)),), *arguments, **keywords)


def with_labels(structure, n_classes):
    inputs = structure.n_features + np.arange(n_classes)
    labels = Block(inputs, "multinomial", 1 / n_classes, is_data=False, labels=inputs)
    return replace(structure, blocks=(*structure.blocks, labels))


def with_repeats(structure):
    """The second kind stays multinomial, as a weighted one does."""
    likelihoods = ["negative_binomial"]
    if structure.kinds:
        likelihoods = ["dirichlet_multinomial", "multinomial", "dirichlet_multinomial"]
    pairs = zip(structure.data_blocks, likelihoods, strict=True)
    data = [replace(block, likelihood=own) for block, own in pairs]
    return replace(structure, blocks=(*data, *structure.blocks[len(data) :]))


def with_kinds(structure):
    """Three, of two columns each, and interleaved."""
    kinds = (Block(np.array([at, at + 3]), "multinomial", name="abc"[at]) for at in range(3))
    return replace(structure, blocks=tuple(kinds))


def with_keywords(structure):
    first = TopicPrior("first", np.array([0, 3]), np.array([1, 0.5]))
    second = TopicPrior("second", np.array([3]), np.array([1.5]))
    return replace(structure, priors=(*structure.priors, first, second))


def with_known_topic(structure):
    weights = np.array([[0.7], [0.2], [0.1], [0], [0.3], [0.4]])[: structure.n_features]
    scale_within(weights, [block.inputs for block in structure.kinds])
    known = TopicPrior("known", np.arange(len(weights)), weights[:, 0], is_frozen=True)
    return replace(structure, priors=(known,))


def has_labels(structure):
    return not structure.blocks[-1].is_data


@dataclass
class Locals:
    counts: list  # per layer, rows x factors
    is_on: list
    scales: np.ndarray  # rows x (depth + 1)
    label_counts: np.ndarray  # the part of layer 0's counts that is label tokens
    exposure: np.ndarray  # of the data's own block
    seats: np.ndarray | None = None  # with kinds; see `draw_seats`

    def select(self, rows):
        return Locals(
            [layer[rows] for layer in self.counts],
            [layer[rows] for layer in self.is_on],
            self.scales[rows],
            self.label_counts[rows],
            self.exposure[rows],
            None if self.seats is None else self.seats[rows],
        )

    def followed_by(self, other):
        """The rows of both, without their seats."""
        return Locals(
            [np.vstack(pair) for pair in zip(self.counts, other.counts, strict=True)],
            [np.vstack(pair) for pair in zip(self.is_on, other.is_on, strict=True)],
            np.vstack([self.scales, other.scales]),
            np.vstack([self.label_counts, other.label_counts]),
            np.append(self.exposure, other.exposure),
        )

    def is_possible(self):
        """A row with no factor on could have no label; its u is infinite."""
        return (self.counts[0].sum(axis=1) <= LONGEST) & np.isfinite(self.scales[:, -1])


def draw_loadings(structure, rng, n_rows):
    """Each layer's Psi. Its gammas are drawn as logarithms, since a small eta gives tiny ones."""
    shapes = [np.zeros(shape) for shape in structure.shapes]
    for layer, inputs, prior, _ in structure.dirichlets(structure.eta):
        shapes[layer][inputs] = prior
    for topic, prior in enumerate(structure.priors):
        shapes[0][prior.columns, topic] += prior.counts(n_rows)
    logs = [np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a for a in shapes]
    loadings = [softmax(table, axis=0) for table in logs]
    for block in structure.blocks:
        loadings[0][block.inputs] = softmax(logs[0][block.inputs], axis=0)
    return loadings


def draw_multipliers(structure, n_batches, rng):
    """Batches by inputs. The labels' are 1."""
    shape = n_batches, structure.n_inputs
    multipliers = rng.gamma(MULTIPLIER_PRIOR, 1 / MULTIPLIER_PRIOR, shape)
    multipliers[:, structure.n_content_inputs :] = 1
    return multipliers


def scaling_of(structure, loadings, multipliers):
    norms = [multipliers[:, block.inputs] @ loadings[0][block.inputs] for block in structure.blocks]
    return Scaling(multipliers, np.stack(norms, axis=1))


def batches_loadings(structure, loadings, multipliers):
    """All layers' Psi, as each batch has them."""
    for of_batch in multipliers:
        topics = loadings[0] * of_batch[:, None]
        scale_within(topics, [block.inputs for block in structure.blocks])
        yield [topics, *loadings[1:]]


def draw_globals(structure, rng, n_rows=1):
    loadings = draw_loadings(structure, rng, n_rows)
    dispersions = [rng.gamma(1.0, size=width) for width in structure.widths]
    top_rates = rng.gamma(1.0, size=structure.widths[-1])
    concentration = rng.gamma(1.0) if structure.blocks[0].likelihood == "negative_binomial" else 1.0
    backgrounds = [
        rng.gamma(1.0, size=width) for width in structure.widths[:-1] if structure.adapts
    ]
    parameters = Parameters(dispersions, dispersions, top_rates, concentration, backgrounds)
    parameters.rate_prior = rng.gamma(1.0) if structure.adapts else 1.0
    return loadings, parameters


def background(parameters, level):
    return parameters.backgrounds[level] if parameters.backgrounds else 0


def draw_locals(structure, loadings, parameters, n_rows, rng):
    depth = structure.depth
    scales = np.zeros((n_rows, depth + 1))
    for level, fixed in enumerate(structure.fixed_rates):
        scales[:, level] = fixed or rng.gamma(
            1.0, 1 if level else 1 / parameters.rate_prior, n_rows
        )
    exposure = np.ones(n_rows)
    if structure.has_repeats:
        exposure = rng.gamma(1.0, 1 / parameters.concentration, n_rows)
    if structure.kinds:
        exposure = np.zeros(n_rows)
    scales[:, -1] = exposure - 1
    counts, is_on = [None] * depth, [None] * depth
    sent = rng.poisson(parameters.top_rates, (n_rows, structure.widths[-1]))
    if structure.link == "gamma":
        return draw_gamma_locals(structure, loadings, parameters, scales, exposure, rng)
    for level in reversed(range(depth)):
        is_on[level] = sent > 0
        theta = rng.gamma(is_on[level] * parameters.dispersions[level]) / scales[:, [level]]
        counts[level] = rng.poisson(np.minimum(theta * (1 if level else exposure[:, None]), 1e9))
        if level:
            sent = rng.multinomial(counts[level], loadings[level].T).sum(axis=1)
            sent += rng.poisson(background(parameters, level - 1), sent.shape)
    label_counts = draw_labels(structure, theta, scales, rng)
    seats, tables = draw_seats(structure, theta, scales, rng)
    counts[0] += label_counts + tables
    return Locals(counts, is_on, scales, label_counts, exposure, seats)


def draw_seats(structure, theta, scales, rng):
    """The tokens of the kinds, whose totals come from outside the model and are often 0.

    Returns rows by kinds by tokens by (table or -1, factor), and each factor's tables. It also adds
    the kinds' exposures to ``scales``.
    """
    if not structure.kinds:
        return None, 0
    total, places = theta.sum(axis=1, keepdims=True), np.arange(MOST_OF_A_KIND)
    repeats = np.array([block.has_repeats for block in structure.kinds])
    lengths = rng.integers(-2, MOST_OF_A_KIND + 1, (len(theta), 3)).clip(0)
    tables = np.tile(places, (len(theta), 3, 1))
    for at in places[1:]:
        earlier = np.take_along_axis(tables, rng.integers(at, size=(*lengths.shape, 1)), 2)[..., 0]
        joins = repeats & (rng.random(lengths.shape) * (total + at) < at)
        tables[..., at] = np.where(joins, earlier, at)
    cuts = as_shares(theta).cumsum(axis=1)[:, None, None, :-1]
    units = np.take_along_axis((rng.random((*tables.shape, 1)) > cuts).sum(axis=3), tables, 2)
    tables[places >= lengths[..., None]] = -1
    with np.errstate(all="ignore"):
        tokens = rng.gamma(lengths)
        rest = (
            np.log(rng.gamma(total + 1, size=tokens.shape))
            - rng.exponential(size=tokens.shape) / total
        )
        parts = np.where(repeats, np.logaddexp(0, np.log(tokens) - rest), tokens / total)
    scales[:, -1] = np.maximum(scales[:, -1] + np.where(lengths, parts, 0).sum(axis=1), 1e-10 - 1)
    opened = np.eye(theta.shape[1], dtype=int)[units] * (tables == places)[..., None]
    return np.stack([tables, units], axis=3), opened.sum(axis=(1, 2))


def draw_labels(structure, theta, scales, rng):
    """Each factor's label tokens; also adds u to ``scales``."""
    if not has_labels(structure):
        return np.zeros(theta.shape, int)
    with np.errstate(divide="ignore", over="ignore"):
        scales[:, -1] += rng.gamma(LABEL_WEIGHT, size=len(theta)) / theta.sum(axis=1)
    return rng.multinomial(LABEL_WEIGHT, as_shares(theta))


def draw_gamma_locals(structure, loadings, parameters, scales, exposure, rng):
    """Theta from the top down, and then the counts that go up, each from its conditional."""
    thetas = [None] * structure.depth
    shapes = [None] * (structure.depth - 1) + [
        np.tile(parameters.dispersions[-1], (len(scales), 1))
    ]
    for level in reversed(range(structure.depth)):
        thetas[level] = rng.gamma(shapes[level]) / scales[:, [level]]
        if level:
            shapes[level - 1] = thetas[level] @ loadings[level].T + background(
                parameters, level - 1
            )
    label_counts = draw_labels(structure, thetas[0], scales, rng)
    given, tables = draw_seats(structure, thetas[0], scales, rng)
    counts = [rng.poisson(np.minimum(thetas[0] * exposure[:, None], 1e9)) + label_counts + tables]
    for level in range(1, structure.depth):
        customers = np.minimum(counts[-1], LONGEST).ravel()
        cells = np.repeat(np.arange(len(customers)), customers)
        seats = np.arange(len(cells)) - np.repeat(customers.cumsum() - customers, customers)
        shape = shapes[level - 1].ravel()[cells]
        tables = np.bincount(
            cells, rng.random(len(cells)) * (shape + seats) <= shape, len(customers)
        )
        drives = loadings[level] * thetas[level][:, None]
        own = np.broadcast_to(background(parameters, level - 1), drives.shape[:2])
        parts = rng.multinomial(
            tables.astype(int).reshape(own.shape), as_shares(np.dstack([drives, own]))
        )
        counts.append(parts[..., :-1].sum(axis=1))
    return Locals(counts, [layer > 0 for layer in counts], scales, label_counts, exposure, given)


@dataclass
class Data:
    counts: np.ndarray  # rows x columns
    tokens: np.ndarray  # each one's factor or REPEAT, row by row and column by column

    def select(self, rows):
        return Data(self.counts[rows], self.tokens[np.repeat(rows, self.counts.sum(axis=1))])


def draw_customers(exposure, rng):
    """A table seats a logarithmic number. Past LONGEST, how many does not matter."""
    return np.minimum(rng.logseries(-np.expm1(-np.minimum(exposure, 36))), LONGEST + 1)


def draw_data_of_kinds(loadings, seats, rng):
    """Each table takes one of its kind's two columns."""
    tables, units, kinds = seats[..., 0], seats[..., 1], np.arange(3)[:, None]
    columns = kinds + 3 * (rng.random(units.shape) > loadings[0][kinds, units])
    cells = np.take_along_axis(columns, tables, 2) + 6 * np.arange(len(seats))[:, None, None]
    tokens = np.where(tables == np.arange(MOST_OF_A_KIND), units, REPEAT)[tables >= 0]
    cells = cells[tables >= 0]
    counts = np.bincount(cells, minlength=6 * len(seats)).reshape(-1, 6)
    return Data(counts, tokens[np.argsort(cells, kind="stable")].astype(np.uint16))


def draw_data(structure, loadings, state, rng, within_limit=False):
    """Given what each factor holds; ``within_limit`` draws again for rows that are too long."""
    if structure.kinds:
        return draw_data_of_kinds(loadings, state.seats, rng)
    words, labels = np.split(loadings[0].T, [structure.n_features], axis=1)
    parts = [rng.multinomial(state.counts[0] - state.label_counts, as_shares(words))]
    if has_labels(structure):
        parts.append(rng.multinomial(state.label_counts, as_shares(labels)))
    split = np.concatenate(parts, axis=2).transpose(0, 2, 1)
    rows, columns, units = np.unravel_index(
        np.repeat(np.arange(split.size), split.ravel()), split.shape
    )
    sizes = np.ones(len(rows), int)
    due = (columns < structure.n_features) & structure.has_repeats
    while due.any():
        sizes[due] = draw_customers(state.exposure[rows[due]], rng)
        due &= within_limit & (np.bincount(rows, sizes) > LONGEST)[rows]
    # An entry's customers come in no particular order, and the first at each table opens it.
    tables = np.repeat(np.arange(len(rows)), sizes)
    cells = (rows * split.shape[1] + columns)[tables]
    tables = tables[np.argsort(cells + rng.random(len(cells)))]
    tokens = np.full(len(tables), REPEAT, np.uint16)
    tokens[np.unique(tables, return_index=True)[1]] = units
    return Data(np.bincount(cells, minlength=split[..., 0].size).reshape(split.shape[:2]), tokens)


def draw_rows(structure, loadings, parameters, n_rows, rng):
    """The state and the data of those of ``n_rows`` rows that are possible."""
    state = draw_locals(structure, loadings, parameters, n_rows, rng)
    state = state.select(state.is_possible())
    data = draw_data(structure, loadings, state, rng)
    is_short = data.counts.sum(axis=1) <= LONGEST
    return state.select(is_short), data.select(is_short)


def as_tables(loadings):
    tables = [factor_table(*table.shape) for table in loadings]
    for table, values in zip(tables, loadings, strict=True):
        table[:, : values.shape[1]] = np.maximum(values, 1e-15)
    return tables


def from_tables(structure, tables):
    return [table[:, :width] for table, width in zip(tables, structure.widths, strict=True)]


def to_native(structure, state, data):
    collapsed = data.counts.any(axis=1) & (structure.kernel == "collapsed")
    tokens = data.select(collapsed).tokens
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


def from_native(structure, flat, data):
    n_rows = len(data.counts)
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
        opens = flat["tokens"] != REPEAT
        cells = np.repeat(np.arange(data.counts.size), data.counts.ravel())[opens]
        (owners, columns), units = np.divmod(cells, data.counts.shape[1]), flat["tokens"][opens]
        np.add.at(label_counts, (owners, units), columns >= structure.n_features)
        np.add.at(counts[0], (owners, units), 1)
        is_on[0] = counts[0] > 0  # an empty row's gates are stored, but never read
    scales = flat["scales"].reshape(n_rows, -1)
    return Locals(counts, is_on, scales, label_counts, 1 + scales[:, -1])


def levels_with_r(structure):
    return range(structure.depth)[-1 if structure.link == "gamma" else 0 :]


def row_summaries(structure, loadings, parameters, state, data):
    """Bounded or light-tailed functions of each row, within and across layers."""
    result = {}
    below = data.counts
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
    result["exposure"] = exposure = 1 / (2 + state.scales[:, -1])
    result["exposure by size"] = exposure * np.log1p(state.counts[0].sum(axis=1))
    result["tables"] = state.counts[0].sum(axis=1) / np.maximum(data.counts.sum(axis=1), 1)
    return result
