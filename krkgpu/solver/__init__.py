"""The batch solver: many SVM fits that share their kernel rows and their starting points.

`solve.py` is the way in. docs/solver.md derives all of this, in the same symbols. One fit is

    maximise    z'beta - epsilon |beta| - beta'K beta / 2
    subject to  sum(beta) = C total  and  lo <= beta <= hi.

The total is 0 in classification and in regression.

In classification the target z is a row's sign and epsilon is 0. The box [lo, hi] is [0, C weight]
for a positive row and [-C weight, 0] for a negative one. In regression it is [-C weight, C weight].

Each row is on one *side* y, +1 or -1, and within a round it keeps to that half of its box. There
the objective is smooth, with the gradient g = z - epsilon y - K beta, which is kept for all rows. A
row of a regression that is at 0 may change sides between two rounds. A fit has converged when

    max(g[beta < hi]) - min(g[beta > lo]) < tol,

where such a row counts on both sides. That is LIBSVM's rule (Fan, Chen and Lin, JMLR 6, 2005). A
row of weight 0 does not train, and its score K beta + b follows from g at no further cost.

A *chain* is one kernel and one set of rows, taken through ascending values of C. Each *round* of a
fit picks a *working set* of rows, solves the problem on them, and updates g. The rows strictly
between their bounds are *free*; they span the *face* on which Newton steps move.
"""
