"""Exporting a PyTorch module. PyTorch is imported only here, and only when it is called for."""

import os
import tempfile
from collections.abc import Mapping
from typing import Any

from ._native import Error
from ._options import ModelProto

#: Protobuf holds at most 2 GiB. This leaves room for the graph beside the weights.
_MAX_INLINE_BYTES = 2**31 - 2**27


class TemporaryModel(os.PathLike[str]):
    """The path of a model in a folder of its own, which lasts as long as this object does."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ipusim-")

    def __fspath__(self) -> str:
        return os.path.join(self._folder.name, "model.onnx")

    def __str__(self) -> str:
        return os.fspath(self)

    def __repr__(self) -> str:
        return f"TemporaryModel({str(self)!r})"


def from_torch(module: Any, example_inputs: Any, **export: Any) -> ModelProto | TemporaryModel:
    """Exports a `torch.nn.Module` through PyTorch's own exporter, as an `onnx.ModelProto`.

    `example_inputs` is a tensor, a tuple of them, or a mapping of them by argument name, such as a
    tokenizer gives. They fix the shapes, and the inputs are called as `forward`'s arguments are.
    Other keywords, such as `dynamic_shapes` and `output_names`, go to `torch.onnx.export`.

    A model that is too large for one `ModelProto` is saved in a temporary folder, and its path is
    given instead. Every function that takes a model takes that.
    """
    try:
        import torch
    except ImportError as error:
        raise ImportError("from_torch needs PyTorch: pip install torch onnx onnxscript") from error

    if not export.get("dynamo", True):
        raise Error("from_torch uses the exporter of `dynamo=True`; for the old one, save a file")
    arguments: tuple[Any, ...]
    if isinstance(example_inputs, Mapping):
        arguments, export = (), {"kwargs": dict(example_inputs), **export}
    elif isinstance(example_inputs, tuple | list):
        arguments = tuple(example_inputs)
    else:
        arguments = (example_inputs,)
    program = torch.onnx.export(module, arguments, **{"dynamo": True, "verbose": False, **export})
    weights = program.model.graph.initializers.values()
    if sum(weight.const_value.nbytes for weight in weights) > _MAX_INLINE_BYTES:
        saved = TemporaryModel()
        program.save(os.fspath(saved), external_data=True)
        return saved
    model: ModelProto = program.model_proto
    return model
