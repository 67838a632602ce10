"""The rows of one round: choosing them, their block of the kernel, and putting them back."""

from krkgpu.solver.cpu.entries import (
    apply_kernel,
    diagonal,
    exponentials,
    gather_features,
    squares_by_feature,
)
from krkgpu.solver.cpu.jit import compiled, inlined
from krkgpu.solver.cpu.lanes import (
    if_less,
    larger,
    less_bits,
    load,
    lowest_bit,
    place_of,
    store,
    tagged,
)
from krkgpu.solver.cpu.rows import (
    block_of_measures,
    is_stored,
    shrink_ring,
    sparse_indices,
    update_gradient,
)
from krkgpu.solver.cpu.state import BLOCK_ROWS, GROUP, SPARE_LINES, WIDTH, Chain, WorkingSet
from krkgpu.solver.cpu.vectors import FAR, fill, subtract_multiple, tag_mask, whole_lanes
from krkgpu.solver.method import DUST_OF_BETA, DUST_OF_TOL
from krkgpu.support.arrays import Floats

_SHORT_ROW = 2048


@inlined
def add_member(ws: WorkingSet, i: int) -> None:
    if ws.position[i] < 0:
        ws.position[i], ws.members[ws.m] = ws.m, i
        ws.m += 1


@compiled
def add_free_rows(chain: Chain, ws: WorkingSet) -> None:
    for k in range(0, chain.n, WIDTH):
        beta = load(chain.beta, k)
        free = less_bits(load(chain.lo, k), beta) & less_bits(beta, load(chain.hi, k))
        while free:
            add_member(ws, k + lowest_bit(free))
            free &= free - 1


@compiled
def add_violators(chain: Chain, ws: WorkingSet, size: int, middle: float) -> None:
    """Fill the set up to `size`, from each bucket's rows that most want to rise and to fall.

    Row i belongs to bucket i % buckets. That takes one pass and no sorting, and the worst row of
    all is always found. If the set has members, they are the free rows, and are passed over.
    """
    buckets, mask = (size - ws.m) // (2 * WIDTH) * WIDTH, tag_mask(chain.n)
    free_bar, bucket = FAR if ws.m else 0.0, 0
    fill(ws.rising, -FAR, buckets)
    fill(ws.falling, -FAR, buckets)
    for k in range(0, chain.n, WIDTH):
        beta, lo, hi = load(chain.beta, k), load(chain.lo, k), load(chain.hi, k)
        excess = load(chain.g, k) - middle
        up = if_less(beta, hi, excess - if_less(lo, beta, free_bar, 0.0), -FAR)
        down = if_less(lo, beta, 0.0 - excess - if_less(beta, hi, free_bar, 0.0), -FAR)
        store(ws.rising, bucket, larger(tagged(up, k, mask), load(ws.rising, bucket)))
        store(ws.falling, bucket, larger(tagged(down, k, mask), load(ws.falling, bucket)))
        bucket = bucket + WIDTH if bucket + WIDTH < buckets else 0
    for worst in (ws.rising, ws.falling):
        for bucket in range(buckets):
            if worst[bucket] > -FAR / 2:
                add_member(ws, place_of(worst[bucket], mask))


@inlined
def set_beta(ws: WorkingSet, p: int, value: float) -> None:
    ws.beta[p] = value
    ws.rise_bar[p] = 0.0 if value < ws.hi[p] else FAR
    ws.fall_bar[p] = 0.0 if value > ws.lo[p] else FAR


@inlined
def has_room(ws: WorkingSet) -> bool:
    return ws.lines < ws.most_lines


@inlined
def new_line(ws: WorkingSet, p: int) -> int:
    """Return where member p's line of the block is to be written. In a full block it is not kept,
    and lasts until SPARE_LINES more have been asked for."""
    if not has_room(ws):
        ws.spare = (ws.spare + 1) % SPARE_LINES
        return ws.block_start + ws.spare * ws.line_length
    ws.line_start[p] = ws.block_start + ws.lines * ws.line_length
    ws.lines += 1
    return ws.line_start[p]


@compiled
def lines_by_product(ws: WorkingSet, count: int) -> None:
    """Compute the lines that `new_rows` and `new_starts` list, in one product."""
    rows = ws.rows
    block_of_measures(rows, count, ws.ids, ws.m)
    for k in range(count):
        line = ws.block[rows.new_starts[k] :]
        apply_kernel(rows, line, line, ws.m)


@compiled
def prepare_block(ws: WorkingSet) -> None:
    """Compute in blocks the lines that cannot be picked from a stored row."""
    rows, count = ws.rows, 0
    for p in range(ws.m):
        if has_room(ws) and not is_stored(rows, ws.members[p]):
            rows.new_rows[count], rows.new_starts[count] = ws.ids[p], new_line(ws, p)
            count += 1
        if count == BLOCK_ROWS or p == ws.m - 1:
            lines_by_product(ws, count)
            count = 0


@compiled
def place_block(ws: WorkingSet, end: int) -> None:
    """Put the block below `end`, where the factor begins. It goes before the kernel rows."""
    rows, ws.line_length, ws.lines = ws.rows, (ws.m + GROUP - 1) & -GROUP, SPARE_LINES
    room = end - rows.ring_start - 2 * rows.margin - GROUP
    ws.most_lines = min(SPARE_LINES + ws.m, room // ws.line_length)
    ws.block_start = end - ws.most_lines * ws.line_length
    shrink_ring(rows, ws.block_start)


@compiled
def load_members(chain: Chain, ws: WorkingSet, middle: float) -> None:
    """Copy in the members' state. Only differences of g matter, so it is centred for precision."""
    for p in range(ws.m):
        i = ws.members[p]
        ws.g[p], ws.lo[p], ws.hi[p] = chain.g[i] - middle, chain.lo[i], chain.hi[i]
        set_beta(ws, p, chain.beta[i])
        ws.line_start[p], ws.ids[p] = -1, ws.rows.ids[i]
    for p in range(ws.m, whole_lanes(ws.m)):
        ws.g[p], ws.lo[p], ws.hi[p], ws.members[p], ws.ids[p] = 0.0, 0.0, 0.0, 0, ws.rows.ids[0]
        set_beta(ws, p, 0.0)
    ws.mask = tag_mask(ws.m)
    diagonal(ws.rows, ws.ids, ws.m, ws.half_diagonal)
    subtract_multiple(ws.half_diagonal, 0.5, ws.half_diagonal, ws.m)
    if ws.rows.points.by_product:
        prepare_block(ws)
    else:
        gather_features(ws.rows.points, ws.ids, ws.m, ws.by_feature)


@compiled
def pick_from_row(ws: WorkingSet, i: int, line: Floats) -> None:
    values, count = ws.rows.values[ws.rows.start[i] :], ws.rows.entries[i]
    if count == ws.rows.n:
        for q in range(whole_lanes(ws.m)):
            line[q] = values[ws.members[q]]
        return
    fill(line, 0.0, ws.m)
    indices = sparse_indices(ws.rows, i)
    for k in range(count):
        if ws.position[indices[k]] >= 0:
            line[ws.position[indices[k]]] = values[k]


@compiled
def fill_line(ws: WorkingSet, p: int) -> int:
    """With few features, entries are computed sooner than they are picked from a long row."""
    rows, i, start = ws.rows, ws.members[p], new_line(ws, p)
    picking_pays = rows.points.by_product or (
        rows.points.features >= WIDTH and rows.n <= _SHORT_ROW
    )
    if picking_pays and is_stored(rows, i):
        pick_from_row(ws, i, ws.block[start:])
    elif not rows.points.by_product:
        squares_by_feature(rows.points, ws.ids[p], ws.by_feature, ws.block[start:], ws.m)
        exponentials(ws.block[start:], rows.gamma, ws.block[start:], ws.m)
    else:
        rows.new_rows[0], rows.new_starts[0] = ws.ids[p], start
        lines_by_product(ws, 1)
    return start


@inlined
def line_of(ws: WorkingSet, p: int) -> int:
    """Return where in the block the kernel between member p and every member starts."""
    return ws.line_start[p] if ws.line_start[p] >= 0 else fill_line(ws, p)


@compiled
def sweep_dust(ws: WorkingSet, tol: float) -> None:
    """Set to their bound the coefficients that only rounding keeps from it."""
    largest = 0.0
    for p in range(ws.m):
        largest = max(largest, abs(ws.beta[p]))
    dust = min(DUST_OF_BETA * largest, DUST_OF_TOL * tol)
    for p in range(ws.m):
        below, above = ws.beta[p] - ws.lo[p], ws.hi[p] - ws.beta[p]
        if min(below, above) < dust:
            ws.beta[p] = ws.lo[p] if below < above else ws.hi[p]


@compiled
def store_members(chain: Chain, ws: WorkingSet, middle: float) -> tuple[float, float]:
    """Copy the coefficients back, update g, and empty the set.

    Return how far they moved, and what the objective gained.
    """
    count, distance, gain = 0, 0.0, 0.0
    for p in range(ws.m):
        i = ws.members[p]
        ws.position[i] = -1
        if ws.beta[p] != chain.beta[i]:
            ws.changed[count], ws.change[count] = i, ws.beta[p] - chain.beta[i]
            distance += abs(ws.change[count])
            gain += ws.change[count] * (chain.g[i] - middle + ws.g[p]) / 2
            chain.beta[i] = ws.beta[p]
            count += 1
    update_gradient(ws.rows, chain.g, ws.changed, ws.change, count)
    ws.m = 0
    return distance, gain
