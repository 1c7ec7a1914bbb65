"""A simulator of Graphcore's IPU: does a model fit, how fast is it, and what should change?

A model is the path of an ONNX file or a scenario, or an `onnx.ModelProto`. The command's options
are keywords: see `Options`. Cycles are estimates. Bad input raises `Error`, long calls release the
interpreter's lock, and Ctrl-C stops them.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from os import PathLike
from typing import Any, Unpack

from numpy.typing import ArrayLike

from . import _native
from ._native import Error, check_destinations
from ._options import File, Inputs, Model, Options, array_of, simulation_of, title_of, varied
from ._results import Check, Comparison, Explanation, Fit, Run, Tuning
from ._torch import from_torch

__version__ = version("ipusim")
__all__ = [
    "Check",
    "Comparison",
    "Error",
    "Explanation",
    "Fit",
    "Options",
    "Run",
    "Tuning",
    "check",
    "compare",
    "cost",
    "explain",
    "fit",
    "from_torch",
    "run",
    "tune",
]


def run(
    model: Model,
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
    if cost_only and (save is not None or expect is not None):
        raise Error("`save` and `expect` need values, which a cost-only run does not compute")
    if expect is None and (rtol is not None or atol is not None):
        raise Error("`rtol` and `atol` are the tolerances of `expect`")
    if save is not None:
        _native.Run.check_archive_name(save)
    simulation = simulation_of(model, inputs, options)
    expectation = None if expect is None else _expectation(expect, simulation)
    expected_files = expectation.files() if expectation else []
    check_destinations([save, html, trace], simulation.files() + expected_files)
    with_values = None if cost_only else simulation.run()
    profile = with_values.profile() if with_values else simulation.cost()
    if by is not None:
        profile.group(by)
    if advise:
        simulation.advise(profile)
    result = Run(title_of(model), simulation, profile)
    result._write_reports(html, trace)
    if with_values:
        result.outputs.update(with_values.outputs())
        if save is not None:
            with_values.save(save)
        if expectation and (differences := expectation.differences(with_values, rtol, atol)):
            raise AssertionError("\n".join(differences))
    return result


def _expectation(
    expect: Mapping[str, ArrayLike] | File, simulation: _native.Simulation
) -> _native.Expectation:
    if isinstance(expect, str | PathLike):
        return simulation.expectation(expect)
    return _native.Expectation([(name, array_of(values)) for name, values in expect.items()])


def cost(
    model: Model,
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
    model: Model | Sequence[Model],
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
    """
    models = list(model) if isinstance(model, Sequence) and not isinstance(model, str) else [model]
    simulations = [simulation_of(each, inputs, options, may_vary=True) for each in models]
    result = Comparison(_native.compare(simulations, varied(options), cost_only, [html, trace]))
    result._write_reports(html, trace)
    return result


def explain(
    model: Model,
    name: str,
    inputs: Inputs | None = None,
    *,
    save_layout: File | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Says where a tensor lies and why, or gives an op's steps and its other plans."""
    simulation = simulation_of(model, inputs, options)
    check_destinations([save_layout], simulation.files())
    if save_layout is not None:
        simulation.save_layout(name.removeprefix("tensor:"), save_layout)
    return Explanation(*simulation.explain(name))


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
    if out is not None and not isinstance(model, str | PathLike):
        raise Error("`out` names the model's file; save the model first, or use `Tuning.options`")
    given = simulation_of(model, inputs, options)
    title = title_of(model)
    check_destinations([out, html, trace], given.files())
    found, tuned = given.tune(objective, evaluations)
    before = Run(title, given, found.before())
    after = Run(title, tuned, found.after())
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
    html: File | None = None,
    trace: File | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Finds the `largest` size of a dimension that fits, or the `fewest_ipus` when sharded."""
    if (largest is not None) == fewest_ipus:
        raise Error("give either `largest` or `fewest_ipus`")
    if largest in (options.get("dims") or {}) or (fewest_ipus and options.get("ipus") is not None):
        raise Error("an option fixes what the search is to find; leave one of them out")
    given = simulation_of(model, inputs, options)
    check_destinations([html, trace], given.files())
    value, text, simulation, profile = given.fit(largest)
    result = Fit(value, Run(title_of(model), simulation, profile), text)
    result.run._write_reports(html, trace)
    return result


def check(
    paths: File | Sequence[File],
    *,
    update: bool = False,
    tolerance: float | None = None,
    exact: bool = False,
    level: str = "ops",
    by: str | None = None,
    threads: int | None = None,
) -> Check:
    """Checks scenarios, models or folders of them against their baselines and budgets.

    `update` records the baselines, and `tolerance` is in percent. `level` is `ops`, `totals` or
    `budgets`. A failed check is no error: see `Check.passed`.
    """
    if update and (exact or tolerance is not None):
        raise Error("`update` compares nothing, so it takes neither `tolerance` nor `exact`")
    passed, (text, document, markdown, junit) = _native.check(
        [paths] if isinstance(paths, str | PathLike) else paths,
        dict(update=update, tolerance=tolerance, exact=exact, level=level, by=by, threads=threads),
    )
    return Check(passed, text, json.loads(document), markdown, junit)
