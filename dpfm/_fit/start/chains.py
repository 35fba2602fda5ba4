"""The first state of each chain of a fit.

The first chain starts from the whole sample. Its siblings come in pairs, which divide the rows
between them, so a topic that the chains agree on has been found in two halves that share no row.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import local_chains
from dpfm._fit.signal import Guess
from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._fit.start.gathering import gather_themes
from dpfm._fit.start.inputs import class_profiles, sample_of, seeds_of_priors
from dpfm._fit.start.meta_topics import count_groups, find_groups
from dpfm._fit.start.recutting import cut
from dpfm._fit.start.resizing import give_up_held, ordinary_supplies, without_surplus
from dpfm._fit.start.states import blank_state
from dpfm._fit.start.topics import Seeds, Start, Topics
from dpfm._model.multipliers import with_batches
from dpfm._model.native import release_free_memory
from dpfm._model.state import State
from dpfm._model.structure import Structure
from dpfm._rows.rows import Rows
from dpfm._rows.suppliers import has_enough_texts, supplier_numbers
from dpfm._support.arrays import Array, stream_key
from dpfm._support.tasks import side_by_side

_SWEPT_ROWS, _SWEPT_ENTRIES = 1000, 150_000  # at most, that give the parameters their first values
_FIRST_BACKGROUND = 0.3  # of a factor's use; from none, a background would grow slowly
_LEAST_LINK = 0.03  # of a factor's use; with all links open, meta-topics drift into twins


class Needs(NamedTuple):
    """What a fit asks of its start."""

    n_topics: int | None  # None for as many as the first layer has room for
    # Whether the layers keep only the factors and links that the rows show. If not, a factor that
    # the start leaves empty stays as a spare, which later rows may fill.
    chooses_sizes: bool
    protects_rows: bool  # whether a topic that is mostly one supplier's is given up
    copies: pd.Series | None = None  # the rows that count as one supplier for that


class ChainStarter:
    """The maker of a fit's first states, from one sample of its rows."""

    def __init__(self, structure: Structure, rows: Rows, needs: Needs, seed: int) -> None:
        self.structure = structure
        self.rows = rows
        self.needs = needs
        self.seed = seed
        self.sample = sample_of(structure, rows)
        self.by_text = has_enough_texts(rows.texts)
        self.suppliers = supplier_numbers(rows, self.by_text)  # each goes whole to one half
        self.upper_sizes: dict[int, int] = {}  # by layer; the first chain counts them for all
        # What the first chain has found: the rows whose topics were given up, and the sizes of the
        # others if no supplier counts for much more than the median one.
        self.holders: Array = np.zeros(0, int)
        self.ordinary_sizes = np.zeros(structure.widths[0])

    def states(
        self, earlier: list[State], n_chains: int, guess: Guess | None, threads: int
    ) -> list[State]:
        """The first chains go on from the ``earlier`` states, and the others start afresh."""
        states = [self._continued(chain, state, threads) for chain, state in enumerate(earlier)]
        if len(earlier) < n_chains:
            states += self._fresh(range(len(earlier), n_chains), guess, threads)
        return states

    def _fresh(self, chains: range, guess: Guess | None, threads: int) -> list[State]:
        """A state for each of these chains, from the rows alone."""
        first = self._start_of(chains[0], guess, threads)
        states = [self._fresh_state(chains[0], first, threads)]
        guess = first.found_directions()
        del first  # to make room for the siblings' tables
        release_free_memory()

        def sibling(chain: int, threads: int) -> State:
            return self._fresh_state(chain, self._start_of(chain, guess, threads), threads)

        states += side_by_side(sibling, chains[1:], threads)
        release_free_memory()
        return [self._with_parameters(*pair, threads) for pair in zip(chains, states, strict=True)]

    def _continued(self, chain: int, earlier: State, threads: int) -> State:
        """A fitted model's state, with its topics moved to suit the sample's rows."""
        start = Start(self.sample, 0, stream_key(self.seed, "start", chain), threads)
        state = earlier.for_rows(self.rows.size)
        places = np.flatnonzero(earlier.alive[0])
        named = seeds_of_priors(self.structure, state.n_rows)
        prior_counts = named.prior_counts[:, places[places < named.size]]
        rough = start.rough_topics(len(places), Seeds(state.counts[0][:, places], prior_counts))
        state = self._with_topics(chain, state, places, _finished(start, rough))
        return self._with_parameters(chain, state, threads)

    def _with_topics(self, chain: int, state: State, places: Array, topics: Topics) -> State:
        """Give the topics with these numbers the counts that a start has found."""
        if chain == 0:
            supplies = ordinary_supplies(topics.by_row, self.suppliers)
            self.ordinary_sizes[places] = supplies.sum(axis=0)
        state.counts[0][:] = 0
        state.counts[0][:, places] = topics.by_column
        if topics.multipliers is None or self.rows.batches is None:
            return state
        sizes = np.bincount(self.rows.batches, minlength=self.rows.n_batches)
        return with_batches(state, self.structure, topics.multipliers, sizes)

    def _start_of(self, chain: int, guess: Guess | None, threads: int) -> Start:
        sample, n_suppliers = self.sample, self.suppliers.max() + 1
        if chain > 0 and n_suppliers > 1:
            pair, half = divmod(chain - 1, 2)
            rng = np.random.default_rng(stream_key(self.seed, "halves", pair))
            sample = sample.of_rows((rng.permutation(n_suppliers) % 2 == half)[self.suppliers])
        most_topics = self.needs.n_topics or self.structure.widths[0]
        return Start(sample, most_topics, stream_key(self.seed, "start", chain), threads, guess)

    def _fresh_state(self, chain: int, start: Start, threads: int) -> State:
        structure, needs = self.structure, self.needs
        places, topics, holders = self._find_topics(start)
        if chain == 0:
            self.holders = holders
        alive = [np.ones(width, bool) for width in structure.widths]
        alive[0][: len(structure.priors)] = False
        # Left empty, a topic would go back to the row that held it.
        if needs.chooses_sizes and (needs.n_topics or len(holders)):
            alive[0][:] = False
        alive[0][places] = True
        layers = self._find_upper_layers(topics.by_row, start.key, threads)
        if needs.chooses_sizes:
            for mask, parts in zip(alive[1:], layers, strict=True):
                mask[parts.shape[1] :] = False
        blank = blank_state(structure, len(topics.by_row), alive)
        if topics.row_prior is not None:  # from a smaller one, sweeps would mix the topics again
            for weights in blank.parameters.dispersions[0], blank.parameters.start_weights[0]:
                weights[alive[0]] = topics.row_prior
        state = self._with_topics(chain, blank, places, topics)
        self._set_upper_layers(state, places, layers, (topics.by_row.clip(max=1)).sum(axis=0))
        return state

    def _find_topics(self, start: Start) -> tuple[Array, Topics, Array]:
        """The topics' numbers in the model, the topics, and the rows whose topics were given up.

        The named topics keep their numbers.
        """
        structure = self.structure
        named = seeds_of_priors(structure, start.sample.rows.size)
        # A keyword topic with no keyword among the columns is left out; it would take any words.
        named_places = np.flatnonzero(named.prior_counts.any(axis=0))
        classes = class_profiles(structure, start.sample.rows.matrix)
        profiles = np.hstack([named.profiles[:, named_places], classes])
        seeds = Seeds(profiles, named.prior_counts[:, named_places])
        room = structure.widths[0] - named.size + len(named_places)
        n_without_theme = int((~profiles.any(axis=0)).sum())
        n_topics = min(room, (self.needs.n_topics or room) + n_without_theme)
        rough = start.rough_topics(n_topics, seeds)
        gather_themes(rough, seeds, self.sample.column_weights)
        topics, n_seeded, holders = self._finish(start, rough, seeds.size, len(named_places))
        if self.needs.n_topics:
            topics = without_surplus(topics, structure, n_seeded)
        n_others = topics.by_row.shape[1] - len(named_places)
        return np.append(named_places, named.size + np.arange(n_others)), topics, holders

    def _finish(
        self, start: Start, rough: ExpectedCounts, n_seeded: int, n_named: int
    ) -> tuple[Topics, int, Array]:
        """The finished topics, how many of them are seeded, and the rows that held any others."""
        rows = start.sample.rows
        suppliers = supplier_numbers(rows, self.by_text, self.needs.copies)
        topics = _finished(start, rough)
        all_holders = rows.numbers[:0]
        while self.needs.protects_rows:  # finishing again may leave a further topic to one supplier
            left, holders = give_up_held(rough, suppliers, n_named)
            if not len(holders):
                break
            if self.needs.n_topics and not len(all_holders):  # the count was of real topics
                start.set_aside(np.isin(suppliers, suppliers[holders]), rough)
                n_lacking = topics.by_row.shape[1] - len(left)
                cut(rough, n_lacking, np.random.default_rng(start.key))
            all_holders = np.append(all_holders, rows.numbers[holders])
            n_seeded = int(np.count_nonzero(left < n_seeded))
            topics = _finished(start, rough)
        return topics, n_seeded, all_holders

    def _find_upper_layers(self, by_row: Array, seed: int, threads: int) -> list[Array]:
        """For each upper layer, the part of each factor below that each of its own factors has."""
        layers = []
        counts_groups = self.needs.chooses_sizes or self.needs.n_topics is not None
        for layer, width in enumerate(self.structure.widths[1:], start=1):
            if counts_groups and layer not in self.upper_sizes:
                self.upper_sizes[layer] = count_groups(by_row, width, threads)
            size, key = self.upper_sizes.get(layer, width), stream_key(seed, "groups", layer)
            parts, by_row = find_groups(by_row, size, key, threads)
            layers.append(parts)
        return layers

    def _set_upper_layers(
        self, state: State, places: Array, layers: list[Array], n_using_rows: Array
    ) -> None:
        """``places`` and ``n_using_rows`` are those of the topics."""
        for counts, parts in zip(state.counts[1:], layers, strict=True):
            size = parts.shape[1]
            # The step that learns eta needs every cell.
            if self.needs.chooses_sizes and not self.structure.learns_eta:
                is_linked = parts >= np.minimum(_LEAST_LINK, parts.max(axis=1, keepdims=True))
                parts = parts * is_linked
                state.links.append(np.zeros(counts.shape, bool))
                state.links[-1][:, :size] = True  # a factor that is still empty may have any parent
                state.links[-1][places, :size] = is_linked
            counts[places, :size] = parts * n_using_rows[:, None]
            places, n_using_rows = np.arange(size), counts[:, :size].sum(axis=0)

    def _with_parameters(self, number: int, state: State, threads: int) -> State:
        """The state with the sums and parameters that an ungated sweep of some rows gives it."""
        structure = self.structure.with_kernel_for(int(state.alive[0].sum()))
        rows = self.rows.head(_SWEPT_ROWS).head_of_entries(_SWEPT_ENTRIES)
        seed = stream_key(self.seed, "parameters", number)
        (chain,) = local_chains(structure, [replace(state)], [seed], rows)
        chain.visit(Visit(0, places_rows=True, exact=False), threads)
        chain.state = replace(chain.state, n_rows=rows.size).for_rows(state.n_rows)
        chain.update_parameters(lambda shape, _: shape, _FIRST_BACKGROUND)
        return replace(state, sums=chain.state.sums, parameters=chain.state.parameters)


def _finished(start: Start, rough: ExpectedCounts) -> Topics:
    topics = start.finished(rough)
    if not topics.has_settled:
        message = "The fit has not settled: its start was still climbing. Try fewer topics."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return topics
