"""What the declaration of a setting holds, and the docstrings that are made from it."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, TypeVar

Estimator = TypeVar("Estimator", bound=type)


class Check(NamedTuple):
    """The values that a setting takes."""

    description: str  # as the type in a docstring
    checked: Callable[[str, Any], Any]  # from the name and a value; it raises ValueError


class Uses(NamedTuple):
    """What each way of fitting does with a setting.

    It is "obeyed", or "ignored" with a warning, or "fixed" to what the model was made with.
    """

    gibbs: str
    svi: str
    first_part: str  # the call of partial_fit that starts a model
    later_part: str


MAKES_THE_MODEL = Uses("obeyed", "obeyed", "obeyed", "fixed")
STEERS_SVI = Uses("ignored", "obeyed", "obeyed", "obeyed")
STEERS_FIT = Uses("obeyed", "obeyed", "ignored", "ignored")
ALWAYS = Uses("obeyed", "obeyed", "obeyed", "obeyed")


class Occasion(NamedTuple):
    """One call of `fit` or `partial_fit`."""

    settings: Any
    way: str  # a field of `Uses`
    has_validation: bool = False


class Need(NamedTuple):
    """Something without which a setting has nothing to act on."""

    is_met: Callable[[Occasion], bool]
    lack: str  # completes "has no effect on"


@dataclass(frozen=True)
class Declaration:
    """All that there is to say of one setting."""

    default: Any
    check: Check
    help: str
    uses: Uses = MAKES_THE_MODEL
    need: Need | None = None
    may_change_on_resume: bool = False

    def docstring_entry(self, name: str) -> str:
        default = f'"{self.default}"' if isinstance(self.default, str) else self.default
        text = textwrap.fill(self.help, 96, initial_indent="    ", subsequent_indent="    ")
        return f"{name} : {self.check.description}, default={default}\n{text}\n"


def setting(default: Any, check: Check, help: str, **further: Any) -> Any:
    """Declare a field of a dataclass to be a setting. `Declaration` has the further arguments."""
    return _field(Declaration(default, check, help, **further))


def changed(arguments: type, name: str, **changes: Any) -> Any:
    """Declare again a setting that is inherited from ``arguments``, with some changes."""
    return _field(replace(declarations(arguments)[name], **changes))


def _field(declaration: Declaration) -> Any:
    return field(default=declaration.default, metadata={"declaration": declaration})


def declarations(arguments: Any) -> dict[str, Declaration]:
    """The settings of a class or an instance, by name."""
    return {entry.name: entry.metadata["declaration"] for entry in fields(arguments)}


def with_documented_settings(estimator: Estimator) -> Estimator:
    """Give a class's docstring a section on its settings, before its examples."""
    entries = [declared.docstring_entry(name) for name, declared in declarations(estimator).items()]
    section = "Parameters\n----------\n" + "".join(entries)
    docstring = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = docstring.replace("Examples\n", f"{section}\nExamples\n", 1)
    return estimator
