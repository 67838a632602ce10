"""Arranging the data so that its distances come fastest."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.distances import DistancesTo, centre_of
from krkgpu.solver.cpu.lanes import padded
from krkgpu.solver.cpu.state import Points, with_padding
from krkgpu.solver.memory import MemoryPlan
from krkgpu.solver.method import MANY_FEATURES

_BLOCK_ROWS = 64


def arrange(x: Floats, plan: MemoryPlan) -> Points:
    nothing = np.empty((0, 0))
    if x.shape[1] < MANY_FEATURES:
        return Points(with_padding(x.T), nothing, nothing)
    x = np.ascontiguousarray(x[np.minimum(np.arange(padded(len(x))), len(x) - 1)])
    if not plan.keeps_distances:
        return Points(nothing, x, nothing)
    distances, squares = DistancesTo(x, centre_of(x)), np.empty((len(x), len(x)))

    def fill(start: int) -> None:
        squares[start : start + _BLOCK_ROWS] = distances(x[start : start + _BLOCK_ROWS])

    with ThreadPoolExecutor(plan.threads) as pool:
        list(pool.map(fill, range(0, len(x), _BLOCK_ROWS)))
    return Points(nothing, nothing, squares)
