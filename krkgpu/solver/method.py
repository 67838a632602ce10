"""The constants of the method that docs/solver.md describes.

The C++ and the CUDA source are given all of them, by these names. The build reads this file before
anything is installed, so it imports nothing.
"""

# Rows in a working set that does not have to hold a large face.
WORKING_SET = 256
# Up to this many free rows, the working set always holds them all.
SMALL_FACE = 192
# The fewest violators that a working set takes beside the free rows.
MIN_VIOLATORS = 64
# It also takes at least one for each so many rows, since longer rows make a round cost more.
ROWS_PER_VIOLATOR = 64
# A face stays factored until that costs this many times the SMO that first made it worth while.
GROWTH_ON_CREDIT = 4.0

# A working set is solved to this share of the current violation, and never below tol / 2.
INNER_SHARE = 0.02
# The same for a set that leaves free rows out, where more precision would be undone next round.
PARTIAL_INNER_SHARE = 0.2
# Bursts of SMO, each followed by a Newton descent, after which a round ends regardless.
MAX_BURSTS = 60
# The fewest steps of SMO in a burst.
MIN_BURST = 16
# Consecutive rounds that gain nothing beyond rounding, after which a fit is left as it is.
IDLE_ROUNDS = 20

# A solution is scaled to the next C only up to this ratio. If the solver then shrinks it again,
# the rounding of the larger numbers stays in sum(beta).
MAX_SCALE = 4096.0
# A fit with a larger sum(beta), against sum(|beta|), is reported as not converged.
MAX_IMBALANCE = 1e-9

# This share of each diagonal entry is added to it before factoring, and is the floor of its pivot:
# duplicate rows and small gammas make the face singular to working precision.
RIDGE = 1e-11
# The floor of the curvature along an SMO pair, as a share of the first row's diagonal entry.
MIN_CURVATURE = 1e-12
# For those two, a smaller diagonal entry counts as this. That of a point at the origin may be 0.
LEAST_DIAGONAL = 1e-100

# |u|^2 + |v|^2 - 2 u.v loses as many bits as the result is smaller than its terms. Pairs that
# would lose more than ten are computed from their differences.
CLOSE = 2.0**-10
# From this many features on, an entry costs much more than reading it does.
MANY_FEATURES = 32
# From this many on, it also costs much more than storing it does, even in float32.
VERY_MANY_FEATURES = 128

# Below this, exp() is under the rounding error of the diagonal, and is taken to be 0.
NEGLIGIBLE_EXPONENT = -37.0
# A kernel row is stored sparse when no more than this share of it matters.
SPARSE_SHARE = 0.35

# The rounding error that one unit of change in beta leaves in g.
ROUNDING = 2.0**-53
# g is recomputed when its estimated error passes this share of the tolerance.
DRIFT_SHARE = 0.02
# A coefficient is set to its bound when it is nearer than both of these shares, of the largest
# coefficient and of the tolerance. Left there by rounding, it would count as free and alone
# decide the intercept.
SNAP_SHARE_OF_BETA = 1e-12
SNAP_SHARE_OF_TOL = 1e-3
