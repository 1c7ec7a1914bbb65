"""One run of a model or a program, with the files and the checks that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from . import _native
from ._native import Error, check_destinations
from ._results import Run
from ._types import array_of
from ._words import File


@dataclass(frozen=True)
class Request:
    """What is asked of a run. Every mistake in it is refused before anything runs."""

    cost_only: bool
    by: str | None = None
    save: File | None = None
    expect: Mapping[str, ArrayLike] | File | None = None
    rtol: float | None = None
    atol: float | None = None
    html: File | None = None
    trace: File | None = None
    advise: bool = False

    def __post_init__(self) -> None:
        if self.cost_only and (self.save is not None or self.expect is not None):
            raise Error("`save` and `expect` need values, which a cost-only run does not compute")
        if self.expect is None and (self.rtol is not None or self.atol is not None):
            raise Error("`rtol` and `atol` are the tolerances of `expect`")
        if self.save is not None:
            _native.Run.check_archive_name(self.save)
        if self.by is not None:
            _native.Profile.check_grouping(self.by)

    def answer(
        self, title: str, workload: _native.Workload, model: _native.Simulation | None = None
    ) -> Run:
        expectation = self._expectation(model)
        in_use = (model.files() if model else []) + (expectation.files() if expectation else [])
        check_destinations([self.save, self.html, self.trace], in_use)
        with_values = None if self.cost_only else workload.run()
        profile = with_values.profile() if with_values else workload.cost()
        if self.by is not None:
            profile.group(self.by)
        if self.advise and model:
            model.advise(profile)
        result = Run(title, workload, profile)
        result._write_reports(self.html, self.trace)
        if with_values:
            result.outputs.update(with_values.outputs())
            if self.save is not None:
                with_values.save(self.save)
            if expectation and (differences := expectation.differences(with_values)):
                raise AssertionError("\n".join(differences))
        return result

    def _expectation(self, model: _native.Simulation | None) -> _native.Expectation | None:
        if self.expect is None:
            return None
        if isinstance(self.expect, Mapping):
            arrays = [(name, array_of(values)) for name, values in self.expect.items()]
            return _native.Expectation(arrays).within(self.rtol, self.atol)
        if model is None:
            raise Error("for a graph, `expect` is a mapping, such as `np.load` gives of an archive")
        return model.expectation(self.expect).within(self.rtol, self.atol)
