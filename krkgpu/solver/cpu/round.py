"""One round of a fit: choose a working set, solve it, and update the gradient."""

from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.newton import newton_descent
from krkgpu.solver.cpu.selection import choose_members
from krkgpu.solver.cpu.smo import smo_burst
from krkgpu.solver.cpu.state import Chain, Face, KernelRows, WorkingSet
from krkgpu.solver.cpu.working_set import load_members, store_members, sweep_dust
from krkgpu.solver.method import (
    INNER_SHARE,
    MAX_BURSTS,
    MIN_BURST,
    MIN_VIOLATORS,
    PARTIAL_INNER_SHARE,
    SMALL_FACE,
)


@kernel
def alternate(rows: KernelRows, ws: WorkingSet, m: int, face: Face, tolerance: float) -> None:
    """Let Newton descents solve the face and SMO change it, each given about the same time."""
    for _ in range(MAX_BURSTS):
        newton_descent(rows, ws, m, face)
        if smo_burst(rows, ws, m, MIN_BURST + face.size[0] ** 2 // (4 * m), tolerance):
            return


@kernel
def run_round(
    rows: KernelRows, chain: Chain, ws: WorkingSet, face: Face, top: float, bottom: float, free: int
) -> float:
    """Return how far the coefficients moved."""
    state = chain.progress[0]
    # A large face is first left to SMO, until that has cost as much as factoring it would.
    if free > SMALL_FACE and state.partial_work > float(free) ** 3 / 3:
        state.wide = True
    whole = (state.wide or free <= SMALL_FACE) and free + MIN_VIOLATORS <= len(ws.members)
    middle = (top + bottom) / 2
    m = choose_members(chain, ws, whole, middle)
    load_members(rows, chain, ws, m, middle)
    share = INNER_SHARE if whole else PARTIAL_INNER_SHARE
    tolerance = max(chain.tol / 2, share * (top - bottom))
    if whole or (not smo_burst(rows, ws, m, 4 * m, tolerance) and state.wide):
        alternate(rows, ws, m, face, tolerance)
    if not whole:
        state.partial_work += m * (len(chain.y) + 4.0 * m)
    sweep_dust(ws, m, chain.tol)
    return store_members(rows, chain, ws, m)
