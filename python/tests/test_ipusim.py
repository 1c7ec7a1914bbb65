import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import ipusim

ROOT = Path(__file__).parents[2]
LAYERS, SORT = ROOT / "examples/layers.toml", ROOT / "examples/sort.toml"
DECODER = ROOT / "examples/decoder.toml"
SMALL = {"tiles": 8, "dims": {"width": 32, "batch": 4}}


def one_op(op_type, kind=TensorProto.FLOAT, shape=(3, 4), **attributes):
    node = helper.make_node(op_type, ["x"], ["y"], **attributes)
    x, y = helper.make_tensor_value_info("x", kind, shape), helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([node], "g", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def command(*words):
    words = [sys.executable, "-I", "-m", "ipusim", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i1", "u2", "i4", "u8", "?"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 4)])
def test_arrays_cross_in_any_type_and_order(dtype, shape):
    x = np.random.default_rng(0).integers(0, 9, shape[::-1]).astype(dtype).T
    kind = helper.np_dtype_to_tensor_dtype(x.dtype.newbyteorder("="))
    y = ipusim.run(one_op("Identity", kind, shape), {"x": x}, tiles=3).outputs["y"]
    assert (y.dtype, y.shape) == (x.dtype.newbyteorder("="), shape)
    np.testing.assert_array_equal(y, x)


def test_bf16_comes_back_as_f32():
    y = ipusim.run(one_op("Cast", to=TensorProto.BFLOAT16), {"x": np.full((3, 4), 1.5)}).outputs[
        "y"
    ]
    assert y.dtype == np.float32 and np.all(y == 1.5)


@pytest.mark.parametrize(
    ("kind", "wide"), [(TensorProto.INT4, np.int8), (TensorProto.FLOAT8E4M3FN, np.float32)]
)
def test_narrow_types_go_in_as_they_are_and_come_back_widened(kind, wide):
    x = np.full((3, 4), -6).astype(helper.tensor_dtype_to_np_dtype(kind))
    y = ipusim.run(one_op("Identity", kind, (3, 4)), {"x": x}).outputs["y"]
    assert y.dtype == wide and np.all(y == -6)


def test_keywords_mean_what_the_options_do():
    said = command(
        *("run", LAYERS, "--json", "--cost-only", "--by", "type", "--tiles", 8, "--ipus", 2),
        *("--dim", "width=32", "--dim", "batch=4", "--pipeline", 3, "--train", "adam", "--fuse"),
        *("--learning-rate", 0.5, "--place", "*=ipu:1", "--plan", "MatMul=rows:2"),
    )
    deployment = {"ipus": 2, "pipeline": 3, "train": "adam", "learning_rate": 0.5, "fuse": True}
    choices = {"place": {"*": "ipu:1"}, "plans": {"MatMul": "rows:2"}}
    run = ipusim.cost(LAYERS, by="type", **SMALL, **deployment, **choices)
    assert run.profile == json.loads(said.stdout)


def test_training_keywords_mean_what_the_options_do():
    said = command(
        *("run", LAYERS, "--json", "--cost-only", "--target", "bow", "--tiles", 16),
        *("--dim", "width=128", "--dim", "batch=4", "--replicas", 2, "--iterations", 3),
        *("--train", "lamb", "--weight-decay", 0.1, "--precision", "f16", "--accumulate", "f16"),
        *("--shard-optimizer", "--offload", "weights", "--offload", "optimizer", "--io-tiles", 4),
        *("--recompute", "--checkpoint", "MatMul"),
    )
    machine = {"target": "bow", "tiles": 16, "dims": {"width": 128, "batch": 4}, "replicas": 2}
    step = {"train": "lamb", "weight_decay": 0.1, "precision": "f16", "accumulate": "f16"}
    memory = {"shard_optimizer": True, "offload": ["weights", "optimizer"], "io_tiles": 4}
    kept = {"recompute": True, "checkpoint": "MatMul"}
    run = ipusim.cost(LAYERS, iterations=3, **machine, **step, **memory, **kept)
    assert run.profile == json.loads(said.stdout)
    assert run.profile["totals"]["bytes_streamed"] > 0


def test_state_is_carried_from_one_iteration_to_the_next():
    x = np.full((3, 4), 256, np.float32)
    run = ipusim.run(one_op("Sqrt"), {"x": x}, tiles=2, state={"x": "y"}, iterations=3)
    np.testing.assert_array_equal(run.outputs["y"], np.full((3, 4), 2))


def test_generating_costs_what_the_command_says(tmp_path):
    words = ["generate", DECODER, "--prompt", 8, "--context", 32, "--batch", 2]
    words += ["--tensor-parallel", 2, "--target", "c600"]
    files = {"html": tmp_path / "r.html", "trace": tmp_path / "t.json"}
    served = ipusim.generate(
        DECODER, prompt=8, context=32, batch=2, tensor_parallel=2, target="c600", **files
    )
    said = json.loads(command(*words, "--json").stdout)
    for key in ("fits", "first_token_seconds", "tokens_per_second", "prefill", "decode"):
        assert getattr(served, key) == said[key]
    assert served.tokens is None
    assert str(served) == command(*words).stdout
    assert "Tokens a second" in files["html"].read_text()
    assert "Tokens a second" in served._repr_html_()
    assert "traceEvents" in json.loads(files["trace"].read_text())


def test_generated_tokens_are_the_commands(tmp_path):
    prompts = np.array([[5, 9, 2], [7, 7, 1]])
    np.save(file := tmp_path / "prompts.npy", prompts)
    served = ipusim.generate(DECODER, {"input_ids": prompts}, new_tokens=4, context=16)
    words = ("--input", f"input_ids={file}", "--new-tokens", 4, "--context", 16, "--json")
    assert (served.tokens.dtype, served.tokens.shape) == (np.int64, (2, 4))
    said = json.loads(command("generate", DECODER, *words).stdout)
    assert served.tokens.tolist() == said["tokens"]


def test_a_model_that_is_too_large_to_serve_is_no_error():
    assert not ipusim.generate(DECODER, prompt=8, tiles=2).fits


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give the prompt's length"),
        ({"prompt": 256}, "leaves no room"),
        ({"prompt": [5, 9]}, "the prompt's length, must be a whole number"),
        ({"prompt": 4, "new_tokens": 2}, "needs prompts"),
        ({"prompt": 4, "iterations": 2}, "not for generating"),
        ({"prompt": 4, "inputs": {"input_ids": [[5, 9]]}}, "the prompts have 2 tokens"),
        ({"new_tokens": 300, "inputs": {"input_ids": [[5, 9]]}}, "cannot hold"),
    ],
)
def test_generating_refuses_what_the_command_does(options, cause):
    with pytest.raises(ipusim.Error, match=cause):
        ipusim.generate(DECODER, **options)


@pytest.mark.parametrize("size", ["context", "batch"])
def test_fit_finds_a_language_models_edge(size):
    value = ipusim.fit(DECODER, largest=size, tiles=10, memory_share=0.3).value
    runs = [
        ipusim.cost(DECODER, tiles=10, memory_share=0.3, **{size: n}) for n in (value, value + 1)
    ]
    assert [run.fits for run in runs] == [True, False]
    with pytest.raises(ipusim.Error, match="what the search is to find"):
        ipusim.fit(DECODER, largest=size, **{size: 8})


def test_every_option_of_the_command_is_a_keyword():
    spelled = {"dim": "dims", "layout": "layouts", "algo": "algorithms", "plan": "plans"}
    own = ipusim.run.__code__.co_varnames
    known = {*ipusim.Options.__annotations__, *own, "input", "json", "steps", "help"}
    for option in re.findall(r"^ +(?:-\w, )?--([\w-]+)", command("run", "--help").stdout, re.M):
        assert spelled.get(option, option.replace("-", "_")) in known


@pytest.mark.parametrize("keyword", sorted(set(ipusim.Options.__annotations__) - {"ops"}))
def test_every_keyword_is_an_option_of_the_library(keyword):
    # The empty value may be refused, but the name may not.
    simulation = ipusim._native.Simulation.load(SORT)
    try:
        simulation.set(keyword, "")
    except ipusim.Error as error:
        assert "there is no option" not in str(error)


def test_an_unknown_keyword_is_refused_as_no_option():
    with pytest.raises(ipusim.Error, match="there is no option `colour`"):
        ipusim._native.Simulation.load(SORT).set("colour", "")


def test_a_layout_is_an_array_both_ways(tmp_path):
    tiles = np.array([[2, 2, 0, 1]] * 3)
    run = ipusim.cost(one_op("Relu"), tiles=3, layouts={"x": tiles})
    np.testing.assert_array_equal(run.tile_of("y"), tiles)
    run.save_layout("x", tmp_path / "x.json")
    again = ipusim.cost(one_op("Relu"), tiles=3, layouts={"x": f"file:{tmp_path}/x.json"})
    np.testing.assert_array_equal(again.tile_of("x"), tiles)


def test_lists_are_varied():
    layouts = {"x": ["linear", "rows:0"]}
    rows = ipusim.compare(SORT, tiles=[4, 8], dims={"columns": 64}, layouts=layouts).rows()
    assert [(row["tiles"], row["x"]) for row in rows] == [
        (n, x) for n in (4, 8) for x in layouts["x"]
    ]
    last = ipusim.cost(SORT, tiles=8, dims={"columns": 64}, layouts={"x": "rows:0"})
    assert rows[-1]["cycles"] == last.cycles
    assert [row["model"] for row in ipusim.compare([SORT, LAYERS]).rows()] == [
        str(SORT),
        str(LAYERS),
    ]


def test_a_search_can_be_run_again(tmp_path):
    tuning = ipusim.tune(LAYERS, evaluations=30, out=tmp_path / "tuned.toml", **SMALL)
    assert tuning.after.cycles < tuning.before.cycles
    assert ipusim.cost(tmp_path / "tuned.toml").cycles == tuning.after.cycles
    assert ipusim.cost(LAYERS, tiles=8, **tuning.options).cycles == tuning.after.cycles
    assert "Changes" in tuning._repr_html_()


def test_fit_finds_an_edge():
    model = one_op("Relu", shape=("batch", 1024))
    size = ipusim.fit(model, largest="batch", tiles=2).value
    fits = [ipusim.cost(model, tiles=2, dims={"batch": n}).fits for n in (size, size + 1)]
    assert fits == [True, False]


def test_the_fastest_deployment_gives_its_keywords_and_its_scenario(tmp_path):
    model = DECODER.with_name("layers.toml")
    given = {"ipus": 2, "tiles": 8, "train": "adam", "dims": {"width": 64}}
    found = ipusim.fit(model, fastest="batch", global_batch=64, out=tmp_path / "f.toml", **given)
    assert found.profile["schedule"]["samples"] == 64 and "<circle" in found.html()
    assert ipusim.cost(model, **given | found.options).profile == found.profile
    assert ipusim.cost(tmp_path / "f.toml").profile == found.profile


def test_a_time_limit_ends_a_search_and_nothing_else():
    model = one_op("Relu", shape=("batch", 1024))
    assert ipusim.fit(model, fastest="batch", time_limit=0).data["cut_short"] == "time_limit"
    assert "time limit" in ipusim.cost(DECODER, advise=True, time_limit=0).profile["notes"][-1]
    with pytest.raises(ipusim.Error, match="`time_limit` is for"):
        ipusim.cost(DECODER, time_limit=1)


def test_files_are_written_and_expectations_checked(tmp_path):
    files = {"save": tmp_path / "y.npz", "html": tmp_path / "r.html", "trace": tmp_path / "t.json"}
    run = ipusim.run(one_op("Neg"), tiles=2, **files)
    assert "traceEvents" in json.loads(files["trace"].read_text())
    assert files["html"].read_text().startswith("<!DOCTYPE")
    ipusim.run(one_op("Neg"), tiles=3, expect=files["save"])
    with pytest.raises(AssertionError, match="`y` differs"):
        ipusim.run(one_op("Neg"), expect={"y": run.outputs["y"] + 1})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tilse": 4}, "did you mean `tiles`"),
        ({"tiles": [4, 8]}, "compare"),
        ({"tiles": 2.5}, "2.5"),
        ({"layouts": {"x": np.full((3, 4), -1)}}, "element 0 is on no tile"),
        ({"inputs": {"x": np.zeros((3, 4), complex)}}, "complex128"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(ipusim.Error, match=cause):
        ipusim.cost(one_op("Relu"), **options)


def test_an_error_has_the_commands_message():
    with pytest.raises(ipusim.Error) as raised:
        ipusim.cost(SORT, layouts={"x": "grid:2"})
    said = command("run", SORT, "--layout", "x=grid:2")
    assert (said.returncode, said.stderr) == (2, f"error: {raised.value}\n")


def test_ctrl_c_stops_a_long_call_while_other_threads_run():
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        ipusim.compare(LAYERS, dims={"batch": range(1, 1000)}, train="adam")
    assert ipusim.cost(LAYERS, **SMALL).fits


def test_the_gate_fails_what_costs_more(tmp_path):
    case = tmp_path / "case.toml"
    case.write_text(Path(SORT).read_text())
    assert not ipusim.check(case).passed
    assert ipusim.check(tmp_path, update=True).passed
    assert ipusim.check([case], exact=True).passed
    case.write_text("tiles = 8\n" + case.read_text())
    failed = ipusim.check(tmp_path, level="totals")
    assert not failed
    assert failed.data == json.loads(
        command("check", tmp_path, "--level", "totals", "--json").stdout
    )
    assert "<failure" in failed.junit


def test_no_file_of_the_run_is_overwritten(tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(saved := one_op("Relu").SerializeToString())
    with pytest.raises(ipusim.Error, match="already uses that file"):
        ipusim.cost(model, html=model)
    (tmp_path / "outer.toml").write_text('model = "model.onnx"')
    with pytest.raises(ipusim.Error, match="already uses that file"):
        ipusim.cost(tmp_path / "outer.toml", html=model)
    with pytest.raises(ipusim.Error, match="already uses that file"):
        ipusim.generate(model, prompt=1, trace=model)
    assert model.read_bytes() == saved


def test_an_ops_own_algorithm_wins_in_any_order():
    own = ipusim.cost(SORT, tiles=8, algorithms={"sort": "bitonic"}).cycles
    assert ipusim.cost(SORT, tiles=8, algorithms={"sort": "bitonic", "Sort": "merge"}).cycles == own
    both = {"sort": "bitonic", "Sort": ["merge", "bitonic"]}
    assert [row["cycles"] for row in ipusim.compare(SORT, tiles=8, algorithms=both).rows()] == [
        own,
        own,
    ]


def test_a_search_keeps_a_layout_that_is_an_array():
    model, layouts = one_op("Softmax"), {"x": np.array([[2, 2, 0, 1]] * 3)}
    tuning = ipusim.tune(model, tiles=3, layouts=layouts, evaluations=5)
    assert ipusim.cost(model, tiles=3, **tuning.options).cycles == tuning.after.cycles


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"rtol": 0.1}, "`expect`"), ({"expect": "absent.npz"}, "absent"), ({"save": "y.npy"}, "npz")],
)
def test_files_and_tolerances_are_checked_first(options, cause):
    with pytest.raises(ipusim.Error, match=cause):
        ipusim.run(one_op("Relu"), **options)


def test_a_folder_of_expected_outputs_is_read_whole(tmp_path):
    run = ipusim.run(one_op("Neg"))
    np.savez(tmp_path / "outputs.npz", y=run.outputs["y"] + 1)
    with pytest.raises(AssertionError, match="`y` differs"):
        ipusim.run(one_op("Neg"), expect=tmp_path)


def test_integers_are_expected_exactly():
    model, x = one_op("Identity", TensorProto.INT32, [1]), np.array([20000], np.int32)
    with pytest.raises(AssertionError, match="differs"):
        ipusim.run(model, {"x": x}, expect={"y": x + 1})


def test_a_pytorch_model_is_tuned():
    pytest.importorskip("torch")
    subprocess.run([sys.executable, ROOT / "python/examples/torch_to_layout.py"], check=True)
