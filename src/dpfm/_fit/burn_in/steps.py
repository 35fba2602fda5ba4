"""What each kind of phase does with the two halves of a chain's step."""

from dpfm._fit.burn_in import start
from dpfm._fit.burn_in.pruning import Findings, prune
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Place


def visit_at(place: Place, chain: Chain) -> Visit:
    if place.phase.kind == "start":
        return start.visit_at(place, chain.state)
    return Visit(place.iteration, ungated=place.restarts)


def conclude(place: Place, chain: Chain, findings: Findings, threads: int) -> None:
    if place.phase.kind == "start":
        return start.conclude(place, chain, threads)
    if place.is_edited:
        chain.follow(prune(chain, place, findings, threads), threads)
    chain.update(place.iteration, threads)
