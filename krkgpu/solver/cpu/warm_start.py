"""Starting a fit from the solution at the previous C."""

from krkgpu.solver.cpu.jit import kernel, reduction, small
from krkgpu.solver.cpu.state import Chain
from krkgpu.solver.cpu.vectors import magnitude
from krkgpu.solver.method import MAX_SCALE, ROUNDING


@small
def at_outer_bound(chain: Chain, i: int) -> bool:
    return (chain.beta[i] != 0.0) & (chain.beta[i] == chain.lo[i] + chain.hi[i])


@reduction
def choose_scale(chain: Chain, ratio: float) -> float:
    """Return the factor, from 1 to `ratio` = new C / old C, by which to multiply beta."""
    bounded, support, linear, quadratic = 0, 0, 0.0, 0.0
    for i in range(len(chain.y)):
        bounded += at_outer_bound(chain, i)
        support += chain.beta[i] != 0.0
        linear += abs(chain.beta[i])
        quadratic += chain.beta[i] * (chain.y[i] - chain.g[i])
    if bounded == 0 or ratio > MAX_SCALE:  # With none bounded, the old solution is still optimal.
        return 1.0
    if support <= 2 * bounded or chain.progress[0].wide or not quadratic > 0.0:
        return ratio  # Keeps every row in its place, and so the face and its factor.
    return min(max(linear / quadratic, 1.0), ratio)  # The best point on the ray through beta.


@kernel
def warm_start(chain: Chain) -> None:
    state = chain.progress[0]
    c = chain.c_values[state.step]
    ratio = c / chain.c_values[max(state.step - 1, 0)]
    scale = choose_scale(chain, ratio)
    for i in range(len(chain.y)):
        bound = c * chain.weight[i] * chain.y[i]
        lo, hi = min(bound, 0.0), max(bound, 0.0)
        stays_bound = (scale == ratio) & at_outer_bound(chain, i)
        chain.beta[i] = bound if stays_bound else min(max(scale * chain.beta[i], lo), hi)
        chain.lo[i], chain.hi[i] = lo, hi
    if scale != 1.0:
        for i in range(len(chain.y)):
            chain.g[i] = chain.y[i] - scale * (chain.y[i] - chain.g[i])
        state.drift = scale * (state.drift + ROUNDING) + ROUNDING * magnitude(chain.beta)
    state.rounds, state.partial_work = 0, 0.0
