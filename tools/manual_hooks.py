"""MkDocs hooks: take in the pages that lie outside docs/, and make the tables of flags."""

import argparse
import html
from dataclasses import fields
from pathlib import Path

from mkdocs.structure.files import File

from dpfm._tools.cli import _parser
from dpfm._tools.read.options import Options

ROOT = Path(__file__).parents[1]
OUTSIDE = "CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md"
# Every option of `read` and every setting is a flag, and is described once, under its Python name.
SHARED_GROUPS = {
    "reading the input": "[options of `read`](reference-reading.md#options)",
    "model settings": "[settings](reference-estimators.md)",
}


def table(head: tuple[str, ...], lines: list[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ("---",) * len(head), *lines])


def meaning(action: argparse.Action) -> str:
    text = (action.help or "") % vars(action)
    choices = f"one of {', '.join(action.choices)}" if action.choices else ""
    return html.escape("; ".join(filter(None, [choices, text])), quote=False)


def spelling(action: argparse.Action) -> str:
    names = ", ".join(f"`{name}`" for name in action.option_strings)
    return f"{names} {action.metavar or ''}".strip()


def commands() -> dict[str, argparse.ArgumentParser]:
    parsers = next(action.choices for action in _parser()._actions if action.choices)
    for parser in parsers.values():
        parser.declare()
    return parsers


def command_sections() -> str:
    parts = []
    for name, parser in commands().items():
        lines, shared = [], []
        for group in parser._action_groups:
            actions = [action for action in group._group_actions if action.dest != "help"]
            if group.title in SHARED_GROUPS and len(actions) > 10:
                shared.append(SHARED_GROUPS[group.title])
            else:
                lines += [(spelling(action), meaning(action)) for action in actions]
        also = f" It also takes the {' and the '.join(shared)}." if shared else ""
        parts += [f"## dpfm {name}", parser.description + also]
        parts.append(table(("Argument", "Meaning"), lines))
    return "\n\n".join(parts)


def option_table() -> str:
    actions, lines = commands()["fit"]._actions, []
    for option in fields(Options):
        flags = "<br>".join(spelling(own) for own in actions if own.dest == option.name)
        lines.append((f"`{option.name}`", flags or "Python only", option.metadata["help"]))
    return table(("Option", "Flag", "Meaning"), lines)


def on_files(files, config):
    for path in OUTSIDE:
        files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository. In the site, docs/ and the root are one folder."""
    if page.file.src_uri in OUTSIDE:
        return markdown.replace("](docs/", "](").replace("](../docs/", "](../")
    for mark, make in (("<!-- commands -->", command_sections), ("<!-- options -->", option_table)):
        if mark in markdown:
            markdown = markdown.replace(mark, make())
    return markdown.replace("](../", "](")
