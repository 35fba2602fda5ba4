"""SVI's step sizes."""

from collections.abc import Callable
from typing import Any

from dpfm._utils.checks import one_of, real_number

Schedule = Callable[[int], float]

# What a model file holds in place of a callable.
UNSAVED = "custom"


def resolve_schedule(settings: dict[str, Any]) -> Schedule:
    """The step size at each step, counted from 1."""
    rate = settings["learning_rate"]
    kappa = real_number("kappa", settings["kappa"], 0, 1)
    tau = real_number("tau", settings["tau"], 0, 1e12)
    if callable(rate):
        return lambda step: real_number(f"learning_rate({step})", rate(step), 0, 1)
    if not isinstance(rate, str):
        constant = real_number("learning_rate", rate, 1e-12, 1)
        return lambda _: constant
    if rate == UNSAVED:
        raise ValueError(
            "This model's learning_rate was a callable, which a file cannot hold. Give it again "
            "with set_params(learning_rate=...)."
        )
    one_of("learning_rate, if not a number or a callable,", rate, "robbins-monro")
    return lambda step: (step + tau) ** -kappa
