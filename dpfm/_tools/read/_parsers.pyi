import numpy as np
from numpy.typing import NDArray

def scan(text: bytes) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
