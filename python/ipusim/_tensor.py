"""Views of a program's variables, indexed as NumPy's arrays are."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Error
from ._types import Operand, TileMap, sizes_of


class BadIndex(Error, IndexError):
    """An index that does not suit its tensor. NumPy's name for that catches it too."""


class Tensor(Operand):
    """A view of elements that are stored on tiles. Making one moves nothing and costs nothing."""

    __slots__ = ("_builder", "_view")

    def __init__(self, builder: _native.Builder, view: _native.View):
        super().__init__(view.dtype(), tuple(view.shape()))
        self._builder = builder
        self._view = view

    def _seen(self, view: _native.View) -> "Tensor":
        return Tensor(self._builder, view)

    @property
    def tiles(self) -> TileMap:
        """Each element's tile."""
        return self._builder.tile_of(self._view).view(TileMap)

    @property
    def values(self) -> NDArray[Any] | None:
        """The values of a constant of integers. Any other tensor has none until it is run."""
        return self._builder.values_of(self._view)

    @property
    def T(self) -> "Tensor":
        """The view with its axes reversed."""
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        """The view whose axis `i` is this one's axis `axes[i]`."""
        order = [_axis(axis, self.ndim) for axis in _spread(axes)] or range(self.ndim)[::-1]
        return self._seen(self._view.permute(list(order)))

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        """The same elements in the same order. One size may be -1."""
        sizes = _spread(shape)
        known = math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and known > 0 and self.size % known == 0:
            sizes[sizes.index(-1)] = self.size // known
        if min(sizes, default=0) < 0:
            raise Error(f"{self._described()} cannot be reshaped to {sizes}")
        return self._seen(self._view.reshape(sizes))

    def ravel(self) -> "Tensor":
        """The view with one axis."""
        return self.reshape(self.size)

    def broadcast_to(self, shape: Sequence[int]) -> "Tensor":
        """Repeats the elements along new leading axes, and along axes of size 1."""
        return self._seen(self._view.broadcast(sizes_of(shape)))

    def __getitem__(self, key: Any) -> "Tensor":
        try:
            return self._seen(_indexed(self._view, self.shape, key))
        except (IndexError, TypeError, ValueError) as error:
            raise BadIndex(f"{self._described()}: {error}") from None

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise Error("a tensor is written by a step; use g.copy(source, destination)")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Error("a tensor has no values until the program runs; make it an output")

    def __bool__(self) -> NoReturn:
        self.__array__()

    def _repr_html_(self) -> str:
        return f"<pre>{self!r}</pre>{self.tiles._repr_html_()}"


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """A view of the tensors laid end to end along an axis."""
    parts = list(tensors)
    views = [view_of(part, "each part") for part in parts]
    if not parts:
        raise Error("there is nothing to concatenate")
    return parts[0]._seen(_native.View.concatenate(views, _axis(axis, parts[0].ndim)))


def view_of(tensor: object, what: str) -> _native.View:
    if not isinstance(tensor, Tensor):
        raise Error(f"{what} must be an ipusim.Tensor, not {type(tensor).__name__}")
    return tensor._view


def _spread(given: tuple[Any, ...]) -> list[int]:
    """NumPy takes a shape as one argument, or as several."""
    is_one = len(given) == 1 and np.ndim(given[0]) == 1
    return [operator.index(size) for size in (given[0] if is_one else given)]


def _axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise Error(f"axis {axis} is out of range for {ndim} axes")
    return axis % ndim


def _parts(key: Any) -> Iterator[Any]:
    """The parts of a key, each a slice, an integer, an array, `None` or an ellipsis."""
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice):
            yield part
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            yield int(part)
        elif isinstance(part, Tensor):
            values = part.values
            if values is None:
                raise TypeError('an index must be a constant; for any other, use g.op("Gather")')
            yield values
        else:
            array = np.asarray(part)
            if array.size == 0 and array.dtype != bool:
                array = array.astype(np.intp)
            if array.dtype.kind not in "iub":
                raise TypeError(f"an index holds integers or booleans, not {array.dtype}")
            yield array


def _axes_taken(part: Any) -> int:
    if isinstance(part, np.ndarray) and part.dtype == bool:
        return part.ndim
    return 0 if part is None or part is Ellipsis else 1


def _window(part: slice, size: int) -> tuple[tuple[int, int, int], int]:
    """A slice as `View.window` takes it, and its length."""
    positions = range(size)[part]
    if not positions:
        return (0, 0, 1), 0
    first, last = positions[0], positions[-1]
    step = positions.step if len(positions) > 1 else 1
    return (min(first, last), max(first, last) + 1, step), len(positions)


def _within(index: SupportsIndex, size: int) -> int:
    position = operator.index(index)
    if not -size <= position < size:
        raise IndexError(f"the index {position} is out of range for an axis of {size}")
    return position % size


def _indexed(view: _native.View, shape: tuple[int, ...], key: Any) -> _native.View:
    parts = list(_parts(key))
    left = len(shape) - sum(map(_axes_taken, parts))
    ellipses = sum(part is Ellipsis for part in parts)
    if left < 0 or ellipses > 1:
        raise IndexError("there are too many indices" if left < 0 else "there are two ellipses")
    if not ellipses:
        parts.append(Ellipsis)
    has_arrays = any(isinstance(part, np.ndarray) for part in parts)

    windows: list[tuple[int, int, int]] = []
    sizes: list[int] = []
    # The axes of `sizes` that arrays index, each with its positions.
    picked: dict[int, NDArray[Any]] = {}
    for part in parts:
        axis = len(windows)
        if isinstance(part, slice):
            window, size = _window(part, shape[axis])
            windows.append(window)
            sizes.append(size)
        elif part is None:
            sizes.append(1)
        elif isinstance(part, int) and not has_arrays:
            position = _within(part, shape[axis])
            windows.append((position, position + 1, 1))
        else:
            whole = shape[axis : axis + (left if part is Ellipsis else _axes_taken(part))]
            windows += [(0, size, 1) for size in whole]
            if part is not Ellipsis:
                picked[len(sizes)] = _positions(np.asarray(part), whole)
            sizes += whole if part is Ellipsis else [math.prod(whole)]
    view = view.window(windows).reshape(sizes)
    if not has_arrays:
        return view
    places = [place for place, part in enumerate(parts) if isinstance(part, int | np.ndarray)]
    return _picked(view, sizes, picked, are_together=places[-1] - places[0] < len(places))


def _positions(index: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The row-major positions that an array names among some axes."""
    if index.dtype == bool:
        if index.shape != shape:
            raise IndexError(f"a mask of shape {index.shape} does not suit axes of {shape}")
        return np.flatnonzero(index)
    if index.size:
        _within(index.min(), shape[0])
        _within(index.max(), shape[0])
    return index.astype(np.intp) % max(shape[0], 1)


def _picked(
    view: _native.View, sizes: list[int], picked: dict[int, NDArray[Any]], are_together: bool
) -> _native.View:
    """As in NumPy, the arrays' axes come first unless the arrays stand side by side in the key."""
    others = [axis for axis in range(len(sizes)) if axis not in picked]
    first = min(picked) if are_together else 0
    rows: NDArray[Any] = np.zeros((), np.intp)
    for axis, positions in picked.items():
        rows = np.asarray(rows * sizes[axis] + positions)
    before = [sizes[axis] for axis in others[:first]]
    after = [sizes[axis] for axis in others[first:]]
    view = view.permute([*others[:first], *picked, *others[first:]])
    view = view.reshape([*before, math.prod(sizes[axis] for axis in picked), *after])
    view = view.take(first, np.ascontiguousarray(rows.ravel(), np.uintp))
    return view.reshape([*before, *rows.shape, *after])
