"""The factors U'DU of the face, kept up to date as rows become free and reach their bounds.

Adding or dropping a row costs O(f^2) for f free rows, where factoring afresh costs O(f^3).
A dropped row leaves a hole of zeros, which does no harm until `close_holes` removes it.
The solves take four lines at a time.
"""

import numpy as np

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import kernel, small
from krkgpu.solver.cpu.lanes import WIDTH, load, spread, store, total
from krkgpu.solver.cpu.state import Face
from krkgpu.solver.cpu.vectors import fill, subtract_four, weighted_dot, whole_lanes
from krkgpu.solver.method import RIDGE


@kernel
def solve_lower(u: Floats, inverse_d: Floats, f: int, z: Floats) -> None:
    """Replace z by the solution of U'Dx = z."""
    for r in range(0, f, 4):
        a = z[r]
        b = z[r + 1] - a * u[r, r + 1]
        c = z[r + 2] - a * u[r, r + 2] - b * u[r + 1, r + 2]
        d = z[r + 3] - a * u[r, r + 3] - b * u[r + 1, r + 3] - c * u[r + 2, r + 3]
        z[r + 1], z[r + 2], z[r + 3] = b, c, d
        subtract_four(z, (a, b, c, d), (u[r], u[r + 1], u[r + 2], u[r + 3]), r + 4, f)
    for r in range(0, f, WIDTH):
        store(z, r, load(z, r) * load(inverse_d, r))


@kernel
def solve_upper(u: Floats, f: int, z: Floats, x: Floats) -> None:
    """Solve Ux = z."""
    fill(x, 0.0, f + WIDTH)
    for r in range((f - 1) // 4 * 4, -1, -4):
        a = b = c = d = spread(0.0)
        for k in range(r + 4, f, WIDTH):
            known = load(x, k)
            a, b = a + load(u[r], k) * known, b + load(u[r + 1], k) * known
            c, d = c + load(u[r + 2], k) * known, d + load(u[r + 3], k) * known
        x3 = z[r + 3] - total(d)
        x2 = z[r + 2] - total(c) - u[r + 2, r + 3] * x3
        x1 = z[r + 1] - total(b) - u[r + 1, r + 3] * x3 - u[r + 1, r + 2] * x2
        x[r] = z[r] - total(a) - u[r, r + 3] * x3 - u[r, r + 2] * x2 - u[r, r + 1] * x1
        x[r + 1], x[r + 2], x[r + 3] = x1, x2, x3


@small
def append_row(face: Face, i: int, k_i: Floats) -> None:
    """Add row i, given its kernel with the rows of the face, which is overwritten."""
    f = face.size[0]
    solve_lower(face.u, face.inverse_d, f, k_i)
    for r in range(f):
        face.u[r, f] = k_i[r]
    face.d[f] = max(1.0 + RIDGE - weighted_dot(k_i, k_i, face.d, f), RIDGE)
    face.inverse_d[f] = 1.0 / face.d[f]
    face.rows[f], face.contains[i] = i, True
    face.size[0] = f + 1


@kernel
def drop_line(face: Face, line: int) -> None:
    """Remove a row, by folding its line into those below as an update of rank one.

    These are Givens rotations without square roots. `ones` and `slope` turn with the lines, as
    two more columns of U, so they stay solutions of their systems.
    """
    f, w, t = face.size[0], face.u[line], face.inverse_d[line]
    w_ones, w_slope = face.ones[line], face.slope[line]
    for r in range(line + 1, f):
        p, u = w[r], face.u[r]
        grown = t + p * p * face.inverse_d[r]
        keep, take = t / grown, p * face.inverse_d[r] / grown
        for k in range((r + 1) // WIDTH * WIDTH, f, WIDTH):
            old_u, old_w = load(u, k), load(w, k)
            store(u, k, keep * old_u + take * old_w)
            store(w, k, old_w - p * old_u)
        face.ones[r], w_ones = keep * face.ones[r] + take * w_ones, w_ones - p * face.ones[r]
        face.slope[r], w_slope = keep * face.slope[r] + take * w_slope, w_slope - p * face.slope[r]
        face.d[r], face.inverse_d[r], t = face.d[r] / keep, face.inverse_d[r] * keep, grown
    face.contains[face.rows[line]] = False
    face.rows[line] = -1
    clear_line(face, line, f)


@small
def clear_line(face: Face, line: int, f: int) -> None:
    fill(face.u[line], 0.0, f)
    face.d[line], face.inverse_d[line], face.ones[line], face.slope[line] = 0.0, 0.0, 0.0, 0.0


@kernel
def close_holes(face: Face) -> None:
    f, kept, source = face.size[0], 0, face.places
    for r in range(f):
        if face.rows[r] >= 0:
            source[kept], face.rows[kept] = r, face.rows[r]
            face.d[kept], face.inverse_d[kept] = face.d[r], face.inverse_d[r]
            kept += 1
    if kept == f:
        return
    first_hole = 0
    while first_hole < kept and source[first_hole] == first_hole:
        first_hole += 1
    for r in range(kept):
        old, new = face.u[source[r]], face.u[r]
        for c in range(max(r + 1, first_hole), kept):
            new[np.uint64(c)] = old[np.uint64(source[np.uint64(c)])]
        fill(new[kept:], 0.0, f - kept)
    for r in range(kept, f):
        clear_line(face, r, f)
    face.size[0] = kept


@kernel
def clear_face(face: Face) -> None:
    for r in range(face.size[0]):
        if face.rows[r] >= 0:
            face.contains[face.rows[r]] = False
        clear_line(face, r, whole_lanes(face.size[0]))
    face.size[0] = 0
