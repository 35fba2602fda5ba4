"""From format 3: kinds and keywords become blocks, a draw says what is alive, a run has phases."""

import numpy as np

from dpfm._support.arrays import Array
from dpfm._support.upgrade import Tree
from dpfm._support.upgrade.reading import upgraded_recipe

_FIXED_POINT_FROM, _FIXED_POINT = 4, 2**24  # the sums that Gibbs sampling saved as integers
_STREAM_TIMETABLE = {"warm_up": 100, "regrouping": 180, "merge_every": 20, "burn_in": 300}
_STREAM_THINNING = 20
_N_KNOTS = 16


def upgrade(tree: Tree, first_version: int) -> None:
    """Change a model's tree in place. ``first_version`` is the one that it was written in."""
    posterior = tree["posterior"]
    structure = posterior["structure"]
    n_columns = structure["blocks"][0]["size"]
    structure["blocks"] = _blocks(structure)
    structure.pop("knowledge", None)
    recipe = upgraded_recipe(posterior["columns"]["recipe"])
    if recipe.get("kind") == "words":
        recipe["fewest_rows"] = _usual_min_df(posterior["n_rows"])  # a guess, as it was not saved
    posterior["columns"]["recipe"] = recipe
    # It also said that rows had structure when they had not been tested.
    posterior["n_supported"] = None if posterior.pop("has_structure", True) else 1
    for draws in posterior["chains"]:
        links = [] if structure.get("learns_eta") else _links(draws, len(structure["widths"]))
        for draw in draws:
            draw["parameters"].pop("links", None)
            draw |= {"alive": _alive(draw["parameters"]), "links": links}
    stream_chains = tree.pop("online", None)
    if stream_chains:
        posterior["stream"] = _stream(stream_chains, posterior, tree["settings"])
    if "run" in tree:
        tree["run"] = _run(tree["run"], posterior, first_version)
    old_rules = tree.get("rules") or []
    tree["rules"] = [_rule(rule, n_columns, posterior["n_rows"]) for rule in old_rules]


def _usual_min_df(n_rows: int) -> int:
    if n_rows < 20:
        return 1
    return 2 if n_rows < 1000 else 5


def _blocks(structure: Tree) -> list[Tree]:
    """Kinds and keywords were parts of the data's block. Now each kind is one, with its pulls."""
    data, *others = structure["blocks"]
    n_columns, keywords = data["size"], data.get("keywords")
    no_cells = [np.zeros(0, np.int64)] * 3  # inputs, topics and amounts
    cells = {"pulls": no_cells, "start": no_cells}
    if keywords:
        structure["named"] = keywords["names"]
        cells["pulls"] = [*keywords["cells"], keywords["pulls"]]
        cells["start"] = [*keywords["start_cells"], keywords["start_shares"]]
    blocks = _data_blocks(data)
    for block in blocks:
        block |= {"is_seen": True, "labels": None}
        for name, arrays in cells.items():
            is_inside = np.isin(arrays[0], block["inputs"])
            block[name] = [array[is_inside] for array in arrays]
    for old in others:
        block = {name: old[name] for name in ("likelihood", "prior", "weight", "is_seen")}
        block |= {"inputs": n_columns + np.arange(old["size"]), "labels": old["names"]}
        blocks.append(block | {"pulls": no_cells, "start": no_cells})
    return blocks


def _data_blocks(data: Tree) -> list[Tree]:
    kinds = data.get("kinds")
    if not kinds:
        return [{"inputs": np.arange(data["size"]), "likelihood": data["likelihood"]}]
    has_repeats = (kinds["weights"] == 1) & (data["likelihood"] == "negative_binomial")
    return [
        {
            "inputs": np.flatnonzero(kinds["codes"] == kind),
            "name": name,
            "weight": int(kinds["weights"][kind]),
            "share": float(kinds["shares"][kind]),
            "likelihood": "dirichlet_multinomial" if has_repeats[kind] else "multinomial",
        }
        for kind, name in enumerate(kinds["names"])
    ]


def _alive(parameters: Tree) -> list[Array]:
    """Whether each layer's factors are alive. An r of 0 used to mark a retired one."""
    return [np.asarray(dispersions) > 0 for dispersions in parameters["dispersions"]]


def _links(draws: list[Tree], depth: int) -> list[Array]:
    """Draws did not keep the links. After a regrouping, they are the cells that held counts."""
    if depth == 1 or _alive(draws[-1]["parameters"])[1].all():
        return []
    links = []
    for layer in range(1, depth):
        first = draws[0]["loadings"][layer]
        is_linked = np.zeros((len(first["offsets"]) - 1, len(first["totals"])), bool)
        for draw in draws:
            stored = draw["loadings"][layer]
            inputs = np.repeat(np.arange(len(is_linked)), np.diff(stored["offsets"]))
            is_linked[inputs, stored["units"]] = True
        links.append(is_linked)
    return links


def _rule(rule: Tree, n_columns: int, n_rows: int) -> Tree:
    """A classifier's rule, which had one sharpness for every length, and no sums of the classes."""
    if "curvature" not in rule:
        rule = _rule_of_weights(rule, n_rows)
    if not rule.pop("is_tuned"):  # it had no idf, which is as if every row had every column
        rule["column_rows"] = np.full(n_columns, rule["n_rows"])
    topics, direct = rule["weights"]
    class_rows = rule["class_rows"].astype(float)
    curves = np.outer([np.log(rule["calibration"][0]), 0], np.ones(_N_KNOTS))
    return rule | {
        "calibration": [curves, np.zeros((curves.size, curves.size))],
        "class_rows": class_rows,
        "recent": np.zeros_like(class_rows),
        "class_columns": np.zeros_like(direct),
        "means": np.zeros(len(direct), np.float32),
        "mean_evidence": np.zeros(len(topics) - 1),
        "power": 0,
    }


def _rule_of_weights(rule: Tree, n_rows: int) -> Tree:
    """A rule of format 3, from one of 0.2.0, which kept only the weights."""
    topics = np.vstack([rule["weights"].T, rule["intercepts"]])
    direct = np.zeros((0, topics.shape[1]), np.float32)
    return {
        "weights": [topics, direct],
        "penalties": [20, 1],
        "calibration": [1, 0],
        "curvature": [np.zeros((len(topics), len(topics))), direct],
        "class_rows": np.zeros(topics.shape[1], np.int64),
        "n_rows": n_rows,
        "is_tuned": False,
    }


def _phases(timetable: Tree) -> list[Tree]:
    """The phases of a timetable, which gave the iteration at which each stage ended."""
    every, warm_up, burn_in = (timetable[name] for name in ("merge_every", "warm_up", "burn_in"))
    longest_burn_in = timetable.get("longest_burn_in", 0)
    last_edit = max(warm_up, timetable["merge_until"] // every * every)
    edits = "all" if last_edit > warm_up else ""
    regrouping = max(warm_up, timetable.get("regrouping", 0))
    if regrouping > last_edit:
        regrouping = warm_up
    longest = 0
    if longest_burn_in:
        last_edit = burn_in - 10
        longest = longest_burn_in - 10 - regrouping
    settling, n_draws = {"kind": "settle", "every": every}, timetable["n_draws"]
    phases = [
        {"kind": "start", "length": warm_up},
        settling | {"length": regrouping - warm_up, "edits": "topics"},
        settling | {"length": last_edit - regrouping, "edits": edits, "longest": longest},
        settling | {"length": burn_in - last_edit},
        {"kind": "sample", "length": timetable["thinning"] * n_draws, "n_draws": n_draws},
    ]
    return [phase for phase in phases if phase["length"] > 0]


def _chain(chain: Tree, posterior: Tree, batch_size: int) -> Tree:
    """A chain of either method, with its globals gathered in a state."""
    parameters, n_rows = dict(chain["parameters"]), posterior["n_rows"]
    state = {"links": parameters.pop("links", []), "parameters": parameters, "n_rows": n_rows}
    state["alive"] = _alive(parameters)
    if "rows" not in chain:  # SVI's
        loadings = posterior["chains"][0][-1]["loadings"][: len(chain["sums"])]
        state["counts"] = [{"cells": None, "values": table.ravel()} for table in chain["counts"]]
        state["sums"] = chain["sums"]
        state["eta"] = [stored["prior"] for stored in loadings]
        return {"state": state, "token_weight": chain["rate"] * n_rows / min(batch_size, n_rows)}
    packed = zip(chain["cells"], chain["counts"], strict=True)
    state["counts"] = [{"cells": cells, "values": values} for cells, values in packed]
    state["sums"] = [sums.astype(float) for sums in chain["sums"]]
    state["eta"] = chain["eta"]
    for sums in state["sums"]:
        sums[_FIXED_POINT_FROM:] /= _FIXED_POINT
    return {"state": state, "rows": chain["rows"]}


def _run(run: Tree, posterior: Tree, first_version: int) -> Tree:
    """A checkpoint's run. One text used to tell its data, their partitions and their labels."""
    old = run["identity"]
    data = old.pop("data")
    withheld = None if " withheld" in data else np.zeros(0, np.int64)  # None: those usual now
    data, _, partitions = data.replace(" withheld", "").partition(" in ")
    if partitions and first_version > 2:  # before, the workers decided them
        old["partitions"] = partitions
    if not posterior["structure"]["blocks"][-1]["is_seen"]:
        data, _, old["side"] = data.rpartition(" ")
    identity = {name: [value] for name, value in old.items()}
    is_fingerprint = old["inference"] == "gibbs" and ":" in data
    identity["rows" if is_fingerprint else "source"] = [data]
    # Today's defaults stand for the defaults of that time.
    if old["n_chains"] == 1:
        identity["n_chains"].append(None)
    if first_version < 3:
        identity["likelihood"] = ["poisson", "auto"]
        if old["eta"] == 0.05:
            identity["eta"].append("auto")
    return {
        "identity": identity,
        "withheld": withheld,
        "phases": _phases(run["timetable"]),
        "n_kept": run["n_kept"],
        "chains": [_chain(chain, posterior, old["batch_size"]) for chain in run["chains"]],
        **(run.get("method") or {}),
    }


def _stream(chains: list[Tree], posterior: Tree, settings: Tree) -> Tree:
    """What `partial_fit` saved. Its last draw was the current state, unless a draw was due."""
    n_steps, n_iter = posterior["n_steps"], posterior["n_iter"]
    burn_in = _STREAM_TIMETABLE["burn_in"]
    timetable = _STREAM_TIMETABLE | {"thinning": _STREAM_THINNING, "n_draws": settings["n_draws"]}
    phases = _phases(timetable | {"merge_until": burn_in if settings["merge_duplicates"] else 0})
    if n_steps != n_iter:  # it went on from Gibbs sampling
        phases = [{"kind": "settle", "length": min(n_iter, posterior["burn_in"])}, phases[-1]]
    n_kept = len(posterior["chains"][0])
    if n_steps <= burn_in or n_steps % _STREAM_THINNING > 0:
        n_kept -= 1
    chains = [_chain(chain, posterior, chain["batch_size"]) for chain in chains]
    return {"phases": phases, "n_kept": n_kept, "chains": chains}
