"""Whether two backends gave the same answer.

Solvers stop at different points within the tolerance, so parity is not equality. Each limit is
a share of the rows or a number of rows, whichever is larger. On ten data sets two correct
solvers differed in a cell by at most 8 rows of 5,000, and 3 of 676. The limits of a
regression are in standard deviations of its target.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from krkgpu.harness.results import Check, Comparison, ExplainedCell, Fault, Run
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.metrics import AnyEvaluation
from krkgpu.svm.problem import Cell
from krkgpu.svm.regression_metrics import RegressionEvaluation, error_of
from krkgpu.svm.search import Point, Stage, cell_at

if TYPE_CHECKING:
    from krkgpu.harness.closer_look import Finding
    from krkgpu.harness.measuring import Tested


class Limit(NamedTuple):
    share: float
    rows: float

    def of(self, total: int) -> float:
        return max(self.share * total, self.rows)


EVERY_CELL = Limit(0.005, 4)  # Of the training rows: three times the worst seen.
ALL_CELLS = Limit(0.0005, 0.5)  # A small bias in all cells, which EVERY_CELL would let through.
WINNER = Limit(0.002, 4)  # Several cells tie, so winners may differ, but not in merit.
WINNER_SCORE = 0.002
TEST_ROWS = Limit(0.001, 2)  # Of the test rows: only those on the boundary may change sides.
CURVE = Limit(0.002, 2)  # Of the rarer class of the test rows, or the mean over more, as a rate.

SD = "sd"  # The unit of a regression's checks.
EVERY_CELL_SD, ALL_CELLS_SD, WINNER_SD = 0.005, 0.001, 0.002
TEST_ROWS_SD = 0.01  # As a root mean square.


class CellLimits(NamedTuple):
    every_cell: float
    all_cells: float
    unit: str


def cell_limits(rows: int, target_spread: float | None) -> CellLimits:
    if target_spread is None:
        return CellLimits(EVERY_CELL.of(rows), ALL_CELLS.of(rows), "rows")
    return CellLimits(EVERY_CELL_SD, ALL_CELLS_SD, SD)


def in_units(difference: float, unit: str) -> str:
    if unit == SD:
        return f"{difference:.2g} standard deviations of the target"
    return f"{difference:g} {unit}"


Place: TypeAlias = tuple[str, Point]  # A stage's name, and a point of its grid.


def cell_differences(stages: list[Stage], baseline: list[Stage]) -> dict[Place, float]:
    return {
        (ours.name, point): abs(figure - other)
        for ours, theirs in zip(stages, baseline, strict=True)
        for (point, figure), other in zip(
            ours.figures.items(), theirs.figures.values(), strict=True
        )
    }


def winners_of(stages: list[Stage], baseline: list[Stage]) -> set[Place]:
    return {(stage.name, stage.best.point) for stage in (stages[-1], baseline[-1])}


def search_checks(
    stages: list[Stage], baseline: list[Stage], rows: int, explained: Collection[Place] = ()
) -> list[Check]:
    """A difference counts as zero in a cell that is `explained`: there both sides are right."""
    differences = [d * (p not in explained) for p, d in cell_differences(stages, baseline).items()]
    best, merits = stages[-1].best, baseline[-1].merits
    shortfall = max(0, merits[baseline[-1].best.point] - merits[best.point])
    shortfall *= not winners_of(stages, baseline) <= set(explained)
    limits = cell_limits(rows, stages[-1].target_spread)
    if limits.unit == SD:
        winner_limit, unit = WINNER_SD, SD
    elif best.score is None:
        winner_limit, unit = WINNER.of(rows), "rows"
    else:
        winner_limit, unit = WINNER_SCORE, ""
    return [
        Check.at_most("every cell", max(differences), limits.every_cell, limits.unit),
        Check.at_most("all cells", float(np.mean(differences)), limits.all_cells, limits.unit),
        Check.at_most("winner", shortfall, winner_limit, unit),
    ]


def explain_cells(
    stages: list[Stage],
    baseline: list[Stage],
    rows: int,
    are_right: Callable[[list[Place]], set[Place]],
) -> tuple[list[Check], set[Place]]:
    """Look at the cells behind the checks that fail, until all pass or no cell is left.

    Return the checks, and the cells that `are_right` has explained.
    """
    differences, explained, seen = cell_differences(stages, baseline), set[Place](), set[Place]()
    limits = cell_limits(rows, stages[-1].target_spread)
    while True:
        checks = search_checks(stages, baseline, rows, explained)
        every_cell, all_cells, winner = (not check.passed for check in checks)
        past_limit = {p for p, d in differences.items() if d > limits.every_cell} - seen
        behind = past_limit if every_cell else set()
        if all_cells and not behind:
            behind = {place for place, difference in differences.items() if difference}
        behind = (behind | (winners_of(stages, baseline) if winner else set())) - seen
        if not behind:
            return checks, explained
        explained, seen = explained | are_right(sorted(behind)), seen | behind


def prediction_check(predictions: Any, baseline: Any, target_spread: float | None = None) -> Check:
    if target_spread is not None:
        gaps = np.subtract(predictions, baseline) / target_spread
        return Check.at_most("test rows", error_of("rmse", gaps, None), TEST_ROWS_SD, SD)
    differing = np.count_nonzero(predictions != baseline)
    return Check.at_most("test rows", int(differing), TEST_ROWS.of(len(baseline)), "rows")


def curve_checks(test: AnyEvaluation, baseline: AnyEvaluation) -> list[Check]:
    """Return no check where there is no curve: in a regression, or with one class of test rows."""
    if isinstance(test, RegressionEvaluation) or isinstance(baseline, RegressionEvaluation):
        return []
    counts = baseline.matrix.sum(axis=1)
    limit = float(np.mean([CURVE.of(n) / n for n in counts.tolist() if n]))
    if len(counts) == 2 and counts.all():
        limit = CURVE.of(int(counts.min())) / int(counts.min())
    return [
        Check.at_most(name, abs(ours - theirs), limit)
        for name, ours, theirs in (("AUC", test.auc, baseline.auc), ("EER", test.eer, baseline.eer))
        if ours is not None and theirs is not None
    ]


def as_explained(checks: list[Check]) -> list[Check]:
    return [replace(check, value=0.0, passed=True) for check in checks]


class Side(Protocol):
    """A backend with an answer, which can be asked to judge it."""

    run: Run

    def tested(self, cell: Cell) -> "Tested": ...

    def judge_cells(self, places: list[Place]) -> dict[Place, "Finding"]: ...

    def judge_refit(self, cell: Cell) -> "Finding": ...


def compare_sides(ours: Side, baseline: Side, kernel: Kernel) -> Comparison:
    """Check parity. Where a check is past its limit, each side is judged by itself."""
    run, other, findings = ours.run, baseline.run, list[dict[Place, "Finding"]]([{}, {}])

    def are_right(places: list[Place]) -> set[Place]:
        for found, side in zip(findings, (ours, baseline), strict=True):
            found |= side.judge_cells(places)
        return {place for place in places if not any(found[place].fault for found in findings)}

    checks, explained = explain_cells(run.stages, other.stages, run.train_size, are_right)
    faults = [] if all(c.passed for c in checks) else _faults_in_cells(run, other, kernel, findings)
    cell = cell_at(other.stages[-1].best.point, kernel)
    refit_checks, refit_faults, refit_findings = _compare_refits(ours, baseline, cell)
    faults += [f for f in refit_faults if f.backend not in {fault.backend for fault in faults}]
    inexact = [f.inexact for found in findings for p, f in found.items() if p in explained]
    return Comparison(
        *(run.backend, other.backend, *run.split, checks + refit_checks, faults),
        explained=[ExplainedCell(name, *point) for name, point in sorted(explained)],
        refit_explained=bool(refit_findings) and not refit_faults,
        inexact=any(inexact) or any(finding.inexact for finding in refit_findings),
    )


def _faults_in_cells(
    run: Run, other: Run, kernel: Kernel, findings: list[dict[Place, "Finding"]]
) -> list[Fault]:
    """Name each side whose wrong cells alone fail a check or, if neither's do, that has any."""
    differences, faults, decisive = cell_differences(run.stages, other.stages), [], []
    for side, rival, found in zip((run, other), (other, run), findings, strict=True):
        wrong = [place for place in found if found[place].fault]
        if not wrong:
            continue
        name, point = example = max(wrong, key=differences.__getitem__)
        stages = [next(s for s in each.stages if s.name == name) for each in (side, rival)]
        figures = _cell_figures(stages, point, rival.backend)
        faults.append(
            Fault(side.backend, f"At {cell_at(point, kernel)} {figures}: {found[example].fault}")
        )
        alone = search_checks(
            run.stages, other.stages, run.train_size, set(differences) - set(wrong)
        )
        decisive += faults[-1:] * (not all(check.passed for check in alone))
    return decisive or faults


def _cell_figures(stages: list[Stage], point: Point, rival: str) -> str:
    """Set a cell of the first stage beside the same cell of the rival's."""
    if stages[0].target_spread is not None:
        ours, theirs = (stage.by_point(stage.score or [])[point] for stage in stages)
        return f"it has an error of {ours:.5g} and {rival} {theirs:.5g}"
    ours, theirs = (stage.figures[point] for stage in stages)
    if ours == theirs and stages[0].score:
        ours, theirs = (stage.merits[point] for stage in stages)
        return f"it scores {ours:.4f} and {rival} {theirs:.4f}"
    return f"it gets {ours:,} rows right and {rival} {theirs:,}"


def _compare_refits(
    ours: Side, baseline: Side, cell: Cell
) -> tuple[list[Check], list[Fault], list["Finding"]]:
    a, b = ours.tested(cell), baseline.tested(cell)
    checks = [
        prediction_check(a.predictions, b.predictions, ours.run.stages[-1].target_spread),
        *curve_checks(a.evaluated.figures, b.evaluated.figures),
    ]
    if all(check.passed for check in checks):
        return checks, [], []
    findings, faults = [ours.judge_refit(cell), baseline.judge_refit(cell)], []
    for (side, rival), finding in zip(((ours, baseline), (baseline, ours)), findings, strict=True):
        if finding.fault:
            own, theirs = (_figures(each.tested(cell).evaluated.figures) for each in (side, rival))
            example = f"Refitted at {cell} it has {own} and {rival.run.backend} {theirs}"
            faults.append(Fault(side.run.backend, f"{example}: {finding.fault}"))
    return checks if faults else as_explained(checks), faults, findings


def _figures(test: AnyEvaluation) -> str:
    if isinstance(test, RegressionEvaluation):
        return f"RMSE {test.rmse:.5g}"
    return f"accuracy {test.accuracy:.2%}" + ("" if test.auc is None else f" (AUC {test.auc:.4f})")
