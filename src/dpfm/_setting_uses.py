"""Which settings each way of fitting obeys. A setting that would be ignored is refused.

A setting at its default is never refused. The manual shows `USES`, and a test tries each cell.
"""

from collections.abc import Mapping
from typing import Any

from dpfm._settings import Settings

WAYS = "gibbs", "svi", "first batch", "later batch"

# For each of the ways. "fixed" is refused only if it differs from what the model was made with.
_GROUPS = {
    ("obeyed", "obeyed", "obeyed", "fixed"): (
        "layers link likelihood max_iter burn_in n_chains n_draws eta b kernel merge_duplicates "
        "random_state keywords keyword_weight group_weights fixed_topics label_weight label_form"
    ),
    ("refused", "obeyed", "obeyed", "obeyed"): (
        "batch_size learning_rate kappa tau local_sweeps shuffle total_samples"
    ),
    ("obeyed", "obeyed", "refused", "fixed"): "evaluate_every n_iter_no_change",
    ("obeyed", "obeyed", "obeyed", "obeyed"): (
        "transform_sweeps predict_sweeps output_layer n_jobs verbose decision unlabelled"
    ),
}
USES = {name: uses for uses, names in _GROUPS.items() for name in names.split()}

EVIDENCE_RULE = 'decision="evidence", which sweeps no rows'
_CURES = {
    "gibbs": 'Gibbs sampling. Set inference="svi", or leave it out',
    "first batch": "partial_fit. Use fit, or leave it out",
}


def fixed_settings(settings: Settings) -> dict[str, Any]:
    """Those that a model is made with, once and for all."""
    return {name: own for name, own in vars(settings).items() if "fixed" in USES.get(name, ())}


def refuse_unused(settings: Settings, defaults: Settings, way: str, has_validation: bool) -> None:
    """For all ways but the "later batch", ``way`` begins a new model."""
    is_decaying = settings.learning_rate == "robbins-monro"
    unmet = {
        "kappa": not is_decaying and "a learning_rate of your own",
        "tau": not is_decaying and "a learning_rate of your own",
        "keyword_weight": not settings.keywords and "a model without keywords",
        "predict_sweeps": getattr(settings, "decision", None) == "evidence" and EVIDENCE_RULE,
    }
    if way in ("gibbs", "svi") and not has_validation:
        unmet |= dict.fromkeys(["evaluate_every", "n_iter_no_change"], "a fit without validation")
    for name, value in vars(settings).items():
        if name not in USES or value == getattr(defaults, name):
            continue
        if USES[name][WAYS.index(way)] == "refused":
            raise ValueError(f"{name} has no effect on {_CURES[way]}.")
        if unmet.get(name):
            raise ValueError(f"{name} has no effect on {unmet[name]}. Leave it out.")


def refuse_changed(settings: Settings, made_with: Mapping[str, Any]) -> None:
    for name, value in made_with.items():
        if getattr(settings, name) != value:
            was = "" if name == "fixed_topics" else f": it was {value!r}"
            raise ValueError(
                f"{name} cannot change once a model is fitted{was}. Set it back to go "
                "on with partial_fit, or start afresh with fit or sklearn.clone."
            )
