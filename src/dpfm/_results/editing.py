"""Naming, merging and dropping a fitted model's factors. Each gives a new posterior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dpfm._curation import Curation
from dpfm._posterior import Posterior
from dpfm._utils.checks import whole_number


def renamed(posterior: Posterior, names: Mapping[int, str | None], layer: int) -> Posterior:
    layer, widths = posterior.layer_number(layer), posterior.structure.widths
    if not isinstance(names, Mapping):
        raise ValueError('names must map numbers to names, such as {3: "cars"}.')
    given = [list(own) for own in posterior.given_names or [[None] * width for width in widths]]
    for number, name in names.items():
        number = whole_number("A factor's number", number, 0, widths[layer] - 1)
        if name is not None and (not isinstance(name, str) or not name.strip()):
            raise ValueError(f"A factor's name must be some text, or None; got {name!r}.")
        if name is not None and not layer:
            _require_shown(posterior, number)
        given[layer][number] = name
    posterior = replace(posterior, given_names=given)
    if (every := pd.Index(posterior.factor_names(layer))).has_duplicates:
        name = every[every.duplicated()][0]
        first, second = np.flatnonzero(every == name)[:2]
        offer = (
            f" If they are one theme, merge them: merge_topics([{first}, {second}]), or "
            f"`dpfm edit MODEL --merge {first} {second}`."
        )
        raise ValueError(f"Two factors cannot both be named {name!r}.{offer * (not layer)}")
    return posterior


def _require_shown(posterior: Posterior, topic: int) -> None:
    if (target := posterior.curation.targets[topic]) != topic:
        raise ValueError(f"Topic {topic} was merged into topic {target}.")
    if topic in posterior.dropped:
        raise ValueError(f"Topic {topic} was dropped. restore_topics or --restore brings it back.")


def factor_number(posterior: Posterior, factor: Any, layer: int = 0) -> int:
    """From its number or its name."""
    if not isinstance(factor, str):
        return whole_number("A topic's number", factor, 0, posterior.structure.widths[layer] - 1)
    if not len(found := np.flatnonzero(posterior.factor_names(layer) == factor)):
        raise ValueError(f"The model has no topic named {factor!r}.")
    return int(found[0])


def _numbers(posterior: Posterior, topics: Any) -> list[int]:
    topics = [topics] if isinstance(topics, str) or not np.iterable(topics) else topics
    return list(dict.fromkeys(factor_number(posterior, own) for own in topics))


def _living_numbers(posterior: Posterior, topics: Any) -> list[int]:
    for number in (numbers := _numbers(posterior, topics)):
        _require_shown(posterior, number)
        if not posterior.living(0)[number]:
            raise ValueError(f"There is no topic {number}: the fit had no use for it.")
    return numbers


def merged(posterior: Posterior, topics: Any, name: str | None) -> Posterior:
    numbers, curation = _living_numbers(posterior, topics), posterior.curation
    if len(numbers) < 2:
        raise ValueError(f"A merge needs at least two different topics; got {topics!r}.")
    if name is None:
        name = next(filter(None, (posterior.given_name(0, at) for at in numbers)), None)
    posterior = renamed(posterior, {**dict.fromkeys(numbers), numbers[0]: name}, 0)
    targets = np.where(np.isin(curation.targets, numbers), numbers[0], curation.targets)
    return replace(posterior, curated=replace(curation, targets=targets))


def dropped(posterior: Posterior, topics: Any) -> Posterior:
    is_dropped = posterior.curation.is_dropped.copy()
    is_dropped[_living_numbers(posterior, topics)] = True
    if not (posterior.layers[0].active & ~is_dropped).any():
        raise ValueError("That would drop every topic. Keep at least one.")
    return replace(posterior, curated=replace(posterior.curation, is_dropped=is_dropped))


def restored(posterior: Posterior, topics: Any) -> Posterior:
    old, fitted = posterior.curation, np.arange(posterior.structure.widths[0])
    numbers = fitted if topics is None else _numbers(posterior, topics)
    is_freed = np.isin(old.targets, old.targets[numbers])
    new = Curation(np.where(is_freed, fitted, old.targets), old.is_dropped & ~is_freed)
    return replace(posterior, curated=None if new.is_shown.all() else new)
