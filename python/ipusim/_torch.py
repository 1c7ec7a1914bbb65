"""Exporting a PyTorch module. PyTorch is imported only here, and only when it is called for."""

from typing import Any

from ._options import ModelProto


def from_torch(module: Any, example_inputs: Any, **export: Any) -> ModelProto:
    """Exports a `torch.nn.Module` through PyTorch's own exporter, as an `onnx.ModelProto`.

    `example_inputs` is a tensor, a tuple of them, or a dict of them by argument name. They fix
    the shapes, and the inputs are called as `forward`'s arguments are. Other keywords, such as
    `dynamic_shapes` and `output_names`, go to `torch.onnx.export`.
    """
    try:
        import torch
    except ImportError as error:
        raise ImportError("from_torch needs PyTorch: pip install torch onnx onnxscript") from error

    arguments: tuple[Any, ...]
    if isinstance(example_inputs, dict):
        arguments, export = (), {"kwargs": example_inputs, **export}
    elif isinstance(example_inputs, tuple | list):
        arguments = tuple(example_inputs)
    else:
        arguments = (example_inputs,)
    program = torch.onnx.export(module, arguments, **{"dynamo": True, "verbose": False, **export})
    model: ModelProto = program.model_proto
    return model
