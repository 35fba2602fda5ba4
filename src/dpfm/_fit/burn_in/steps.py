"""What each kind of phase does with the two halves of a chain's step."""

from dpfm._fit.burn_in import start
from dpfm._fit.burn_in.pruning import Findings, prune
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.gibbs_chain import GibbsChain
from dpfm._fit.phases import Place


def _restarts(place: Place, chain: Chain) -> bool:
    regroups = chain.structure.adapts and chain.structure.depth > 1
    return place.phase.restarts and place.done == 1 and regroups


def visit_at(place: Place, chain: Chain) -> Visit:
    if place.phase.kind == "start":
        return start.visit_at(place, chain.state)
    restarts = _restarts(place, chain) and isinstance(chain, GibbsChain)
    return Visit(place.iteration, ungated=restarts, exact=not restarts)


def conclude(place: Place, chain: Chain, findings: Findings, threads: int) -> None:
    if place.phase.kind == "start":
        return start.conclude(place, chain, threads)
    if place.is_edited:
        chain.follow(prune(chain, place, findings, threads), threads)
    chain.update(place.iteration, threads, 0.3 if _restarts(place, chain) else None)
