"""An update: look for new themes, make room for them, and take each chain through the rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dpfm._fit import driver
from dpfm._fit.loop import progress_bar
from dpfm._fit.phases import Phase, locate
from dpfm._fit.privacy.guard import Guard
from dpfm._fit.privacy.messages import report_holders, report_thinning
from dpfm._fit.privacy.removal import Emptying
from dpfm._fit.privacy.weighing import Thinner
from dpfm._fit.run import require_room
from dpfm._fit.start.levels import with_multipliers_of
from dpfm._fit.update.chain import UpdatingChain
from dpfm._fit.update.growth import grown, uncounted_tokens
from dpfm._fit.update.movement import report_moved
from dpfm._fit.update.novelty import Themes, new_themes
from dpfm._fit.update.window import Window
from dpfm._model.curation import UserEdits
from dpfm._model.draws import Draw
from dpfm._model.multipliers import multipliers_under, with_batches
from dpfm._model.native import thread_count
from dpfm._model.posterior import Posterior
from dpfm._model.state import State, copied
from dpfm._model.structure import Structure, Sum
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory
from dpfm._settings.checked import Settings
from dpfm._support.arrays import Array, stream_key, weighted_quantiles

_SETTLING = Phase("settle", 5, follows_start=True)
_SAMPLING = Phase("sample", 10)  # each sweep may serve several draws
_N_SWEEPS = _SETTLING.length + _SAMPLING.length


def updated(
    old: Posterior, source: InMemory, structure: Structure, settings: Settings
) -> Posterior:
    """The posterior with the source's rows, whose inputs are those of the grown ``structure``."""
    threads = thread_count(settings.n_jobs)
    protects = settings.protects_rows(old.n_rows + source.n_rows)
    columns, row_batches = source.columns, source.annotations.batches
    require_room((columns.size, *old.structure.widths), 1, source.n_rows, source.matrix.nnz)
    keys = [stream_key(old.seed, "update", old.n_rows, chain) for chain in range(len(old.chains))]
    mean = grown(replace(old, chains=[[old.mean_draw]]), columns, structure)
    if protects:
        _thin(mean, source, threads)
    rows = with_multipliers_of(mean, source.annotated(), threads)
    themes = new_themes(mean, uncounted_tokens(old, structure), rows, keys, threads)
    posterior = grown(old, columns, replace(structure, widths=tuple(_widths_for(old, themes))))
    window = Window(posterior.structure, rows)
    chains = []
    batches = None
    with progress_bar(settings.verbose, total=len(keys) * _N_SWEEPS, unit="sweep") as bar:
        for number, old_draws in enumerate(posterior.chains):
            before = window.state(Draw.average(old_draws), old.n_rows)
            first = replace(before, counts=copied(before.counts), n_rows=old.n_rows + rows.size)
            if themes:
                places = _places_for(posterior, number, themes[number])
                first.counts[0][:, places[0]] += themes[number].counts[window.inputs]
                _revive(first, places, themes[number].parents)
            if row_batches is not None:
                before, first = _with_batches(before, first, window, row_batches.sizes)
            chain = UpdatingChain(window, before, first, keys[number])
            chains.append(_sample(chain, old_draws, threads, bar.update))
            if row_batches is not None and chain.state.batches is not None and number == 0:
                mean_topics = Draw.average(chains[0]).all_topics()
                multipliers = multipliers_under(mean_topics, chain.state.batches, window.structure)
                batches = row_batches.kept(multipliers, posterior.batches)
    lengths = source.matrix.sum(axis=1)
    was_alive = posterior.chains[0][-1].alive[0]
    posterior = replace(
        posterior,
        chains=chains,
        n_rows=old.n_rows + rows.size,
        row_lengths=_pooled_lengths(old.row_lengths, old.n_rows, lengths[lengths > 0]),
        stream=None,
        batches=batches,
    )
    if protects:
        posterior = _guarded(posterior, source, rows, threads)
    topics = np.flatnonzero(posterior.chains[0][-1].alive[0] & ~was_alive).tolist()
    posterior = replace(
        posterior,
        n_supported=None if old.n_supported is None else old.n_supported + len(topics),
        added={"rows": rows.size, "columns": columns.size - old.columns.size, "topics": topics},
    )
    report_moved(old, posterior)
    return posterior


def _thin(mean: Posterior, source: InMemory, threads: int) -> None:
    """Thin those of the source's suppliers that would swamp an old topic."""
    draw = mean.chains[0][0]
    sizes = draw.row_means[0][Sum.ASSIGNED] * mean.n_rows
    thinner = Thinner.for_further_rows(mean.structure, sizes, mean.row_lengths)
    thinner.thin(source, lambda: draw, threads)
    report_thinning(source)


def _guarded(posterior: Posterior, source: InMemory, rows: Rows, threads: int) -> Posterior:
    """The updated posterior, without any topic that one of the new suppliers holds most of."""
    structure, n_rows = posterior.structure, posterior.n_rows
    longest = rows[source.longest_rows.numbers]
    guard = Guard(structure, longest, n_rows, True, source.copies, threads)
    chains = []
    for number, draws in enumerate(posterior.chains):
        held = guard.held_topics(draws)
        if held:
            edits = posterior.edits if number == 0 else UserEdits()
            draws = Emptying(structure, held, edits).applied(draws, n_rows)
        if number == 0:
            report_holders([holder.numbers[0] for holder in held.values()], source)
        chains.append(draws)
    return replace(posterior, chains=chains)


def _free_factors(posterior: Posterior, chain: int, layer: int) -> Array:
    """The retired factors, but for those that a user has named or edited."""
    is_alive = posterior.chains[chain][-1].alive[layer]
    return np.flatnonzero(~is_alive & ~posterior.edits.is_touched(layer, len(is_alive)))


def _widths_for(posterior: Posterior, themes: list[Themes]) -> list[int]:
    """The layers' widths that give every chain room for its new factors."""
    widths = list(posterior.structure.widths)
    for chain, its_themes in enumerate(themes):
        for layer, n_new in enumerate(its_themes.sizes):
            n_taken = posterior.structure.widths[layer] - len(
                _free_factors(posterior, chain, layer)
            )
            widths[layer] = max(widths[layer], n_taken + n_new)
    return widths


def _places_for(posterior: Posterior, chain: int, themes: Themes) -> list[Array]:
    """The numbers that a chain's new factors get, in each layer."""
    return [
        _free_factors(posterior, chain, layer)[:n_new] for layer, n_new in enumerate(themes.sizes)
    ]


def _revive(state: State, places: list[Array], all_parents: list[Array]) -> None:
    """Bring retired factors to life, with ordinary parameters, and with links to their parents."""
    parameters = state.parameters
    for layer, (new, is_alive) in enumerate(zip(places, state.alive, strict=True)):
        by_factor = [parameters.dispersions[layer], parameters.start_weights[layer]]
        if layer == len(places) - 1:
            by_factor.append(parameters.top_rates)
        elif parameters.backgrounds:
            by_factor.append(parameters.backgrounds[layer])
        for values in by_factor:
            values[new] = np.median(values[is_alive])
        is_alive[new] = True
    for layer, parents in enumerate(all_parents, start=1):
        children, new = places[layer - 1], places[layer]
        state.counts[layer][children, new[parents]] += state.n_rows
        if state.links:
            links = state.links[layer - 1]
            links[children] = False
            links[:, new] = False
            links[children, new[parents]] = True


def _with_batches(old: State, first: State, window: Window, sizes: Array) -> tuple[State, State]:
    """Both states with their counts dealt to the batches, whose ``sizes`` include the new rows.

    A last batch, without a bias, stands for the old rows of the batches that were not kept.
    """
    rows = window.rows
    assert rows.batches is not None and rows.multipliers is not None
    multipliers = np.vstack([rows.multipliers, np.ones_like(rows.multipliers[:1])])
    all_sizes = np.append(sizes, max(0, first.n_rows - sizes.sum()))
    old_sizes = all_sizes - np.bincount(rows.batches, minlength=len(all_sizes))
    return (
        with_batches(old, window.structure, multipliers, old_sizes),
        with_batches(first, window.structure, multipliers, all_sizes),
    )


def _sample(
    chain: UpdatingChain, old_draws: list[Draw], threads: int, after_sweep: Callable[[], object]
) -> list[Draw]:
    """Give each old draw the new rows of one sweep."""
    draws: list[Draw] = []
    for iteration in range(1, _N_SWEEPS + 1):
        place = locate([_SETTLING, _SAMPLING], iteration)
        driver.advance([chain], place, chain.visit, UserEdits(), threads)
        if place.phase is _SAMPLING:
            n_due = len(old_draws) * place.done // _SAMPLING.length
            draws += map(chain.added_to, old_draws[len(draws) : n_due])
        after_sweep()
    return draws


def _pooled_lengths(old: Array, n_old: int, new: Array) -> Array:
    """The quantiles of all rows' lengths, from the old rows' quantiles and the new lengths."""
    lengths = np.append(old, new)
    weights = np.append(np.full(len(old), n_old / len(old)), np.ones(len(new)))
    return weighted_quantiles(lengths, weights, (np.arange(len(old)) + 0.5) / len(old))
