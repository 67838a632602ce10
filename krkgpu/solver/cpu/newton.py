"""Newton steps on the free rows, which cross in one move the valleys where SMO zigzags."""

from krkgpu.solver.cpu.factor import (
    append_row,
    clear_face,
    close_holes,
    drop_line,
    solve_lower,
    solve_upper,
)
from krkgpu.solver.cpu.jit import kernel, small
from krkgpu.solver.cpu.lanes import WIDTH, if_less, larger, largest, load, spread, store, tagged
from krkgpu.solver.cpu.state import Face, KernelRows, WorkingSet
from krkgpu.solver.cpu.vectors import (
    MEMBER_TAG,
    copy,
    fill,
    place_of,
    subtract_four,
    subtract_multiple,
    sum_of,
    weighted_dot,
)
from krkgpu.solver.cpu.working_set import block_row, set_beta

_NO_ROOM = 1e-200  # Keeps a division by the room finite.


@small
def is_free(ws: WorkingSet, p: int) -> bool:
    return p >= 0 and ws.rise_bar[p] + ws.fall_bar[p] == 0.0


@kernel
def drop_bound_rows(ws: WorkingSet, face: Face) -> None:
    """Take out of the face the rows that are no longer free members of the working set."""
    f, stale = face.size[0], 0
    for r in range(f):
        stale += face.rows[r] >= 0 and not is_free(ws, ws.position[face.rows[r]])
    if 3 * stale > f:  # Starting again is cheaper.
        clear_face(face)
        return
    for r in range(f - 1, -1, -1):
        if face.rows[r] >= 0 and not is_free(ws, ws.position[face.rows[r]]):
            drop_line(face, r)
    close_holes(face)


@kernel
def append_free_rows(rows: KernelRows, ws: WorkingSet, m: int, face: Face) -> None:
    for r in range(face.size[0]):
        face.places[r] = ws.position[face.rows[r]]
    for p in range(m):
        if is_free(ws, p) and not face.contains[ws.members[p]]:
            k_p, f = block_row(rows, ws, m, p), face.size[0]
            for r in range(f):
                face.direction[r] = k_p[face.places[r]]
            fill(face.direction[f:], 0.0, WIDTH)
            append_row(face, ws.members[p], face.direction)
            face.places[f] = p


@kernel
def start_descent(ws: WorkingSet, face: Face) -> None:
    f = face.size[0]
    for r in range(f):
        p = face.places[r]
        face.ones[r], face.slope[r] = 1.0, ws.g[p]
        face.beta[r], face.lo[r], face.hi[r] = ws.beta[p], ws.lo[p], ws.hi[p]
    subtract_multiple(face.slope, sum_of(face.slope, f) / f, face.ones, f)
    solve_lower(face.u, face.inverse_d, f, face.ones)
    solve_lower(face.u, face.inverse_d, f, face.slope)


@small
def find_direction(face: Face, free: int) -> None:
    """Solve K_FF d = g_F - b for the d and b with sum(d) = 0."""
    f, ones, slope, direction = face.size[0], face.ones, face.slope, face.direction
    offset = weighted_dot(ones, slope, face.d, f) / weighted_dot(ones, ones, face.d, f)
    subtract_multiple(slope, offset, ones, f)
    solve_upper(face.u, f, slope, direction)
    excess = sum_of(direction, f) / free  # What rounding has left of sum(d), for each row.
    for r in range(0, f, WIDTH):
        store(direction, r, if_less(0.0, load(face.d, r), load(direction, r) - excess, 0.0))


@small
def first_to_block(face: Face) -> int:
    """Return the line that reaches its bound first along the direction."""
    most = spread(0.0)
    for r in range(0, face.size[0], WIDTH):
        d, beta = load(face.direction, r), load(face.beta, r)
        room = if_less(0.0, d, load(face.hi, r) - beta, beta - load(face.lo, r))
        most = larger(tagged(larger(d, 0.0 - d) / larger(room, _NO_ROOM), r, MEMBER_TAG), most)
    return place_of(largest(most), MEMBER_TAG)


@small
def step_to_bound(face: Face) -> int:
    """Go along the direction as far as the bounds allow. Return the line that blocks, or -1."""
    line = first_to_block(face)
    bound = face.hi[line] if face.direction[line] > 0 else face.lo[line]
    blocked = abs(bound - face.beta[line]) < abs(face.direction[line])
    length = (bound - face.beta[line]) / face.direction[line] if blocked else 1.0
    for r in range(0, face.size[0], WIDTH):
        beta = larger(load(face.beta, r) + length * load(face.direction, r), load(face.lo, r))
        store(face.beta, r, if_less(beta, load(face.hi, r), beta, load(face.hi, r)))
        store(face.slope, r, (1.0 - length) * load(face.slope, r))
    if not blocked:
        return -1
    face.beta[line] = bound
    return line


@kernel
def gradient_after(rows: KernelRows, ws: WorkingSet, m: int, face: Face) -> None:
    """Compute the working set's gradient at the end of the descent."""
    f, at, moved = face.size[0], face.places, face.direction
    for r in range(f):
        moved[r] = face.beta[r] - ws.beta[at[r]]
    copy(face.g, ws.g, m)
    for r in range(0, f - 3, 4):
        a, b = block_row(rows, ws, m, at[r]), block_row(rows, ws, m, at[r + 1])
        c, d = block_row(rows, ws, m, at[r + 2]), block_row(rows, ws, m, at[r + 3])
        subtract_four(
            face.g, (moved[r], moved[r + 1], moved[r + 2], moved[r + 3]), (a, b, c, d), 0, m
        )
    for r in range(f - f % 4, f):
        subtract_multiple(face.g, moved[r], block_row(rows, ws, m, at[r]), m)


@kernel
def accept_if_better(ws: WorkingSet, m: int, face: Face) -> bool:
    """Move the working set to the end of the descent, unless rounding has made that worse."""
    gain = 0.0
    for r in range(face.size[0]):
        p = face.places[r]
        gain += (face.beta[r] - ws.beta[p]) * (face.g[p] + ws.g[p])
    if not gain >= 0.0:
        return False
    for r in range(face.size[0]):
        set_beta(ws, face.places[r], face.beta[r])
    copy(ws.g, face.g, m)
    return True


@kernel
def newton_descent(rows: KernelRows, ws: WorkingSet, m: int, face: Face) -> None:
    """Go to the optimum over the free rows, dropping each one that reaches a bound on the way."""
    drop_bound_rows(ws, face)
    append_free_rows(rows, ws, m, face)
    if face.size[0] < 2:
        return
    start_descent(ws, face)
    for free in range(face.size[0], 1, -1):
        find_direction(face, free)
        blocking = step_to_bound(face)
        if blocking < 0:
            break
        drop_line(face, blocking)
    gradient_after(rows, ws, m, face)
    if not accept_if_better(ws, m, face):
        clear_face(face)
