"""An estimator's settings once they are checked, and what follows from them."""

import secrets
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dpfm._model.structure import Block, Structure
from dpfm._rows.suppliers import FEWEST_SUPPLIERS
from dpfm._settings.arguments import USUAL_ETA, Arguments, ClassifierArguments
from dpfm._settings.checks import ETA_RANGE, Keywords
from dpfm._settings.declaring import declarations
from dpfm._support.checks import real_number, whole_number

_HEAVIEST_PRIOR = 1000  # tokens in a topic's eta, over all columns; more would drown small topics


def checked_setting(estimator: Arguments, name: str) -> Any:
    """One setting, checked. A fitted model uses few of them, and does not mind the others."""
    return declarations(estimator)[name].check.checked(name, getattr(estimator, name))


def resolve_seed(random_state: Any) -> int:
    """The seed that a ``random_state`` stands for, or is asked for."""
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7), "little")
    return whole_number("random_state", random_state, 0, 2**64 - 1)


class Settings(Arguments):
    """A copy of an estimator's settings, in the forms that their checks give."""

    layers: tuple[int, ...]
    eta: str | float | tuple[float, ...]
    verbose: bool | str
    keywords: Keywords | None  # type: ignore[assignment]
    group_weights: tuple[tuple[str, int], ...] | None  # type: ignore[assignment]

    @classmethod
    def of(cls, estimator: Arguments) -> Self:
        values = {
            name: declared.check.checked(name, getattr(estimator, name))
            for name, declared in declarations(cls).items()
        }
        settings = cls(**values)
        settings._require_consistent()
        return settings

    def _require_consistent(self) -> None:
        whole_number("output_layer", self.output_layer, 0, len(self.layers) - 1)
        if isinstance(self.eta, tuple) and len(self.eta) != len(self.layers):
            raise ValueError(f"eta has {len(self.eta)} values for {len(self.layers)} layers.")
        if self.keywords and len(self.keywords) > self.layers[0]:
            raise ValueError(
                f"keywords has {len(self.keywords)} topics, but the first layer has room for "
                f"{self.layers[0]}. Widen it with layers=."
            )

    def protects_rows(self, n_rows: int) -> bool:
        """Whether a model of so many rows keeps no topic that is mostly one supplier's."""
        return self.merge_duplicates and n_rows >= FEWEST_SUPPLIERS

    def step_size(self, step: int) -> float:
        """SVI's step size, with steps counted from 1."""
        rate = self.learning_rate
        if callable(rate):
            return real_number(f"learning_rate({step})", rate(step), 0, 1)
        return (step + self.tau) ** -self.kappa if isinstance(rate, str) else rate

    def structure(self, blocks: Sequence[Block], draws_counts: bool) -> Structure:
        """The structure with these blocks. Only a fit that ``draws_counts`` can learn eta."""
        return Structure(
            blocks=tuple(blocks),
            widths=self.layers,
            eta=self._first_eta(sum(block.size for block in blocks if block.is_data)),
            fixed_rates=self._fixed_rates(),
            link=self.link,
            kernel=self.kernel,
            learns_eta=self.eta == "learn" and draws_counts,
            adapts=self.b is None,  # the paper's model is left as it is
        )

    def _fixed_rates(self) -> tuple[float, ...]:
        depth = len(self.layers)
        if self.b is not None:
            return ((1 - self.b) / self.b,) * depth
        upper_rate = 0.0 if self.link == "gamma" else 1.0
        return (0.0,) + (upper_rate,) * (depth - 1)

    def _first_eta(self, n_features: int) -> tuple[float, ...]:
        if isinstance(self.eta, tuple):
            return self.eta
        if not isinstance(self.eta, str):
            return (self.eta,) * len(self.layers)
        if self.eta == "1/K":
            return tuple(1 / width for width in self.layers)
        return tuple(
            float(np.clip(_HEAVIEST_PRIOR / n_inputs, ETA_RANGE[0], USUAL_ETA))
            for n_inputs in (n_features, *self.layers[:-1])
        )


class ClassifierSettings(ClassifierArguments, Settings):  # type: ignore[misc]
    """A copy of a classifier's settings, in the forms that their checks give."""

    def protects_rows(self, n_rows: int) -> bool:
        """A classifier protects its rows without merging too, since that is its default."""
        return n_rows >= FEWEST_SUPPLIERS
