"""The verdict on a benchmark: who has failed, and so the exit status; whose time may be compared;
and whose model may be saved."""

import math
from collections.abc import Iterable

from krkgpu.backends.registry import REFEREE, listing
from krkgpu.benchmarking.checks.parity import in_units
from krkgpu.benchmarking.results import FAILED, SKIPPED, Comparison, Fault, Results, Run
from krkgpu.support.text import counted
from krkgpu.svm.certificate import TOLERANCE_MARGIN


def own_failures(run: Run, tol: float) -> dict[str, str]:
    """Return each check that a run fails by itself, with a sentence that lacks its subject.

    Only our solvers fail on the certificate: some libraries cache the kernel in float32.
    """
    found = {}
    ours = listing(run.backend).ours
    if (check := run.cross_check) and not check.passed:
        found["parity failed"] = (
            f"differs from {REFEREE} by {in_units(check.value, check.unit)} in its winner's cell, "
            f"and the limit is {check.limit:g}; do not trust it on this GPU, but use `krkgpu run "
            f"--backend {REFEREE}` with the same options"
        )
    if ours and run.unconverged:
        found["not converged"] = (
            f"has {counted(run.unconverged, 'fit')} that did not converge, for rounding there "
            "exceeds the tolerance; such a cell cannot win. Try a smaller C or a larger --tol"
        )
    if ours and run.certificate and run.certificate.inexact_fits:
        found["certificate failed"] = (
            f"fails the certificate: its largest KKT violation is "
            f"{run.max_kkt_violation or math.nan:.2g} and the limit {TOLERANCE_MARGIN * tol:.2g}"
        )
    if (check := run.score_check) and not check.passed:
        found["scores failed"] = (
            f"gives scores that do not follow from its coefficients: at its winner one is off by "
            f"{check.value:.2g}, and rounding allows {check.limit:.2g}"
        )
    return found


def failures(results: Results) -> list[str]:
    """Return one line for each reason to exit with 1. Each opens with the backend at fault."""
    several = len({run.split for run in results.runs}) > 1

    def who(backend: str, seed: int, rows: int) -> str:
        return f"{backend} (seed {seed}, {rows:,} rows)" if several else backend

    lines = []
    for run in results.runs:
        name = who(run.backend, run.seed, run.size)
        if run.status == FAILED:
            lines.append(f"{name} failed: {run.reason}")
        elif run.status == SKIPPED and run.backend in results.execution.backends:
            lines.append(f"{run.backend} was asked for but cannot run here: {run.reason}")
        lines += [f"{name} {why}" for why in own_failures(run, results.settings.tol).values()]
    for comparison in results.comparisons:
        for fault in comparison.faults:
            name = who(fault.backend, comparison.seed, comparison.train_size)
            lines.append(f"{name} {_parity_failure(comparison, fault)}")
    if not lines and not results.finished():
        lines.append("no backend finished in time")
    return list(dict.fromkeys(lines))


def _parity_failure(comparison: Comparison, fault: Fault) -> str:
    is_baseline = fault.backend == comparison.baseline
    other = comparison.backend if is_baseline else comparison.baseline
    sentence = f"fails parity with {other}: {', '.join(comparison.failed_checks)}"
    return f"{sentence}. {fault.example}" if fault.example else sentence


def is_wrong(run: Run, comparisons: Iterable[Comparison]) -> bool:
    """Return whether a run's answers are not to be trusted in any cell."""
    checks = [check.passed for check in (run.cross_check, run.score_check) if check]
    faults = [fault.backend for comparison in comparisons for fault in comparison.faults]
    return not all(checks) or run.backend in faults


def objection(results: Results, run: Run) -> str | None:
    """Return why a run's time may not be set against another's, if there is a reason.

    If the baseline is wrong, even a run that is right has not been shown to agree with anything.
    """
    for comparison in results.comparisons_of(run):
        suspects = [comparison.backend, *(fault.backend for fault in comparison.faults)]
        if comparison.failed_checks and run.backend in suspects:
            return "parity failed"
    if failed := own_failures(run, results.settings.tol):
        return next(iter(failed))
    return "resumed" if run.resumed else None


def objection_to_model(
    run: Run, refit_is_certified: bool, comparisons: list[Comparison], grid_is_trusted: bool
) -> str | None:
    """Return why a finished run's model may not be saved, if there is a reason."""
    first, last = run.stages[0], run.stages[-1]
    if is_wrong(run, comparisons):
        return f"{run.backend} failed a check"
    if listing(run.backend).ours and not refit_is_certified:
        return f"the refit of {run.backend} misses its certificate"
    if run.refit_converged is False:
        return f"the refit of {run.backend} did not converge"
    final = run.searched[-1]
    if final.must_converge and final.by_point(final.unconverged)[final.best.point]:
        return f"{run.backend} has no cell in which every fit converged"
    own_grid = first.refined(*first.best.point)
    if last is not first and not grid_is_trusted and last.points != own_grid.points:
        return "a backend that failed chose the fine grid; run again without it"
    if run.rounds and not grid_is_trusted:
        return "a backend that failed chose the cells of the rounds; run again without it"
    return None
