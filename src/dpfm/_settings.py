"""An estimator's settings, checked once, and the model's structure that follows from them."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from dpfm._known_topics import KnownTopics, known_topics
from dpfm._model import Block, Structure
from dpfm._native import MAX_WIDTH
from dpfm._utils.checks import one_of, real_number, whole_number

MAX_DEPTH = 32
MAX_ROWS = 10**12
MAX_SWEEPS = 1000
USUAL_ETA = 0.05
ETA_RANGE = (1e-6, 1e6)
UNSAVED = "custom"  # what a model file holds in place of a callable learning_rate

LearningRate = str | float | Callable[[int], float]


def _setting(
    check: Callable[..., Any], *limits: Any, optional: bool = False, free: bool = False
) -> Any:
    """A field with its check. A ``free`` one may change when a fit is resumed."""

    def checked(name: str, value: Any) -> Any:
        return None if optional and value is None else check(name, value, *limits)

    return field(metadata={"check": checked, "free": free})


def _anything(_: str, value: Any) -> Any:
    return value


def _is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, Sequence) and not isinstance(value, str)


def _widths(name: str, layers: Any) -> tuple[int, ...]:
    widths = layers if _is_sequence(layers) else [layers]
    if not 1 <= len(widths) <= MAX_DEPTH:
        raise ValueError(f"{name} must give 1 to {MAX_DEPTH} widths, such as (128, 64).")
    return tuple(whole_number(f"Each of {name}", width, 1, MAX_WIDTH) for width in widths)


def _eta(name: str, eta: Any) -> str | float | tuple[float, ...]:
    if isinstance(eta, str):
        return one_of(f"{name}, if not a number,", eta, "auto", "1/K", "learn")
    if _is_sequence(eta):
        return tuple(real_number(name, value, *ETA_RANGE) for value in eta)
    return real_number(name, eta, *ETA_RANGE)


def _learning_rate(name: str, rate: Any) -> LearningRate:
    if not isinstance(rate, str):
        return rate if callable(rate) else real_number(name, rate, 1e-12, 1)
    if rate == UNSAVED:
        raise ValueError(
            "This model's learning_rate was a callable, which a file cannot hold. Give it again "
            "with set_params(learning_rate=...)."
        )
    return one_of(f"{name}, if not a number or a callable,", rate, "robbins-monro")


def _keywords(name: str, given: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """As pairs, whose order counts."""
    example = 'such as {"space": ["nasa", "orbit"]}'
    if not isinstance(given, Mapping):
        raise ValueError(f"{name} must map topics' names to words, {example}; got {given!r}.")
    pairs: list[tuple[str, tuple[str, ...]]] = []
    for topic, words in given.items():
        is_text = isinstance(topic, str) and topic.strip()
        if not is_text or re.fullmatch(rf"topic(?!{len(pairs)}$)(0|[1-9]\d*)", topic):
            raise ValueError(
                f"{name} cannot call a topic {topic!r}. Give it a name in text, and not another "
                "topic's: those without keywords are topic0, topic1 and so on."
            )
        is_list = isinstance(words, Iterable) and not isinstance(words, str | Mapping)
        own = list(words) if is_list and iter(words) is not words else []
        if not own or not all(isinstance(word, str | int | np.integer) for word in own):
            raise ValueError(
                f"{name} must give {topic!r} a list of words, {example}; got {words!r}."
            )
        names = list(map(str, own))
        pairs.append((topic, tuple(sorted(names) if isinstance(words, Set) else names)))
    return tuple(pairs)


def _group_weights(name: str, given: Any) -> tuple[tuple[str, int], ...]:
    if not isinstance(given, Mapping):
        raise ValueError(f'{name} must map kinds to weights, such as {{"drug": 5}}; got {given!r}.')
    each = f"Each of {name}"
    return tuple(sorted((str(kind), whole_number(each, given[kind], 1, 10_000)) for kind in given))


def _penalty(name: str, penalty: Any) -> str:
    if not isinstance(penalty, str) or penalty != "auto":
        raise ValueError(f'{name} must be "auto", as it is always cross-fitted; got {penalty!r}.')
    return penalty


def _n_jobs(name: str, n_jobs: Any) -> int:
    if whole_number(name, n_jobs, -1024, 1024) == 0:
        raise ValueError("n_jobs cannot be 0; use None for every core.")
    return int(n_jobs)


def _verbose(name: str, level: Any) -> bool | str:
    """scikit-learn's estimators take a level, so any above 0 is True."""
    if isinstance(level, str | bool | np.bool_):
        return one_of(name, level, "auto", True, False)
    return whole_number(name, level, 0) > 0


def resolve_seed(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(7), "little")
    return whole_number("random_state", random_state, 0, 2**64 - 1)


@dataclass(frozen=True)
class Settings:
    """`DPFM` describes them."""

    layers: tuple[int, ...] = _setting(_widths)
    inference: str = _setting(one_of, "gibbs", "svi")
    link: str = _setting(one_of, "bernoulli", "gamma")
    likelihood: str = _setting(one_of, "auto", "poisson", "negative_binomial")
    max_iter: int | None = _setting(whole_number, 1, MAX_ROWS, optional=True, free=True)
    burn_in: int | None = _setting(whole_number, 0, MAX_ROWS, optional=True)
    n_chains: int | None = _setting(whole_number, 1, 1000, optional=True)
    n_draws: int = _setting(whole_number, 1)
    eta: str | float | tuple[float, ...] = _setting(_eta)
    b: float | None = _setting(real_number, 1e-3, 1 - 1e-3, optional=True)
    kernel: str = _setting(one_of, "auto", "collapsed", "blocked")
    merge_duplicates: bool = _setting(one_of, True, False)
    batch_size: int = _setting(whole_number, 1)
    learning_rate: LearningRate = _setting(_learning_rate)
    kappa: float = _setting(real_number, 0, 1)
    tau: float = _setting(real_number, 0, 1e12)
    local_sweeps: int | None = _setting(whole_number, 1, MAX_SWEEPS, optional=True)
    shuffle: bool = _setting(one_of, True, False)
    total_samples: int | None = _setting(whole_number, 1, MAX_ROWS, optional=True)
    evaluate_every: int = _setting(whole_number, 1, free=True)
    n_iter_no_change: int | None = _setting(whole_number, 1, MAX_ROWS, optional=True, free=True)
    transform_sweeps: int = _setting(whole_number, 1, MAX_SWEEPS, free=True)
    predict_sweeps: int = _setting(whole_number, 1, MAX_SWEEPS, free=True)
    output_layer: int = _setting(_anything, free=True)
    n_jobs: int | None = _setting(_n_jobs, optional=True, free=True)
    random_state: Any = _setting(_anything)  # checked when its seed is drawn
    verbose: bool | str = _setting(_verbose, free=True)
    keywords: tuple[tuple[str, tuple[str, ...]], ...] | None = _setting(_keywords, optional=True)
    keyword_weight: float | None = _setting(real_number, 1e-3, 1e3, optional=True)
    group_weights: tuple[tuple[str, int], ...] | None = _setting(_group_weights, optional=True)
    fixed_topics: KnownTopics | None = _setting(known_topics, optional=True)

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls(**{own.name: setting(estimator, own.name) for own in fields(cls)})

    def __post_init__(self) -> None:
        whole_number("output_layer", self.output_layer, 0, len(self.layers) - 1)
        if isinstance(self.eta, tuple) and len(self.eta) != len(self.layers):
            raise ValueError(f"eta has {len(self.eta)} values for {len(self.layers)} layers.")
        if self.fixed_topics and (self.keywords or self.eta == "learn"):
            raise ValueError('fixed_topics cannot be combined with keywords or eta="learn".')
        if (named := len(self.keywords or ())) > self.layers[0]:
            raise ValueError(
                f"keywords has {named} topics, but the first layer has room for {self.layers[0]}. "
                "Widen it with layers=."
            )

    def step_size(self, step: int) -> float:
        """SVI's, with steps counted from 1."""
        rate = self.learning_rate
        if callable(rate):
            return real_number(f"learning_rate({step})", rate(step), 0, 1)
        return (step + self.tau) ** -self.kappa if isinstance(rate, str) else rate

    def structure(self, blocks: Sequence[Block]) -> Structure:
        depth, learns_eta = len(self.layers), self.eta == "learn"
        rates = (0.0,) + (0.0 if self.link == "gamma" else 1.0,) * (depth - 1)
        if self.b is not None:
            rates = ((1 - self.b) / self.b,) * depth
        adapts = self.b is None  # the paper's model is left as it is
        eta = self._priors(sum(block.size for block in blocks if block.is_seen))
        named = tuple(name for name, _ in self.keywords or ())
        choices = self.link, self.kernel, learns_eta, adapts, named
        return Structure(tuple(blocks), self.layers, eta, rates, *choices)

    def _priors(self, n_features: int) -> tuple[float, ...]:
        if self.eta == "1/K":
            return tuple(1 / width for width in self.layers)
        if not isinstance(self.eta, str):
            return self.eta if isinstance(self.eta, tuple) else (self.eta,) * len(self.layers)
        # A topic's prior has the weight of eta M tokens. Past a thousand, it drowns small topics.
        sizes = (n_features, *self.layers[:-1])
        return tuple(float(np.clip(1000 / size, ETA_RANGE[0], USUAL_ETA)) for size in sizes)


@dataclass(frozen=True)
class ClassifierSettings(Settings):
    label_weight: int = _setting(whole_number, 1, 10_000)
    label_form: str = _setting(one_of, "exact", "poisson")
    decision: str = _setting(one_of, "evidence", "shares", free=True)
    decision_penalty: str = _setting(_penalty, free=True)
    unlabelled: Any = _setting(_anything)


def setting(estimator: Any, name: str) -> Any:
    """One setting, checked. A fitted model uses few of them, and does not mind the others."""
    value = getattr(estimator, name, None)  # the classifier has no keywords
    return ClassifierSettings.__dataclass_fields__[name].metadata["check"](name, value)
