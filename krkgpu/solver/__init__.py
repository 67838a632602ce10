"""The batch solver: many C-SVC fits that share their kernel rows and their starting points.

With beta = y * alpha, one fit is

    maximise  y'beta - beta'K beta / 2   subject to  sum(beta) = 0,  lo <= beta <= hi,

where [lo, hi] is [0, C w] for a positive row of weight w and [-C w, 0] for a negative one.
The gradient g = y - K beta is kept for all rows. A fit has converged when

    max(g[beta < hi]) - min(g[beta > lo]) < tol,

which is LIBSVM's rule (Fan, Chen and Lin, JMLR 6, 2005). A row of weight 0 does not train, and its
score is y - g + b at no further cost.

A *chain* is one kernel and one set of rows, taken through ascending values of C. Each *round* of a
fit picks a *working set* of rows, solves the problem on them, and updates g. The rows strictly
between their bounds are *free*; they span the *face* on which Newton steps move.
"""
