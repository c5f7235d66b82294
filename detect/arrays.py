"""Names for NumPy arrays by their dtype. A function's docstring gives the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Int8s = NDArray[np.int8]
UInt8s = NDArray[np.uint8]
UInt16s = NDArray[np.uint16]
Int32s = NDArray[np.int32]
UInt32s = NDArray[np.uint32]
UInt64s = NDArray[np.uint64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]

Ints = NDArray[np.integer[Any]]
"""Of any width, such as indices and counts."""
Floats = NDArray[np.floating[Any]]
"""Of either precision."""
AnyDtype = NDArray[Any]
"""For the few functions that take arrays of several dtypes, or only their bytes."""
Records = NDArray[Any]
"""Of a structured dtype, which the docstring names. NumPy cannot type its fields."""
Pixels = NDArray[np.uint8]
"""An RGB picture, shaped (height, width, 3)."""
