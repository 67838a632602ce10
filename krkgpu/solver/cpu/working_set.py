"""Choosing the rows of a round, and moving their part of the problem in and out."""

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import inlined, kernel
from krkgpu.solver.cpu.keys import NO_KEY, key_of, position_of
from krkgpu.solver.cpu.rows import fetch_row, update_gradient
from krkgpu.solver.cpu.state import Chain, KernelRows, WorkingSet
from krkgpu.solver.method import DUST_OF_BETA, DUST_OF_TOL


@kernel
def add_member(ws: WorkingSet, m: int, i: int) -> int:
    """Add row i to a set of m rows, unless it is there. Return the new size."""
    if ws.position[i] >= 0:
        return m
    ws.position[i], ws.members[m] = m, i
    return m + 1


@kernel
def add_free_rows(chain: Chain, ws: WorkingSet) -> int:
    m = 0
    for i in range(len(chain.beta)):
        if chain.lo[i] < chain.beta[i] < chain.hi[i]:
            m = add_member(ws, m, i)
    return m


@kernel
def add_violators(
    chain: Chain, ws: WorkingSet, m: int, count: int, side: float, middle: float
) -> int:
    """Add up to `count` rows that most want to rise (side 1) or to fall (side -1).

    Row i belongs to bucket i % count, and each bucket gives its worst row. That takes one
    vectorised pass, and the worst row of all is always among them.
    """
    keys = ws.bucket_keys[:count]
    for bucket in range(count):
        keys[bucket] = NO_KEY
    bounds = chain.hi if side > 0 else chain.lo
    for start in range(0, len(bounds), count):
        end = start + count
        g, beta, bound = chain.g[start:end], chain.beta[start:end], bounds[start:end]
        position = ws.position[start:end]
        for bucket in range(len(g)):
            key = key_of(side * (g[bucket] - middle), start + bucket)
            eligible = (beta[bucket] != bound[bucket]) & (position[bucket] < 0)
            keys[bucket] = max(keys[bucket], key if eligible else NO_KEY)
    for key in keys:
        if key != NO_KEY:
            m = add_member(ws, m, position_of(key))
    return m


@kernel
def load(chain: Chain, ws: WorkingSet, m: int, middle: float) -> None:
    """Copy in the members' state. Only differences of g matter, so it is centred for precision."""
    for p in range(m):
        i = ws.members[p]
        ws.beta[p], ws.g[p] = chain.beta[i], chain.g[i] - middle
        ws.lo[p], ws.hi[p] = chain.lo[i], chain.hi[i]
        ws.has_block_row[p] = False


@kernel
def fill_block_row(rows: KernelRows, ws: WorkingSet, m: int, p: int) -> None:
    row, line = rows.store[fetch_row(rows, ws.members[p])], ws.block[p * m :]
    for q in range(m):
        line[q] = row[np.uint64(ws.members[q])]
    ws.has_block_row[p] = True


@inlined
def block_row(rows: KernelRows, ws: WorkingSet, m: int, p: int) -> Floats:
    """Return the kernel between member p and every member."""
    if not ws.has_block_row[p]:
        fill_block_row(rows, ws, m, p)
    return ws.block[p * m : (p + 1) * m]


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
def store(rows: KernelRows, chain: Chain, ws: WorkingSet, m: int) -> float:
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
