"""What the calls give. Each shows itself as the command's text, or in a notebook as any page."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._types import TileMap
from ._words import File

_FRAME = '<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{}">'


class _Reported:
    def _report(self, advise: bool) -> _native.Report:
        raise NotImplementedError

    def html(self) -> str:
        """The offline page of `--html`, with advice, which takes more costings."""
        return self._report(advise=True).html()

    def trace(self) -> str:
        """The Chrome trace of `--trace`, for Perfetto."""
        return self._report(advise=False).trace()

    def _write_reports(self, html: File | None, trace: File | None) -> None:
        if html is not None:
            self._report(advise=True).save_html(html)
        if trace is not None:
            self._report(advise=False).save_trace(trace)

    def _repr_html_(self) -> str:
        return _FRAME.format(html.escape(self._report(advise=False).html())) + "</iframe>"


class Run(_Reported):
    """What a run cost, and its outputs if it had values. Cycles are estimates."""

    #: Each output by its name. It is empty after `cost`.
    outputs: dict[str, NDArray[Any]]

    def __init__(self, title: str, workload: _native.Workload, profile: _native.Profile):
        self._title = title
        self._workload = workload
        self._profile = profile
        self.outputs = {}

    @cached_property
    def profile(self) -> dict[str, Any]:
        """The JSON of `ipusim run --json`."""
        return dict(json.loads(self._profile.json()))

    @property
    def cycles(self) -> int:
        """Estimated cycles on the clock."""
        return int(self.profile["schedule"]["elapsed_cycles"])

    @property
    def fits(self) -> bool:
        """Whether every tile's peak is within its memory."""
        return bool(self.profile["memory"]["fits"])

    def tile_of(self, tensor: str) -> TileMap:
        """Each element's tile, as an array of the tensor's shape."""
        return self._workload.tile_of(tensor).view(TileMap)

    def save_layout(self, tensor: str, path: File) -> None:
        """Writes a tensor's mapping to a `.json` or `.npy` file, for the layout `file:PATH`."""
        self._workload.save_layout(tensor, path)

    def explain(self, name: str) -> "Explanation":
        """Why a tensor lies where it does, or an op costs what it does."""
        return Explanation(self._title, self._workload, name)

    def steps(self) -> str:
        """What each step of a small run sends, and the values that it leaves on each tile."""
        return self._workload.steps()

    def _report(self, advise: bool) -> _native.Report:
        return self._workload.report(self._title, advise)

    def __repr__(self) -> str:
        return self._profile.text(self._title)


class Explanation(_Reported):
    """Why a tensor lies where it does, or an op costs what it does. Its page is its run's."""

    #: The JSON of `ipusim explain --json`.
    data: dict[str, Any]

    def __init__(self, title: str, workload: _native.Workload, name: str):
        self._title = title
        self._workload = workload
        self._text, document, self._picture = workload.explain(name)
        self.data = json.loads(document)

    def _report(self, advise: bool) -> _native.Report:
        return self._workload.report(self._title, advise)

    def _repr_html_(self) -> str:
        return self._picture

    def __repr__(self) -> str:
        return self._text


def _number(level: str) -> object:
    try:
        return json.loads(level) if level[:1].isdigit() else level
    except ValueError:
        return level


class Comparison(_Reported):
    """Runs that differ in some settings."""

    def __init__(self, comparison: _native.Comparison):
        self._comparison = comparison
        self._document = json.loads(comparison.json())

    @property
    def profiles(self) -> list[dict[str, Any]]:
        """Each run's JSON."""
        return list(self._document["runs"])

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each run, as `pandas.DataFrame` takes: what varies, then its figures."""
        factors = [factor.replace("memory-share", "memory_share") for factor in self._factors]
        return [
            dict(zip(factors, map(_number, levels), strict=True))
            | run["totals"]
            | {key: run["memory"][key] for key in ("max_tile_bytes", "total_bytes", "fits")}
            | {"elapsed_cycles": (elapsed := run["schedule"]["elapsed_cycles"])}
            | {"seconds": elapsed / run["target"]["clock_hz"]}
            for levels, run in zip(self._document["levels"], self.profiles, strict=True)
        ]

    @property
    def _factors(self) -> list[str]:
        return list(self._document["factors"])

    def csv(self) -> str:
        """The table of `--csv`."""
        return self._comparison.csv()

    def _report(self, advise: bool) -> _native.Report:
        return self._comparison.report(advise)

    def __repr__(self) -> str:
        return self._comparison.text()


class Tuning(_Reported):
    """What a search found."""

    #: Under the given settings.
    before: Run
    #: With the changes. It is never worse.
    after: Run
    #: The JSON of `ipusim tune --json`.
    data: dict[str, Any]

    def __init__(self, tuning: _native.Tuning, before: Run, after: Run, layouts: Mapping[str, Any]):
        self._tuning = tuning
        self.before = before
        self.after = after
        # A profile has no spelling for these.
        self._arrays = {
            name: tiles for name, tiles in layouts.items() if not isinstance(tiles, str)
        }
        self.data = json.loads(tuning.json())

    @property
    def changes(self) -> list[dict[str, Any]]:
        """Each with its `kind`, `subject`, `to` and what it `saved`."""
        return list(self.data["changes"])

    @property
    def options(self) -> dict[str, Any]:
        """Keywords that, with the same machine and schedule, give the result again."""
        settings = dict(self.after.profile["settings"])
        settings["layouts"] = settings["layouts"] | self._arrays
        keys = ("dims", "layouts", "algorithms", "plans", "place")
        return {key: settings[key] for key in keys if settings[key]}

    def save(self, path: File) -> None:
        """Writes a scenario that reproduces the result. The model must have come from a file."""
        self._tuning.save(path)

    def _report(self, advise: bool) -> _native.Report:
        return self._tuning.report(advise)

    def __repr__(self) -> str:
        return self._tuning.text()


class Fastest(_Reported):
    """The deployment with the most samples a second that a search found."""

    #: The JSON of `ipusim fit --fastest --json`.
    data: dict[str, Any]
    #: The dimension's size in one micro-batch. It is `None` if nothing fits.
    value: int | None
    #: Of the answer, or else of the nearest miss.
    run: Run

    def __init__(self, fastest: _native.Fastest, run: Run):
        self._fastest = fastest
        self.data = json.loads(fastest.json())
        self.value = self.data["value"]
        self.run = run

    @property
    def profile(self) -> dict[str, Any]:
        """The JSON of that run."""
        return self.run.profile

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that the search chose, to put over your own. `dims` has them all."""
        words = (word for word in self.data["options"] if word.startswith("--"))
        keys = ("dims" if word == "--dim" else word[2:].replace("-", "_") for word in words)
        return {key: self.profile["settings"][key] for key in keys}

    def save(self, path: File) -> None:
        """Writes a scenario that reproduces the answer. The model must have come from a file."""
        self._fastest.save(path)

    def _report(self, advise: bool) -> _native.Report:
        return self._fastest.report()

    def __repr__(self) -> str:
        return self._fastest.text()


class Generation(_Reported):
    """What serving a language model costs, and any tokens that it gave. Times are estimates."""

    #: The JSON of `ipusim generate --json`.
    data: dict[str, Any]
    #: Whether the prompt's pass and a decoding step fit together.
    fits: bool
    #: From the prompt to its first new token, with the host's transfers.
    first_token_seconds: float
    #: Of later tokens, over all sequences and with the host's transfers.
    tokens_per_second: float
    #: The new tokens, with a row for each sequence. It is `None` without `new_tokens`.
    tokens: NDArray[np.int64] | None
    #: The profile of the pass over the prompt.
    prefill: dict[str, Any]
    #: The profile of one decoding step.
    decode: dict[str, Any]

    def __init__(self, generation: _native.Generation):
        self._generation = generation
        self.data = json.loads(generation.json())
        self.fits = self.data["fits"]
        self.first_token_seconds = self.data["first_token_seconds"]
        self.tokens_per_second = self.data["tokens_per_second"]
        rows = self.data["tokens"]
        self.tokens = None if rows is None else np.array(rows, np.int64)
        self.prefill = self.data["prefill"]
        self.decode = self.data["decode"]

    def _report(self, advise: bool) -> _native.Report:
        return self._generation.report()

    def __repr__(self) -> str:
        return self._generation.text()


@dataclass(frozen=True, repr=False)
class Fit:
    """The largest size, or the fewest IPUs, with which a model fits."""

    #: `None` if nothing fits.
    value: int | None
    #: With that value, or else the nearest miss.
    run: Run
    _text: str

    @property
    def profile(self) -> dict[str, Any]:
        """The JSON of that run."""
        return self.run.profile

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True, repr=False)
class Check:
    """What the regression gate found. It is true if it passed."""

    #: Whether every case was checked, and is within its baseline and its budget.
    passed: bool
    #: The report, with the cause of each error.
    text: str
    #: The JSON of `ipusim check --json`.
    data: dict[str, Any]
    #: The report for a pull request.
    markdown: str
    #: The report for a CI server.
    junit: str

    def assert_passed(self) -> None:
        """Raises `AssertionError`, with the report, unless it passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.text)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text
