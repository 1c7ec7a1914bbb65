"""Exports Llama 2 7B's graph without its weights: `python weightless.py llama.onnx`.

It needs `pip install torch 'transformers>=5' onnxscript`. For another model, change CONFIG.
"""

import sys
from typing import Any

import onnx_ir as ir
import torch
from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig

CONFIG = LlamaConfig(
    vocab_size=32000,
    hidden_size=4096,
    intermediate_size=11008,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=32,
    max_position_embeddings=4096,
)


class Step(torch.nn.Module):  # type: ignore[misc]
    """The model with its cache as a list of tensors: a key and a value for each layer."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.float16)

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> list[Any]:
        cache = DynamicCache()
        for layer in range(CONFIG.num_hidden_layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, mask, positions, past_key_values=cache).logits
        return [logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))]


halves = [f"{n}.{half}" for n in range(CONFIG.num_hidden_layers) for half in ("key", "value")]

# Tensors on the meta device have shapes and no values. The example's sizes stay symbolic.
with torch.device("meta"):
    step = Step().eval()
    ids, mask, positions = (torch.ones(2, length, dtype=torch.int64) for length in (3, 8, 3))
    shape = (2, CONFIG.num_key_value_heads, 5, CONFIG.head_dim)
    past = [torch.empty(shape, dtype=torch.float16) for _ in halves]

tokens = {0: "batch_size", 1: "sequence_length"}
program = torch.onnx.export(
    step,
    (ids, mask, positions, past),
    input_names=["input_ids", "attention_mask", "position_ids"]
    + [f"past_key_values.{half}" for half in halves],
    output_names=["logits"] + [f"present.{half}" for half in halves],
    dynamic_shapes=(
        tokens,
        {0: "batch_size", 1: "total_sequence_length"},
        tokens,
        [{0: "batch_size", 2: "past_sequence_length"} for _ in halves],
    ),
    dynamo=True,
    optimize=False,
)

# Each weight refers to a file that is never written, and that costing never opens.
for name, weight in program.model.graph.initializers.items():
    tensor = weight.const_value
    weight.const_value = ir.ExternalTensor(
        "absent.bin", 0, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=name
    )
ir.save(program.model, sys.argv[1])
