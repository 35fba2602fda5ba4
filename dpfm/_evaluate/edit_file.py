"""The file of names, merges and drops that a report's page downloads."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpfm._evaluate import editing
from dpfm._model.posterior import Posterior
from dpfm._support.files import PathLike


def fingerprint(posterior: Posterior) -> str:
    """A short hash of the topics, by which a file of edits names its model.

    It changes with the fit, and with what a topic's number stands for, but not with names.
    """
    topics = posterior.chains[0][-1].loadings[0]
    curation = posterior.curation
    digest = hashlib.sha256()
    for array in (topics.units, topics.values, curation.targets, curation.is_dropped):
        digest.update(array.astype("<f4").tobytes())
    return digest.hexdigest()[:12]


@dataclass
class EditFile:
    """The edits in a file, and the model that they were made for."""

    path: PathLike
    model: str  # its fingerprint
    merges: list[list[int]]
    drops: list[int]
    names: list[dict[int, str | None]]  # by layer

    @classmethod
    def read(cls, path: PathLike) -> "EditFile":
        try:
            document = json.loads(Path(path).read_bytes())
            match {"merge": [], "drop": [], "names": []} | document:
                case {"model": str(model), "merge": [*merges], "drop": [*drops], **other_fields}:
                    names_by_layer: Any = other_fields.pop("names")
                    names = [_by_number(layer_names) for layer_names in names_by_layer]
                    if not other_fields:
                        return cls(path, model, merges, drops, names)
        except (ValueError, TypeError, AttributeError, RecursionError):
            pass
        form = '{"model": "...", "merge": [[3, 7]], "drop": [5], "names": [{"3": "cars"}]}'
        raise ValueError(f"{path} is not a file of edits from a report, which is JSON like {form}.")

    def apply(self, posterior: Posterior) -> Posterior:
        """The model after the merges, then the drops, and then the names."""
        if self.model != fingerprint(posterior):
            raise ValueError(
                f"{self.path} was made for other topics: those of another fit, or of this one with "
                "other merges and drops. Mark them in a new report of this model."
            )
        try:
            for topics in self.merges:
                posterior = editing.merged(posterior, topics, None)
            if self.drops:
                posterior = editing.dropped(posterior, self.drops)
            for layer, names in enumerate(self.names):
                freed = _names_to_free(posterior, names) if layer == 0 else {}
                posterior = editing.renamed(posterior, freed | names, layer)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        return posterior


def _by_number(names: Any) -> dict[int, str | None]:
    """A layer's names by their factors' numbers, which JSON holds as text."""
    return {int(number): name for number, name in names.items()}


def _names_to_free(posterior: Posterior, names: dict[int, str | None]) -> dict[int, str | None]:
    """The renaming by which dropped topics give up any name that ``names`` wants."""
    wanted = names.values()
    return {topic: None for topic in posterior.dropped if posterior.given_name(0, topic) in wanted}
