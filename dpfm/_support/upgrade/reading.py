"""Counts and recipes of earlier releases."""

from typing import Any

# The word rules of each number that a release saved. 0.2.0 saved none.
_WORD_RULES = {None: (), 2: ("plain i", "cut stop words")}


def upgraded_recipe(tree: dict[str, Any]) -> dict[str, Any]:
    """Word rules go by their names. A recipe that is up to date comes back as it is."""
    saved = tree.get("word_rules")
    if tree.get("stop_words") is None or isinstance(saved, list | tuple):
        return tree
    return tree | {"word_rules": _WORD_RULES[saved]}


def upgraded_counts(state: dict[str, Any]) -> dict[str, Any]:
    """The state of pickled counts, with its recipe as a tree, as 0.2.0 had it."""
    saved = state["_recipe"]
    recipe = upgraded_recipe(saved if isinstance(saved, dict) else saved.tree())
    return {"feature_groups": None, "embeddings": None} | state | {"_recipe": recipe}
