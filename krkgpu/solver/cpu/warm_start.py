"""Starting a fit from the solution at the previous C."""

from krkgpu.solver.cpu.jit import kernel
from krkgpu.solver.cpu.state import Chain
from krkgpu.solver.method import ROUNDING


@kernel
def at_outer_bound(chain: Chain, i: int) -> bool:
    return chain.beta[i] != 0.0 and chain.beta[i] == chain.lo[i] + chain.hi[i]


@kernel
def choose_scale(chain: Chain, ratio: float) -> float:
    """Return the factor, from 1 to `ratio` = new C / old C, by which to multiply beta."""
    bounded, free, linear, quadratic = 0, 0, 0.0, 0.0
    for i in range(len(chain.y)):
        bounded += at_outer_bound(chain, i)
        free += chain.lo[i] < chain.beta[i] < chain.hi[i]
        linear += abs(chain.beta[i])
        quadratic += chain.beta[i] * (chain.y[i] - chain.g[i])
    if bounded == 0:  # The old solution is still optimal.
        return 1.0
    if free <= bounded or chain.progress[0].wide or not quadratic > 0.0:
        return ratio  # Keeps every row in its place, and so the face and its factor.
    return min(max(linear / quadratic, 1.0), ratio)  # The best point on the ray through beta.


@kernel
def warm_start(chain: Chain) -> None:
    state = chain.progress[0]
    c = chain.c_values[state.step]
    ratio = c / chain.c_values[max(state.step - 1, 0)]
    scale, total = choose_scale(chain, ratio), 0.0
    for i in range(len(chain.y)):
        bound = c * chain.weight[i] * chain.y[i]
        stays_bound = scale == ratio and at_outer_bound(chain, i)
        chain.lo[i], chain.hi[i] = min(bound, 0.0), max(bound, 0.0)
        if scale != 1.0:
            scaled = min(max(scale * chain.beta[i], chain.lo[i]), chain.hi[i])
            chain.beta[i] = bound if stays_bound else scaled
            chain.g[i] = chain.y[i] - scale * (chain.y[i] - chain.g[i])
            total += abs(chain.beta[i])
    state.drift = scale * (state.drift + ROUNDING) + ROUNDING * total
    state.rounds, state.partial_work = 0, 0.0
