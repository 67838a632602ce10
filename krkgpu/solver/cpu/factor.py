"""The factors U'DU of the face, kept up to date as rows become free and reach their bounds.

U is held in panels of WIDTH columns, each line of a panel being one set of lanes. It takes half of
a square, and grows without moving. Rows are added a panel at a time, by matrix products, and
dropped several to a pass. A dropped row leaves a hole of zeros until `close_holes` removes it.
"""

from typing import Any

from krkgpu.solver.cpu.jit import Lanes, compiled, inlined
from krkgpu.solver.cpu.lanes import lane, lanes_after, load, new_tile, spread, store
from krkgpu.solver.cpu.state import Face, factor_size
from krkgpu.solver.cpu.structs import WIDTH
from krkgpu.solver.cpu.vectors import copy, totals, whole_lanes
from krkgpu.solver.method import RIDGE
from krkgpu.support.arrays import Floats

_COLUMNS_AT_ONCE = 4 * WIDTH  # New columns that share one reading of the old ones.
_DROPS_TOGETHER = 4  # One alone would wait for its own last result.

panel_entries = inlined(factor_size)


@inlined
def panel_of(face: Face, first: int) -> Floats:
    """Return the panel that starts at column `first`: U[r, first + j] is at [WIDTH * r + j]."""
    return face.u[face.end - panel_entries(first + WIDTH) :]


@compiled
def solve_lower(face: Face, y: Floats, z: Floats) -> None:
    """Replace each of two vectors by the solution x of U'Dx = itself."""
    for first in range(0, face.size, WIDTH):
        u = panel_of(face, first)
        a, b, c, d = load(y, first), load(z, first), spread(0.0), spread(0.0)
        for r in range(0, first, 2):
            even, odd = load(u, WIDTH * r), load(u, WIDTH * r + WIDTH)
            a, b, c, d = a - y[r] * even, b - z[r] * even, c - y[r + 1] * odd, d - z[r + 1] * odd
        a, b = a + c, b + d
        for j in range(WIDTH - 1):
            line = load(u, WIDTH * (first + j))
            a, b = a - lane(a, j) * line, b - lane(b, j) * line
        store(y, first, a)
        store(z, first, b)
    for r in range(0, face.size, WIDTH):
        store(y, r, load(y, r) * load(face.inverse_d, r))
        store(z, r, load(z, r) * load(face.inverse_d, r))


@compiled
def solve_upper(face: Face, z: Floats, x: Floats) -> None:
    """Solve Ux = z."""
    f = face.size
    for first in range(whole_lanes(f) - WIDTH, -1, -WIDTH):
        sums = new_tile()
        for later in range(first + WIDTH, f, WIDTH):
            u, known = panel_of(face, later)[WIDTH * first :], load(x, later)
            for j in range(0, WIDTH * WIDTH, WIDTH):
                store(sums, j, load(sums, j) + load(u, j) * known)
        store(sums, 0, load(z, first) - totals(sums))
        u = panel_of(face, first)[WIDTH * first :]
        for c in range(WIDTH - 1, -1, -1):
            x[first + c] = sums[c]
            for j in range(c):
                sums[j] -= u[WIDTH * j + c] * sums[c]


@inlined
def subtract_outer(tile: Floats, factors: Floats, values: Lanes) -> None:
    for j in range(WIDTH):
        store(tile, WIDTH * j, load(tile, WIDTH * j) - factors[j] * values)


@compiled
def eliminate(new: Floats, old: Floats, first: int) -> None:
    """Turn WIDTH lines of a new panel, from `first` on, from K into DU. `old` starts at `first`."""
    tile, lines = new_tile(), new[WIDTH * first :]
    for r in range(0, WIDTH * first, WIDTH):
        subtract_outer(tile, old[r:], load(new, r))
    for j in range(0, WIDTH * WIDTH, WIDTH):
        line = load(lines, j) + load(tile, j)
        store(lines, j, line)
        subtract_outer(tile, old[WIDTH * first + j :], line)


@compiled
def finish_panel(face: Face, first: int) -> None:
    """Turn a panel from DU into U, and factor its corner on the diagonal."""
    u, tile = panel_of(face, first), new_tile()
    for r in range(first):
        line = load(u, WIDTH * r)
        store(u, WIDTH * r, line * face.inverse_d[r])
        subtract_outer(tile, u[WIDTH * r :], line)
    for j in range(WIDTH):
        r = first + j
        line = load(u, WIDTH * r) + load(tile, WIDTH * j)
        face.d[r] = max(lane(line, j) + RIDGE, RIDGE) if r < face.size else 0.0
        face.inverse_d[r] = 1.0 / face.d[r] if r < face.size else 0.0
        store(u, WIDTH * r, lanes_after(line, j) * face.inverse_d[r])
        subtract_outer(tile, u[WIDTH * r :], line)


@compiled
def factor_panels(face: Face, start: int) -> None:
    """Factor the panels from column `start` on, which hold the kernel on and above the diagonal."""
    for group in range(start, face.size, _COLUMNS_AT_ONCE):
        end = min(group + _COLUMNS_AT_ONCE, face.size)
        for old in range(0, end, WIDTH):
            if old >= group:
                finish_panel(face, old)
            for new in range(max(group, old + WIDTH), end, WIDTH):
                eliminate(panel_of(face, new), panel_of(face, old), old)


@inlined
def rotate(line: Lanes, w: Lanes, rotation: Floats) -> tuple[Any, Any]:
    """Fold w into a line of a panel. Return the line, and what is left of w."""
    p, keep, take = rotation[0], rotation[1], rotation[2]
    return keep * line + take * w, w - p * line


@inlined
def rotations_of(face: Face, k: int) -> Floats:
    return face.rotations[3 * face.size * k :]


@inlined
def rotate_above_corner(face: Face, first: int, k: int, count: int) -> None:
    """Apply to a panel the rotations that earlier panels have found, of `count` drops from k on."""
    u, w, rotations, stride = (
        panel_of(face, first),
        new_tile(),
        rotations_of(face, k),
        3 * face.size,
    )
    copy(w, face.left[WIDTH * k :], WIDTH * count)
    for r in range(face.dropping[k + count - 1] + 1, first):
        line = load(u, WIDTH * r)
        for j in range(count):
            line, left = rotate(line, load(w, WIDTH * j), rotations[stride * j + 3 * r :])
            store(w, WIDTH * j, left)
        store(u, WIDTH * r, line)
    copy(face.left[WIDTH * k :], w, WIDTH * count)


@inlined
def rotate_corner(face: Face, first: int, k: int) -> None:
    """Find and apply drop k's rotations for the lines that meet the diagonal in this panel.

    `ones` and `slope` turn as two more columns of U, and so stay solutions of their systems.
    """
    u, carried, w = panel_of(face, first), face.carried[3 * k :], load(face.left, WIDTH * k)
    line = face.dropping[k]
    if line >= first:
        carried[0], carried[1], carried[2] = face.inverse_d[line], face.ones[line], face.slope[line]
        face.d[line], face.inverse_d[line], face.ones[line], face.slope[line] = 0.0, 0.0, 0.0, 0.0
    t, w_ones, w_slope = carried[0], carried[1], carried[2]
    for r in range(max(line + 1, first), min(first + WIDTH, face.size)):
        p, rotation = lane(w, r - first), rotations_of(face, k)[3 * r :]
        grown = t + p * p * face.inverse_d[r]
        keep, take = t / grown, p * face.inverse_d[r] / grown
        rotation[0], rotation[1], rotation[2] = p, keep, take
        turned, w = rotate(load(u, WIDTH * r), lanes_after(w, r - first), rotation)
        store(u, WIDTH * r, turned)
        face.ones[r], w_ones = keep * face.ones[r] + take * w_ones, w_ones - p * face.ones[r]
        face.slope[r], w_slope = keep * face.slope[r] + take * w_slope, w_slope - p * face.slope[r]
        face.d[r], face.inverse_d[r], t = face.d[r] / keep, face.inverse_d[r] * keep, grown
    carried[0], carried[1], carried[2] = t, w_ones, w_slope


@compiled
def prepare_drops(face: Face, count: int) -> None:
    """Sort the lines downward, so that no drop changes the line of a later one. Drops that go
    together start at the same line, and so each first has rotations that do nothing."""
    lines = face.dropping
    for k in range(1, count):
        while k and lines[k - 1] < lines[k]:
            lines[k - 1], lines[k], k = lines[k], lines[k - 1], k - 1
    for k in range(count):
        face.contains[face.rows[lines[k]]], face.rows[lines[k]] = 0, -1
        for r in range(lines[min(k | (_DROPS_TOGETHER - 1), count - 1)] + 1, lines[k] + 1):
            rotation = rotations_of(face, k)[3 * r :]
            rotation[0], rotation[1], rotation[2] = 0.0, 1.0, 0.0


@compiled
def drop_lines(face: Face, count: int) -> None:
    """Remove the first `count` lines of `dropping`, in one pass over U.

    Each is folded into the lines below it, by Givens rotations without square roots.
    """
    prepare_drops(face, count)
    for first in range(face.dropping[count - 1] & -WIDTH, face.size, WIDTH):
        u, begun = panel_of(face, first), count
        while begun and face.dropping[begun - 1] < first + WIDTH:
            begun -= 1
            store(face.left, WIDTH * begun, load(u, WIDTH * face.dropping[begun]))
            store(u, WIDTH * face.dropping[begun], spread(0.0))
        k = begun
        while k < count:
            if k % _DROPS_TOGETHER == 0 and k + _DROPS_TOGETHER <= count:
                rotate_above_corner(face, first, k, _DROPS_TOGETHER)
                k += _DROPS_TOGETHER
            else:
                rotate_above_corner(face, first, k, 1)
                k += 1
        for k in range(begun, count):
            rotate_corner(face, first, k)


@compiled
def close_holes(face: Face) -> None:
    kept, first_hole, source = 0, face.size, face.places
    for r in range(face.size):
        if face.rows[r] >= 0:
            source[kept], face.rows[kept] = r, face.rows[r]
            face.d[kept], face.inverse_d[kept] = face.d[r], face.inverse_d[r]
            kept += 1
        else:
            first_hole = min(first_hole, r)
    if kept == face.size:
        return
    for c in range(first_hole, whole_lanes(kept)):
        new, filled = panel_of(face, c & -WIDTH)[c & (WIDTH - 1) :], c if c < kept else 0
        if c < kept:
            old = panel_of(face, source[c] & -WIDTH)[source[c] & (WIDTH - 1) :]
            for r in range(c):
                new[WIDTH * r] = old[WIDTH * source[r]]
        else:
            face.d[c], face.inverse_d[c] = 0.0, 0.0
        for r in range(filled, (c & -WIDTH) + WIDTH):
            new[WIDTH * r] = 0.0
    face.size = kept


@compiled
def truncate_face(face: Face, size: int) -> None:
    """Forget the lines from `size` on, which is the start of a panel."""
    for r in range(size, face.size):
        if face.rows[r] >= 0:
            face.contains[face.rows[r]] = 0
    face.size = size
