"""Choosing the rows of a round."""

from krkgpu.solver.cpu.jit import kernel, small
from krkgpu.solver.cpu.lanes import (
    WIDTH,
    if_less,
    larger,
    largest,
    load,
    spread,
    store,
    tagged,
    total,
)
from krkgpu.solver.cpu.state import Chain, WorkingSet
from krkgpu.solver.cpu.vectors import FAR, ROW_TAG, fill, place_of
from krkgpu.solver.method import MIN_VIOLATORS, WORKING_SET


@kernel
def survey(chain: Chain) -> tuple[float, float, int]:
    """Return max(g[beta < hi]), min(g[beta > lo]) and the number of free rows."""
    top, minus_bottom, free = spread(-FAR), spread(-FAR), spread(0.0)
    for k in range(0, len(chain.g), WIDTH):
        beta, g, lo, hi = (
            load(chain.beta, k),
            load(chain.g, k),
            load(chain.lo, k),
            load(chain.hi, k),
        )
        top = larger(if_less(beta, hi, g, -FAR), top)
        minus_bottom = larger(if_less(lo, beta, 0.0 - g, -FAR), minus_bottom)
        free += if_less(beta, hi, if_less(lo, beta, 1.0, 0.0), 0.0)
    return largest(top), -largest(minus_bottom), int(total(free))


@small
def add_member(ws: WorkingSet, m: int, i: int) -> int:
    """Add row i to a set of m rows, unless it is there. Return the new size."""
    if ws.position[i] >= 0:
        return m
    ws.position[i], ws.members[m] = m, i
    return m + 1


@kernel
def add_free_rows(chain: Chain, ws: WorkingSet) -> int:
    m = 0
    for k in range(0, len(chain.beta), WIDTH):
        beta = load(chain.beta, k)
        if largest(if_less(beta, load(chain.hi, k), beta - load(chain.lo, k), 0.0)) > 0.0:
            for i in range(k, k + WIDTH):
                if (chain.lo[i] < chain.beta[i]) & (chain.beta[i] < chain.hi[i]):
                    m = add_member(ws, m, i)
    return m


@kernel
def find_violators(chain: Chain, ws: WorkingSet, buckets: int, middle: float, whole: bool) -> None:
    """Find the row of each bucket that most wants to rise, and the one that most wants to fall.

    Row i belongs to bucket i % buckets. That takes one pass and no sorting, and the worst row of
    all is always found. With `whole`, the free rows are members already and are passed over.
    """
    n, free_bar = len(chain.g), FAR if whole else 0.0
    fill(ws.rising, -FAR, buckets)
    fill(ws.falling, -FAR, buckets)
    for start in range(0, n, buckets):
        for bucket in range(0, min(buckets, n - start), WIDTH):
            k = start + bucket
            beta, lo, hi = load(chain.beta, k), load(chain.lo, k), load(chain.hi, k)
            excess = load(chain.g, k) - middle
            up = if_less(beta, hi, excess - if_less(lo, beta, free_bar, 0.0), -FAR)
            down = if_less(lo, beta, 0.0 - excess - if_less(beta, hi, free_bar, 0.0), -FAR)
            store(ws.rising, bucket, larger(tagged(up, k, ROW_TAG), load(ws.rising, bucket)))
            store(ws.falling, bucket, larger(tagged(down, k, ROW_TAG), load(ws.falling, bucket)))


@kernel
def choose_members(chain: Chain, ws: WorkingSet, whole: bool, middle: float) -> int:
    """Fill the working set with every free row, if `whole`, and with violators. Return its size."""
    m = add_free_rows(chain, ws) if whole else 0
    size = min(max(WORKING_SET, m + max(MIN_VIOLATORS, m // 2)), len(ws.members))
    buckets = (size - m) // (2 * WIDTH) * WIDTH
    find_violators(chain, ws, buckets, middle, whole)
    for worst in (ws.rising, ws.falling):
        for bucket in range(buckets):
            if worst[bucket] > -FAR / 2:
                m = add_member(ws, m, place_of(worst[bucket], ROW_TAG))
    return m
