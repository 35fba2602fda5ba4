"""From format 4: topics have priors, batches have sizes, and the start takes no iterations."""

import numpy as np

from dpfm._support.upgrade import Tree
from dpfm._support.upgrade.reading import upgraded_recipe


def upgrade(tree: Tree) -> None:
    """Change a model's tree in place."""
    posterior = tree["posterior"]
    posterior["columns"]["recipe"] = upgraded_recipe(posterior["columns"]["recipe"])
    structure = posterior["structure"]
    structure["priors"] = _take_priors(structure)
    for block in structure["blocks"]:
        block["is_data"] = block.pop("is_seen")
    posterior["batches"] = _take_batches(posterior)
    tree["settings"].pop("decision_penalty", None)  # a rule keeps the penalties that it has
    settings = tree["settings"]
    if settings.get("decision") == "evidence" and settings.get("predict_sweeps") == 8:
        settings["predict_sweeps"] = 3  # today's default, since any other would draw a warning
    for rule in tree.get("rules") or []:
        rule.pop("seen", None)  # the rows' checksums
    if posterior.get("stream"):
        posterior["stream"] = _run(posterior["stream"], posterior, is_stream=True)
    if "run" in tree:
        tree["run"] = _run(tree["run"], posterior, is_stream=False) | {"thinning": None}
        _upgrade_identity(tree["run"]["identity"])


def _take_priors(structure: Tree) -> list[Tree]:
    """The topics' priors, from the fields that they replace in the structure and in its blocks."""
    names, fixed = structure.pop("named", ()), structure.pop("fixed", None)
    # Each has inputs, topics and amounts. Labels had cells to start from too, which are not needed.
    pulls, start = [], []
    for block in structure["blocks"]:
        block_pulls, block_start = block.pop("pulls"), block.pop("start")
        if block["is_seen"]:
            pulls.append(block_pulls)
            start.append(block_start)
    columns, topics, amounts = map(np.concatenate, zip(*pulls, strict=True))
    company, company_topics, company_weights = map(np.concatenate, zip(*start, strict=True))
    priors = []
    for topic, name in enumerate(names):
        if fixed is None:
            prior = {
                "columns": columns[topics == topic],
                "amounts": amounts[topics == topic],
                "company": company[company_topics == topic],
                "company_weights": company_weights[company_topics == topic],
            }
        else:
            weights = fixed[:, topic].copy()
            prior = {"columns": np.arange(len(weights)), "amounts": weights, "is_frozen": True}
        priors.append(prior | {"name": name})
    return priors


def _take_batches(posterior: Tree) -> Tree | None:
    """The batches, from the fields that they replace. Their sizes were not saved, so are even."""
    n_batches = posterior["structure"].pop("n_batches", 0)
    names = posterior["columns"].pop("batches", None)
    multipliers = posterior.pop("multipliers", None)
    if multipliers is None:
        return None
    sizes = np.full(len(names), posterior["n_rows"] // n_batches)
    n_tokens = sizes * np.mean(posterior["row_lengths"])
    return {"names": names, "sizes": sizes, "n_tokens": n_tokens, "multipliers": multipliers}


def _upgrade_identity(identity: Tree) -> None:
    """Change in place the values with which a checkpoint may be resumed."""
    identity.pop("decision_penalty", None)
    identity.setdefault("fixed_topics", [None])
    if identity.get("keyword_weight") == [None]:  # a classifier had no such setting
        identity["keyword_weight"] = [1]


def _run(run: Tree, posterior: Tree, is_stream: bool) -> Tree:
    """A run whose first chain is the one that is shown, and whose phases have no start.

    A fit that was still starting, or had yet to group its topics, keeps its history and is started
    again. A stream goes on from where it was.
    """
    chains = list(run["chains"])
    shown = run.get("shown") or 0
    chains[0], chains[shown] = chains[shown], chains[0]
    for chain in chains:
        chain["state"]["batches"] = _batch_counts(chain["state"])
    merged_layers = [] if posterior.get("n_supported") else [0]
    if not chains[0]["state"]["links"]:
        merged_layers += range(1, len(posterior["structure"]["widths"]))
    phases = [_phase(phase, merged_layers) for phase in run["phases"]]
    early = [old for old in run["phases"] if old["kind"] == "start" or old.get("edits") == "topics"]
    n_early, n_done = sum(old["length"] for old in early), posterior["n_iter"]
    if n_done <= n_early and not is_stream:
        later = phases[len(early) :]
        if n_done < n_early:
            later.insert(0, {"kind": "settle", "length": n_early - n_done})
        later[0]["follows_start"] = True
        phases = [{"kind": "settle", "length": n_done}, *later]
    kept = {name: value for name, value in run.items() if name != "shown"}
    return kept | {"chains": chains, "phases": phases}


def _phase(old: Tree, merged_layers: list[int]) -> Tree:
    phase: Tree = {name: old[name] for name in ("length", "longest", "n_draws") if name in old}
    if old.get("edits"):
        phase |= {"edit_every": old["every"], "merged_layers": merged_layers}
    return phase | {"kind": "sample" if old["kind"] == "sample" else "settle"}


def _batch_counts(state: Tree) -> list[object] | None:
    """A state's counts by batch, with an axis for its one block, and with its eta."""
    if not state.get("batches"):
        return None
    by_column, by_topic, exposures, multipliers = state["batches"]
    return [by_column, by_topic[:, None], exposures[:, None], multipliers, state["eta"][0]]
