"""The hierarchy as indented text, as Graphviz DOT, as JSON and for notebooks."""

import html
import json
import textwrap
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

from dpfm._posterior import Posterior
from dpfm._results import stability
from dpfm._show.hierarchy import Factor, build_hierarchy, kind
from dpfm._utils.escaping import printable
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed

_NOTEBOOK_ROWS = 8


def asset(name: str) -> str:
    return files("dpfm._show").joinpath("assets", name).read_text(encoding="utf-8")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"


def as_text(roots: list[Factor]) -> str:
    """A meta-topic with several parents is unfolded only under its main one."""

    def below(factor: Factor, depth: int) -> Iterator[str]:
        for link in sorted(factor.children, key=lambda link: link.child.is_doubtful):
            child, weight = link.child, percent(link.weight)
            yield f"{'    ' * depth}{weight:>4}  {child.title}: {child.words()}{child.mark}"
            if child.parents[0].parent is factor:
                yield from below(child, depth + 1)

    lines = []
    for own in roots:
        lines += [f"{own.title} ({percent(own.prevalence)}): {own.words()}{own.mark}"]
        lines += [*below(own, 1), *[""] * bool(own.layer)]
    return "\n".join(lines).rstrip("\n")


def with_closing_note(tree: str, posterior: Posterior) -> str:
    """The tree, and why it has no marks if stability is unknown."""
    reason = stability.why_unknown(posterior)
    return tree if reason is None else f"{tree}\n\n{reason}"


def _dot_label(lines: list[str]) -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def as_dot(levels: list[list[Factor]]) -> str:
    lines = ["digraph dpfm {", "  rankdir=LR;", '  node [fontname="sans-serif", fontsize=10];']
    for factor in (factor for level in reversed(levels) for factor in level):
        if factor.layer:
            label = [str(factor.number), *([printable(factor.name)] if factor.name else [])]
            shape = f"circle, width={0.4 + 2 * factor.prevalence**0.5:.2f}"
        else:
            label, shape = [factor.title, *textwrap.wrap(factor.words(), 40)], "box"
        shape += ", style=dashed" * factor.is_doubtful
        own = f"layer{factor.layer}_{factor.number}"
        lines.append(f"  {own} [shape={shape}, label={_dot_label(label)}];")
        lines += [
            f"  {own} -> layer{link.child.layer}_{link.child.number} "
            f'[penwidth={0.5 + 6 * link.weight:.2f}, label="{percent(link.weight)}"];'
            for link in factor.children
        ]
    return "\n".join([*lines, "}", ""])


def as_json(levels: list[list[Factor]], names: Array) -> str:
    def features(factor: Factor) -> list[dict[str, Any]]:
        return [
            {"name": names[at], "weight": weight, "group": group}
            for group, own in factor.kinds.items()
            for at, weight in own.heaviest
        ] or [{"name": names[at], "weight": weight} for at, weight in factor.heaviest]

    def describe(factor: Factor) -> dict[str, Any]:
        return {
            "factor": factor.number,
            "name": factor.name,
            "prevalence": factor.prevalence,
            "stability": factor.stability,
            "features": features(factor),
            "children": [
                {"factor": link.child.number, "weight": link.weight, "share": link.share}
                for link in factor.children
            ],
        }

    layers = [{"layer": at, "factors": list(map(describe, own))} for at, own in enumerate(levels)]
    return json.dumps({"layers": layers}, indent=1)


def as_notebook_html(levels: list[list[Factor]], heading: str) -> str:
    def escaped(text: str) -> str:
        # MathJax would take what is between two dollar signs for a formula.
        return html.escape(text).replace("$", "<span>$</span>")

    def row(factor: Factor) -> str:
        below = [f"{link.child.title}: {link.child.words(5)}" for link in factor.children[:3]]
        return Template(asset("notebook_row.html")).substitute(
            title=escaped(factor.title + factor.mark),
            prevalence=percent(factor.prevalence),
            contents="<br>".join(map(escaped, below or [factor.words()])),
        )

    sizes = ", ".join(f"{len(level)} active {kind(at)}s" for at, level in enumerate(levels))
    shown = levels[min(1, len(levels) - 1)][:_NOTEBOOK_ROWS]
    return Template(asset("notebook.html")).substitute(
        heading=escaped(heading), sizes=sizes, rows="".join(map(row, shown))
    )


def describe_update(posterior: Posterior) -> str:
    """What the last update added."""
    assert posterior.added is not None
    n_rows, n_columns, topics = (posterior.added[own] for own in ("rows", "columns", "topics"))
    names = posterior.column_names()[posterior.columns.size - n_columns :]
    columns = counted(n_columns, "column") + f" ({listed(names, 5)})" * bool(n_columns)
    lines = [f"Added {counted(n_rows, 'row')}, {columns} and {counted(len(topics), 'topic')}."]
    if topics:
        lines += [as_text([own for own in build_hierarchy(posterior)[0] if own.number in topics])]
    return "\n".join(lines)
