"""Bringing what earlier releases saved, as files or as pickles, up to the current format."""

from typing import Any

import numpy as np

from dpfm._archive import FORMAT_VERSION, as_tree
from dpfm._model import Block
from dpfm._utils.native import Array

Tree = dict[str, Any]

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
    blocks = [Block(size)]
    if n_classes:
        likelihood = "multinomial" if form == "exact" else form
        weight, classes = tree["settings"]["label_weight"], tree["classes"]
        blocks.append(Block(n_classes, likelihood, 1 / n_classes, weight, False, 100, classes))
    structure["blocks"] = as_tree(blocks)
    for draw in (draw for chain in posterior["chains"] for draw in chain):
        draw["loadings"] += filter(None, [draw.pop("labels")])
        draw["row_means"] = _with_scales(draw["row_means"])
    tree["settings"]["likelihood"] = "poisson"
    if "run" in tree:
        tree["run"]["identity"]["likelihood"] = "poisson"
        # On a cluster, SVI's fingerprint ended with the partitions, which the workers then decided.
        tree["run"]["identity"]["data"] = tree["run"]["identity"]["data"].partition(" in ")[0]
        for chain in tree["run"]["chains"]:
            chain["sums"] = _with_scales(chain["sums"])
    # Format 1 has neither a recipe nor names for factors.
    posterior["columns"] = {"names": tree["feature_names"], "recipe": tree.get("recipe", {})}
    posterior["given_names"] = tree.get("factor_names", ())


def upgraded(tree: Tree) -> Tree:
    if tree["format_version"] < 3:
        _to_format_3(tree)
    return tree | {"format_version": FORMAT_VERSION}


def upgraded_pickle(state: Tree) -> Tree:
    """0.2.0 pickled its objects. They come back with their old fields, which are format 2's."""
    if "_stored" not in state:
        return state
    tree = {key: as_tree(state.pop(name, None)) for name, key in _FITTED_IN_0_2.items()}
    history = tree["posterior"]["history"]
    history["values"] = history.pop("_values")
    saved = upgraded(tree | {"format_version": 2, "settings": state})  # it adds new settings
    return state | {"_saved": saved}
