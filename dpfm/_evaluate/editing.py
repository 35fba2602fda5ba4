"""Naming, merging and dropping a fitted model's factors. Each gives a new posterior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.curation import Curation
from dpfm._model.posterior import Posterior
from dpfm._support.checks import whole_number


def renamed(posterior: Posterior, names: Mapping[int, str | None], layer: int) -> Posterior:
    """The posterior with these names for some of a layer's factors. None removes a name."""
    layer = posterior.layer_number(layer)
    widths = posterior.structure.widths
    if not isinstance(names, Mapping):
        raise ValueError('names must map numbers to names, such as {3: "cars"}.')
    earlier = posterior.given_names or [[None] * width for width in widths]
    given_names = [list(layer_names) for layer_names in earlier]
    for number, name in names.items():
        number = whole_number("A factor's number", number, 0, widths[layer] - 1)
        if name is not None and (not isinstance(name, str) or not name.strip()):
            raise ValueError(f"A factor's name must be some text, or None; got {name!r}.")
        if name is not None and layer == 0:
            _require_shown(posterior, number)
        given_names[layer][number] = name
    posterior = replace(posterior, given_names=given_names)
    _require_distinct_names(posterior, layer)
    return posterior


def _require_distinct_names(posterior: Posterior, layer: int) -> None:
    names = pd.Index(posterior.factor_names(layer))
    if not names.has_duplicates:
        return
    name = names[names.duplicated()][0]
    message = f"Two factors cannot both be named {name!r}."
    if layer == 0:
        first, second = np.flatnonzero(names == name)[:2]
        message += (
            f" If they are one theme, merge them: merge_topics([{first}, {second}]), or "
            f"`dpfm edit MODEL --merge {first} {second}`."
        )
    raise ValueError(message)


def _require_shown(posterior: Posterior, topic: int) -> None:
    target = posterior.curation.targets[topic]
    if target != topic:
        raise ValueError(f"Topic {topic} was merged into topic {target}.")
    if topic in posterior.dropped:
        raise ValueError(f"Topic {topic} was dropped. restore_topics or --restore brings it back.")


def factor_number(posterior: Posterior, factor: Any, layer: int = 0) -> int:
    """The number of a factor that is given by its number or its name."""
    if not isinstance(factor, str):
        return whole_number("A topic's number", factor, 0, posterior.structure.widths[layer] - 1)
    found = np.flatnonzero(posterior.factor_names(layer) == factor)
    if len(found) == 0:
        raise ValueError(f"The model has no topic named {factor!r}.")
    return int(found[0])


def _topic_numbers(posterior: Posterior, topics: Any) -> list[int]:
    """The distinct numbers of one or several topics, in the order given."""
    if isinstance(topics, str) or not np.iterable(topics):
        topics = [topics]
    return list(dict.fromkeys(factor_number(posterior, topic) for topic in topics))


def _numbers_to_edit(posterior: Posterior, topics: Any) -> list[int]:
    """`_topic_numbers`, checked to be those of topics that results still list."""
    numbers = _topic_numbers(posterior, topics)
    for number in numbers:
        _require_shown(posterior, number)
        if not posterior.is_listed(0)[number]:
            raise ValueError(f"There is no topic {number}: the fit had no use for it.")
    return numbers


def merged(posterior: Posterior, topics: Any, name: str | None) -> Posterior:
    """The posterior that shows these topics as the first of them."""
    numbers = _numbers_to_edit(posterior, topics)
    if len(numbers) < 2:
        raise ValueError(f"A merge needs at least two different topics; got {topics!r}.")
    if name is None:
        given_names = (posterior.given_name(0, number) for number in numbers)
        name = next(filter(None, given_names), None)
    posterior = renamed(posterior, {**dict.fromkeys(numbers), numbers[0]: name}, 0)
    curation = posterior.curation
    targets = np.where(np.isin(curation.targets, numbers), numbers[0], curation.targets)
    return replace(posterior, curated=replace(curation, targets=targets))


def dropped(posterior: Posterior, topics: Any) -> Posterior:
    """The posterior that leaves these topics out."""
    is_dropped = posterior.curation.is_dropped.copy()
    is_dropped[_numbers_to_edit(posterior, topics)] = True
    if not (posterior.layers[0].active & ~is_dropped).any():
        raise ValueError("That would drop every topic. Keep at least one.")
    return replace(posterior, curated=replace(posterior.curation, is_dropped=is_dropped))


def restored(posterior: Posterior, topics: Any) -> Posterior:
    """The posterior without the merges and drops that these topics took part in; None is all."""
    old = posterior.curation
    all_topics = np.arange(posterior.structure.widths[0])
    numbers = all_topics if topics is None else _topic_numbers(posterior, topics)
    is_freed = np.isin(old.targets, old.targets[numbers])
    new = Curation(np.where(is_freed, all_topics, old.targets), old.is_dropped & ~is_freed)
    return replace(posterior, curated=None if new.is_shown.all() else new)
