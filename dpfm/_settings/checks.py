"""The checks of the settings' values. Each gives a value back in one form, which compares well."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from dpfm._model.native import MAX_WIDTH
from dpfm._settings.declaring import Check
from dpfm._support.checks import MAX_COUNT, one_of, real_number, whole_number

MAX_DEPTH = 32
ETA_RANGE = (1e-6, 1e6)
UNSAVED = "custom"  # what a model file holds in place of a callable learning_rate

LearningRate = str | float | Callable[[int], float]
Keywords = tuple[tuple[str, tuple[str, ...]], ...]  # each topic's name and words, in order


def choice(*options: str) -> Check:
    description = "{" + ", ".join(map(json.dumps, options)) + "}"
    return Check(description, lambda name, value: one_of(name, value, *options))


def whole(lowest: int, highest: int = MAX_COUNT) -> Check:
    return Check("int", lambda name, value: whole_number(name, value, lowest, highest))


def real(lowest: float, highest: float) -> Check:
    return Check("float", lambda name, value: real_number(name, value, lowest, highest))


def anything(description: str) -> Check:
    """For a setting that is checked where it is used."""
    return Check(description, lambda _, value: value)


def optional(check: Check) -> Check:
    """The same check, which also lets None pass."""

    def checked(name: str, value: Any) -> Any:
        return None if value is None else check.checked(name, value)

    return Check(f"{check.description} or None", checked)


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


def is_anothers_name(name: str, topic: int) -> bool:
    """Whether it is the name that some other topic has until it is given one."""
    return re.fullmatch(rf"topic(?!{topic}$)(0|[1-9]\d*)", name) is not None


def _keywords(name: str, words_by_topic: Any) -> Keywords:
    example = 'such as {"space": ["nasa", "orbit"]}'
    if not isinstance(words_by_topic, Mapping):
        raise ValueError(
            f"{name} must map topics' names to words, {example}; got {words_by_topic!r}."
        )
    pairs: list[tuple[str, tuple[str, ...]]] = []
    for topic, words in words_by_topic.items():
        is_text = isinstance(topic, str) and topic.strip()
        if not is_text or is_anothers_name(topic, len(pairs)):
            raise ValueError(
                f"{name} cannot call a topic {topic!r}. Give it a name in text, and not another "
                "topic's: those without keywords are topic0, topic1 and so on."
            )
        if not _is_list_of_words(words):
            raise ValueError(
                f"{name} must give {topic!r} a list of words, {example}; got {words!r}."
            )
        texts = [str(word) for word in words]
        pairs.append((topic, tuple(sorted(texts) if isinstance(words, Set) else texts)))
    return tuple(pairs)


def _is_list_of_words(words: Any) -> bool:
    if not isinstance(words, Iterable) or isinstance(words, str | Mapping):
        return False
    if iter(words) is words:  # an iterator would be spent by the first fit
        return False
    are_words = [isinstance(word, str | int | np.integer) for word in words]
    return bool(are_words) and all(are_words)


def _group_weights(name: str, weights: Any) -> tuple[tuple[str, int], ...]:
    if not isinstance(weights, Mapping):
        raise ValueError(
            f'{name} must map kinds to weights, such as {{"drug": 5}}; got {weights!r}.'
        )
    pairs = [
        (str(kind), whole_number(f"Each of {name}", weight, 1, 10_000))
        for kind, weight in weights.items()
    ]
    return tuple(sorted(pairs))


def _n_jobs(name: str, n_jobs: Any) -> int:
    if whole_number(name, n_jobs, -1024, 1024) == 0:
        raise ValueError("n_jobs cannot be 0; use None for every core.")
    return int(n_jobs)


def _verbose(name: str, level: Any) -> bool | str:
    """scikit-learn's estimators take a level, so any above 0 is True."""
    if isinstance(level, str | bool | np.bool_):
        return one_of(name, level, "auto", True, False)
    return whole_number(name, level, 0) > 0


SWITCH = Check("bool", lambda name, value: one_of(name, value, True, False))
WIDTHS = Check("int or sequence of int", _widths)
ETA = Check('float, sequence of float, "auto", "1/K" or "learn"', _eta)
LEARNING_RATE = Check('"robbins-monro", float or callable', _learning_rate)
KEYWORDS = Check("mapping of str to sequence of str", _keywords)
GROUP_WEIGHTS = Check("mapping of str to int", _group_weights)
N_JOBS = Check("int", _n_jobs)
VERBOSE = Check('bool, int or "auto"', _verbose)
