"""Newton steps on the free rows, which cross in one move the valleys where SMO zigzags."""

from krkgpu.solver.cpu.factor import (
    append_row,
    clear_face,
    close_holes,
    drop_line,
    solve_lower,
    solve_upper,
)
from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.state import Face, KernelRows, WorkingSet
from krkgpu.solver.cpu.vectors import copy, dot, mean, subtract_multiple
from krkgpu.solver.cpu.working_set import block_row


@kernel
def is_free(ws: WorkingSet, p: int) -> bool:
    return p >= 0 and ws.lo[p] < ws.beta[p] < ws.hi[p]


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
    for p in range(m):
        if is_free(ws, p) and not face.contains[ws.members[p]]:
            k_p = block_row(rows, ws, m, p)
            for r in range(face.size[0]):
                face.spare[r] = k_p[ws.position[face.rows[r]]]
            append_row(face, ws.members[p], face.spare)


@kernel
def start_descent(ws: WorkingSet, m: int, face: Face) -> None:
    f = face.size[0]
    for r in range(f):
        face.ones[r], face.slope[r] = 1.0, ws.g[ws.position[face.rows[r]]]
    subtract_multiple(face.slope[:f], mean(face.slope[:f]), face.ones[:f])
    solve_lower(face, face.ones)
    solve_lower(face, face.slope)
    copy(face.beta[:m], ws.beta)


@kernel
def find_direction(face: Face, free: int) -> None:
    """Solve K_FF d = g_F - b for the d and b with sum(d) = 0."""
    f = face.size[0]
    ones, slope, direction = face.ones[:f], face.slope[:f], face.direction[:f]
    subtract_multiple(slope, dot(ones, slope) / dot(ones, ones), ones)
    solve_upper(face, slope, direction)
    excess = mean(direction) * f / free  # What rounding has left of sum(d), for each row.
    for r in range(f):
        direction[r] -= excess if face.rows[r] >= 0 else 0.0


@kernel
def step_to_bound(ws: WorkingSet, face: Face) -> int:
    """Go along the direction as far as the bounds allow. Return the line that blocks, or -1."""
    f, length, blocking = face.size[0], 1.0, -1
    for r in range(f):
        if face.rows[r] >= 0:
            p, d = ws.position[face.rows[r]], face.direction[r]
            room = (ws.hi[p] if d > 0 else ws.lo[p]) - face.beta[p]
            if abs(room) < length * abs(d):
                length, blocking = room / d, r
    for r in range(f):
        if face.rows[r] >= 0:
            p, d = ws.position[face.rows[r]], face.direction[r]
            face.beta[p] = min(max(face.beta[p] + length * d, ws.lo[p]), ws.hi[p])
            if r == blocking:
                face.beta[p] = ws.hi[p] if d > 0 else ws.lo[p]
            face.slope[r] *= 1.0 - length
    return blocking


@kernel
def accept_if_better(rows: KernelRows, ws: WorkingSet, m: int, face: Face) -> bool:
    """Move the working set to the end of the descent, unless rounding has made that worse."""
    copy(face.g[:m], ws.g)
    for p in range(m):
        if face.beta[p] != ws.beta[p]:
            subtract_multiple(face.g[:m], face.beta[p] - ws.beta[p], block_row(rows, ws, m, p))
    gain = 0.0
    for p in range(m):
        gain += (face.beta[p] - ws.beta[p]) * (face.g[p] + ws.g[p])
    if not gain >= 0.0:
        return False
    copy(ws.beta[:m], face.beta)
    copy(ws.g[:m], face.g)
    return True


@kernel
def newton_descent(rows: KernelRows, ws: WorkingSet, m: int, face: Face) -> None:
    """Go to the optimum over the free rows, dropping each one that reaches a bound on the way."""
    drop_bound_rows(ws, face)
    append_free_rows(rows, ws, m, face)
    if face.size[0] < 2:
        return
    start_descent(ws, m, face)
    for free in range(face.size[0], 1, -1):
        find_direction(face, free)
        blocking = step_to_bound(ws, face)
        if blocking < 0:
            break
        drop_line(face, blocking)
    if not accept_if_better(rows, ws, m, face):
        clear_face(face)
