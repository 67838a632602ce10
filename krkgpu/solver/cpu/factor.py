"""The Cholesky factor of the face, kept up to date as rows become free and reach their bounds.

Adding or dropping a row costs O(f^2) for f free rows, where factoring afresh costs O(f^3).
A dropped row leaves a hole, which the solves pass over until `close_holes` removes it.
"""

import math

from krkgpu.arrays import Floats
from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.state import Face
from krkgpu.solver.cpu.vectors import dot, rotate, subtract_multiple
from krkgpu.solver.method import RIDGE


@kernel
def solve_lower(face: Face, z: Floats) -> None:
    """Replace z by the solution of U'x = z. The factor must have no holes."""
    f = face.size[0]
    for r in range(f):
        z[r] /= face.u[r, r]
        subtract_multiple(z[r + 1 : f], z[r], face.u[r, r + 1 : f])


@kernel
def solve_upper(face: Face, z: Floats, x: Floats) -> None:
    """Solve Ux = z. Holes get zero."""
    f = face.size[0]
    for r in range(f - 1, -1, -1):
        if face.rows[r] < 0:
            x[r] = 0.0
        else:
            x[r] = (z[r] - dot(face.u[r, r + 1 : f], x[r + 1 : f])) / face.u[r, r]


@kernel
def append_row(face: Face, i: int, k_i: Floats) -> None:
    """Add row i, given its kernel with the rows of the face, which is overwritten."""
    f = face.size[0]
    solve_lower(face, k_i)
    for r in range(f):
        face.u[r, f] = k_i[r]
    face.u[f, f] = math.sqrt(max(1.0 + RIDGE - dot(k_i[:f], k_i[:f]), RIDGE))
    face.rows[f], face.contains[i] = i, True
    face.size[0] = f + 1


@kernel
def drop_line(face: Face, line: int) -> None:
    """Remove a row: Givens rotations fold its line of U into the lines below.

    `ones` and `slope` turn with it, so they stay solutions of their systems.
    """
    f = face.size[0]
    dropped = face.u[line]
    for r in range(line + 1, f):
        if face.rows[r] >= 0:
            length = math.sqrt(face.u[r, r] ** 2 + dropped[r] ** 2)
            cosine, sine = face.u[r, r] / length, dropped[r] / length
            rotate(face.u[r, r:f], dropped[r:f], cosine, sine)
            rotate_entries(face.ones, r, line, cosine, sine)
            rotate_entries(face.slope, r, line, cosine, sine)
    face.contains[face.rows[line]] = False
    face.rows[line], face.ones[line], face.slope[line] = -1, 0.0, 0.0


@kernel
def rotate_entries(z: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    z[p], z[q] = cosine * z[p] + sine * z[q], cosine * z[q] - sine * z[p]


@kernel
def close_holes(face: Face) -> None:
    f, kept = face.size[0], 0
    source = face.kept
    for r in range(f):
        if face.rows[r] >= 0:
            source[kept], face.rows[kept] = r, face.rows[r]
            kept += 1
    first_hole = 0
    while first_hole < kept and source[first_hole] == first_hole:
        first_hole += 1
    for r in range(kept):
        old, new = face.u[source[r]], face.u[r]
        for c in range(max(r, first_hole), kept):
            new[c] = old[source[c]]
    face.size[0] = kept


@kernel
def clear_face(face: Face) -> None:
    for r in range(face.size[0]):
        if face.rows[r] >= 0:
            face.contains[face.rows[r]] = False
    face.size[0] = 0
