"""One gamma and one fold, solved for each C in ascending order."""

from krkgpu.solver.cpu.factor import clear_face
from krkgpu.solver.cpu.jit import entry_point, kernel, reduction
from krkgpu.solver.cpu.round import run_round
from krkgpu.solver.cpu.rows import update_gradient
from krkgpu.solver.cpu.selection import survey
from krkgpu.solver.cpu.state import Chain, Face, KernelRows, WorkingSet
from krkgpu.solver.cpu.vectors import copy, magnitude, sum_of
from krkgpu.solver.cpu.warm_start import warm_start
from krkgpu.solver.method import DRIFT_SHARE, MAX_IMBALANCE, ROUNDING


@kernel
def recompute_gradient(rows: KernelRows, chain: Chain, ws: WorkingSet) -> None:
    count = 0
    for i in range(len(chain.y)):
        if chain.beta[i] != 0.0:
            ws.changed[count], ws.change[count] = i, chain.beta[i]
            count += 1
    copy(chain.g, chain.y, len(chain.y))
    update_gradient(rows, chain.g, ws.changed[:count], ws.change[:count])
    chain.progress[0].drift = 0.0


@reduction
def free_sum(chain: Chain) -> float:
    sums = 0.0
    for i in range(len(chain.y)):
        free = (chain.lo[i] < chain.beta[i]) & (chain.beta[i] < chain.hi[i])
        sums += chain.g[i] * free
    return sums


@kernel
def record_fit(chain: Chain, top: float, bottom: float, free: int) -> None:
    state, total = chain.progress[0], magnitude(chain.beta)
    offset = free_sum(chain) / free if free else (top + bottom) / 2
    for k, i in enumerate(chain.held_out):
        chain.scores[state.step, k] = chain.y[i] - chain.g[i] + offset
    if len(chain.coefficients):
        copy(chain.coefficients[state.step], chain.beta, len(chain.beta))
    chain.offsets[state.step] = offset
    # With coefficients so large that rounding alone exceeds tol, g proves nothing.
    trusted = ROUNDING * total < chain.tol
    balanced = abs(sum_of(chain.beta, len(chain.beta))) <= MAX_IMBALANCE * total
    chain.converged[state.step] = trusted and balanced and top - bottom < chain.tol
    state.step, state.rounds = state.step + 1, -1


@entry_point
def advance(rows: KernelRows, chain: Chain, ws: WorkingSet, face: Face, turns: int) -> bool:
    """Do a bounded amount of work. Return whether the chain is finished."""
    state = chain.progress[0]
    for _ in range(turns):
        if state.rounds < 0:
            if state.step == 0:
                clear_face(face)
            warm_start(chain)
        top, bottom, free = survey(chain)
        if top - bottom >= chain.tol and state.rounds < chain.max_rounds:
            distance = run_round(rows, chain, ws, face, top, bottom, free)
            state.drift += ROUNDING * distance
            state.rounds = state.rounds + 1 if distance > 0.0 else chain.max_rounds
        elif state.drift > DRIFT_SHARE * chain.tol:
            recompute_gradient(rows, chain, ws)
        else:
            record_fit(chain, top, bottom, free)
            if state.step == len(chain.c_values):
                return True
    return False
