"""Ops of your own, for the nodes of a model."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

from . import _native
from ._graph import Graph
from ._tensor import Tensor, view_of
from ._types import Operand, layout_of, sizes_of, type_name

Function: TypeAlias = Callable[..., Any]
_Types: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]


class Op:
    """A lowering, with what it says of its inputs and outputs. Calling it adds it to a graph."""

    def __init__(
        self, lower: Function, layouts: Function | None = None, outputs: Function | None = None
    ):
        functools.update_wrapper(self, lower)
        self._lowering = lower
        self._layouts_for = layouts
        self._outputs_for = outputs

    def __call__(self, graph: Graph, /, *inputs: Tensor, **attributes: Any) -> Any:
        return self._lowering(graph, *inputs, **attributes)

    # The library calls the three methods below.

    def _lower(
        self, builder: _native.Builder, inputs: list[_native.View], attributes: dict[str, Any]
    ) -> list[_native.View]:
        tensors = [Tensor(builder, view) for view in inputs]
        outputs = self(Graph._lent(builder), *tensors, **attributes)
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        return [view_of(output, "what its lowering returns") for output in outputs]

    def _layouts(
        self, inputs: _Types, attributes: dict[str, Any]
    ) -> list[str | NDArray[Any] | None]:
        if self._layouts_for is None:
            return []
        layouts = self._layouts_for(*(Operand(*each) for each in inputs), **attributes)
        layouts = layouts if isinstance(layouts, tuple | list) else [layouts]
        return [None if layout is None else layout_of(layout) for layout in layouts]

    def _outputs(
        self, inputs: _Types, attributes: dict[str, Any]
    ) -> list[tuple[str, list[int]]] | None:
        if self._outputs_for is None:
            return None
        outputs = self._outputs_for(*(Operand(*each) for each in inputs), **attributes)
        return [_type_of(each) for each in (outputs if isinstance(outputs, list) else [outputs])]


def _type_of(output: Any) -> tuple[str, list[int]]:
    dtype, shape = (output._dtype, output.shape) if isinstance(output, Operand) else output
    return type_name(dtype), sizes_of(shape)


def op(
    *, layouts: Function | None = None, outputs: Function | None = None
) -> Callable[[Function], Op]:
    """Says more of a lowering, `lower(g, *inputs, **attributes)`, than the function alone does.

    Both keywords are functions that are told the inputs' `shape`, `size` and `dtype`, and the
    attributes. `layouts` gives a list of how each input should be created, with `None` for no wish.
    `outputs` gives a list of each output's `(dtype, shape)`, or of an input that it is like.
    Without that, the lowering is first called on a graph that never runs, to see what it gives.
    """
    return lambda lower: Op(lower, layouts, outputs)
