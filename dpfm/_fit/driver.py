"""The one way in which chains go through their phases, in a fit, a stream or an update."""

from collections.abc import Callable, Sequence

from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Place
from dpfm._fit.pruning import prune
from dpfm._model.curation import UserEdits


def advance(
    chains: Sequence[Chain],
    place: Place,
    visit_rows: Callable[[Visit, int], None],
    edits: UserEdits,
    threads: int,
) -> None:
    """Make every chain's step, as its place among the phases has it.

    ``visit_rows`` makes the first half of the step for all chains. The user's ``edits`` are those
    of the first chain, which is the one that is shown.
    """
    visit_rows(Visit(place.iteration, place.follows_start), threads)
    for number, chain in enumerate(chains):
        if place.is_edited:
            lasting = edits if number == 0 else UserEdits()
            chain.follow(prune(chain, place.phase.merged_layers, lasting), threads)
        chain.update(place.iteration, threads)
