"""Programs for the tiles, built from variables, copies, vertices and the library's ops."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._native import Error
from ._results import Run
from ._running import Request
from ._tensor import Tensor, view_of
from ._types import Layout, array_of, layout_of, sizes_of, type_name, whole_number
from ._vertex import Vertex
from ._words import File, Machine, word

#: A vertex's tile, its inputs and its outputs.
Placed: TypeAlias = tuple[int, Sequence[Tensor], Sequence[Tensor]]

TITLE = "the program"


class Graph:
    """A program for the tiles. Its steps run in the order in which they are added.

    A refused call raises `Error`, and leaves the graph as it was.
    """

    def __init__(self, *, threads: int | None = None, **machine: Unpack[Machine]):
        given = [(option, word(value)) for option, value in machine.items() if value is not None]
        self._builder = _native.Builder(given)
        self._threads = None if threads is None else whole_number(threads, "`threads`")

    @classmethod
    def _lent(cls, builder: _native.Builder) -> Self:
        graph = cls.__new__(cls)
        graph._builder = builder
        graph._threads = None
        return graph

    def _tensor(self, view: _native.View) -> Tensor:
        return Tensor(self._builder, view)

    @property
    def tiles(self) -> int:
        """How many tiles there are. An op's lowering has those of its place, numbered from 0."""
        return self._builder.tile_count()

    def input(
        self,
        name: str,
        values: ArrayLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        shape: int | Sequence[int] | None = None,
        layout: Layout = "linear",
    ) -> Tensor:
        """A variable that the host fills. With a `dtype` and a `shape`, values are generated."""
        if values is not None and dtype is None and shape is None:
            return self._tensor(self._builder.input(name, array_of(values), layout_of(layout)))
        if values is not None or dtype is None or shape is None:
            raise Error(f"give the input `{name}` either values, or a `dtype` and a `shape`")
        kind = type_name(dtype), sizes_of(shape)
        return self._tensor(self._builder.generated_input(name, *kind, layout_of(layout)))

    def constant(self, name: str, values: ArrayLike, *, layout: Layout = "linear") -> Tensor:
        """A variable that is loaded with the program, as a weight is. No step may write to it."""
        return self._tensor(self._builder.constant(name, array_of(values), layout_of(layout)))

    def variable(
        self,
        name: str,
        *,
        like: Tensor | None = None,
        dtype: DTypeLike | None = None,
        shape: int | Sequence[int] | None = None,
        layout: Layout | None = None,
    ) -> Tensor:
        """A variable of zeros. What it is not told, it takes from the tensor that it is `like`."""
        if like is not None:
            model = view_of(like, "`like`")
            dtype = model.dtype() if dtype is None else dtype
            if layout is None and shape is None:
                return self._tensor(self._builder.variable_like(name, type_name(dtype), model))
            if layout is None:
                raise Error(f"the variable `{name}` has its own `shape`, so it needs a `layout`")
            shape = like.shape if shape is None else shape
        if dtype is None or shape is None:
            raise Error(f"give the variable `{name}` either `like`, or a `dtype` and a `shape`")
        kind = type_name(dtype), sizes_of(shape)
        layout = "linear" if layout is None else layout
        return self._tensor(self._builder.variable(name, *kind, layout_of(layout)))

    def copy(self, source: Tensor, destination: Tensor, *, name: str = "copy") -> None:
        """Copies one view into another of the same type and shape. `name` is its profile's row."""
        views = view_of(source, "the source"), view_of(destination, "the destination")
        self._builder.copy(name, *views)

    def execute(self, code: Vertex, vertices: Iterable[Placed], *, name: str | None = None) -> None:
        """Runs one compute set, in which no two vertices may write the same element.

        Operands on other tiles are exchanged in before it, and results out after it. Its row in
        the profile has the function's name, or `name`.
        """
        if not isinstance(code, Vertex):
            raise Error(f"{code!r} is no vertex; put @ipusim.vertex(issues=...) above it")
        placed = [
            _placed(each, f"vertex {number} of `{code.name}`")
            for number, each in enumerate(vertices)
        ]
        issues = functools.cache(code._count_issues)
        self._builder.execute(name or code.name, code.name, issues, code, placed)

    def op(
        self,
        op_type: str,
        /,
        *inputs: Tensor | ArrayLike | None,
        name: str | None = None,
        outputs: int | None = None,
        algorithm: str | None = None,
        plan: str | None = None,
        **attributes: Any,
    ) -> Any:
        """Adds one of the ops that `ipusim ops` lists, and gives its output, or a tuple of them.

        An input that is no tensor is a constant, and `None` leaves one out. A bare number takes
        the type of the tensors, or is an index. `outputs` asks for an op's optional ones too.
        """
        types = [each.dtype for each in inputs if isinstance(each, Tensor) and each.dtype != bool]
        first = types[0] if types else None
        values = [(key, _attribute(key, value)) for key, value in attributes.items()]
        count = None if outputs is None else whole_number(outputs, "`outputs`")
        choices = dict(name=name, outputs=count, algorithm=algorithm, plan=plan)
        try:
            views = self._builder.op(
                op_type, [_argument(i, first) for i in inputs], values, choices
            )
        except Error:
            # A whole number may be an index, an axis or a count instead.
            if not any(type(each) is int for each in inputs):
                raise
            arguments = [_argument(each, None if type(each) is int else first) for each in inputs]
            views = self._builder.op(op_type, arguments, values, choices)
        return self._tensor(views[0]) if len(views) == 1 else tuple(map(self._tensor, views))

    def output(self, name: str, tensor: Tensor) -> None:
        """Has the host read a view when the program ends."""
        self._builder.output(name, view_of(tensor, f"the output `{name}`"))

    @contextmanager
    def repeat(self, trips: int) -> Iterator[None]:
        """The steps that are added inside the `with` run so many times. They are costed once."""
        self._builder.begin_repeat(whole_number(trips, "the trips"))
        yield from self._body()

    @contextmanager
    def repeat_while(self, flag: Tensor, *, limit: int, name: str = "while") -> Iterator[None]:
        """The steps inside run for as long as `flag`, one boolean that they write, is true.

        A run fails after `limit` trips. The cost depends on values, so `cost` refuses it.
        """
        self._builder.begin_while(name, whole_number(limit, "`limit`"), view_of(flag, "`flag`"))
        yield from self._body()

    def _body(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._builder.abandon_loop()
            raise
        self._builder.end_loop()

    def run(
        self,
        *,
        by: str | None = None,
        save: File | None = None,
        expect: Mapping[str, ArrayLike] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        html: File | None = None,
        trace: File | None = None,
    ) -> Run:
        """Runs the program as it stands, with the keywords and the result of `ipusim.run`."""
        request = Request(False, by, save, expect, rtol, atol, html, trace)
        return request.answer(TITLE, self._workload())

    def cost(
        self, *, by: str | None = None, html: File | None = None, trace: File | None = None
    ) -> Run:
        """As `run`, with the same profile, but calls no vertex."""
        return Request(True, by, html=html, trace=trace).answer(TITLE, self._workload())

    def _workload(self) -> _native.Workload:
        return self._builder.workload(self._threads)


def _placed(vertex: Placed, label: str) -> tuple[int, list[_native.View], list[_native.View]]:
    is_triple = isinstance(vertex, tuple | list) and len(vertex) == 3
    if not (is_triple and all(isinstance(views, tuple | list) for views in vertex[1:])):
        raise Error(f"{label} must be (tile, [inputs], [outputs])")
    tile, inputs, outputs = vertex
    return (
        whole_number(tile, f"the tile of {label}"),
        [view_of(each, f"an input of {label}") for each in inputs],
        [view_of(each, f"an output of {label}") for each in outputs],
    )


def _argument(given: Any, dtype: np.dtype[Any] | None) -> _native.View | NDArray[Any] | None:
    if given is None or isinstance(given, Tensor):
        return given if given is None else given._view
    values = np.asarray(given)
    is_typed = isinstance(given, np.ndarray | np.generic) or values.dtype == bool
    # A list of whole numbers is a shape, some axes or some indices.
    is_number = values.ndim == 0 or values.dtype.kind == "f"
    if dtype is not None and not is_typed and is_number:
        if dtype.kind == "f" or (dtype.kind in "iu" and np.all(values.astype(dtype) == values)):
            values = values.astype(dtype)
        elif values.dtype.kind == "f":
            values = values.astype(np.float32)
    return array_of(values)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, type | np.dtype):
        return type_name(value)
    if isinstance(value, np.ndarray) and name == "value":
        return array_of(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biufU" or array.ndim > 1:
        raise Error(f"`{name}` must be a number, a string or a list of them, not {value!r}")
    return array.tolist()
