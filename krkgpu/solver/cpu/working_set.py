"""Moving the members' part of the problem into the working set, and back."""

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import inlined, kernel, small
from krkgpu.solver.cpu.rbf import exponentials, squares_by_feature
from krkgpu.solver.cpu.rows import fetch_row, sparse_indices, update_gradient
from krkgpu.solver.cpu.state import Chain, KernelRows, WorkingSet
from krkgpu.solver.cpu.vectors import FAR, fill, whole_lanes
from krkgpu.solver.method import DUST_OF_BETA, DUST_OF_TOL


@small
def set_beta(ws: WorkingSet, p: int, value: float) -> None:
    ws.beta[p] = value
    ws.rise_bar[p] = 0.0 if value < ws.hi[p] else FAR
    ws.fall_bar[p] = 0.0 if value > ws.lo[p] else FAR


@kernel
def load_members(rows: KernelRows, chain: Chain, ws: WorkingSet, m: int, middle: float) -> None:
    """Copy in the members' state. Only differences of g matter, so it is centred for precision."""
    for p in range(m):
        i = ws.members[p]
        ws.g[p], ws.lo[p], ws.hi[p] = chain.g[i] - middle, chain.lo[i], chain.hi[i]
        set_beta(ws, p, chain.beta[i])
        ws.has_block_row[p] = False
        for feature in range(len(ws.by_feature)):
            ws.by_feature[feature, p] = rows.points.by_feature[feature, i]
    for p in range(m, whole_lanes(m)):
        ws.g[p], ws.lo[p], ws.hi[p] = 0.0, 0.0, 0.0
        set_beta(ws, p, 0.0)


@kernel
def pick_from_row(rows: KernelRows, ws: WorkingSet, m: int, i: int, line: Floats) -> None:
    start, count = fetch_row(rows, i), rows.entries[i]
    values = rows.ring[start:]
    if count == len(ws.position):
        for q in range(m):
            line[q] = values[np.uint64(ws.members[q])]
        return
    fill(line, 0.0, m)
    indices = sparse_indices(rows, start, count)
    for k in range(count):
        if ws.position[indices[k]] >= 0:
            line[ws.position[indices[k]]] = values[k]


@kernel
def fill_block_row(rows: KernelRows, ws: WorkingSet, m: int, p: int) -> None:
    """With few features, entries are computed sooner than they are picked from a stored row."""
    line = ws.block[p * whole_lanes(m) :]
    if len(ws.by_feature):
        squares_by_feature(ws.by_feature, p, line, m)
        exponentials(line, rows.gamma[0], line, m)
    else:
        pick_from_row(rows, ws, m, ws.members[p], line)
    ws.has_block_row[p] = True


@inlined
def block_row(rows: KernelRows, ws: WorkingSet, m: int, p: int) -> Floats:
    """Return the kernel between member p and every member."""
    if not ws.has_block_row[p]:
        fill_block_row(rows, ws, m, p)
    return ws.block[p * whole_lanes(m) :]


@kernel
def sweep_dust(ws: WorkingSet, m: int, tol: float) -> None:
    """Set to their bound the coefficients that only rounding keeps from it."""
    largest = 0.0
    for p in range(m):
        largest = max(largest, abs(ws.beta[p]))
    dust = min(DUST_OF_BETA * largest, DUST_OF_TOL * tol)
    for p in range(m):
        below, above = ws.beta[p] - ws.lo[p], ws.hi[p] - ws.beta[p]
        if min(below, above) < dust:
            ws.beta[p] = ws.lo[p] if below < above else ws.hi[p]


@kernel
def store_members(rows: KernelRows, chain: Chain, ws: WorkingSet, m: int) -> float:
    """Copy the coefficients back, update g, and empty the set. Return how far they moved."""
    count, distance = 0, 0.0
    for p in range(m):
        i = ws.members[p]
        ws.position[i] = -1
        if ws.beta[p] != chain.beta[i]:
            ws.changed[count], ws.change[count] = i, ws.beta[p] - chain.beta[i]
            distance += abs(ws.change[count])
            chain.beta[i] = ws.beta[p]
            count += 1
    update_gradient(rows, chain.g, ws.changed[:count], ws.change[:count])
    return distance
