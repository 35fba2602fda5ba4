"""From formats 1 and 2: labels become a block, and names move into the posterior."""

import numpy as np

from dpfm._support.arrays import Array
from dpfm._support.upgrade import Tree


def upgrade(tree: Tree) -> None:
    """Change a model's tree in place. Its likelihood is the Poisson, which was the only one."""
    posterior = tree["posterior"]
    posterior["structure"]["blocks"] = _blocks(tree)
    for draws in posterior["chains"]:
        for draw in draws:
            labels = draw.pop("labels")
            if labels:
                draw["loadings"].append(labels)
            draw["row_means"] = _with_scales(draw["row_means"])
    tree["settings"]["likelihood"] = "poisson"
    if "run" in tree:
        for chain in tree["run"]["chains"]:
            chain["sums"] = _with_scales(chain["sums"])
    # Format 1 has neither a recipe nor names for factors.
    posterior["columns"] = {"names": tree["feature_names"], "recipe": tree.get("recipe", {})}
    posterior["given_names"] = tree.get("factor_names", ())


def _blocks(tree: Tree) -> list[Tree]:
    """The data's block and any labels', from the fields that they replace in the structure."""
    structure = tree["posterior"]["structure"]
    n_columns = structure.pop("n_features")
    n_classes = structure.pop("n_classes")
    label_form = structure.pop("label_form")
    data = {"size": n_columns, "likelihood": "poisson", "prior": None, "weight": 1}
    blocks = [data | {"is_seen": True, "names": None}]
    if n_classes:
        labels = {
            "size": n_classes,
            "likelihood": "multinomial" if label_form == "exact" else label_form,
            "prior": 1 / n_classes,
            "weight": tree["settings"]["label_weight"],
            "is_seen": False,
            "names": tree["classes"],
        }
        blocks.append(labels)
    return blocks


def _with_scales(sums: list[Array]) -> list[Array]:
    """Each layer's sums, with the two further lines for the rows' scales."""
    return [np.vstack([layer, np.zeros_like(layer[:2])]) for layer in sums]
