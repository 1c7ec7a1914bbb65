"""The regression gate as a pytest fixture. Installing the package registers it."""

import re
from collections.abc import Callable
from typing import Any

import pytest

from . import Check, check


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--ipusim-update", action="store_true", help="record the baselines of ipusim_gate"
    )


@pytest.fixture
def ipusim_gate(request: pytest.FixtureRequest) -> Callable[..., Check]:
    """Fails the test if a graph, a run or a model costs more than its baseline.

    It takes the keywords of `ipusim.check`. The baseline is `baselines/FILE/TEST.baseline.json`,
    beside the test's file, and `pytest --ipusim-update` records it.
    """
    within_file = request.node.nodeid.partition("::")[2].replace("::", ".")
    stem = re.sub(r"[^\w.\[\]-]", lambda found: f"%{ord(found[0]):02X}", within_file)
    folder = request.path.parent / "baselines" / request.path.stem
    update = request.config.getoption("--ipusim-update")
    calls = 0

    def gate(subject: Any, **keywords: Any) -> Check:
        __tracebackhide__ = True
        nonlocal calls
        calls += 1
        baseline = folder / f"{stem}{'' if calls == 1 else f'.{calls}'}.baseline.json"
        if update:
            folder.mkdir(parents=True, exist_ok=True)
            keywords.update(update=True, tolerance=None, exact=False, by=None)
        verdict = check(subject, **{"baseline": baseline, **keywords})
        if not verdict.passed:
            pytest.fail(f"{verdict.text}`pytest --ipusim-update` records baselines.", pytrace=False)
        return verdict

    return gate
