// What the core is asked to solve, and where it writes the answers. Python lays this out.
#pragma once

#include "kernel.h"
#include "nu.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

// Some chains of one kernel, and their results. The arrays are those of solver/task.py.
struct Task {
    Kernel kernel;
    double tol;
    double epsilon;
    Index shares_rows;  // Whether other fits will need the same kernel rows.

    // A *block* is a part of a large fit. It has one C, and K times its start has already been
    // taken from its targets. It goes on from the block before it.
    Index is_block;
    double newton_credit;        // The work of SMO that has paid for Newton steps so far.
    Span<const Index> new_rows;  // For `Face::renumber`. If empty, the factor is not kept.
    double violation;            // The latest, so that progress can be shown.

    Constraint constraint;
    ConstVector nu_values;  // With a constraint, one for each C.
    Vector kept;            // With that of the size, four doubles for each row.
    Vector epsilons;        // And those that were found. A classification's is minus its margin.

    ConstVector c_values;
    Span<const Index> starts;
    Span<const Index> rows;
    ConstVector targets;
    ConstVector sides;
    ConstVector weights;
    ConstVector totals;  // If empty, they are 0.
    ConstVector start;   // May be empty.
    ConstVector centre;  // These two are for a RoughUpdate. If they are empty, g is kept exactly.
    Vector tile_room;
    Span<const Index> held_out;
    Vector scores;
    Vector coefficients;  // Empty if they are not wanted.
    Vector intercepts;
    Vector slack;
    Span<Index> rounds;
    Span<Counter> stalled;  // For each C, how many fits have not converged.
    Counter next_chain;     // Each thread that works on the task takes its chains from here.

    Index chains() const { return starts.size() - 1; }
};

}  // namespace krkgpu
