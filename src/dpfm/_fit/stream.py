"""The SVI run that `partial_fit` drives: it is handed its rows one batch at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from dpfm._counts import Columns, Counts
from dpfm._data.inputs import all_rows, named
from dpfm._data.sources import InMemory, RowBatch
from dpfm._fit.phases import Phase, locate
from dpfm._fit.plan import Workload, plan
from dpfm._fit.start.states import for_rows
from dpfm._fit.svi import Svi
from dpfm._fit.svi_chain import SviChain
from dpfm._posterior import Posterior
from dpfm._settings import MAX_ROWS, Settings
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array, stream_key

# It is shown the chains, and the numbers of the rows that they are about to learn from.
Watcher = Callable[[Sequence[SviChain], Array], None]


class Stream(Svi):
    source: InMemory
    watch: Watcher | None = None
    n_rows = 0  # of the corpus

    def __init__(self, settings: Settings, source: InMemory) -> None:
        super().__init__(settings, source)
        self.work = Workload("stream")
        self.waiting: deque[Array] = deque()  # the rows of each minibatch that is still to come

    @classmethod
    def new(cls, settings: Settings, source: InMemory, threads: int) -> Self:
        stream = cls(settings, source)
        stream.row_lengths = source.summary.length_quantiles()
        stream.begin(threads)
        return stream

    @classmethod
    def after(
        cls, posterior: Posterior, settings: Settings, source: InMemory, threads: int
    ) -> Self:
        """Go on from an earlier stream exactly, or else from a finished fit's last draws."""
        stream = cls(settings, source)
        stream.earlier_steps = posterior.n_steps - posterior.n_iter
        stream.n_rows, stream.row_lengths = posterior.n_rows, posterior.row_lengths
        stream.restore(posterior.stream or stream._tree_after(posterior), posterior, threads)
        return stream

    def _tree_after(self, posterior: Posterior) -> dict[str, Any]:
        n_rows, structure = posterior.n_rows, posterior.structure
        over = Phase("settle", min(posterior.burn_in, posterior.n_iter))
        rate = self.settings.step_size(posterior.n_steps)
        weight = rate * n_rows / min(self.settings.batch_size, n_rows)
        states = [draws[-1].state(structure, n_rows).tree() for draws in posterior.chains]
        return {
            "phases": [
                asdict(over),
                asdict(plan(replace(self.settings, max_iter=None), self.work).phases[-1]),
            ],
            "n_kept": len(posterior.chains[0]),
            "chains": [{"state": state, "token_weight": weight} for state in states],
        }

    def feed(self, settings: Settings, source: InMemory, total_samples: int | None) -> None:
        """Queue one pass over the source. Without a total, the rows seen so far are counted."""
        if total_samples is None:
            total_samples = settings.total_samples or self.n_rows + source.n_rows
        self.coming_rows = whole_number("total_samples", total_samples, source.n_rows, MAX_ROWS)
        self.settings, self.source, order = settings, source, np.arange(source.n_rows)
        if settings.shuffle:
            np.random.default_rng(stream_key(self.seed, "batch", self.iteration)).shuffle(order)
        self.waiting = deque(np.array_split(order, -(-len(order) // settings.batch_size)))

    @property
    def max_iter(self) -> int:
        return self.iteration + len(self.waiting)

    def prepare(self) -> None:
        self.settings.step_size(self.n_steps + 1)  # a bad one is refused before anything changes
        rows = self.waiting[0]
        self.batch = self.source.side.join(RowBatch(self.source.matrix[rows], rows)).matrix

    def advance(self, iteration: int, threads: int) -> None:
        self.n_rows, self.columns = self.coming_rows, self.source.columns
        for chain in self.chains:
            if iteration == 1:  # the start's counts stand for the whole corpus, as a minibatch's do
                chain.state = for_rows(chain.state, self.n_rows)
                chain.follow([], threads)
            chain.state.n_rows = self.n_rows
        if self.watch:
            self.watch(self.chains, self.waiting[0])
        super().advance(iteration, threads)
        self.waiting.popleft()

    def close(self) -> None:
        """The chains stay between calls, but the caller's rows do not."""
        for name in ("source", "batch", "watch"):
            vars(self).pop(name, None)

    def _new_posterior(self) -> Posterior:
        """The current state is always its last draw, so that every call shows in the results."""
        posterior, tree = super()._new_posterior(), self.tree()
        if self.draws[0] and not locate(self.phases, self.iteration).is_kept:
            for draws, chain in zip(posterior.chains, self.chains, strict=True):
                draws[:] = [*draws, chain.draw()][-self.phases[-1].n_draws :]
            tree["n_kept"] = len(posterior.chains[0]) - 1
        return replace(posterior, history=replace(self.history), stream=tree)


class _Batch(InMemory):
    """Unlike a corpus, it may be all zeros; and its summary is of no use."""

    def __init__(self, counts: Counts) -> None:
        self.matrix, self.n_rows, self.n_entries = counts.matrix, len(counts), counts.matrix.nnz


def open_batch(columns: Columns | None, X: Any, names: Any, groups: Any) -> InMemory:
    """The rows of one call, in the model's columns if it has any yet."""
    counts = all_rows(columns, X)
    if (columns or counts._columns).recipe.batch_column or counts._recipe.batch_column:
        raise ValueError('partial_fit takes no rows with batches. Use fit, with inference="svi".')
    source = _Batch(counts) if columns else InMemory(counts)
    source.columns = named(columns or source.columns, names, groups)
    kinds = np.asarray(source.columns.groups)
    if columns and not np.array_equal(kinds, np.asarray(columns.groups)):
        raise ValueError("feature_groups differ from the fitted model's. Start a new one.")
    return source
