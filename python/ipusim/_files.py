"""The keywords that write or read files beside a call's result."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error
from ._options import File
from ._results import _Reported


def check_destinations(written: Sequence[File | None], *read: object) -> None:
    """Refuses, before anything runs, to write where there is no folder or over a file in `read`."""
    in_use = {Path(path).resolve() for path in _paths_in(read)}
    for path in (Path(path) for path in written if path is not None):
        if not path.parent.is_dir():
            raise Error(f"{path}: there is no folder {path.parent}")
        if path.resolve() in in_use:
            raise Error(f"{path}: this run already uses that file; write to another")
        in_use.add(path.resolve())


def _paths_in(given: object) -> Iterator[File]:
    if isinstance(given, str | os.PathLike):
        yield given
    elif isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from _paths_in(each)


def _write_whole(path: File, write: Callable[[IO[bytes]], object]) -> None:
    """A failure leaves any older file as it was."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                write(device)
            return
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                write(file)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from error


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


def read_expected(expect: Mapping[str, ArrayLike] | File) -> Mapping[str, ArrayLike]:
    try:
        if not isinstance(expect, str | os.PathLike):
            expected = dict(expect)
        elif Path(expect).is_dir():
            expected = {file.stem: np.load(file) for file in Path(expect).glob("[!.]*.npy")}
        elif zipfile.is_zipfile(expect):
            with np.load(expect) as archive:
                expected = dict(archive)
        else:
            raise Error(f"{expect}: expected an .npz file, or a folder of .npy files")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Error(f"`expect` cannot be read: {error}") from error
    if not expected:
        raise Error("`expect` holds no arrays")
    return expected


def check_outputs(
    outputs: Mapping[str, NDArray[Any]], expected: Mapping[str, ArrayLike], rtol: float, atol: float
) -> None:
    for name, values in expected.items():
        if name not in outputs:
            raise Error(f"there is no output `{name}`; choose from {', '.join(outputs)}")
        want = np.asarray(values)
        if want.shape != outputs[name].shape:
            raise AssertionError(f"`{name}` has the shape {outputs[name].shape}, not {want.shape}")
        message = f"`{name}` differs"
        if outputs[name].dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], want, rtol, atol, err_msg=message)
        else:
            np.testing.assert_array_equal(outputs[name], want, err_msg=message)
