"""Model files and pickles of earlier releases. Each step works on plain dicts, lists and arrays."""

import numpy as np

from dpfm._archive import FORMAT_VERSION, as_tree
from dpfm._upgrade.checkpoints import (
    Tree,
    alive_by,
    run_to_format_4,
    run_to_format_5,
    stream_to_format_4,
)
from dpfm._upgrade.reading import upgraded_recipe
from dpfm._utils.native import Array

_FITTED_IN_0_2 = {
    "_stored": "posterior",
    "_feature_names": "feature_names",
    "_recipe": "recipe",
    "_given_names": "factor_names",
    "classes_": "classes",
    "_rules": "rules",
}


def _with_scales(sums: list[Array]) -> list[Array]:
    return [np.vstack([own, np.zeros_like(own[:2])]) for own in sums]


def _to_format_3(tree: Tree) -> None:
    """Labels become a block, names move into the posterior, and the likelihood is Poisson."""
    posterior = tree["posterior"]
    structure = posterior["structure"]
    size, n_classes, form = map(structure.pop, ("n_features", "n_classes", "label_form"))
    usual = {"prior": None, "weight": 1, "is_seen": True, "names": None}
    structure["blocks"] = [usual | {"size": size, "likelihood": "poisson"}]
    if n_classes:
        labels = {"size": n_classes, "prior": 1 / n_classes, "names": tree["classes"]}
        labels |= {"weight": tree["settings"]["label_weight"], "is_seen": False}
        labels["likelihood"] = "multinomial" if form == "exact" else form
        structure["blocks"].append(labels)
    for draw in (draw for chain in posterior["chains"] for draw in chain):
        draw["loadings"] += filter(None, [draw.pop("labels")])
        draw["row_means"] = _with_scales(draw["row_means"])
    tree["settings"]["likelihood"] = "poisson"
    if "run" in tree:
        for chain in tree["run"]["chains"]:
            chain["sums"] = _with_scales(chain["sums"])
    # Format 1 has neither a recipe nor names for factors.
    posterior["columns"] = {"names": tree["feature_names"], "recipe": tree.get("recipe", {})}
    posterior["given_names"] = tree.get("factor_names", ())


def _blocks(structure: Tree) -> list[Tree]:
    """Kinds and keywords were parts of the data's block. Now each kind is one, with its pulls."""
    (data, *others), none = structure["blocks"], [np.zeros(0, np.int64)] * 3
    size, kinds, keywords = data["size"], data.get("kinds"), data.get("keywords")
    blocks = [{"inputs": np.arange(size), "likelihood": data["likelihood"]}]
    if kinds:
        repeats = (kinds["weights"] == 1) & (data["likelihood"] == "negative_binomial")
        blocks = [
            {"inputs": np.flatnonzero(kinds["codes"] == at), "name": name}
            | {"weight": int(kinds["weights"][at]), "share": float(kinds["shares"][at])}
            | {"likelihood": "dirichlet_multinomial" if repeats[at] else "multinomial"}
            for at, name in enumerate(kinds["names"])
        ]
    cells = {"pulls": none, "start": none}
    if keywords:
        structure["named"] = keywords["names"]
        start = 0.1 * structure["eta"][0] * size * keywords["start_shares"]
        cells["pulls"] = [*keywords["cells"], keywords["pulls"]]
        cells["start"] = [*keywords["start_cells"], start]
    for block in blocks:
        for name, own in cells.items():
            block[name] = [part[np.isin(own[0], block["inputs"])] for part in own]
        block["labels"] = None
    for old in others:
        block = {name: old[name] for name in ("likelihood", "prior", "weight", "is_seen")}
        inputs = size + np.arange(old["size"])
        blocks.append(
            block | {"inputs": inputs, "labels": old["names"], "pulls": none, "start": none}
        )
    return [{"is_seen": True} | block for block in blocks]


def _links(draws: list[Tree], depth: int) -> list[Array]:
    """Draws did not keep the links. After a regrouping, they are the cells that held counts."""
    if depth == 1 or alive_by(draws[-1]["parameters"])[1].all():
        return []
    links = []
    for layer in range(1, depth):
        stored = [draw["loadings"][layer] for draw in draws]
        links.append(np.zeros((len(stored[0]["offsets"]) - 1, len(stored[0]["totals"])), bool))
        for own in stored:
            inputs = np.repeat(np.arange(len(links[-1])), np.diff(own["offsets"]))
            links[-1][inputs, own["units"]] = True
    return links


def _rule(rule: Tree, n_columns: int, n_rows: int) -> Tree:
    """A rule with a fixed penalty had no idf, which is as if every row had every column."""
    if "curvature" not in rule:  # 0.2.0 kept only the weights
        topics = np.vstack([rule["weights"].T, rule["intercepts"]])
        direct = np.zeros((0, topics.shape[1]), np.float32)
        rule = {
            "weights": [topics, direct],
            "penalties": [20, 1],
            "calibration": [1, 0],
            "curvature": [np.zeros((len(topics), len(topics))), direct],
            "class_rows": np.zeros(topics.shape[1], np.int64),
            "n_rows": n_rows,
            "is_tuned": False,
        }
    if not rule.pop("is_tuned"):
        rule["column_rows"] = np.full(n_columns, rule["n_rows"])
    # One sharpness served for every length, and nothing was kept of the classes' columns.
    direct, class_rows = rule["weights"][1], rule["class_rows"].astype(float)
    curves = np.outer([np.log(rule["calibration"][0]), 0], np.ones(16))  # knots
    return rule | {
        "calibration": [curves, np.zeros((curves.size, curves.size))],
        "class_rows": class_rows,
        "recent": np.zeros_like(class_rows),
        "class_columns": np.zeros_like(direct),
        "means": np.zeros(len(direct), np.float32),
        "mean_evidence": np.zeros(len(rule["weights"][0]) - 1),
        "seen": np.zeros(0, np.uint32),
        "power": 0,
    }


def _to_format_4(tree: Tree, version: int) -> None:
    """Kinds and keywords become blocks, a draw says what is alive, and a run has phases."""
    posterior = tree["posterior"]
    structure = posterior["structure"]
    n_columns, structure["blocks"] = structure["blocks"][0]["size"], _blocks(structure)
    structure.pop("knowledge", None)
    posterior["columns"]["recipe"] = upgraded_recipe(posterior["columns"]["recipe"])
    if posterior["columns"]["recipe"].get("kind") == "words":  # the default min_df, as a guess
        n_rows = posterior["n_rows"]
        posterior["columns"]["recipe"]["fewest_rows"] = (
            1 if n_rows < 20 else 2 if n_rows < 1000 else 5
        )
    # It also said that rows had structure when they had not been tested.
    posterior["n_supported"] = None if posterior.pop("has_structure", True) else 1
    if "decision_penalty" in tree["settings"]:  # its rule keeps a penalty that was given
        tree["settings"]["decision_penalty"] = "auto"
    for draws in posterior["chains"]:
        links = [] if structure.get("learns_eta") else _links(draws, len(structure["widths"]))
        for draw in draws:
            draw["parameters"].pop("links", None)
            draw |= {"alive": alive_by(draw["parameters"]), "links": links}
    if chains := tree.pop("online", None):
        posterior["stream"] = stream_to_format_4(chains, posterior, tree["settings"])
    if "run" in tree:
        tree["run"] = run_to_format_4(tree["run"], posterior, version)
    tree["rules"] = [_rule(own, n_columns, posterior["n_rows"]) for own in tree.get("rules") or []]


def _to_format_5(tree: Tree) -> None:
    """Runs have other phases, and only keyword topics have cells to start from."""
    posterior = tree["posterior"]
    for block in posterior["structure"]["blocks"]:
        if not block["is_seen"]:
            block["start"] = [cells[:0] for cells in block["start"]]
    if posterior.get("stream"):
        posterior["stream"] = run_to_format_5(posterior["stream"], posterior, is_stream=True)
    if "run" in tree:
        tree["run"] = run_to_format_5(tree["run"], posterior, is_stream=False)


def upgraded(tree: Tree) -> Tree:
    """It needs the estimator's ``settings`` in the tree, and may change them."""
    if (version := tree["format_version"]) < 3:
        _to_format_3(tree)
    if version < 4:
        _to_format_4(tree, version)
    if version < 5:
        _to_format_5(tree)
    return tree | {"format_version": FORMAT_VERSION}


def upgraded_pickle(state: Tree) -> Tree:
    """Returns the estimator's settings, and under "_saved" the tree of what it has learnt."""
    if "_stored" in state:  # 0.2.0 pickled its objects, which come back with format 2's fields
        tree = {key: as_tree(state.pop(name, None)) for name, key in _FITTED_IN_0_2.items()}
        history = tree["posterior"]["history"]
        history["values"] = history.pop("_values")
        state["_saved"] = tree | {"format_version": 2}
    if "_saved" in state:
        state["_saved"] = upgraded(state["_saved"] | {"settings": state})
    return state
