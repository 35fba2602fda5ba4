"""The runs in checkpoints of earlier releases, and the states that `partial_fit` saved."""

from typing import Any

import numpy as np

from dpfm._utils.native import Array

Tree = dict[str, Any]

_FIXED_POINT_FROM, _FIXED_POINT = 4, 2**24  # the sums that Gibbs sampling saved as integers
_STREAM_TIMETABLE = {"warm_up": 100, "regrouping": 180, "merge_every": 20, "burn_in": 300}


def phases_of(timetable: Tree) -> list[Tree]:
    """Up to format 3, a timetable gave the iteration at which each stage ended."""
    every, warm_up, burn_in = (timetable[name] for name in ("merge_every", "warm_up", "burn_in"))
    last_edit = max(warm_up, timetable["merge_until"] // every * every)
    edits, longest = "all" * (last_edit > warm_up), timetable.get("longest_burn_in", 0)
    regrouping = max(warm_up, timetable.get("regrouping", 0))
    regrouping = regrouping if regrouping <= last_edit else warm_up
    last_edit = burn_in - 10 if longest else last_edit
    n_draws, settling = timetable["n_draws"], {"kind": "settle", "every": every}
    phases = [
        {"kind": "start", "length": warm_up, "heat": (int(timetable.get("is_hot", 0)), 0)},
        settling | {"length": regrouping - warm_up, "edits": "topics"},
        settling | {"length": last_edit - regrouping, "edits": edits},
        settling | {"length": burn_in - last_edit},
        {"kind": "sample", "length": timetable["thinning"] * n_draws, "n_draws": n_draws},
    ]
    phases[2]["longest"] = longest and longest - 10 - regrouping
    return [own for own in phases if own["length"] > 0]


def alive_by(parameters: Tree) -> list[Array]:
    """An r of 0 used to mark a retired factor."""
    return [np.asarray(own) > 0 for own in parameters["dispersions"]]


def _chain(chain: Tree, posterior: Tree, batch_size: int) -> Tree:
    parameters, n_rows = dict(chain["parameters"]), posterior["n_rows"]
    state = {"links": parameters.pop("links", []), "parameters": parameters, "n_rows": n_rows}
    state["alive"] = alive_by(parameters)
    if "rows" not in chain:
        stored = posterior["chains"][0][-1]["loadings"][: len(chain["sums"])]
        counts = [{"cells": None, "values": own.ravel()} for own in chain["counts"]]
        state |= {"counts": counts, "sums": chain["sums"], "eta": [own["prior"] for own in stored]}
        return {"state": state, "token_weight": chain["rate"] * n_rows / min(batch_size, n_rows)}
    pairs = zip(chain["cells"], chain["counts"], strict=True)
    state["counts"] = [{"cells": cells, "values": values} for cells, values in pairs]
    state["sums"], state["eta"] = [own.astype(float) for own in chain["sums"]], chain["eta"]
    for own in state["sums"]:
        own[_FIXED_POINT_FROM:] /= _FIXED_POINT
    return {"state": state, "rows": chain["rows"]}


def run_to_format_4(run: Tree, posterior: Tree, version: int) -> Tree:
    """``version`` is the one that the file was written in."""
    old = run["identity"]
    data = old.pop("data")
    withheld = None if " withheld" in data else np.zeros(0, np.int64)  # None: those usual now
    data, _, partitions = data.replace(" withheld", "").partition(" in ")
    if partitions and version > 2:  # before, the workers decided them
        old["partitions"] = partitions
    if not posterior["structure"]["blocks"][-1]["is_seen"]:
        data, _, old["side"] = data.rpartition(" ")
    identity = {name: [value] for name, value in old.items()}
    identity["rows" if old["inference"] == "gibbs" and ":" in data else "source"] = [data]
    identity["n_chains"] += [None] * (old["n_chains"] == 1)  # which was the default
    if version < 3:  # these were the defaults
        identity["likelihood"] = ["poisson", "auto"]
        identity["eta"] += ["auto"] * (old["eta"] == 0.05)
    return {
        "identity": identity,
        "withheld": withheld,
        "phases": phases_of(run["timetable"]),
        "n_kept": run["n_kept"],
        "chains": [_chain(own, posterior, old["batch_size"]) for own in run["chains"]],
        **(run.get("method") or {}),
    }


def stream_to_format_4(chains: list[Tree], posterior: Tree, settings: Tree) -> Tree:
    """Its last draw was the current state, unless a draw was due at that step."""
    steps, n_iter = posterior["n_steps"], posterior["n_iter"]
    timetable = _STREAM_TIMETABLE | {"thinning": 20, "n_draws": settings["n_draws"]}
    phases = phases_of(timetable | {"merge_until": 300 * settings["merge_duplicates"]})
    if steps != n_iter:  # it went on from Gibbs sampling
        phases = [{"kind": "settle", "length": min(n_iter, posterior["burn_in"])}, phases[-1]]
    return {
        "phases": phases,
        "n_kept": len(posterior["chains"][0]) - (steps <= 300 or steps % 20 > 0),
        "chains": [_chain(own, posterior, own["batch_size"]) for own in chains],
    }


def _phase_of_format_5(old: Tree, merged_layers: list[int]) -> Tree:
    phase: Tree = {name: old[name] for name in ("length", "longest", "n_draws") if name in old}
    if old.get("edits"):
        phase |= {"edit_every": old["every"], "merged_layers": merged_layers}
    return phase | {"kind": "sample" if old["kind"] == "sample" else "settle"}


def run_to_format_5(run: Tree, posterior: Tree, is_stream: bool) -> Tree:
    """The start no longer takes iterations, and the chain that is shown is always the first.

    A fit that was still starting, or had yet to group its topics, keeps its history and is started
    again. A stream goes on from where it was.
    """
    chains, shown = list(run["chains"]), run.get("shown") or 0
    chains[0], chains[shown] = chains[shown], chains[0]
    merged_layers = [] if posterior.get("n_supported") else [0]
    if not chains[0]["state"]["links"]:
        merged_layers += range(1, len(posterior["structure"]["widths"]))
    old, done = run["phases"], posterior["n_iter"]
    phases = [_phase_of_format_5(phase, merged_layers) for phase in old]
    is_early = [phase["kind"] == "start" or phase.get("edits") == "topics" for phase in old]
    n_early = sum(phase["length"] for phase, early in zip(old, is_early, strict=True) if early)
    if done <= n_early and not is_stream:
        later = phases[sum(is_early) :]
        if done < n_early:
            later.insert(0, {"kind": "settle", "length": n_early - done})
        later[0]["follows_start"] = True
        phases = [{"kind": "settle", "length": done}, *later]
    kept = {name: value for name, value in run.items() if name != "shown"}
    return kept | {"chains": chains, "phases": phases}
