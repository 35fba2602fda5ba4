"""Naming, merging and dropping a fitted model's factors. Each gives a new posterior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dpfm._evaluate.grades import is_dispensable
from dpfm._model.curation import Curation
from dpfm._model.posterior import Posterior
from dpfm._support.checks import whole_number
from dpfm._support.notes import listed


def renamed(posterior: Posterior, names: Mapping[Any, str | None], layer: int) -> Posterior:
    """The posterior with these names for some of a layer's factors. None removes a name."""
    layer = posterior.layer_number(layer)
    widths = posterior.structure.widths
    if not isinstance(names, Mapping):
        raise ValueError('names must map numbers to names, such as {3: "cars"}.')
    earlier = posterior.given_names or [[None] * width for width in widths]
    given_names = [list(layer_names) for layer_names in earlier]
    for factor, name in names.items():
        number = factor_number(posterior, factor, layer)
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
    """The number of a factor that is given by its number or its name.

    A text is a name if any factor has that name, even if it is a number too.
    """
    if isinstance(factor, str):
        found = np.flatnonzero(posterior.factor_names(layer) == factor)
        if len(found):
            return int(found[0])
        if not factor.isdecimal():
            raise ValueError(f"The model has no topic named {factor!r}.")
        factor = _unless_misleading(posterior, int(factor), layer)
    return whole_number("A topic's number", factor, 0, posterior.structure.widths[layer] - 1)


def _unless_misleading(posterior: Posterior, number: int, layer: int) -> int:
    """A number that was given as text, unless its factor is known by another number."""
    name = (
        posterior.given_name(layer, number) if number < posterior.structure.widths[layer] else None
    )
    if name is not None and name.isdecimal():
        raise ValueError(
            f"No topic is named '{number}'. The one with that number is named {name!r}."
        )
    return number


def active_number(posterior: Posterior, factor: Any, layer: int = 0) -> int:
    """`factor_number`, checked to be that of a factor that results show."""
    number = factor_number(posterior, factor, layer)
    if not posterior.layers[layer].active[number]:
        active = np.flatnonzero(posterior.layers[layer].active)
        raise ValueError(
            f"There is no active topic {factor!r}: it is surplus, merged or dropped. "
            f"There are {listed(active, 20)}."
        )
    return number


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


def dropped(posterior: Posterior, topics: Any, weak: bool = False) -> Posterior:
    """The posterior that leaves these topics out, and perhaps the weak ones too."""
    is_dropped = posterior.curation.is_dropped.copy()
    is_dropped[_numbers_to_edit(posterior, topics)] = True
    if weak:
        if posterior.coherence is None:
            raise ValueError(
                "This model cannot tell which topics are weak, since it is from partial_fit or "
                "from dpfm 0.4 or earlier. A new fit can, also with start= this model."
            )
        is_dropped |= is_dispensable(posterior)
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
