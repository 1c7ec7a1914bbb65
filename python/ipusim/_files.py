"""The keywords that write or read files beside a call's result."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error
from ._options import File
from ._results import _Reported


def _write_whole(path: File, write: Callable[[IO[bytes]], object]) -> None:
    """A failure leaves any older file as it was."""
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            write(file)
        draft.replace(target)


def write_reports(result: _Reported, html: File | None, trace: File | None) -> None:
    if html is not None:
        _write_whole(html, lambda file: file.write(result.html().encode()))
    if trace is not None:
        _write_whole(trace, lambda file: file.write(result.trace().encode()))


def save_outputs(path: File, outputs: Mapping[str, NDArray[Any]]) -> None:
    # `numpy.savez` takes names as keywords, so an output called `file` would break it.
    def write(file: IO[bytes]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for name, values in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)

    _write_whole(path, write)


def check_outputs(
    outputs: Mapping[str, NDArray[Any]],
    expect: Mapping[str, ArrayLike] | File,
    rtol: float,
    atol: float,
) -> None:
    if not isinstance(expect, str | os.PathLike):
        expected = dict(expect)
    elif Path(expect).is_dir():
        expected = {file.stem: np.load(file) for file in Path(expect).glob("*.npy")}
    else:
        with np.load(expect) as archive:
            expected = dict(archive)
    if not expected:
        raise Error("`expect` holds no arrays")
    for name, values in expected.items():
        if name not in outputs:
            raise Error(f"there is no output `{name}`; choose from {', '.join(outputs)}")
        want = np.asarray(values)
        if want.shape != outputs[name].shape:
            raise AssertionError(f"`{name}` has the shape {outputs[name].shape}, not {want.shape}")
        np.testing.assert_allclose(outputs[name], want, rtol, atol, err_msg=f"`{name}` differs")
