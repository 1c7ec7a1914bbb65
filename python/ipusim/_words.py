"""Python's values, as the command's options take them."""

import os
from typing import TypeAlias, TypedDict

import numpy as np

File: TypeAlias = str | os.PathLike[str]


class Machine(TypedDict, total=False):
    """The options that describe a machine, and how its ops are planned."""

    target: File
    tiles: int
    ipus: int
    memory_share: float
    partials: str


def word(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
