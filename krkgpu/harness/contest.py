"""All backends on one split, and the judgement between them."""

from dataclasses import dataclass

from krkgpu.harness.attempt import Attempt
from krkgpu.harness.course import Course
from krkgpu.harness.lineup import Contender
from krkgpu.harness.parity import curve_checks, prediction_check, search_checks
from krkgpu.harness.results import Comparison, Run, baseline_of
from krkgpu.model import Model


@dataclass(frozen=True)
class Outcome:
    runs: list[Run]
    comparisons: list[Comparison]
    model: Model | None


def hold_contest(contenders: list[Contender], course: Course) -> Outcome:
    attempts = [Attempt(contender, course) for contender in contenders]
    for repeat in range(course.execution.repeats):  # In turns, so a slow spell hits all alike.
        for attempt in attempts:
            if attempt.ok:
                attempt.take_turn(repeat)
    comparisons = _compare([attempt for attempt in attempts if attempt.ok])
    doubted = {comparison.backend for comparison in comparisons if comparison.failed_checks}
    doubted |= {attempt.run.backend for attempt in attempts if attempt.run.fails_cross_check}
    models = (_model(a, course) for a in attempts if a.run.backend not in doubted)
    return Outcome([a.run for a in attempts], comparisons, next(filter(None, models), None))


def _compare(attempts: list[Attempt]) -> list[Comparison]:
    if len(attempts) < 2:
        return []
    baseline = baseline_of([attempt.run for attempt in attempts])
    cell = baseline.stages[-1].best.cell
    refits = {attempt.run.backend: attempt.assessment(cell) for attempt in attempts}
    theirs = refits.pop(baseline.backend)
    assert theirs
    return [
        Comparison(
            run.backend,
            baseline.backend,
            *run.split,
            [
                *search_checks(run.stages, baseline.stages, run.train_size),
                prediction_check(ours.predictions, theirs.predictions),
                *curve_checks(ours.test, theirs.test),
            ],
        )
        for run in (attempt.run for attempt in attempts)
        if (ours := refits.get(run.backend))
    ]


def _model(attempt: Attempt, course: Course) -> Model | None:
    best, trial = attempt.run.best, course.trial
    refit = attempt.assessment(best.cell) if best else None
    if refit is None or refit.expansion is None:
        return None
    return Model(
        trial.schema,
        trial.features,
        trial.scaling,
        refit.expansion,
        refit.cell.c,
        attempt.run.backend,
    )
