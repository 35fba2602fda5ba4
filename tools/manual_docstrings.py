"""A Griffe extension that shows each entry of a Parameters section as it is written.

Griffe reads types as Python, which spoils those in words. It also splits an entry for several
arguments, and gives them all the type and the default of the first. And it reads the source, in
which the estimators' docstrings still lack their settings.
"""

import re
from textwrap import dedent

import griffe

import dpfm

SECTION = re.compile(r"^Parameters\n-+\n(.*?)(?=^\w+\n---|\Z)", re.DOTALL | re.MULTILINE)
ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?\n((?: {4}.*\n|\n)*)", re.MULTILINE)
INNER_ENTRY = re.compile(r"^(\w+(?:, \w+)*)(?: : .*)?\n {4}", re.MULTILINE)  # as under **options


def parameters(text: str) -> list[griffe.DocstringParameter]:
    return [
        griffe.DocstringParameter(
            names,
            annotation=kind or None,
            description=INNER_ENTRY.sub(r"- `\1`: ", dedent(description)).strip(),
        )
        for names, kind, description in ENTRY.findall(SECTION.search(f"{text}\n")[1])
    ]


class AsWritten(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_) -> None:
        if obj.is_class and obj.name in ("DPFM", "DPFMClassifier"):
            text = getattr(dpfm, obj.name).__doc__
            options = obj.docstring.parser_options
            obj.docstring = griffe.Docstring(
                text, parent=obj, parser="numpy", parser_options=options
            )
        for section in obj.docstring.parsed if obj.docstring else ():
            if section.kind is griffe.DocstringSectionKind.parameters:
                section.value = parameters(obj.docstring.value)
