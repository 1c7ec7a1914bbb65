"""A five-point stencil on a whole chip, in blocks and in strips.

Blocks move far fewer bytes, but must pack their columns an element at a time.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import ipusim


@ipusim.vertex(issues=lambda halo, out: 10 + 3 * out.size)
def relax(halo: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    out[...] = (halo[:-2, 1:-1] + halo[2:, 1:-1] + halo[1:-1, :-2] + halo[1:-1, 2:]) / 4


def interior(size: int, parts: int) -> list[tuple[int, int]]:
    """Where each part of an axis starts and ends, less the edges, which stay as they are."""
    cuts = [min(max(part * size // parts, 1), size - 1) for part in range(parts + 1)]
    return list(pairwise(cuts))


def stencil(start: NDArray[np.float32], down: int, across: int, trips: int) -> ipusim.Graph:
    g = ipusim.Graph()
    u = g.input("u", start, layout=f"grid:{down}x{across}")
    v = g.variable("v", like=u)
    vertices = []
    for row, (top, bottom) in enumerate(interior(u.shape[0], down)):
        for column, (left, right) in enumerate(interior(u.shape[1], across)):
            halo = u[top - 1 : bottom + 1, left - 1 : right + 1]
            vertices.append((row * across + column, [halo], [v[top:bottom, left:right]]))
    with g.repeat(trips):
        g.execute(relax, vertices)
        g.copy(v[1:-1, 1:-1], u[1:-1, 1:-1])
    g.output("u", u)
    return g


if __name__ == "__main__":
    start = np.random.default_rng(0).random((2944, 2048), np.float32)
    blocks, strips = stencil(start, 46, 32, trips=5), stencil(start, 1472, 1, trips=5)

    expected = start.copy()
    for _ in range(5):
        relax(expected.copy(), expected[1:-1, 1:-1])
    blocks.run(expect={"u": expected})

    print(ipusim.compare({"blocks": blocks, "strips": strips}))
