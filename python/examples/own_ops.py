"""PopART's Sort and Bucketize, written again as ops of your own. It needs `pip install onnx`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

import ipusim
from ipusim import Graph, Tensor


@ipusim.vertex(issues=lambda x, values, places: 20 + 10 * x.size * x.size.bit_length())
def sort_row(x: NDArray[Any], values: NDArray[Any], places: NDArray[np.int32]) -> None:
    places[...] = np.argsort(x, kind="stable")
    values[...] = x[places]


def sort(g: Graph, x: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """Each row is sorted on the tile that holds its first element."""
    values = g.variable("values", like=x)
    places = g.variable("places", like=x, dtype="i32")
    order = [*np.delete(range(x.ndim), axis), axis]
    rows = [each.transpose(order).reshape(-1, x.shape[axis]) for each in (x, values, places)]
    each_row = zip(rows[0][:, 0].tiles, *rows, strict=True)
    g.execute(sort_row, [(tile, [row], results) for tile, row, *results in each_row])
    return values, places


# As PopART's does, this one asks for its input to be created with the sort's axis last.
creating_sort = ipusim.op(layouts=lambda x, axis=-1: [f"axis-last:{axis}"])(sort)


def bucketize(g: Graph, x: Tensor, boundaries: Tensor, right: int = 0) -> Tensor:
    """Every element starts in the last bucket, and each trip of a loop tries one boundary."""
    buckets = g.op("Add", g.variable("zeros", like=x, dtype="i32"), len(boundaries))
    trip = g.variable("trip", dtype="i32", shape=[])
    with g.repeat(len(boundaries)):
        is_below = g.op("Less" if right else "LessOrEqual", x, g.op("Gather", boundaries, trip))
        g.copy(g.op("Sub", buckets, g.op("Cast", is_below, to="i32")), buckets)
        g.copy(g.op("Add", trip, 1), trip)
    result: Tensor = buckets
    return result


def compare(node: Any, inputs: dict[str, NDArray[np.float32]], ours: dict[str, Any]) -> None:
    """Runs a model of one node, and checks that each of our ops gives the built-in's values."""
    given = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    model = helper.make_model(helper.make_graph([node], "one op", given, outputs))
    runs = {"built in": ipusim.run(model, inputs)}
    for label, lower in ours.items():
        ops = {f"{node.domain}.{node.op_type}": lower}
        runs[label] = ipusim.run(model, inputs, ops=ops, expect=runs["built in"].outputs)
    print(ipusim.compare(runs))


table = np.random.default_rng(0).random((32, 8192), np.float32)
compare(
    helper.make_node("Sort", ["x"], ["values", "places"], domain="ai.graphcore", axis=0),
    {"x": table},
    {"ours, linear": sort, "ours, axis last": creating_sort},
)
compare(
    helper.make_node("Bucketize", ["x", "boundaries"], ["buckets"], domain="ai.graphcore"),
    {"x": table, "boundaries": np.linspace(0, 1, 16, dtype=np.float32)},
    {"ours": bucketize},
)
