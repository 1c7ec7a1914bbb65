"""A simulator of Graphcore's IPU: does a model fit, how fast is it, and what should change?

A model is the path of an ONNX file or a scenario, or an `onnx.ModelProto`. The command's options
are keywords: see `Options`. A `Graph` is a program of your own. Cycles are estimates. Bad input
raises `Error`, long calls release the interpreter's lock, and Ctrl-C stops them.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from typing import Any, TypeAlias, Unpack

from numpy.typing import ArrayLike

from . import _native
from ._graph import TITLE, Graph
from ._native import Error, check_destinations
from ._op import Function, Op, op
from ._options import Inputs, Model, Options, simulation_of, title_of, varied
from ._results import Check, Comparison, Explanation, Fastest, Fit, Generation, Run, Tuning
from ._running import Request
from ._tensor import Tensor, concatenate
from ._torch import TemporaryModel, from_torch
from ._types import Operand, TileMap, whole_number
from ._vertex import Vertex, vertex
from ._words import File

__version__ = version("ipusim")
__all__ = [
    "Check",
    "Comparison",
    "Error",
    "Explanation",
    "Fastest",
    "Fit",
    "Generation",
    "Graph",
    "Op",
    "Operand",
    "Options",
    "Run",
    "Tensor",
    "TileMap",
    "Tuning",
    "Vertex",
    "check",
    "compare",
    "concatenate",
    "cost",
    "explain",
    "fit",
    "from_torch",
    "generate",
    "op",
    "run",
    "tune",
    "vertex",
]

#: A model, a program, or a run of either with the settings that it had.
Subject: TypeAlias = Model | Graph | Run


def _prepared(
    subject: Subject, inputs: Inputs | None, options: Mapping[str, Any], searches: bool = False
) -> tuple[str, _native.Workload, _native.Simulation | None]:
    """Its title, what runs, and the model if it is one."""
    if not isinstance(subject, Graph | Run):
        simulation = simulation_of(subject, inputs, options, searches=searches)
        return title_of(subject), simulation.workload(), simulation
    given = [name for name, value in {"inputs": inputs, **options}.items() if value is not None]
    if given:
        raise Error(f"`{given[0]}` is for a model; a graph or a run has its own settings")
    if isinstance(subject, Graph):
        return TITLE, subject._workload(), None
    return subject._title, subject._workload, None


def run(
    model: Model | Graph,
    inputs: Inputs | None = None,
    *,
    cost_only: bool = False,
    by: str | None = None,
    advise: bool = False,
    save: File | None = None,
    expect: Mapping[str, ArrayLike] | File | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Run:
    """Runs every kernel on real values. Inputs that are not given get generated ones.

    `by` (`op`, `type` or `module[:DEPTH]`) adds `groups` to the profile, and `advise` adds
    `advice`. `save`, `html` and `trace` write files. If an output differs from `expect` by more
    than `rtol` (1e-4) and `atol` (1e-5) allow, it raises `AssertionError`. A model that does not
    fit is no error: see `Run.fits`.
    """
    if advise and isinstance(model, Graph):
        raise Error("`advise` tries a model's settings, and a graph has none")
    request = Request(cost_only, by, save, expect, rtol, atol, html, trace, advise)
    return request.answer(*_prepared(model, inputs, options, advise or html is not None))


def cost(
    model: Model | Graph,
    inputs: Inputs | None = None,
    *,
    by: str | None = None,
    advise: bool = False,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Run:
    """As `run`, with the same profile, but computes no values and needs no weight files."""
    return run(
        model, inputs, cost_only=True, by=by, advise=advise, html=html, trace=trace, **options
    )


def compare(
    model: Model | Sequence[Model] | Mapping[str, Subject],
    inputs: Inputs | None = None,
    *,
    cost_only: bool = False,
    html: File | None = None,
    trace: File | None = None,
    **options: Any,
) -> Comparison:
    """Costs every combination of the `Options` that are lists, on one model or on several.

    `tiles=[16, 64]` varies an option, and `layouts={"x": ["linear", "rows:0"]}` one entry of a
    mapping. With nothing varied, it tries alternatives for what costs most. It computes values
    only for an algorithm whose steps depend on them, which `cost_only` refuses.

    A mapping from labels to graphs, runs or models compares just those.
    """
    if isinstance(model, Mapping):
        if varied(options):
            raise Error("a mapping is compared as it is; to vary options, give a list of models")
        prepared = {str(label): _prepared(each, inputs, options) for label, each in model.items()}
        files = [file for *_, each in prepared.values() if each for file in each.files()]
        check_destinations([html, trace], files)
        workloads = [(label, workload) for label, (_, workload, _) in prepared.items()]
        if cost_only:
            for _, workload in workloads:
                workload.cost()
        result = Comparison(_native.compare_labelled(workloads))
    else:
        is_several = isinstance(model, Sequence) and not isinstance(model, str)
        models: Any = model if is_several else [model]
        if any(isinstance(each, Graph | Run) for each in models):
            raise Error('give graphs and runs their labels, as in {"blocks": g, "strips": other}')
        simulations = [simulation_of(each, inputs, options, may_vary=True) for each in models]
        result = Comparison(_native.compare(simulations, varied(options), cost_only, [html, trace]))
    result._write_reports(html, trace)
    return result


def explain(
    model: Subject,
    name: str,
    inputs: Inputs | None = None,
    *,
    save_layout: File | None = None,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Says where a tensor lies and why, or gives an op's steps and its other plans."""
    title, workload, simulation = _prepared(model, inputs, options)
    check_destinations([save_layout, html, trace], simulation.files() if simulation else [])
    result = Explanation(title, workload, name)
    if save_layout is not None:
        workload.save_layout(name.removeprefix("tensor:"), save_layout)
    result._write_reports(html, trace)
    return result


def _check_out(model: Model, out: File | None, result: str) -> None:
    is_saved = isinstance(model, str | PathLike) and not isinstance(model, TemporaryModel)
    if out is not None and not is_saved:
        raise Error(
            f"`out` names the model's file; save the model first, or use `{result}.options`"
        )


def tune(
    model: Model,
    inputs: Inputs | None = None,
    *,
    objective: str = "cycles",
    evaluations: int | None = None,
    out: File | None = None,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Searches the plans, layouts, algorithms and cuts that the options leave open.

    `objective` is `cycles`, `exchange` or `memory`. `evaluations` is the most costings, and `out`
    gets a scenario that reproduces the result.
    """
    _check_out(model, out, "Tuning")
    given = simulation_of(model, inputs, options, searches=True)
    title = title_of(model)
    check_destinations([out, html, trace], given.files())
    found, tuned = given.tune(objective, evaluations)
    before = Run(title, given.workload(), found.before())
    after = Run(title, tuned.workload(), found.after())
    result = Tuning(found, before, after, options.get("layouts") or {})
    if out is not None:
        result.save(out)
    result._write_reports(html, trace)
    return result


def fit(
    model: Model,
    inputs: Inputs | None = None,
    *,
    largest: str | None = None,
    fewest_ipus: bool = False,
    fastest: str | None = None,
    global_batch: int | None = None,
    out: File | None = None,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Fit | Fastest:
    """Finds the `largest` size of a dimension that fits, or the `fewest_ipus` when sharded.

    For a language model, `largest` may be `context`, or `batch` at a given context.

    Or it finds the `fastest` deployment, along with the size of that batch dimension. With a
    `global_batch` it chooses `pipeline` too, and `out` gets a scenario that reproduces the answer.
    """
    if [largest is not None, fewest_ipus, fastest is not None].count(True) != 1:
        raise Error("give either `largest`, `fewest_ipus` or `fastest`")
    if fastest is None and (global_batch is not None or out is not None):
        raise Error("`global_batch` and `out` are for `fastest`")
    dim = largest or fastest or ""
    fixing = {"context": options.get("context"), "batch": options.get("batch")}
    if (
        dim in (options.get("dims") or {})
        or fixing.get(dim) is not None
        or (fewest_ipus and options.get("ipus") is not None)
        or (global_batch is not None and options.get("pipeline") is not None)
    ):
        raise Error("an option fixes what the search is to find; leave one of them out")
    _check_out(model, out, "Fastest")
    given = simulation_of(model, inputs, options, searches=True)
    check_destinations([out, html, trace], given.files())
    if fastest is None:
        value, text, simulation, profile = given.fit(largest)
        result = Fit(value, Run(title_of(model), simulation.workload(), profile), text)
        result.run._write_reports(html, trace)
        return result
    if global_batch is not None:
        global_batch = whole_number(global_batch, "`global_batch`")
    found, simulation = given.fastest(fastest, global_batch)
    best = Fastest(found, Run(title_of(model), simulation.workload(), found.profile()))
    if out is not None and best.value is not None:
        best.save(out)
    best._write_reports(html, trace)
    return best


def generate(
    model: Model,
    inputs: Inputs | None = None,
    *,
    prompt: int | None = None,
    new_tokens: int | None = None,
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Generation:
    """Costs serving a language model at a `context`: its first token, and tokens a second.

    `prompt` is the prompt's length, and then no weight files are needed. Or the input `input_ids`
    holds a prompt in each row, and `new_tokens` computes so many tokens for each, greedily. A model
    that does not fit is no error: see `Generation.fits`.
    """
    if prompt is not None:
        prompt = whole_number(prompt, "`prompt`, the prompt's length,")
    if new_tokens is not None:
        new_tokens = whole_number(new_tokens, "`new_tokens`")
    given = simulation_of(model, inputs, options)
    check_destinations([html, trace], given.files())
    result = Generation(given.serve(prompt, new_tokens))
    result._write_reports(html, trace)
    return result


def check(
    paths: Subject | Sequence[File],
    *,
    baseline: File | None = None,
    budget: Mapping[str, Any] | None = None,
    update: bool = False,
    tolerance: float | None = None,
    exact: bool = False,
    level: str = "ops",
    by: str | None = None,
    threads: int | None = None,
    ops: Mapping[str, Function] | None = None,
) -> Check:
    """Checks scenarios, models or folders of them against the baselines beside them.

    A graph, a run or one model is checked against the file `baseline`, or a `budget`, or both. That
    maps figures to ceilings, and `"ops"` to such a mapping for each op, as a scenario's does.

    `update` records the baselines, and `tolerance` is in percent. `level` is `ops`, `totals` or
    `budgets`. A failed check is no error: see `Check.passed`.
    """
    if update and (exact or tolerance is not None):
        raise Error("`update` compares nothing, so it takes neither `tolerance` nor `exact`")
    subject: _native.Workload | Sequence[File]
    if isinstance(paths, str | PathLike) and baseline is None and ops is None:
        subject = [paths]
    elif isinstance(paths, Sequence) and not isinstance(paths, str):
        if ops is not None:
            raise Error("`ops` is for one model, not for a list of them")
        subject = paths
    else:
        _, subject, _ = _prepared(paths, None, {} if ops is None else {"ops": ops})
    ceilings = dict(budget or {})
    op_budget = [
        (name, count, whole_number(ceiling, f"the budget of `{name}`"))
        for name, counts in ceilings.pop("ops", {}).items()
        for count, ceiling in counts.items()
    ]
    totals = {name: whole_number(most, f"the budget `{name}`") for name, most in ceilings.items()}
    strictness = dict(update=update, tolerance=tolerance, exact=exact, level=level, by=by)
    limits = dict(baseline=baseline, budget=totals, op_budget=op_budget)
    passed, (text, document, markdown, junit) = _native.check(
        subject, {**strictness, **limits, "threads": threads}
    )
    return Check(passed, text, json.loads(document), markdown, junit)
