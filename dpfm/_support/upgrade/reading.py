"""Counts and recipes of earlier releases."""

from typing import Any

# The word rules of each number that a release saved. 0.2.0 saved none.
_WORD_RULES = {None: (), 2: ("plain i", "cut stop words")}
# 0.4.0 took the mean over a text's first 256 tokens, and did not record the encoder's contents.
_ENCODER_RULES = {
    "digest": None,
    "revision": None,
    "poolings": ["mean"],
    "n_tokens": 256,
    "most_windows": 1,
}


def upgraded_recipe(tree: dict[str, Any]) -> dict[str, Any]:
    """Word rules go by names, and an encoder has rules. A recipe that has both stays as it is."""
    if tree.get("encoder") and not tree.get("encoder_rules"):
        tree = tree | {"encoder_rules": dict(_ENCODER_RULES)}
    saved = tree.get("word_rules")
    if tree.get("stop_words") is None or isinstance(saved, list | tuple):
        return tree
    return tree | {"word_rules": _WORD_RULES[saved]}


def upgraded_counts(state: dict[str, Any]) -> dict[str, Any]:
    """The state of pickled counts, with its recipe as a tree, as 0.2.0 had it."""
    saved = state["_recipe"]
    recipe = upgraded_recipe(saved if isinstance(saved, dict) else saved.tree())
    return {"feature_groups": None, "embeddings": None} | state | {"_recipe": recipe}
