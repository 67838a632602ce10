"""How often parity is right, on small drawn problems: python -m bench.verdict_trial [PROBLEMS]

Each candidate is set against scikit-learn by the product's own checks, in one process. "Counts
alone" is the verdict without the second solve and without the check of the scores.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.svm import SVC
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from krkgpu.benchmarking.checks.parity import (
    Place,
    curve_checks,
    prediction_check,
    search_checks,
)
from krkgpu.benchmarking.harness.head_to_head import compare_backends
from krkgpu.benchmarking.results import Run
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.timing.refit import EvaluatedRefit, TestRows
from krkgpu.benchmarking.timing.timed_backend import TimedBackend
from krkgpu.svm.defaults import COARSE_LOG2_C, COARSE_LOG2_GAMMA, SCORINGS
from krkgpu.svm.judge import Finding
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import BALANCED, Cell, Problem, make_problem
from krkgpu.svm.rounds import effective_rows_of
from krkgpu.svm.search import Grid, Tally, cell_at, fill_stage
from krkgpu.tables.encoding.scaling import fit_scaling
from krkgpu.tables.generated.synthetic import generated
from krkgpu.tables.splitting import held_out_masks

_KERNEL = Kernel(1.0)
_TEST_ROWS = 200


FAULTS = (
    "gamma 5% off",
    "C 20% too high",
    "C 20% too low",
    "tolerance of 0.1",
    "a quarter of the rows dropped",
    "intercept moved by 0.5",
    "all scores 0",
)
# The generators of rows, each with its number of features.
_KINDS = [("xor", 3), ("noise", 4), ("easy", 12), ("onehot", 4), ("linear", 80)]


class Faulty(SVC):
    """scikit-learn's SVC with one of the FAULTS."""

    fault = ""

    def fit(self, x: Any, y: Any) -> Any:
        rows = np.arange(len(y))
        if self.fault == "gamma 5% off":
            self.gamma *= 1.05
        elif self.fault == "C 20% too high":
            self.C *= 1.2
        elif self.fault == "C 20% too low":
            self.C *= 0.8
        elif self.fault == "tolerance of 0.1":
            self.tol = 0.1
        elif self.fault == "a quarter of the rows dropped":
            by_class = [rows[y == code] for code in np.unique(y)]
            rows = np.sort(np.concatenate([own[: len(own) - len(own) // 4] for own in by_class]))
        super().fit(x[rows], y[rows])
        self.support_ = rows[self.support_].astype(np.int32)
        if self.fault == "intercept moved by 0.5":
            self.intercept_ = self.intercept_ + 0.5
        return self

    def decision_function(self, x: Any) -> Any:
        scores = super().decision_function(x)
        if self.fault == "intercept moved by 0.5":
            return scores + 0.5
        if self.fault == "all scores 0":
            return np.zeros_like(scores)
        return scores


@dataclass(frozen=True)
class Drawn:
    about: str
    problem: Problem
    grid: Grid
    scoring: str
    test: TestRows


def draw(seed: int) -> Drawn:
    """Return a small problem, which may have a rare class, duplicate rows or class weights."""
    random = np.random.RandomState(seed)
    name, features = _KINDS[seed % len(_KINDS)]
    rows = random.choice([60, 120, 200])
    is_rare, has_duplicates = random.rand(2) < 0.3
    x, y = generated(name, 6 * (rows + _TEST_ROWS), features, seed)
    kept = np.flatnonzero(~y | (random.rand(len(y)) < (0.15 if is_rare else 1)))
    train = kept[random.randint(rows // 3, size=rows)] if has_duplicates else kept[:rows]
    train[:12] = np.concatenate([kept[y[kept] == side][:6] for side in (False, True)])
    test = kept[-_TEST_ROWS:]
    x = fit_scaling(x[train], "zscore").apply(x)
    y = y.astype(np.int64)
    class_weight = BALANCED if random.randint(2) else None
    scoring = SCORINGS[random.randint(len(SCORINGS))]
    log2_c = sorted(random.choice(COARSE_LOG2_C, 4, replace=False).tolist())
    log2_gamma = sorted(random.choice(COARSE_LOG2_GAMMA, 4, replace=False).tolist())
    folds = [(~held, held) for held in held_out_masks(y[train], 3)]
    traits = {"rare": is_rare, "duplicates": has_duplicates, "balanced": class_weight}
    words = [name, scoring] + [trait for trait, applies in traits.items() if applies]
    return Drawn(
        about=f"seed {seed}: {', '.join(words)}",
        problem=make_problem(x[train], y[train], 2, folds, Settings.tol, class_weight),
        grid=Grid("coarse", log2_c, log2_gamma),
        scoring=scoring,
        test=TestRows(x[test], y[test]),
    )


class Candidate:
    """A ComparedBackend for `compare_backends`, without a process of its own."""

    def __init__(self, name: str, drawn: Drawn) -> None:
        grid, problem = drawn.grid, drawn.problem
        self._timed_backend = TimedBackend()
        self._timed_backend.start(name, Execution(jobs=1))
        self._timed_backend.load(problem, drawn.scoring, drawn.test)
        self._timed_backend.backend.prepare(problem, _KERNEL)
        fits = self._timed_backend.backend.open(problem).cross_validate(grid.cells(_KERNEL))
        found = {r.point: r for _, done in Tally(problem, drawn.scoring).count(fits) for r in done}
        results = [found[cell.point] for cell in grid.cells(_KERNEL)]
        stage = fill_stage(grid, results, drawn.scoring != "accuracy", scored_rows=len(problem.y))
        stage = replace(stage, effective_rows=effective_rows_of(problem, drawn.scoring))
        self.run = Run(name, 0, len(problem.y), stages=[stage])
        self._refits: dict[Cell, EvaluatedRefit] = {}

    def refit_at(self, cell: Cell) -> EvaluatedRefit:
        if cell not in self._refits:
            self._refits[cell] = self._timed_backend.refit(cell, check=True)
        return self._refits[cell]

    def judge_cells(self, places: list[Place]) -> dict[Place, Finding]:
        found = self._timed_backend.judge_cells(self.run.stages[0], _KERNEL, [p for _, p in places])
        return {place: found[place[1]] for place in places}

    def judge_refit(self, cell: Cell) -> Finding:
        return self._timed_backend.judge_refit(cell, self.refit_at(cell).predictions)

    def scores_follow(self) -> bool:
        self.refit_at(cell_at(self.run.stages[0].best.point, _KERNEL))
        return all(
            refit.score_check and refit.score_check.passed for refit in self._refits.values()
        )


@dataclass(frozen=True)
class Verdicts:
    by_counts: bool  # Whether counts alone fail it.
    blamed: set[str]


def verdicts(name: str, drawn: Drawn, baseline: Candidate) -> Verdicts:
    candidate = Candidate(name, drawn)
    cell = cell_at(baseline.run.stages[0].best.point, _KERNEL)
    ours, theirs = candidate.refit_at(cell), baseline.refit_at(cell)
    checks = search_checks(candidate.run.stages, baseline.run.stages, len(drawn.problem.y))
    checks += [
        prediction_check(ours.predictions, theirs.predictions),
        *curve_checks(ours.evaluated.figures, theirs.evaluated.figures),
    ]
    blamed = {fault.backend for fault in compare_backends(candidate, baseline, _KERNEL).faults}
    blamed |= {each.run.backend for each in (candidate, baseline) if not each.scores_follow()}
    return Verdicts(not all(check.passed for check in checks), blamed)


def trial(seed: int, faults: Sequence[str] = FAULTS) -> dict[str, Verdicts]:
    """Return the verdicts on `batch-cpu` and on each fault, for one drawn problem."""
    drawn = draw(seed)
    baseline = Candidate("sklearn", drawn)
    found = {"batch-cpu": verdicts("batch-cpu", drawn, baseline)}
    for fault in faults:
        Faulty.fault = fault
        found[fault] = verdicts(f"{__name__}:Faulty", drawn, baseline)
    return found


def main(problems: int) -> None:
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        found = list(pool.map(trial, range(problems)))
    table = [
        [
            name,
            sum(each[name].by_counts for each in found),
            sum(bool(each[name].blamed - {"sklearn"}) for each in found),
            sum("sklearn" in each[name].blamed for each in found),
        ]
        for name in found[0]
    ]
    print(tabulate(table, ["Against sklearn", "Counts alone fail", "Now named", "sklearn named"]))
    print("\nFailed by counts alone, and right in each cell behind that:")
    for name in FAULTS:
        seeds = [
            k for k, each in enumerate(found) if each[name].by_counts and not each[name].blamed
        ]
        print(f"{name}: {len(seeds)}", *(draw(seed).about for seed in seeds), sep="\n  ")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
