"""An update: look for new themes, make room for them, and take each chain through the rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from tqdm.auto import tqdm

from dpfm._counts import Columns
from dpfm._draws import Draw
from dpfm._fit.chain import Visit
from dpfm._fit.run import require_room
from dpfm._fit.start.inputs import sample_of
from dpfm._fit.start.topics import Seeds, Start
from dpfm._fit.update import novelty
from dpfm._fit.update.growth import grown
from dpfm._fit.update.window import UpdatingChain, Window
from dpfm._native import Rows
from dpfm._posterior import Posterior
from dpfm._state import State
from dpfm._utils.native import Array, stream_key

_SETTLING, _SAMPLING = 5, 10  # sweeps; each of the latter may serve several draws


def _free(posterior: Posterior, chain: int, layer: int) -> Array:
    """The retired factors, but for those that a user has named or edited."""
    names = posterior.given_names[layer] if posterior.given_names else [None]
    is_free = ~posterior.chains[chain][-1].alive[layer] & np.array([own is None for own in names])
    return np.flatnonzero(is_free if layer else is_free & posterior.curation.is_shown)


def _plant(state: State, seeds: novelty.Seeds, places: list[Array]) -> None:
    """Bring retired factors to life, with the seeds' counts and ordinary parameters."""
    parameters = state.parameters
    state.counts[0][:, places[0]] += seeds.counts
    for layer, (new, alive) in enumerate(zip(places, state.alive, strict=True)):
        is_top = layer == len(places) - 1
        rates = [parameters.top_rates] if is_top else parameters.backgrounds[layer : layer + 1]
        for values in (parameters.dispersions[layer], parameters.start_weights[layer], *rates):
            values[new] = np.median(values[alive])
        alive[new] = True
        if layer:
            cells = places[layer - 1], new[seeds.parents[layer - 1]]
            state.counts[layer][cells] += state.n_rows
            for links in state.links[layer - 1 : layer]:
                links[places[layer - 1]] = links[:, new] = False
                links[cells] = True


def _relax(chain: UpdatingChain, start: Start) -> None:
    """Move the topics to suit the new rows, with the old rows' counts as their prior."""
    state = chain.state
    alive = state.alive[0]
    old = chain.old_counts[0][:, alive]
    rough = start.rough_topics(alive.sum(), Seeds(state.counts[0][:, alive], old))
    state.counts[0][:, alive] = old + start.finished(rough).by_column


def _steps(chain: UpdatingChain, old: list[Draw], new: list[Draw], threads: int) -> Iterator[None]:
    """Each old draw gets the new rows of one sweep."""
    for iteration in range(1, _SETTLING + _SAMPLING + 1):
        chain.visit(Visit(iteration, places_rows=iteration == 1), threads)
        chain.update(iteration, threads)
        while len(new) < len(old) * (iteration - _SETTLING) // _SAMPLING:
            new.append(chain.added_to(old[len(new)]))
        yield


def _find_seeds(
    old: Posterior, columns: Columns, matrix: csr_array, keys: list[int], threads: int
) -> list[novelty.Seeds]:
    """For each chain; or none, if the rows hold no new theme."""
    mean = grown(replace(old, chains=[[old.mean_draw]]), columns, old.structure.widths)
    window = Window(mean.structure, matrix)
    state = window.state(mean.chains[0][0], old.n_rows)
    unseen = (np.arange(columns.size) >= old.columns.size) * ((columns.recipe.fewest_rows or 1) - 1)
    surplus = novelty.find_surplus(window, state, unseen, threads)
    # A model that has fewer topics than its rows showed gets new ones that are as broad as those.
    is_broad = old.n_supported is None or old.n_supported > old.structure.widths[0]
    fewest_rows = old.n_rows / state.alive[0].sum() if is_broad else 1
    if not (n_topics := novelty.count_topics(window, surplus, fewest_rows, threads)):
        return []
    return [novelty.seeds(window, surplus, n_topics, key, threads) for key in keys]


def _pooled_lengths(old: Array, n_old: int, new: Array) -> Array:
    """The quantiles of the old and the new rows' lengths together."""
    lengths = np.append(old, new)
    weights = np.append(np.full(len(old), n_old / len(old)), np.ones(len(new)))
    order, levels = np.argsort(lengths, kind="stable"), (np.arange(len(old)) + 0.5) / len(old)
    return lengths[order][np.searchsorted(weights[order].cumsum(), levels * weights.sum())]


def updated(
    old: Posterior, columns: Columns, matrix: csr_array, threads: int, is_hidden: bool | None
) -> Posterior:
    """``columns`` begin with the model's. ``matrix`` has the rows in those and in other blocks."""
    n_chains, widths = len(old.chains), old.structure.widths
    require_room((columns.size, *widths), 1, matrix.shape[0], matrix.nnz)
    keys = [stream_key(old.seed, "update", old.n_rows, at) for at in range(n_chains)]
    seeds = _find_seeds(old, columns, matrix, keys, threads)
    lacking = np.zeros(len(widths), int)
    for at, own in enumerate(seeds):
        n_free = [len(_free(old, at, layer)) for layer in range(len(widths))]
        lacking = np.maximum(lacking, np.subtract(own.sizes, n_free))
    posterior = grown(old, columns, (lacking + widths).tolist())
    window, chains = Window(posterior.structure, matrix), [list[Draw]() for _ in keys]
    if seeds:  # only new topics need a start
        start = Start(sample_of(window.structure, window.matrix), 0, 0, threads)
    total = n_chains * (_SETTLING + _SAMPLING)
    with tqdm(total=total, unit="sweep", disable=is_hidden) as bar:
        for at, draws in enumerate(posterior.chains):
            state = window.state(Draw.average(draws), old.n_rows)
            chain = UpdatingChain(window, state, keys[at], Rows(window.structure, window.matrix))
            if seeds:
                sizes = enumerate(seeds[at].sizes)
                _plant(chain.state, seeds[at], [_free(posterior, at, own)[:n] for own, n in sizes])
                _relax(chain, start)
            for _ in _steps(chain, draws, chains[at], threads):
                bar.update()
    topics = np.flatnonzero(chains[0][-1].alive[0] & ~posterior.chains[0][-1].alive[0]).tolist()
    lengths = matrix[:, : columns.size].sum(axis=1)
    return replace(
        posterior,
        chains=chains,
        n_rows=old.n_rows + matrix.shape[0],
        row_lengths=_pooled_lengths(old.row_lengths, old.n_rows, lengths[lengths > 0]),
        n_supported=old.n_supported and old.n_supported + len(topics),
        stream=None,
        added={"rows": len(lengths), "columns": columns.size - old.columns.size, "topics": topics},
    )
