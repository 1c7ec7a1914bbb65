import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import ipusim

ROOT = Path(__file__).parents[2]


@ipusim.vertex(issues=lambda x, y: 5 + x.size)
def triple(x, y):
    y[...] = 3 * x


def random_part(rng, size):
    kind = rng.integers(6)
    if kind == 0:
        return int(rng.integers(-size, size))
    if kind == 1:
        return rng.integers(-size, size, [(2,), (3, 1), (1,)][rng.integers(3)])
    ends = [None if rng.random() < 0.5 else int(rng.integers(-size - 1, size + 2)) for _ in "ab"]
    return slice(*ends, int(rng.choice([1, 1, 2, -1, -3])))


def random_key(rng, shape):
    if rng.random() < 0.15:
        return rng.random(shape[: rng.integers(1, len(shape) + 1)]) < 0.5
    parts = [random_part(rng, size) for size in shape]
    start, end = sorted(rng.integers(0, len(parts) + 1, 2))
    parts[start:end] = [...]
    if rng.random() < 0.3:
        parts.insert(rng.integers(len(parts) + 1), None)
    return tuple(parts)


def test_views_are_indexed_as_numpys_arrays_are():
    rng = np.random.default_rng(0)
    values = np.arange(4 * 5 * 3 * 6, dtype=np.int32).reshape(4, 5, 3, 6)
    g = ipusim.Graph(tiles=7)
    x = g.input("x", values, layout=values % 7)
    expected = {}
    for number in range(500):
        key = random_key(rng, values.shape)
        expected[str(number)] = values[key]
        assert np.array_equal(x[key].tiles, values[key] % 7), key
        g.output(str(number), x[key])
    g.output("joined", ipusim.concatenate([x.T, x.transpose(3, 2, 1, 0)], -1).reshape(-1, 2))
    expected["joined"] = np.concatenate([values.T] * 2, -1).reshape(-1, 2)
    for name, got in g.run().outputs.items():
        np.testing.assert_array_equal(got, expected[name], strict=True)


@pytest.mark.parametrize("dtype", ["f16", "f64", "i8", "u64", "bool", "bf16"])
def test_a_vertex_gets_its_own_operands_in_their_shapes_and_types(dtype):
    seen = []

    @ipusim.vertex(issues=lambda x, y: seen.append((x.shape, y.dtype)) or 1)
    def keep(x, y):
        assert not x.flags.writeable and not y.any()
        y[...] = x.T
        seen.append(y)

    g = ipusim.Graph(tiles=3)
    x = g.input("x", dtype=dtype, shape=[2, 3], layout="grid:1x3")
    g.execute(keep, [(1, [x], [(y := g.variable("y", like=x.T))])])
    g.output("x", x)
    g.output("y", y)
    assert g.cost().fits and seen == [((2, 3), x.dtype)]
    outputs = g.run().outputs
    seen[1][...] = 0
    assert outputs["x"].any() and np.array_equal(outputs["y"], outputs["x"].T)


def test_refused_calls_say_why_and_change_nothing():
    g = ipusim.Graph(tiles=2)
    x = g.input("x", np.arange(8.0, dtype=np.float32), layout="grid:2")
    fixed = g.constant("fixed", np.zeros(8, np.float32))
    before = g.cost().profile

    def in_a_loop():
        with g.repeat(3):
            g.copy(fixed, x)
            g.cost()

    for call, cause in [
        (lambda: g.execute(triple, [(0, [x], [x]), (1, [x[7:]], [x[7:]])]), "vertex 1 of `triple`"),
        (lambda: g.execute(triple, [(2, [x], [x])]), r"`triple` \(tile 2\)"),
        (lambda: g.execute(triple, [(-1, [x], [x])]), "the tile of vertex 0 of `triple`"),
        (lambda: g.execute(triple, [(0, x, x)]), r"\(tile, \[inputs\], \[outputs\]\)"),
        (lambda: g.execute(print, []), "no vertex"),
        (lambda: g.execute(ipusim.vertex(issues=-1)(print), [(0, [], [x])]), "issues"),
        (lambda: g.copy(x, fixed), "the constant `fixed`"),
        (lambda: g.copy(x[:2], x[[0, 0]]), "repeats"),
        (lambda: g.copy(ipusim.Graph().variable("y", like=x), x), "another program"),
        (lambda: g.op("TopK", x, k=9), "k is 9"),
        (lambda: g.op("Topp", x), "did you mean"),
        (lambda: g.op("Neg", x, axis=1), "unknown attribute"),
        (lambda: g.variable("y", dtype="f32", shape=[4], layout="grid:3"), "3 blocks"),
        (lambda: x[8], "out of range"),
        (lambda: np.sum(x), "no values"),
        (lambda: ipusim.Graph(train="sgd"), "is for a model"),
        (lambda: g.run(by="nonsense"), "nonsense"),
        (in_a_loop, "not ended"),
    ]:
        with pytest.raises(ipusim.Error, match=cause):
            call()
        assert g.cost().profile == before


def test_an_exception_in_a_vertex_reaches_the_caller_as_itself():
    mistake = KeyError("mine")

    @ipusim.vertex(issues=1)
    def broken(y):
        raise mistake

    g = ipusim.Graph(tiles=2)
    g.execute(broken, [(1, [], [g.variable("y", dtype=np.float32, shape=2)])])
    with pytest.raises(KeyError) as raised:
        g.run()
    assert raised.value is mistake and "vertex 0 of `broken` (tile 1)" in mistake.__notes__[0]


def test_ops_take_numbers_constants_and_attributes_and_loops_may_test_values():
    g = ipusim.Graph(tiles=4)
    x = g.input("x", np.float32([[1, 2], [3, 4]]), layout="grid:2x2")
    go_on = g.op("Less", x[0, 0], 100)
    with g.repeat_while(go_on, limit=10):
        g.copy(g.op("Mul", x, 3), x)
        g.copy(g.op("Less", x[0, 0], 100), go_on)
    left, right = g.op("Split", g.op("Clip", x, None, 800.5), axis=1, num_outputs=2)
    g.output("y", g.op("Cast", g.op("Reshape", g.op("Add", left, right), [2]), to=np.float64))
    assert g.run().outputs["y"].tolist() == [243 * 3, 243 * 3 + 800.5]
    with pytest.raises(ipusim.Error, match="no cost-only run"):
        g.cost()


def test_a_program_shows_itself():
    g = ipusim.Graph(tiles=4)
    x = g.input("<x>", np.ones((4, 4), np.float32), layout="cyclic:2x2")
    g.execute(triple, [(0, [x], [g.variable("y", like=x)])])
    run = g.run()
    assert [(op["name"], op["bytes_received"]) for op in run.profile["ops"]] == [("triple", 96)]
    assert "triple" in run.steps() and "triple" in repr(run.explain("triple"))
    for shown in (x, x.tiles, run.tile_of("<x>"), run.explain("<x>")):
        assert "tile 3" in shown._repr_html_() and "<x>" not in shown._repr_html_()
    assert type(x.tiles == 1) is np.ndarray and "triple" in run.explain("y").html()
    assert not ipusim.check(g, budget={"ops": {"triple": {"bytes_received": 95}}})
    ipusim.check(run, budget={"bytes_received": 96}).assert_passed()


def test_a_lowering_is_told_attributes_and_its_exceptions_reach_the_caller():
    lent = []

    @ipusim.op(outputs=lambda x, **_: x)
    def scale(g, x, by, label):
        lent.append((g, g.tiles, label))
        return g.op("Mul", x, 1 / by)

    def run(by):
        node = helper.make_node("Scale", ["x"], ["y"], "mine", domain="lab", by=by, label="hi")
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
        model = helper.make_model(helper.make_graph([node], "g", [x], [y]))
        place = {"mine": "tiles:2..5"}
        return ipusim.run(
            model, {"x": np.float32([2, 4])}, tiles=8, place=place, ops={"lab.Scale": scale}
        )

    assert run(2).outputs["y"].tolist() == [1, 2] and lent[0][1:] == (3, "hi")
    with pytest.raises(ipusim.Error, match="has returned"):
        lent[0][0].variable("late", dtype="f32", shape=[1])
    with pytest.raises(ZeroDivisionError):
        run(0)


def test_a_lowering_is_tried_on_its_own_place_and_reads_the_models_indices():
    def pick(g, x, order):
        y = g.variable("y", like=x, layout=np.arange(g.tiles))
        g.copy(x[order], y)
        return y

    node = helper.make_node("Pick", ["x", "order"], ["y"], "mine", domain="lab")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in "xy")
    order = helper.make_tensor("order", TensorProto.INT64, [3], [2, 0, 1])
    model = helper.make_model(helper.make_graph([node], "g", [x], [y], [order]))
    options = dict(tiles=8, place={"mine": "tiles:2..5"}, ops={"lab.Pick": pick})
    run = ipusim.run(model, {"x": np.float32([4, 5, 6])}, **options)
    assert run.outputs["y"].tolist() == [6, 4, 5]


@pytest.mark.parametrize(
    ("example", "leaner", "other"),
    [
        ("stencil", "blocks", "strips"),
        ("mesh", "METIS", "random"),
        ("own_ops", "ours, axis last", "ours, linear"),
    ],
)
def test_an_example_gives_right_values_and_ends_in_a_comparison(
    example, leaner, other, monkeypatch
):
    printed = []
    monkeypatch.setattr("builtins.print", printed.append)
    runpy.run_path(ROOT / f"python/examples/{example}.py", run_name="__main__")
    moved = {row["program"]: row["bytes_received"] for row in printed[0].rows()}
    assert 4 * moved[leaner] < moved[other]


def test_the_guide_leads_to_a_gate_that_catches_strips(tmp_path):
    guide = (ROOT / "docs/guide/programs.md").read_text()
    for name, code in re.findall(r"^```python (\S+)\n(.*?)^```", guide, re.M | re.S):
        with (tmp_path / name).open("a") as file:
            file.write(code + "\n")

    def python(*words):
        words = [sys.executable, "-B", *words]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    printed = python("heat.py").stdout
    shown = re.findall(r"^```text\n(.*?)^```", guide, re.M | re.S)
    assert shown and all(text in printed for text in shown), printed
    assert python("-m", "pytest").returncode == 1
    assert python("-m", "pytest", "--ipusim-update").returncode == 0
    assert python("-m", "pytest").returncode == 0
    test = tmp_path / "test_heat.py"
    test.write_text(test.read_text().replace("4, 4", "16, 1"))
    assert "relax" in (failed := python("-m", "pytest")).stdout and failed.returncode == 1


def test_an_ops_result_outlasts_a_write_to_its_input():
    g = ipusim.Graph(tiles=4)
    x = g.input("x", np.arange(6, dtype=np.float32).reshape(2, 3))
    g.output("turned", g.op("Transpose", x))
    g.output("picked", g.op("Gather", x, 1))
    g.output("chosen", g.op("Where", g.op("Greater", x, 2), x, 0))
    g.copy(g.variable("zeros", like=x), x)
    run = g.run()
    assert run.outputs["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert run.outputs["picked"].tolist() == [3, 4, 5]
    assert run.outputs["chosen"].tolist() == [[0, 0, 0], [3, 4, 5]]
    assert run.profile["schedule"]["samples"] == 1


def test_integer_constants_are_known_as_the_graph_is_built():
    g = ipusim.Graph(tiles=4)
    x = g.input("x", np.arange(64, dtype=np.float32))
    edges = g.constant("edges", np.arange(64).reshape(8, 8))
    assert edges.T.values.tolist() == np.arange(64).reshape(8, 8).T.tolist()
    assert x.values is None
    g.output("by view", x[edges[2]])
    g.output("by op", g.op("Gather", x, edges))
    run = g.run()
    assert run.outputs["by view"].tolist() == list(range(16, 24))
    assert run.outputs["by op"].ravel().tolist() == list(range(64))
    assert run.profile["totals"]["bytes_received"] == 0
