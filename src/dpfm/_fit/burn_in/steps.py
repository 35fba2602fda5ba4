"""What each kind of phase does with the two halves of the chains' step."""

from collections.abc import Sequence

from dpfm._fit.burn_in import grouping, start
from dpfm._fit.burn_in.findings import Findings
from dpfm._fit.burn_in.pruning import prune
from dpfm._fit.chain import Chain, Visit
from dpfm._fit.phases import Place


def visit_at(place: Place, chain: Chain) -> Visit:
    if place.phase.kind == "start":
        return start.visit_at(place, chain.state)
    if place.iteration == 1:
        return Visit(1, ungated=True, start=start.first_start(chain.state))
    return Visit(place.iteration, ungated=place.restarts)


def conclude(place: Place, chains: Sequence[Chain], findings: Findings, threads: int) -> None:
    if place.phase.kind == "start":
        for chain in chains:
            start.conclude(place, chain, threads)
        return
    edits = [prune(chain, place, findings) if place.is_edited else [] for chain in chains]
    if place.phase.edits == "topics" and not place.left and findings.regroups:
        assert findings.sample is not None
        grouping.regroup(chains, findings.sample.matrix, threads)
    for chain, own in zip(chains, edits, strict=True):
        if place.is_edited:
            chain.follow(own, threads)
        chain.update(place.iteration, threads)
