"""The structs that the solver works on. Python allocates them, so compiled code allocates nothing.

The problem is padded to whole lanes with rows that do not train.
"""

from krkgpu.solver.cpu.structs import WIDTH, Indices, Struct, struct
from krkgpu.support.arrays import Floats, Ints

GROUP = 4 * WIDTH  # Points whose features lie together in `by_feature`.
MANY_FEATURES = 32  # From this many on, distances come from matrix products.
BLOCK_ROWS = 32  # Kernel rows computed at once from many features; from few, half of that.
STRIP_COLUMNS = 1024  # The most columns of a block that are worked on at once.
SHORT_CHAIN = 1024  # Up to this many rows, the working set is the whole chain.
SPARE_LINES = 4
DROPS_AT_ONCE = 16
NEVER = -(2**62)


@struct
class Points(Struct):
    """The data, which all threads share. A point's *measure* against another is what the kernel is
    a function of: their squared distance, or else their dot product."""

    n: int
    features: int
    is_rbf: bool
    by_product: bool  # Whether measures come from matrix products, or feature by feature.
    entry_cycles: int  # Roughly what one entry of the kernel costs.
    by_row: Floats  # Centred, for distances by product.
    centre: Floats
    row_length: int
    is_sparse: bool  # Then `by_row` holds only the values that are not zero,
    row_starts: Ints  # with the start of each point's
    row_features: Ints  # and the feature of each.
    by_column: Floats  # The same three, feature by feature.
    column_starts: Ints
    column_points: Ints
    norms: Floats  # Squared.
    all: Ints  # 0, 1, 2 and so on.
    table: Floats  # The measures of the first points to be asked for, against all.
    slots: int  # How many points that has room for.
    slots_taken: Ints  # One element.
    slot_of: Ints  # For each point its place in `table`, or -1.


@struct
class Scratch(Struct):
    """What one thread needs to do its part of a job."""

    strip: Floats  # Up to STRIP_COLUMNS of each row of a block.
    dots: Floats  # The products of a sparse point with all.
    near: Indices
    points: Ints  # Up to BLOCK_ROWS points, and where the measures of each are to go.
    starts: Ints
    unlisted: Ints  # The same two, for those that are not in the table.
    unlisted_starts: Ints


@struct
class Job(Struct):
    """Work of one chain that is cut into parts, so that idle threads can help with it."""

    helpers: int  # How many threads are waiting for parts.
    give_way: int  # The address of the system's function that lets another thread run.
    kind: int
    parts: int
    is_claimed: Ints  # For each part.
    unclaimed: Ints  # These three have one element each, which threads change atomically.
    unfinished: Ints
    lock: Ints


@struct
class KernelRows(Struct):
    """The rows of a chain's kernel matrix that have been asked for."""

    points: Points
    job: Job
    scratch: Scratch  # That of the thread which owns the chain.
    gamma: float
    degree: int
    coef0: float
    n: int
    ids: Ints  # The point of each row.
    by_feature: Floats  # Where distances come that way: groups of rows, by features, by GROUP.
    length: int  # Of the longest row.
    block_rows: int
    values: Floats  # Scratch space for a block of rows, and then the ring.
    indices: Indices  # The same memory, for the indices of sparse rows.
    size: int
    ring_start: int
    ring_size: int
    margin: int  # What one block can write over.
    start: Ints  # For each row, where it is in `values`.
    entries: Ints  # For each row, how many it has; fewer than n make it sparse.
    written: int  # How much has been put in the ring.
    written_at: Ints  # For each row, what `written` was when it was stored, or NEVER.
    computed: int  # The same two for all that has been computed, stored or not.
    computed_at: Ints
    times_computed: Ints  # For each row, in this chain.
    are_shared: bool  # Whether other fits will need the same rows.
    rows_tried: int  # How many rows of this kernel were searched for negligible entries,
    rows_sparse: int  # and how many of those had enough of them.
    missing: Ints  # The rows of the block that is being computed,
    missing_points: Ints  # their points,
    missing_count: int
    pending: int  # and how many of them are still to be computed strip by strip.
    strip_columns: int
    new_points: Ints  # Points that are being added to the table, and where each goes.
    new_starts: Ints
    new_count: int
    g: Floats  # The chain's gradient.
    changed: Ints  # The rows to subtract from it,
    change: Floats  # the multiple of each,
    changed_start: Ints  # and where each is: in `values`, or else -1 less its place in the block.
    first_change: int  # The part of those lists that is being subtracted.
    end_change: int
    entries_read: int  # Into gradients, which measures the work done.


@struct
class WorkingSet(Struct):
    """The m rows that one round works on, and their part of the problem."""

    rows: KernelRows
    m: int
    mask: int  # Of the tags of its places.
    members: Ints
    position: Ints  # For each row of the problem its place in `members`, or -1.
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    rise_bar: Floats  # 0 for a member that can rise, else FAR.
    fall_bar: Floats
    ids: Ints  # The point of each member.
    half_diagonal: Floats
    by_feature: Floats  # The members' part of KernelRows.by_feature.
    block: Floats  # The kernel among the members: SPARE_LINES, and then the lines that are kept.
    block_start: int
    most_lines: int
    line_length: int
    line_start: Ints  # For each member, where its line is in `block`, or -1.
    lines: int
    spare: int  # The spare line that was last written.
    rising: Floats  # The worst violator of each bucket, tagged.
    falling: Floats
    listed: Ints  # The members whose lines are being computed together.
    listed_count: int


@struct
class Face(Struct):
    """The free rows F and the factors of their kernel: U'DU = K_FF + RIDGE I.

    U is upper triangular with ones on its diagonal, in place of which zeros are stored. The line
    of a dropped row, and all from `size` to the end of its panel, are zero in U and in D.
    """

    size: int
    limit: int  # The most lines that the method may use.
    room: int  # The most that these arrays hold.
    outgrown: bool  # Whether the chain has had to stop because it needs more room.
    rows: Ints  # For each line of U its row of the problem, or -1 where one has been dropped.
    contains: Ints  # For each row of the problem.
    u: Floats  # Its panels lie downward from `end`.
    end: int
    d: Floats
    inverse_d: Floats
    ones: Floats  # Solves U'Dz = 1.
    slope: Floats  # Solves U'Dz = g_F, less a multiple of `ones`.
    direction: Floats
    places: Ints  # In the working set.
    beta: Floats  # In the order of the lines, during a descent.
    lo: Floats
    hi: Floats
    g: Floats  # Scratch, and then the working set's gradient after a descent.
    dropping: Ints  # Lines.
    rotations: Floats  # For each of those, three numbers for each line.
    left: Floats  # For each of those, what is left of it in the present panel.
    carried: Floats  # For each of those, three numbers that pass from panel to panel.


@struct
class Batch(Struct):
    """A task, and its results so far. The arrays are those of Task, Chains and Solution."""

    gamma: float
    degree: int
    coef0: float
    c_values: Floats
    steps: int
    tol: float
    chains: int
    next_chain: Ints  # One element. Each thread that works on the task takes its chains from it.
    shares_rows: bool  # Whether other fits will need the same kernel rows.
    starts: Ints
    rows: Ints
    targets: Floats
    sides: Floats
    epsilon: float
    weights: Floats
    has_start: bool
    start: Floats
    held_out: Ints
    scored: int
    scores: Floats
    keeps_coefficients: bool
    coefficients: Floats
    offsets: Floats
    slack: Floats
    rounds: Ints
    stalled: Ints  # For each C, how many fits have not converged.


@struct
class Chain(Struct):
    """The chain that is being solved, and the current point."""

    batch: Batch
    number: int  # Among the chains of the batch; past the last when none is left.
    n: int
    y: Floats  # Each row's present side,
    linear: Floats  # and its linear term there: its target, less epsilon times that side.
    largest_linear: float  # In size, and at least 1.
    two_sided: bool  # Whether rows at 0 may change sides.
    weight: Floats
    reach: Floats  # No entry of a row is larger: the root of its diagonal.
    tol: float
    beta: Floats
    g: Floats
    lo: Floats
    hi: Floats
    top: float  # These four are what `survey` last found.
    bottom: float
    free: int
    offset: float
    step: int  # Which value of C is being solved.
    started: bool  # Whether it has had its warm start.
    rounds: int  # Of this fit.
    idle_rounds: int  # In a row.
    least_violation: float
    partial_work: float  # Spent on working sets that left free rows out.
    wide: bool  # Whether the working set grows to hold every free row.
    drift: float  # An estimate of the rounding error in g.


@struct
class Scoring(Struct):
    """Fits of one kernel, each with a weighted sum of kernel entries for each pair of classes, and
    the rows that they are to score."""

    points: Points  # Those of the sums.
    queries: Points  # Those to score.
    query_ids: Ints  # Padded to whole groups.
    query_count: int
    gamma: float
    degree: int
    coef0: float
    classes: int
    fits: int
    starts: Ints  # These three are as in Chains and Solution, with a chain for every pair.
    rows: Ints
    coefficients: Floats
    offsets: Floats
    vectors: Ints  # The points that have a coefficient other than 0,
    vector_count: int
    vector_of: Ints  # and for each point 1 more than its place among those, or 0.
    term_starts: Ints  # For each pair and fit, where its terms start in the next two.
    term_entries: Indices  # Where the term's vector is in a strip of kernel entries.
    term_weights: Floats
    next_strip: Ints  # One element, from which threads take the strips of GROUP queries.
    keeps_pairs: bool
    pair_scores: Floats  # Fits by pairs by queries, if kept.
    class_scores: Floats  # Otherwise these two: fits by classes by queries,
    winners: Ints  # and fits by queries.


@struct
class ScoringScratch(Struct):
    scratch: Scratch
    entries: Floats  # Vectors by GROUP.
    by_feature: Floats  # One group.
    votes: Floats  # Fits by classes by GROUP.
    sums: Floats


def padded(count: int) -> int:
    return (count + WIDTH - 1) & -WIDTH


def in_groups(count: int) -> int:
    return (count + GROUP - 1) & -GROUP


def factor_size(lines: int) -> int:
    columns = (lines + WIDTH - 1) & -WIDTH
    return columns * (columns + WIDTH) // 2
