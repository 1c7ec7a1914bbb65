"""Vertices: the functions that tiles run."""

import functools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from numpy.typing import NDArray

from ._native import Error
from ._types import Operand

#: A worker that issued more would run for years.
_MAX_ISSUES = 2**56


class Vertex:
    """A task for one worker of one tile. Calling it runs its function, as a test may."""

    def __init__(self, function: Callable[..., None], issues: Callable[..., float] | float):
        functools.update_wrapper(self, function)
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._function = function
        self._issues = issues

    def __call__(self, *operands: NDArray[Any]) -> None:
        if self._function(*operands) is not None:
            raise Error("it returns a value; a vertex writes its outputs, as in `y[...] = x`")

    def _count_issues(self, *operands: tuple[str, tuple[int, ...]]) -> int:
        issues = self._issues
        count = issues(*(Operand(*each) for each in operands)) if callable(issues) else issues
        if not (isinstance(count, Real) and 0 <= float(count) <= _MAX_ISSUES):
            raise Error(f"they must be a number from 0 to 2**56, not {count!r}")
        return math.ceil(count)


def vertex(*, issues: Callable[..., float] | float) -> Callable[[Callable[..., None]], Vertex]:
    """Makes a function a vertex. It is given NumPy arrays: its inputs, and then its outputs.

    The inputs are read-only, and the outputs start as zeros. `issues` estimates the instructions
    that its worker issues, one in six cycles. It is a number, or a function that is told each
    operand's `shape`, `size` and `dtype`.
    """
    return lambda function: Vertex(function, issues)
