"""Dividing the chains into waves, each of which fits on the card at once."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krkgpu.errors import InputError
from krkgpu.solver.task import Task


@dataclass(frozen=True)
class Wave:
    tasks: list[int]
    stored: int  # Rows of each gamma's matrix that are kept; the others are computed on demand.


def plan_waves(
    tasks: Sequence[Task], chain_bytes: int, fixed_bytes: int, budget: int
) -> Iterator[Wave]:
    """Take whole gammas while their whole matrices fit, and else what does fit of one gamma."""
    n, room = len(tasks[0].weight), budget - fixed_bytes
    if room < chain_bytes:
        raise InputError(
            f"{budget / 1e6:.3g} MB of device memory is too little for this search; the least "
            f"that works is {math.ceil((fixed_bytes + chain_bytes) / 1e6)}MB"
        )
    by_gamma: dict[float, list[int]] = defaultdict(list)
    for index, task in enumerate(tasks):
        by_gamma[task.gamma].append(index)
    wave, left = list[int](), room
    for gamma in sorted(by_gamma, reverse=True):  # So that the slow gammas share a wave.
        chains = by_gamma[gamma]
        needed = 8 * n * n + len(chains) * chain_bytes
        if wave and needed > left:
            yield Wave(wave, n)
            wave, left = [], room
        if needed <= left:
            wave, left = wave + chains, left - needed
            continue
        at_once = min(len(chains), room // chain_bytes)
        for first in range(0, len(chains), at_once):
            yield Wave(
                chains[first : first + at_once], min(n, (room - at_once * chain_bytes) // (8 * n))
            )
    if wave:
        yield Wave(wave, n)
