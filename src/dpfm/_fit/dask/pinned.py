"""An object that lives and dies with one Dask worker."""

from dataclasses import dataclass
from typing import Any

from distributed.protocol import dask_deserialize, dask_serialize


class WorkerLostError(Exception):
    pass


@dataclass
class Pinned:
    """A worker retires only once Dask has moved its values away. This one arrives empty."""

    content: Any = None

    def get(self) -> Any:
        if self.content is None:
            raise WorkerLostError("a worker has retired")
        return self.content


def _leave_behind(pinned: Pinned, context: Any = None) -> tuple[dict[str, Any], list[bytes]]:
    if not context:  # it has no recipient, but is being spilled to disk, and has to stay whole
        raise NotImplementedError
    return {}, []


dask_serialize.register(Pinned, _leave_behind)
dask_deserialize.register(Pinned, lambda header, frames: Pinned())
