import numpy as np
from numpy.typing import NDArray

_Longs = NDArray[np.int64]

class LineError(ValueError): ...

def parse_triples(text: bytes, n_rows: int, n_columns: int) -> tuple[_Longs, _Longs, _Longs]: ...
def parse_pairs(
    text: bytes, states_length: bool, last_index: int, limit: str
) -> tuple[_Longs, _Longs, _Longs, list[str]]: ...
