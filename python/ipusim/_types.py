"""Element types, shapes and tile maps."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._native import Error

#: A layout's name, or each element's tile. An array may cover only the leading axes.
Layout: TypeAlias = str | ArrayLike

_KINDS = {"f": "float", "i": "int", "u": "uint"}
# NumPy lacks the narrowest types, and these hold each of their values exactly.
_OTHER_TYPES = {"bool": "bool", "bf16": "float32", "i4": "int8", "u4": "uint8"} | dict.fromkeys(
    ("f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz"), "float32"
)
# The same, by the names that the package ml_dtypes gives them.
_ML_DTYPES = {"bfloat16": "float32", "int4": "int8", "uint4": "uint8"} | dict.fromkeys(
    ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), "float32"
)


class Operand:
    """The type and shape of a tensor, without its values."""

    __slots__ = ("_dtype", "shape")

    def __init__(self, dtype: str, shape: tuple[int, ...]):
        self._dtype = dtype
        #: The size of each axis.
        self.shape = shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements, as NumPy sees them."""
        ours = self._dtype
        return np.dtype(_OTHER_TYPES.get(ours) or _KINDS[ours[0]] + ours[1:])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def _described(self) -> str:
        return f"{self._dtype}[{','.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._described()})"


class TileMap(np.ndarray[Any, np.dtype[np.int32]]):
    """An array of each element's tile, which draws itself in a notebook."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # What is computed from tile numbers is no map.
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def _repr_html_(self) -> str | None:
        return _native.draw_tiles(array_of(self)) if self.dtype.kind in "iu" else None


def array_of(values: Any) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.name in _ML_DTYPES:
        array = array.astype(_ML_DTYPES[array.dtype.name])
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def layout_of(layout: Layout) -> str | NDArray[Any]:
    return layout if isinstance(layout, str) else array_of(layout)


def type_name(dtype: DTypeLike) -> str:
    """A string is one of our names, such as `f32` or `i8`, or one of NumPy's long ones."""
    try:
        return dtype if isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError:
        raise Error(f"{dtype!r} is no element type") from None


def whole_number(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number < 2**63:
        raise Error(f"{what} must be a whole number from 0, not {value!r}")
    return number


def sizes_of(shape: int | Sequence[int]) -> list[int]:
    return [whole_number(size, "a size") for size in np.ravel(np.array(shape, object))]
