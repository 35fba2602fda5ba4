"""The file of names, merges and drops that a report's page downloads."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpfm._posterior import Posterior
from dpfm._results import editing
from dpfm._utils.files import PathLike


def fingerprint(posterior: Posterior) -> str:
    """It changes with the fit, and with what a topic's number stands for, but not with names."""
    topics, curation = posterior.chains[0][-1].loadings[0], posterior.curation
    parts = topics.units, topics.values, curation.targets, curation.is_dropped
    return hashlib.sha256(b"".join(own.astype("<f4").tobytes() for own in parts)).hexdigest()[:12]


@dataclass
class EditFile:
    path: PathLike
    model: str  # its fingerprint
    merges: list[list[int]]
    drops: list[int]
    names: list[dict[int, str | None]]  # by layer

    @classmethod
    def read(cls, path: PathLike) -> "EditFile":
        try:
            given = json.loads(Path(path).read_bytes())
            match {"merge": [], "drop": [], "names": []} | given:
                case {"model": str(model), "merge": [*merges], "drop": [*drops], **rest}:
                    layers: Any = rest.pop("names")
                    names = [{int(at): name for at, name in own.items()} for own in layers]
                    if not rest:
                        return cls(path, model, merges, drops, names)
        except (ValueError, TypeError, AttributeError, RecursionError):
            pass
        form = '{"model": "...", "merge": [[3, 7]], "drop": [5], "names": [{"3": "cars"}]}'
        raise ValueError(f"{path} is not a file of edits from a report, which is JSON like {form}.")

    def apply(self, posterior: Posterior) -> Posterior:
        if self.model != fingerprint(posterior):
            raise ValueError(
                f"{self.path} was made for other topics: those of another fit, or of this one with "
                "other merges and drops. Mark them in a new report of this model."
            )
        try:
            for topics in self.merges:
                posterior = editing.merged(posterior, topics, None)
            posterior = editing.dropped(posterior, self.drops) if self.drops else posterior
            for layer, names in enumerate(self.names):
                hidden = () if layer else posterior.dropped  # they give up a name that is wanted
                freed = [at for at in hidden if posterior.given_name(0, at) in names.values()]
                posterior = editing.renamed(posterior, dict.fromkeys(freed) | names, layer)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        return posterior
