"""What changed between two stored benchmarks of the same experiment."""

import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from krkgpu.backends.referee import Referee
from krkgpu.benchmarking.checks.parity import (
    SD,
    TEST_ROWS,
    TEST_ROWS_SD,
    Place,
    as_explained,
    curve_checks,
    explain_cells,
    explain_round,
    prediction_check,
)
from krkgpu.benchmarking.checks.second_solve import result_of
from krkgpu.benchmarking.results import (
    FAILED,
    TIMED_OUT,
    Check,
    DataSummary,
    Results,
    Run,
    baseline_of,
    load_results,
)
from krkgpu.benchmarking.settings import Settings
from krkgpu.benchmarking.splits.schedule import Problems
from krkgpu.benchmarking.splits.split import make_split
from krkgpu.benchmarking.suites.workloads import standard_workloads
from krkgpu.benchmarking.timing.marks import explain_marks, marks_of
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError
from krkgpu.support.machine import usable_cores
from krkgpu.support.resources import Resources
from krkgpu.svm.formulation import Regression
from krkgpu.svm.metrics.classification import AnyEvaluation
from krkgpu.svm.metrics.regression import RegressionEvaluation, plotted_rows
from krkgpu.svm.search import Point, Stage, cell_at
from krkgpu.svm.votes import Decisions
from krkgpu.tables.generated.krk import USUAL_BOARD
from krkgpu.tables.loading import Dataset, Inputs, krk_dataset, load_test, load_training


@dataclass(frozen=True)
class Change:
    """A new run beside the old one that it is judged by."""

    old: Run
    new: Run
    checks: list[Check]
    explained: int  # Cells, or the refit, whose answer is not unique.

    @property
    def failed_checks(self) -> list[str]:
        return [check.name for check in self.checks if not check.passed]

    @property
    def time_objection(self) -> str | None:
        """Why the two times may not be set against each other, if there is a reason."""
        if self.old.backend != self.new.backend:
            return "another backend"
        if self.old.resumed or self.new.resumed:
            return "resumed"
        if self.old.cluster != self.new.cluster:
            return "not the same cluster"
        return "the answer changed" if self.failed_checks else None

    @property
    def slowdown(self) -> float:
        old, new = (statistics.median(run.seconds["search"]) for run in (self.old, self.new))
        return new / old


def changes(old: Results, new: Results, inputs: Inputs | None) -> list[Change]:
    """Set each new run against the same backend's old one, or else against the old baseline.

    Only the splits that both have are used. Given the data, a difference is excused where the
    answer is not unique.
    """
    old.experiment.on_any_split().require_same(
        new.experiment.on_any_split(), "OLD and NEW cannot be compared", sides=("OLD", "NEW")
    )
    found = []
    for run in new.finished():
        if rivals := old.finished(run.split):
            same_backend = [rival for rival in rivals if rival.backend == run.backend]
            before = same_backend[0] if same_backend else baseline_of(rivals)
            ranges = _Ranges(inputs, new.settings, run) if inputs else None
            found.append(_change(before, run, ranges))
    return found


def find_inputs(results: Results, folders: Sequence[Path], given: Sequence[Path]) -> Inputs | None:
    """Find the data again by its hash: generated, in a file that is given, or nearby by name."""

    def find(wanted: DataSummary, load: Callable[[Path], Dataset]) -> Dataset | None:
        nearby = (folder / Path(wanted.name).name for folder in folders)
        for path in filter(Path.exists, dict.fromkeys([*given, *nearby])):
            with suppress(InputError, OSError):
                if DataSummary.of(data := load(path)).sha256 == wanted.sha256:
                    return data
        return None

    reading = results.reading
    data = find(results.data, partial(load_training, options=reading, rules=results.data.rules))
    data = data or _generated_data(results)
    if not data or DataSummary.of(data).sha256 != results.data.sha256:
        return None
    load = partial(load_test, options=reading, schema=data.schema)
    test = find(results.test_data, load) if results.test_data else None
    return Inputs(data, test, reading) if test or not results.test_data else None


def _generated_data(results: Results) -> Dataset | None:
    """Return the KRK table or the standard workload's data that the results name, if they do."""
    if board := re.fullmatch(r"KRK(?: (\d+)x\1)?", results.data.name):
        with suppress(InputError):
            return krk_dataset(int(board[1] or USUAL_BOARD), results.reading)
    for quick in (False, True):
        for workload in standard_workloads(quick):
            if workload.name == results.data.name:
                data = workload.load().data
                if DataSummary.of(data).sha256 == results.data.sha256:
                    return data
    return None


@dataclass(frozen=True)
class Comparing:
    """Two stored benchmarks, and what came of setting them side by side."""

    old: Results
    new: Results
    changes: list[Change]
    problems: list[str]  # The reasons to exit with 1.
    has_data: bool
    searched: list[Path]  # The files and folders in which the data was looked for.


def compare_folders(
    folders: tuple[Path, Path], max_slowdown: float | None, data: Sequence[Path]
) -> Comparing:
    """Compare an old and a new run. The data is looked for only if their figures differ."""
    old, new = map(load_results, folders)
    found = changes(old, new, inputs=None)
    inputs = None
    searched: list[Path] = []
    if new.settings.coef0 >= 0 and any(change.failed_checks for change in found):
        old_folder, new_folder = folders
        nearby = [Path(), new_folder, old_folder, new_folder.parent, old_folder.parent]
        inputs = find_inputs(new, nearby, data)
        searched = list(dict.fromkeys(path.resolve() for path in [*data, *nearby]))
        found = changes(old, new, inputs)
    problems = regressions(old, new, found, max_slowdown)
    return Comparing(old, new, found, problems, has_data=inputs is not None, searched=searched)


def regressions(
    old: Results, new: Results, found: list[Change], max_slowdown: float | None
) -> list[str]:
    """Return one line for each reason to exit with 1."""
    worked = {(run.backend, run.split) for run in old.finished()}
    lines = [
        f"{run.backend} no longer finishes: {run.reason}"
        for run in new.runs
        if (run.backend, run.split) in worked
        and (run.status == FAILED or (run.status == TIMED_OUT and max_slowdown))
    ]
    lines += [_beyond_parity(change) for change in found if change.failed_checks]
    timed = [change for change in found if not change.time_objection]
    if max_slowdown is not None:
        lines += [
            _too_slow(change, max_slowdown)
            for change in timed
            if not change.slowdown <= max_slowdown
        ]
    if not lines and not found:
        raise InputError("OLD and NEW have no split on which both finished a search")
    if not lines and max_slowdown is not None and not timed:
        raise InputError(f"--max-slowdown has no times to compare ({found[0].time_objection})")
    return list(dict.fromkeys(lines))


def _beyond_parity(change: Change) -> str:
    failed = [check for check in change.checks if not check.passed]
    checks = "; ".join(
        f"{check.name} differs by {check.value:.3g} {check.unit}".rstrip()
        + f", and the limit is {check.limit:.3g}"
        for check in failed
    )
    if change.old.backend == change.new.backend:
        return f"{change.new.backend} changed beyond parity: {checks}"
    return f"{change.new.backend} differs from OLD's {change.old.backend} beyond parity: {checks}"


def _too_slow(change: Change, max_slowdown: float) -> str:
    """A marked time still fails the limit, since it may hide a real loss. The message says so."""
    sentences = [
        f"{change.new.backend} takes {change.slowdown:.3g} times as long, and --max-slowdown "
        f"is {max_slowdown:g}"
    ]
    for side, run in (("OLD", change.old), ("NEW", change.new)):
        if marks_of(run):
            sentences += [f"{side}: {sentence}" for sentence in explain_marks([run])]
    return ". ".join(sentences)


class _Ranges:
    """Says whether stored figures lie within what a right fit could give, by solving again."""

    def __init__(self, inputs: Inputs, settings: Settings, run: Run) -> None:
        split = make_split(inputs.data, inputs.test, settings, run.seed, run.size)
        self._split = split
        self._scoring = settings.scoring
        self._problems = Problems(split.problem, split.schedule)
        self._resources = Resources(usable_cores())

    def contain_cell(self, point: Point, stages: Sequence[Stage]) -> bool:
        """Return whether each stage's figures at this point are within the range."""
        problem = self._problems.of(stages[0])
        cell = cell_at(point, self._split.kernel)
        worst_scores, best_scores = {}, {}
        for k, fit in Referee(problem, self._resources).folds(cell).items():
            y = problem.y[problem.folds[k].held_out]
            low, high = fit.score_range(problem.tol)
            worst_scores[k], best_scores[k] = problem.formulation.extremes(y, low, high)
        worst = result_of(problem, self._scoring, cell, worst_scores)
        best = result_of(problem, self._scoring, cell, best_scores)

        def contains(table: Sequence[Sequence[float]] | None, one: float, other: float) -> bool:
            return not table or _within(stages[0].by_point(table)[point], one, other)

        return all(
            contains(stage.correct, sum(worst.correct), sum(best.correct))
            and contains(stage.score, worst.mean_score, best.mean_score)
            for stage in stages
        )

    def contain_tests(self, point: Point, runs: Sequence[Run]) -> bool:
        """Return whether each run's test figures, refitted at this point, are within the range."""
        split = self._split
        formulation = split.problem.formulation
        referee = Referee(split.problem, self._resources)
        fit = referee.refit(cell_at(point, split.kernel), split.test_inputs)
        low, high = fit.score_range(split.problem.tol)
        y = split.test_y
        if isinstance(formulation, Regression):
            y = formulation.standardised(y)
            lowest, highest = (plotted_rows(formulation.truth(end[0])) for end in (low, high))
            for run in runs:
                if run.predictions and not _all_within(run.predictions.predicted, lowest, highest):
                    return False
        trained = split.problem.trained_classes(split.problem.whole)

        def figures_of(scores: Floats) -> list[float]:
            decisions = formulation.predict(Decisions.of(scores))
            figures, _ = formulation.evaluate(split.test_y, decisions, trained, split.test_weights)
            return _bounded(figures)

        worst, best = map(figures_of, formulation.extremes(y, low, high))
        return all(
            run.figures.rows == len(y) and _all_within(_bounded(run.figures), worst, best)
            for run in runs
        )


def _bounded(test: AnyEvaluation) -> list[float]:
    """Return the figures that lie between those of the worst scores and those of the best."""
    if isinstance(test, RegressionEvaluation):
        return [test.rmse, test.mae]
    return [test.auc or 0.0, test.eer or 0.0, *test.matrix.diagonal()]


def _test_checks(old: Run, new: Run) -> list[Check]:
    before, after = old.figures, new.figures
    spread = new.stages[-1].target_spread
    if isinstance(before, RegressionEvaluation) or isinstance(after, RegressionEvaluation):
        assert spread and old.predictions and new.predictions
        moved = abs(_bounded(after)[0] - _bounded(before)[0]) / spread
        return [
            prediction_check(new.predictions.predicted, old.predictions.predicted, spread),
            Check.at_most("RMSE", moved, TEST_ROWS_SD, SD),
        ]
    moved = np.abs(after.matrix - before.matrix).sum() / 2
    counts = Check.at_most("test counts", moved, TEST_ROWS.of(before.rows), "rows")
    return [counts, *curve_checks(after, before)]


def _within(value: float, one_end: float, other_end: float) -> bool:
    rounding = 1e-12 * max(abs(one_end), abs(other_end))
    return bool(min(one_end, other_end) - rounding <= value <= max(one_end, other_end) + rounding)


def _all_within(
    values: Iterable[float], one_ends: Iterable[float], other_ends: Iterable[float]
) -> bool:
    return all(map(_within, values, one_ends, other_ends))


def _change(old: Run, new: Run, ranges: _Ranges | None) -> Change:
    # A tie can move the fine grid or the winner. Only what both did alike can be compared.
    alike = {
        a.name: (a, b) for a, b in zip(new.stages, old.stages, strict=True) if a.points == b.points
    }
    if not alike:
        raise InputError("OLD and NEW cannot be compared: they searched different grids")

    grids = list(alike.values())
    rounds = [
        (a, b)
        for a, b in zip(new.rounds, old.rounds, strict=False)
        if (a.points, a.rows) == (b.points, b.rows)
    ]
    alike |= {a.name: (a, b) for a, b in rounds}

    def are_right(places: list[Place]) -> set[Place]:
        return {(name, p) for name, p in places if ranges and ranges.contain_cell(p, alike[name])}

    new_stages = [new_stage for new_stage, _ in grids]
    old_stages = [old_stage for _, old_stage in grids]
    checks, explained = explain_cells(new_stages, old_stages, new.stages[0].scored_rows, are_right)
    for new_round, old_round in rounds:
        check, more = explain_round(new_round, old_round, are_right)
        checks.append(check)
        explained |= more
    if not (old.best and new.best and old.test and new.test and old.best.point == new.best.point):
        return Change(old, new, checks, len(explained))
    tests = _test_checks(old, new)
    failed = not all(check.passed for check in tests)
    if failed and ranges and ranges.contain_tests(new.best.point, (old, new)):
        return Change(old, new, checks + as_explained(tests), len(explained) + 1)
    return Change(old, new, checks + tests, len(explained))
