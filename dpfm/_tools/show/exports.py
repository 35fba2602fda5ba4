"""The hierarchy as indented text, as Graphviz DOT, as JSON and for notebooks."""

import html
import json
import textwrap
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

from dpfm._evaluate import stability
from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array
from dpfm._support.escaping import printable
from dpfm._support.notes import counted, listed
from dpfm._tools.show.hierarchy import Factor, Link, build_hierarchy, factor_noun

_NOTEBOOK_ROWS = 8
_DOT_STYLES: dict[str | None, str] = {"variable": "dashed", "weak": "dotted"}


def asset(name: str) -> str:
    """The text of a file in the folder of assets."""
    return files("dpfm._tools.show").joinpath("assets", name).read_text(encoding="utf-8")


def percent(share: float) -> str:
    """A share as a percentage, with a decimal if it is below 10%."""
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def as_text(roots: list[Factor], show_weak: bool = False) -> str:
    """The trees below these factors as indented text. Weak topics share a line, unless shown.

    A meta-topic with several parents is unfolded only under its main one.
    """

    def is_folded(factor: Factor) -> bool:
        return factor.is_foldable and not show_weak

    def lines_below(factor: Factor, depth: int) -> Iterator[str]:
        indent = "    " * depth
        for link in factor.children:
            child = link.child
            if is_folded(child):
                continue
            yield f"{indent}{percent(link.weight):>4}  {child.title}: {child.words()}{child.mark}"
            if child.parents[0].parent is factor:
                yield from lines_below(child, depth + 1)
        folded = [link for link in factor.children if is_folded(link.child)]
        if folded:
            weight = percent(sum(link.weight for link in folded))
            yield f"{indent}{weight:>4}  {_weak_topics([link.child for link in folded])}"

    lines = []
    for root in roots:
        if is_folded(root):
            continue
        lines.append(f"{root.title} ({percent(root.prevalence)}): {root.words()}{root.mark}")
        lines += lines_below(root, 1)
        if root.layer > 0:
            lines.append("")
    folded = list(filter(is_folded, roots))
    if folded:
        lines.append(f"{_weak_topics(folded)} ({percent(sum(root.prevalence for root in folded))})")
    return "\n".join(lines).rstrip("\n")


def _weak_topics(topics: list[Factor]) -> str:
    noun = "weak topic" if len(topics) == 1 else "weak topics"
    return f"{noun} {', '.join(str(topic.number) for topic in topics)}"


def with_closing_note(tree: str, posterior: Posterior) -> str:
    """The tree, and why it has no marks if stability is unknown."""
    reason = stability.why_unknown(posterior)
    return tree if reason is None else f"{tree}\n\n{reason}"


def _dot_label(lines: list[str]) -> str:
    """Lines of text as one quoted label in Graphviz's language."""
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def _dot_id(factor: Factor) -> str:
    return f"layer{factor.layer}_{factor.number}"


def _dot_node(factor: Factor) -> str:
    """A factor's statement: a box with its words for a topic, and a circle for a meta-topic."""
    if factor.layer == 0:
        label = [factor.title, *textwrap.wrap(factor.words(), 40)]
        attributes = "shape=box"
    else:
        label = [str(factor.number)]
        if factor.name:
            label.append(printable(factor.name))
        attributes = f"shape=circle, width={0.4 + 2 * factor.prevalence**0.5:.2f}"
    if factor.grade in _DOT_STYLES:
        attributes += f", style={_DOT_STYLES[factor.grade]}"
    return f"  {_dot_id(factor)} [{attributes}, label={_dot_label(label)}];"


def _dot_edge(link: Link) -> str:
    attributes = f'penwidth={0.5 + 6 * link.weight:.2f}, label="{percent(link.weight)}"'
    return f"  {_dot_id(link.parent)} -> {_dot_id(link.child)} [{attributes}];"


def as_dot(hierarchy: list[list[Factor]]) -> str:
    """The hierarchy as a graph in Graphviz's language, with the top layer on the left."""
    lines = ["digraph dpfm {", "  rankdir=LR;", '  node [fontname="sans-serif", fontsize=10];']
    for factors in reversed(hierarchy):
        for factor in factors:
            lines.append(_dot_node(factor))
            lines += [_dot_edge(link) for link in factor.children]
    return "\n".join([*lines, "}", ""])


def as_json(hierarchy: list[list[Factor]], names: Array) -> str:
    """The hierarchy as a JSON document. ``names`` are those of the model's columns."""

    def features(factor: Factor) -> list[dict[str, Any]]:
        if not factor.kinds:
            return [{"name": names[column], "weight": weight} for column, weight in factor.heaviest]
        entries = []
        for kind_name, kind_features in factor.kinds.items():
            for column, weight in kind_features.heaviest:
                entries.append({"name": names[column], "weight": weight, "group": kind_name})
        return entries

    def describe(factor: Factor) -> dict[str, Any]:
        return {
            "factor": factor.number,
            "name": factor.name,
            "prevalence": factor.prevalence,
            "stability": factor.stability,
            "grade": factor.grade,
            "features": features(factor),
            "children": [
                {"factor": link.child.number, "weight": link.weight, "share": link.share}
                for link in factor.children
            ],
        }

    layers = []
    for layer, factors in enumerate(hierarchy):
        layers.append({"layer": layer, "factors": [describe(factor) for factor in factors]})
    return json.dumps({"layers": layers}, indent=1)


def as_notebook_html(hierarchy: list[list[Factor]], heading: str) -> str:
    """A short table of the leading meta-topics, or of the topics if there is only one layer."""

    def escaped(text: str) -> str:
        # MathJax would take what is between two dollar signs for a formula.
        return html.escape(text).replace("$", "<span>$</span>")

    def row(factor: Factor) -> str:
        children = [link.child for link in factor.leading_children(3)]
        if children:
            lines = [f"{child.title}: {child.words(5)}" for child in children]
        else:
            lines = [factor.words()]
        return Template(asset("notebook_row.html")).substitute(
            title=escaped(factor.title + factor.mark),
            prevalence=percent(factor.prevalence),
            contents="<br>".join(map(escaped, lines)),
        )

    sizes = [
        f"{len(factors)} active {factor_noun(layer)}s" for layer, factors in enumerate(hierarchy)
    ]
    shown_layer = min(1, len(hierarchy) - 1)
    rows = [row(factor) for factor in hierarchy[shown_layer][:_NOTEBOOK_ROWS]]
    return Template(asset("notebook.html")).substitute(
        heading=escaped(heading), sizes=", ".join(sizes), rows="".join(rows)
    )


def describe_update(posterior: Posterior) -> str:
    """Say what the last update added, and list its new topics."""
    assert posterior.added is not None
    rows = counted(posterior.added["rows"], "row")
    n_columns = posterior.added["columns"]
    columns = counted(n_columns, "column")
    if n_columns:
        columns += f" ({listed(posterior.column_names()[-n_columns:], 5)})"
    numbers = posterior.added["topics"]
    summary = f"Added {rows}, {columns} and {counted(len(numbers), 'topic')}."
    if not numbers:
        return summary
    new_topics = [topic for topic in build_hierarchy(posterior)[0] if topic.number in numbers]
    return f"{summary}\n{as_text(new_topics, show_weak=True)}"
