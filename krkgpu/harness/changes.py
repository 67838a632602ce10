"""What changed between two stored benchmarks of the same question."""

import statistics
from dataclasses import dataclass

from krkgpu.errors import InputError
from krkgpu.harness.parity import TEST_ROWS, curve_checks, search_checks
from krkgpu.harness.question import Question
from krkgpu.harness.results import FAILED, TIMED_OUT, Check, Results, Run, baseline_of


@dataclass(frozen=True)
class Change:
    old: Run
    new: Run
    checks: list[Check]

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


def changes(old: Results, new: Results) -> list[Change]:
    """Set each new run against the same backend's old one, or else against the old baseline."""
    Question.of(old).require_same(Question.of(new), "OLD and NEW cannot be compared")
    found = []
    for run in new.finished():
        if rivals := old.finished(run.split):
            before = next((r for r in rivals if r.backend == run.backend), baseline_of(rivals))
            found.append(Change(before, run, _checks(before, run)))
    return found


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
    lines += [
        f"{change.new.backend} changed beyond parity: {', '.join(change.failed_checks)}"
        for change in found
        if change.failed_checks
    ]
    timed = [change for change in found if not change.time_objection]
    if max_slowdown is not None:
        lines += [
            f"{change.new.backend} takes {change.slowdown:.3g} times as long, and --max-slowdown "
            f"is {max_slowdown:g}"
            for change in timed
            if not change.slowdown <= max_slowdown
        ]
    if not lines and not found:
        raise InputError("OLD and NEW have no split on which both finished a search")
    if not lines and max_slowdown is not None and not timed:
        raise InputError(f"--max-slowdown has no times to compare ({found[0].time_objection})")
    return list(dict.fromkeys(lines))


def _checks(old: Run, new: Run) -> list[Check]:
    # A tie can move the fine grid or the winner. Only what both did alike can be compared.
    alike = [
        (ours, theirs)
        for ours, theirs in zip(new.stages, old.stages, strict=True)
        if (ours.log2_c, ours.log2_gamma) == (theirs.log2_c, theirs.log2_gamma)
    ]
    if not alike:
        raise InputError("OLD and NEW cannot be compared: they searched different grids")
    checks = search_checks([pair[0] for pair in alike], [pair[1] for pair in alike], new.train_size)
    if old.best and new.best and old.test and new.test and old.best.cell == new.best.cell:
        moved = abs(new.test.tp - old.test.tp) + abs(new.test.fp - old.test.fp)
        checks.append(Check.at_most("test counts", moved, TEST_ROWS.of(old.test.rows), "rows"))
        checks += curve_checks(new.test, old.test)
    return checks
