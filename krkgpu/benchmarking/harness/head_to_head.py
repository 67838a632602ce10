"""Setting one backend against the baseline, and naming the one that is wrong where they differ.

`checks/parity.py` has the checks. Where one fails, `checks/second_solve.py` judges each backend by
itself.
"""

from typing import NamedTuple, Protocol

from krkgpu.benchmarking.checks.parity import (
    Place,
    as_explained,
    cell_differences,
    curve_checks,
    explain_cells,
    explain_round,
    prediction_check,
    round_check,
    search_checks,
)
from krkgpu.benchmarking.results import Check, Comparison, ExplainedCell, Fault, Run
from krkgpu.benchmarking.timing.refit import EvaluatedRefit
from krkgpu.svm.judge import Finding
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.metrics.classification import AnyEvaluation
from krkgpu.svm.metrics.regression import RegressionEvaluation
from krkgpu.svm.problem import Cell
from krkgpu.svm.search import cell_at


class ComparedBackend(Protocol):
    """A backend that has an answer, and can solve any part of it again to be judged."""

    run: Run

    def refit_at(self, cell: Cell) -> EvaluatedRefit: ...

    def judge_cells(self, places: list[Place]) -> dict[Place, Finding]: ...

    def judge_refit(self, cell: Cell) -> Finding: ...


class _RefitComparison(NamedTuple):
    checks: list[Check]
    faults: list[Fault]
    findings: list[Finding]  # Empty where the checks passed without a second solve.


def compare_backends(
    ours: ComparedBackend, baseline: ComparedBackend, kernel: Kernel
) -> Comparison:
    """Check the parity of the two searches, and of the two refits at the baseline's winner."""
    run, other = ours.run, baseline.run
    our_findings: dict[Place, Finding] = {}
    their_findings: dict[Place, Finding] = {}

    def are_right(places: list[Place]) -> set[Place]:
        our_findings.update(ours.judge_cells(places))
        their_findings.update(baseline.judge_cells(places))
        return set(places) - _wrong_cells(our_findings) - _wrong_cells(their_findings)

    rows = run.stages[0].scored_rows
    checks, explained = explain_cells(run.stages, other.stages, rows, are_right)
    for our_round, their_round in zip(run.rounds, other.rounds, strict=True):
        check, more = explain_round(our_round, their_round, are_right)
        checks.append(check)
        explained |= more
    faults = []
    if not all(check.passed for check in checks):
        faults = _faults_in_cells(run, our_findings, other, their_findings, kernel)
    refits = _compare_refits(ours, baseline, cell_at(other.winner.point, kernel))
    named = {fault.backend for fault in faults}
    faults += [fault for fault in refits.faults if fault.backend not in named]
    findings = list(refits.findings)
    for place in explained:
        findings += [our_findings[place], their_findings[place]]
    return Comparison(
        backend=run.backend,
        baseline=other.backend,
        seed=run.seed,
        train_size=run.size,
        checks=checks + refits.checks,
        faults=faults,
        explained=[
            ExplainedCell(stage, log2_c, log2_gamma)
            for stage, (log2_c, log2_gamma) in sorted(explained)
        ],
        refit_explained=bool(refits.findings) and not refits.faults,
        inexact=any(finding.inexact for finding in findings),
    )


def _wrong_cells(findings: dict[Place, Finding]) -> set[Place]:
    return {place for place, finding in findings.items() if finding.fault}


def _faults_in_cells(
    run: Run,
    our_findings: dict[Place, Finding],
    other: Run,
    their_findings: dict[Place, Finding],
    kernel: Kernel,
) -> list[Fault]:
    """Name each backend whose wrong cells alone fail a check or, if neither's do, that has any."""
    differences = cell_differences(run.searched, other.searched)
    faults, decisive = [], []
    for suspect, rival, findings in ((run, other, our_findings), (other, run, their_findings)):
        wrong = [place for place, finding in findings.items() if finding.fault]
        if not wrong:
            continue
        worst = max(wrong, key=differences.__getitem__)
        _, point = worst
        example = f"At {cell_at(point, kernel)} {_cell_figures(suspect, rival, worst)}"
        fault = Fault(suspect.backend, f"{example}: {findings[worst].fault}")
        faults.append(fault)
        all_other_cells = set(differences) - set(wrong)
        checks = search_checks(run.stages, other.stages, run.stages[0].scored_rows, all_other_cells)
        for ours, theirs in zip(run.rounds, other.rounds, strict=True):
            checks.append(round_check(ours, theirs, all_other_cells))
        if not all(check.passed for check in checks):
            decisive.append(fault)
    return decisive or faults


def _cell_figures(run: Run, rival: Run, place: Place) -> str:
    """Return words that set a run's figure in one cell beside its rival's."""
    name, point = place
    stages = [next(stage for stage in each.searched if stage.name == name) for each in (run, rival)]
    if stages[0].target_spread is not None:
        ours, theirs = (stage.by_point(stage.score or [])[point] for stage in stages)
        return f"it has an error of {ours:.5g} and {rival.backend} {theirs:.5g}"
    ours, theirs = (stage.figures[point] for stage in stages)
    if ours == theirs and stages[0].score:
        ours, theirs = (stage.merits[point] for stage in stages)
        return f"it scores {ours:.4f} and {rival.backend} {theirs:.4f}"
    return f"it gets {ours:,} rows right and {rival.backend} {theirs:,}"


def _compare_refits(
    ours: ComparedBackend, baseline: ComparedBackend, cell: Cell
) -> _RefitComparison:
    our_refit, their_refit = ours.refit_at(cell), baseline.refit_at(cell)
    target_spread = ours.run.stages[-1].target_spread
    checks = [prediction_check(our_refit.predictions, their_refit.predictions, target_spread)]
    checks += curve_checks(our_refit.evaluated.figures, their_refit.evaluated.figures)
    if all(check.passed for check in checks):
        return _RefitComparison(checks, faults=[], findings=[])
    faults, findings = [], []
    for suspect, rival in ((ours, baseline), (baseline, ours)):
        finding = suspect.judge_refit(cell)
        findings.append(finding)
        if finding.fault:
            own = _test_figures(suspect.refit_at(cell).evaluated.figures)
            theirs = _test_figures(rival.refit_at(cell).evaluated.figures)
            example = f"Refitted at {cell} it has {own} and {rival.run.backend} {theirs}"
            faults.append(Fault(suspect.run.backend, f"{example}: {finding.fault}"))
    return _RefitComparison(checks if faults else as_explained(checks), faults, findings)


def _test_figures(test: AnyEvaluation) -> str:
    if isinstance(test, RegressionEvaluation):
        return f"RMSE {test.rmse:.5g}"
    if test.auc is None:
        return f"accuracy {test.accuracy:.2%}"
    return f"accuracy {test.accuracy:.2%} (AUC {test.auc:.4f})"
