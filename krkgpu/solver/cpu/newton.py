"""Newton steps on the free rows, which cross in one move the valleys where SMO zigzags."""

from krkgpu.solver.cpu.block import line_of
from krkgpu.solver.cpu.factor import (
    close_holes,
    drop_lines,
    factor_panels,
    panel_of,
    solve_lower,
    solve_upper,
    truncate_face,
)
from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.lanes import if_less, larger, largest, load, place_of, spread, store, tagged
from krkgpu.solver.cpu.state import DROPS_AT_ONCE, SPARE_LINES, Face, WorkingSet
from krkgpu.solver.cpu.structs import WIDTH
from krkgpu.solver.cpu.vectors import (
    copy,
    fill,
    magnitude,
    subtract_multiple,
    subtract_multiples,
    sum_of,
    tag_mask,
    weighted_dot,
    whole_lanes,
)
from krkgpu.solver.cpu.working_set import set_beta

_NO_ROOM = 1e-200  # Keeps a division by the room finite.
_SUM_ERROR = 1e-13  # Of the sizes of its terms.
_FREE_ROWS_PER_DROP = 32  # A step takes one row to its bound for each so many that are free.


@inlined
def is_free(ws: WorkingSet, p: int) -> bool:
    return p >= 0 and ws.rise_bar[p] + ws.fall_bar[p] == 0.0


@inlined
def is_stale(ws: WorkingSet, face: Face, line: int) -> bool:
    return face.rows[line] >= 0 and not is_free(ws, ws.position[face.rows[line]])


@compiled
def drop_bound_rows(ws: WorkingSet, face: Face) -> None:
    """Take out of the face the rows that are no longer free members of the working set."""
    stale = 0
    for r in range(face.size):
        stale += is_stale(ws, face, r)
    if 5 * stale > face.size:  # Starting again is cheaper.
        truncate_face(face, 0)
    count = 0
    for r in range(face.size):
        if is_stale(ws, face, r):
            face.dropping[count] = r
            count += 1
        if count == DROPS_AT_ONCE or (count and r == face.size - 1):
            drop_lines(face, count)
            count = 0
    close_holes(face)


@compiled
def list_free_rows(ws: WorkingSet, face: Face) -> None:
    """Give a line to each free member that has none, as far as the limit allows."""
    for p in range(ws.m):
        if is_free(ws, p) and not face.contains[ws.members[p]] and face.size < face.limit:
            if face.size == face.room:
                face.outgrown = True
                return
            face.rows[face.size], face.contains[ws.members[p]] = ws.members[p], 1
            face.size += 1


@compiled
def append_free_rows(ws: WorkingSet, face: Face) -> None:
    factored = face.size
    list_free_rows(ws, face)
    for r in range(face.size):
        face.places[r] = ws.position[face.rows[r]]
    if face.size == factored:
        return
    start = factored & -WIDTH  # A panel that is partly filled is factored again.
    for c in range(start, face.size):
        u, kernel = panel_of(face, c & -WIDTH), ws.block[line_of(ws, face.places[c]) :]
        if c % WIDTH == 0:
            fill(u, 0.0, WIDTH * (c + WIDTH))
        for r in range(c + 1):
            u[WIDTH * r + (c & (WIDTH - 1))] = kernel[face.places[r]]
    factor_panels(face, start)


@compiled
def start_descent(ws: WorkingSet, face: Face) -> None:
    f = face.size
    for r in range(f):
        p = face.places[r]
        face.ones[r], face.slope[r] = 1.0, ws.g[p]
        face.beta[r], face.lo[r], face.hi[r] = ws.beta[p], ws.lo[p], ws.hi[p]
    for r in range(f, whole_lanes(f)):
        face.ones[r], face.slope[r], face.beta[r], face.lo[r], face.hi[r] = 0.0, 0.0, 0.0, 0.0, 0.0
    subtract_multiple(face.slope, sum_of(face.slope, f) / f, face.ones, f)
    solve_lower(face, face.ones, face.slope)


@inlined
def find_direction(face: Face, free: int, deficit: float) -> None:
    """Solve K_FF d = g_F - b for the d and b with sum(d) = deficit."""
    f, ones, slope, direction = face.size, face.ones, face.slope, face.direction
    offset = (weighted_dot(ones, slope, face.d, f) - deficit) / weighted_dot(ones, ones, face.d, f)
    subtract_multiple(slope, offset, ones, f)
    solve_upper(face, slope, direction)
    excess = (sum_of(direction, f) - deficit) / free  # What rounding has added, for each row.
    for r in range(0, f, WIDTH):
        store(direction, r, if_less(0.0, load(face.d, r), load(direction, r) - excess, 0.0))


@inlined
def bound_ahead(face: Face, line: int) -> float:
    return face.hi[line] if face.direction[line] > 0 else face.lo[line]


@inlined
def find_blocking(face: Face, most: int) -> int:
    """List in `dropping` the first lines to reach a bound within a whole step. Return how many."""
    urgency, mask = face.g, tag_mask(face.size)
    for r in range(0, face.size, WIDTH):
        d, beta = load(face.direction, r), load(face.beta, r)
        room = if_less(0.0, d, load(face.hi, r) - beta, beta - load(face.lo, r))
        store(urgency, r, tagged(larger(d, 0.0 - d) / larger(room, _NO_ROOM), r, mask))
    for count in range(most):
        greatest = spread(-1.0)
        for r in range(0, face.size, WIDTH):
            greatest = larger(load(urgency, r), greatest)
        if largest(greatest) < 0.0:  # All are taken, or NaN.
            return count
        line = place_of(largest(greatest), mask)
        if not abs(bound_ahead(face, line) - face.beta[line]) < abs(face.direction[line]):
            return count
        face.dropping[count], urgency[line] = line, -1.0
    return most


@inlined
def take_step(face: Face, length: float) -> None:
    for r in range(0, face.size, WIDTH):
        beta = larger(load(face.beta, r) + length * load(face.direction, r), load(face.lo, r))
        store(face.beta, r, if_less(beta, load(face.hi, r), beta, load(face.hi, r)))
        store(face.slope, r, (1.0 - length) * load(face.slope, r))


@compiled
def step_to_bounds(face: Face, count: int) -> None:
    """Go on until the last of the blocking lines reaches its bound, holding the others at theirs.

    That changes sum(beta), which the next direction makes good.
    """
    last = face.dropping[count - 1]
    length = (bound_ahead(face, last) - face.beta[last]) / face.direction[last]
    held_back = face.g
    for k in range(count - 1):
        c = face.dropping[k]
        held_back[k] = face.beta[c] + length * face.direction[c] - bound_ahead(face, c)
    take_step(face, length)
    face.beta[last] = bound_ahead(face, last)
    for k in range(count - 1):
        c = face.dropping[k]
        face.beta[c] = bound_ahead(face, c)
        column = panel_of(face, c & -WIDTH)[c & (WIDTH - 1) :]
        for r in range(c):
            face.slope[r] += held_back[k] * column[WIDTH * r]
        face.slope[c] += held_back[k]


@compiled
def descend(face: Face, in_blocks: bool) -> bool:
    """Step and drop until a whole step stays in bounds. Return whether sum(beta) is as it was."""
    f, free = face.size, face.size
    wanted, rounding = sum_of(face.beta, f), _SUM_ERROR * magnitude(face.beta, f)
    while free > 1:
        find_direction(face, free, wanted - sum_of(face.beta, f))
        most = min(1 + free // _FREE_ROWS_PER_DROP, DROPS_AT_ONCE) if in_blocks else 1
        count = find_blocking(face, most)
        if count == 0:
            take_step(face, 1.0)
            break
        step_to_bounds(face, count)
        drop_lines(face, count)
        free -= count
    return abs(wanted - sum_of(face.beta, f)) <= rounding + _SUM_ERROR * magnitude(face.beta, f)


@compiled
def accept_if_better(ws: WorkingSet, face: Face) -> bool:
    """Move the working set to the end of the descent, unless that is worse."""
    f, moved, gain = face.size, face.direction, 0.0
    copy(face.g, ws.g, ws.m)
    for first in range(0, f, SPARE_LINES):
        count = min(SPARE_LINES, f - first)
        for k in range(count):
            p = face.places[first + k]
            moved[first + k], face.dropping[k] = face.beta[first + k] - ws.beta[p], line_of(ws, p)
        subtract_multiples(face.g, moved[first:], ws.block, face.dropping, count, ws.m)
    for r in range(f):
        gain += moved[r] * (face.g[face.places[r]] + ws.g[face.places[r]])
    if not gain >= 0.0:
        return False
    for r in range(f):
        set_beta(ws, face.places[r], face.beta[r])
    copy(ws.g, face.g, ws.m)
    return True


@compiled
def newton_descent(ws: WorkingSet, face: Face) -> None:
    """Go to the optimum over the free rows, dropping each one that reaches a bound on the way.

    Dropping them in blocks may end lower than it began, and then they are dropped one by one.
    If that too ends lower, rounding has spoilt the factors.
    """
    for in_blocks in (True, False):
        drop_bound_rows(ws, face)
        append_free_rows(ws, face)
        if face.size < 2 or face.outgrown:
            return
        start_descent(ws, face)
        if descend(face, in_blocks) and accept_if_better(ws, face):
            return
        if face.size < _FREE_ROWS_PER_DROP:
            break
    truncate_face(face, 0)
