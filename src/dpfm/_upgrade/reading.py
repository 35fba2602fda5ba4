"""Counts and recipes of earlier releases."""

from typing import Any

from dpfm._recipe import Recipe


def upgraded_counts(state: dict[str, Any]) -> dict[str, Any]:
    """A pickle of 0.2.0 has no kinds of columns, and its recipe is a dict."""
    if isinstance(state["_recipe"], dict):
        state = state | {"_recipe": Recipe.from_tree(state["_recipe"])}
    return {"feature_groups": None} | state
