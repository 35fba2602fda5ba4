"""Model files and pickles of earlier releases."""

from dpfm._support.archive import FORMAT_VERSION, as_tree
from dpfm._support.upgrade import Tree, to_format_3, to_format_4, to_format_5

# The attributes of a pickle of 0.2.0, and the keys that its files had for them.
_FITTED_IN_0_2 = {
    "_stored": "posterior",
    "_feature_names": "feature_names",
    "_recipe": "recipe",
    "_given_names": "factor_names",
    "classes_": "classes",
    "_rules": "rules",
}


def upgraded(tree: Tree) -> Tree:
    """A model's tree in today's format. It needs the estimator's ``settings``, and changes them."""
    version = tree["format_version"]
    if version < 3:
        to_format_3.upgrade(tree)
    if version < 4:
        to_format_4.upgrade(tree, version)
    if version < 5:
        to_format_5.upgrade(tree)
    return tree | {"format_version": FORMAT_VERSION}


def upgraded_pickle(state: Tree) -> Tree:
    """An estimator's settings, and under "_saved" the tree of what it has learnt."""
    if "_stored" in state:  # 0.2.0 pickled its objects, which come back with format 2's fields
        tree = {key: as_tree(state.pop(name, None)) for name, key in _FITTED_IN_0_2.items()}
        history = tree["posterior"]["history"]
        history["values"] = history.pop("_values")
        state["_saved"] = tree | {"format_version": 2}
    if "_saved" in state:
        state["_saved"] = upgraded(state["_saved"] | {"settings": state})
    state.pop("decision_penalty", None)  # also of an estimator that was never fitted
    if state.get("_made_with", {}).get("keyword_weight", 1) is None:  # as a classifier had it
        state["_made_with"] = {**state["_made_with"], "keyword_weight": 1}
    return state
