"""Sequential minimal optimisation on the working set, with second-order choice of the pair."""

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.keys import NO_KEY, key_of, position_of
from krkgpu.solver.cpu.state import KernelRows, WorkingSet
from krkgpu.solver.cpu.working_set import block_row
from krkgpu.solver.method import MIN_CURVATURE


@kernel
def worst_pair(ws: WorkingSet, m: int) -> tuple[int, float]:
    """Return the member that most wants to rise, and the violation of the working set."""
    rising, falling = NO_KEY, NO_KEY
    beta, g, lo, hi = ws.beta, ws.g, ws.lo, ws.hi
    for p in range(m):
        up, down = key_of(g[p], p), key_of(-g[p], p)
        rising = max(rising, up if beta[p] < hi[p] else NO_KEY)
        falling = max(falling, down if beta[p] > lo[p] else NO_KEY)
    if rising == NO_KEY or falling == NO_KEY:
        return 0, 0.0
    return position_of(rising), g[position_of(rising)] - g[position_of(falling)]


@kernel
def curvature(k_ij: float) -> float:
    """Return K_ii + K_jj - 2 K_ij; an RBF kernel has ones on its diagonal."""
    exact = 2.0 - 2.0 * k_ij
    return exact if exact > MIN_CURVATURE else MIN_CURVATURE


@kernel
def best_partner(ws: WorkingSet, i: int, k_i: Floats) -> int:
    """Return the member whose fall, against the rise of member i, gains most."""
    best, g_i = NO_KEY, ws.g[i]
    beta, g, lo = ws.beta, ws.g, ws.lo
    for p in range(len(k_i)):
        gap = g_i - g[p]
        key = key_of(gap * abs(gap) / curvature(k_i[p]), p)
        best = max(best, key if beta[p] > lo[p] else NO_KEY)
    return position_of(best)


@kernel
def move_pair(ws: WorkingSet, i: int, j: int, k_i: Floats, k_j: Floats) -> None:
    """Raise beta_i and lower beta_j by the best amount that their bounds allow."""
    room_i, room_j = ws.hi[i] - ws.beta[i], ws.beta[j] - ws.lo[j]
    step = min((ws.g[i] - ws.g[j]) / curvature(k_i[j]), min(room_i, room_j))
    ws.beta[i] = ws.hi[i] if step == room_i else ws.beta[i] + step
    ws.beta[j] = ws.lo[j] if step == room_j else ws.beta[j] - step
    g = ws.g
    for p in range(len(k_i)):
        g[p] -= step * (k_i[p] - k_j[p])


@kernel
def smo_burst(rows: KernelRows, ws: WorkingSet, m: int, steps: int, tolerance: float) -> bool:
    """Take up to `steps` steps. Return whether the working set is solved."""
    for _ in range(steps):
        i, violation = worst_pair(ws, m)
        if not violation >= tolerance:
            return True
        k_i = block_row(rows, ws, m, i)
        j = best_partner(ws, i, k_i)
        move_pair(ws, i, j, k_i, block_row(rows, ws, m, j))
    return False
