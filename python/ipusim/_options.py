"""From keywords to a simulation."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._native import Error, Simulation
from ._op import Function, Op
from ._types import Layout, array_of
from ._words import File, Machine, word


class ModelProto(Protocol):
    """An `onnx.ModelProto`, without the need to have `onnx`."""

    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = File | ModelProto
#: Each input's values or file, or else an `.npz` file or a folder that has them all.
Inputs: TypeAlias = Mapping[str, ArrayLike | File] | File
#: Options, each with its values as the command takes them.
Varied: TypeAlias = list[tuple[str, list[str]]]


class Options(Machine, total=False):
    """The command's options, with `_` for `-`. Those that take `NAME=VALUE` are mappings."""

    dims: Mapping[str, int]
    layouts: Mapping[str, Layout]
    algorithms: Mapping[str, str]
    plans: Mapping[str, str]
    place: Mapping[str, str] | Sequence[str]
    shard: bool
    pipeline: int
    replicas: int
    tensor_parallel: int
    state: Mapping[str, str]
    context: int
    batch: int
    iterations: int
    offload: str | Sequence[str]
    io_tiles: int
    samples: int

    train: str
    learning_rate: float
    weight_decay: float
    accumulate: str
    shard_optimizer: bool
    loss: str
    trainable: str | Sequence[str]
    freeze: str | Sequence[str]
    recompute: bool
    checkpoint: str | Sequence[str]
    precision: str
    fuse: bool
    vendor: bool
    grad: str | Sequence[str]
    output: str | Sequence[str]
    seed: int
    threads: int
    #: Seconds after which a search ends, with its best so far.
    time_limit: float
    #: Your own ops by their types, as in `lab.Triple`. Each is `lower(g, *inputs, **attributes)`.
    ops: Mapping[str, Function]


#: These keywords' values are more than text. As any keyword may, each may be spelt as its option.
_LAYOUTS = ("layouts", "layout")
_ALGORITHMS = ("algorithms", "algo")


def title_of(model: Model) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"


def _settings(options: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each option's name, any name that goes before its value, and the value."""
    for option, value in options.items():
        if value is None:
            continue
        if isinstance(value, Mapping):
            yield from ((option, f"{name}=", each) for name, each in value.items())
        elif Simulation.adds_up(option) and not isinstance(value, str):
            yield from ((option, "", each) for each in value)
        else:
            yield option, "", value


def _is_list(option: str, value: object) -> bool:
    """A list of numbers for a layout holds tiles, and not alternatives."""
    if option in _LAYOUTS:
        return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    return isinstance(value, list | tuple | range | np.ndarray)


def varied(options: Mapping[str, Any]) -> Varied:
    settings = list(_settings(options))
    lists = [(option, name, value) for option, name, value in settings if _is_list(option, value)]
    if any(option in _ALGORITHMS for option, _, _ in lists):
        # A type's algorithm would replace an op's own, unless the sweep sets that too.
        for option, name, value in settings:
            if option in _ALGORITHMS and not _is_list(option, value):
                lists.append((option, name, [value]))
    return [(option, [name + word(each) for each in values]) for option, name, values in lists]


def simulation_of(
    model: Model,
    inputs: Inputs | None,
    options: Mapping[str, Any],
    may_vary: bool = False,
    searches: bool = False,
) -> Simulation:
    if options.get("time_limit") is not None and not searches:
        raise Error("`time_limit` is for `fit`, `tune` and `advise`")
    if isinstance(model, str | os.PathLike):
        simulation = Simulation.load(model)
    elif hasattr(model, "SerializeToString"):
        simulation = Simulation.from_onnx(title_of(model), model.SerializeToString())
    else:
        raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    if isinstance(inputs, str | os.PathLike):
        simulation = simulation.input_files(inputs)
    else:
        for name, values in (inputs or {}).items():
            if isinstance(values, str | os.PathLike):
                simulation = simulation.input_file(name, values)
            else:
                simulation = simulation.input(name, array_of(values))
    algorithms = []
    for option, name, value in _settings(options):
        if option == "ops":
            if not (name and callable(value)):
                raise Error("`ops` maps each op's type to a function that lowers it")
            simulation = simulation.op(name[:-1], value if isinstance(value, Op) else Op(value))
        elif _is_list(option, value):
            if not may_vary:
                raise Error(f"`{option}` has several values; ipusim.compare runs alternatives")
        elif option in _LAYOUTS and name and not isinstance(value, str):
            simulation = simulation.layout(name[:-1], array_of(value))
        elif option in _ALGORITHMS and name:
            algorithms.append((name[:-1], word(value)))
        else:
            simulation = simulation.set(option, name + word(value))
    return simulation.algorithms(algorithms)
