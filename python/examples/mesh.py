"""A sparse product on a mesh, under a random partition and under one from METIS.

It needs `pip install pymetis`.
"""

import numpy as np
import pymetis
from numpy.typing import NDArray

import ipusim

SIDE, FEATURES, TILES = 192, 16, 1472
rng = np.random.default_rng(0)

# Triangles on a torus, whose nodes are numbered in no order. Each node has six neighbours.
nodes = rng.permutation(SIDE * SIDE).reshape(SIDE, SIDE)
neighbours = np.empty((nodes.size, 6), int)
for edge, step in enumerate([(0, 1), (1, 0), (1, 1), (0, -1), (-1, 0), (-1, -1)]):
    neighbours[nodes, edge] = np.roll(nodes, step, axis=(0, 1))
weights = rng.random(neighbours.shape, np.float32)
features = rng.random((nodes.size, FEATURES), np.float32)


@ipusim.vertex(issues=lambda w, x, y: 10 + x.size)
def weigh(w: NDArray[np.float32], x: NDArray[np.float32], y: NDArray[np.float32]) -> None:
    y[...] = np.einsum("ne,nef->nf", w, x)


def product(owner: NDArray[np.int64]) -> ipusim.Graph:
    """`owner` has each node's tile, whose six workers share its nodes."""
    g = ipusim.Graph(tiles=TILES)
    w = g.constant("w", weights, layout=owner)
    x = g.input("x", features, layout=owner)
    y = g.variable("y", like=x)
    vertices = [
        (tile, [w[rows], x[neighbours[rows]]], [y[rows]])
        for tile in range(TILES)
        for rows in np.array_split(np.flatnonzero(owner == tile), 6)
    ]
    g.execute(weigh, vertices)
    g.output("y", y)
    return g


_, parts = pymetis.part_graph(TILES, neighbours.tolist())
graphs = {"random": product(rng.permutation(parts)), "METIS": product(np.array(parts))}
for g in graphs.values():
    g.run(expect={"y": np.einsum("ne,nef->nf", weights, features[neighbours])})
print(ipusim.compare(graphs))
