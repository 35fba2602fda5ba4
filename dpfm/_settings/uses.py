"""Telling the user of settings that a fit will not obey."""

from collections.abc import Mapping
from typing import Any

from dpfm._settings.arguments import Arguments
from dpfm._settings.checked import Settings
from dpfm._settings.declaring import Declaration, Occasion, declarations
from dpfm._support.notes import note

_WAYS = {
    "gibbs": 'Gibbs sampling. Set inference="svi", or leave it out',
    "first_part": "partial_fit. Use fit, or leave it out",
    "later_part": "partial_fit. Use fit, or leave it out",
}


def fixed_names(estimator: Arguments) -> list[str]:
    """The settings that a model is made with, once and for all."""
    return [
        name
        for name, declared in declarations(estimator).items()
        if declared.uses.later_part == "fixed"
    ]


def report_unused(occasion: Occasion) -> None:
    """Warn of each setting that is not at its default, and has no effect.

    It is no error, so that a grid search can try both methods with the same other settings.
    """
    for name, declared in declarations(occasion.settings).items():
        reason = _why_unused(declared, occasion)
        if reason is not None and getattr(occasion.settings, name) != declared.default:
            note(f"{name} has no effect on {reason}.")


def _why_unused(declared: Declaration, occasion: Occasion) -> str | None:
    if getattr(declared.uses, occasion.way) == "ignored":
        return _WAYS[occasion.way]
    if declared.need is not None and not declared.need.is_met(occasion):
        return f"{declared.need.lack}. Leave it out"
    return None


def refuse_changed(settings: Settings, made_with: Mapping[str, Any]) -> None:
    """Raise an error if a setting differs from the one that a model was made with."""
    for name, value in made_with.items():
        if getattr(settings, name) != value:
            was = "" if name == "fixed_topics" else f": it was {value!r}"
            raise ValueError(
                f"{name} cannot change once a model is fitted{was}. Set it back to go "
                "on with partial_fit, or start afresh with fit or sklearn.clone."
            )
