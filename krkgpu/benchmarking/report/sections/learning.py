"""The learning curve: the leader's score against the rows, and whether more rows would help."""

from typing import NamedTuple

from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.report.sections.figures import (
    area,
    error,
    gamma_values,
    parameter,
    percent,
    whole,
)
from krkgpu.benchmarking.results import Results, Run
from krkgpu.svm.search import Stage

_LEAST_GROWTH = 1.4  # Sizes that are closer than this show nothing.


class Step(NamedTuple):
    """One size of the search."""

    name: str
    rows: int
    cells: int
    stage: Stage  # The last on these rows.

    @property
    def merit(self) -> float:
        return self.stage.merits_per_row[self.stage.best.point]

    @property
    def score(self) -> float:
        """The leader's: a share, or an error in the target's units."""
        score = self.stage.best.score
        return self.merit if score is None else score


def learning_curve(run: Run) -> list[Step]:
    """Return the grids, and then the rounds of each size. It is empty if there was no sample."""
    if not run.search_size:
        return []
    steps = [Step("grids", run.search_size, run.cells, run.stages[-1])]
    for rows in dict.fromkeys(each.rows for each in run.rounds):
        own = [each for each in run.rounds if each.rows == rows]
        name = own[0].name
        if len(own) > 1:
            name = f"rounds {own[0].name.split()[-1]} to {own[-1].name.split()[-1]}"
        cells = len({point for each in own for point in each.points})
        steps.append(Step(name, rows, cells, own[-1]))
    return steps


def score_name(results: Results, scoring: str | None = None) -> str:
    """Name a scoring. By default it is that which picked the winner."""
    scoring = scoring or results.settings.scoring
    if results.data.is_regression:
        return scoring.upper()
    names = {"roc_auc": "AUC", "f1": "F1", "f1_macro": "mean F1"}
    return names.get(scoring, scoring.replace("_", " "))


def score_text(results: Results, score: float | None, rows: int, scoring: str | None = None) -> str:
    if results.data.is_regression:
        return error(score, rows)
    is_a_share = (scoring or results.settings.scoring).endswith("accuracy")
    return percent(score, rows) if is_a_share else area(score, rows)


def _score_text(results: Results, step: Step) -> str:
    return score_text(results, step.score, step.stage.scored_rows)


def rounds_table(results: Results, run: Run) -> Table:
    steps = learning_curve(run)
    if not steps:
        return Table("", [], [])
    rows = []
    for step in steps:
        best = step.stage.best
        gamma, _ = gamma_values(results.settings.kernel, best)
        values = [whole(step.rows), whole(step.cells), parameter(best.log2_c), gamma]
        rows.append([step.name, *values, _score_text(results, step)])
    last = run.rounds[-1]
    note = "Each score is cross-validated, on training rows."
    if last.folds == 1:
        note = (
            f"The grids are cross-validated. The rounds are scored on {last.scored_rows:,} other "
            "training rows."
        )
    headers = ["Search", "Rows", "Cells", "Leader's C", "gamma", f"Held-out {score_name(results)}"]
    return Table("The score against the rows", headers, rows, notes=[note])


def more_data(results: Results, run: Run) -> list[str]:
    """Return a sentence on whether more rows would help, if the search had several sizes."""
    steps = learning_curve(run)
    if not steps:
        return []
    last = steps[-1]
    smaller = [step for step in steps if _LEAST_GROWTH * step.rows <= last.rows]
    if not smaller:
        return ["The rounds are too alike in size to tell whether more data would help."]
    before = smaller[-1]
    # A margin is half a standard error. Scores of the very same rows differ by less than others.
    same_rows = run.rounds[-1].folds == 1 and before is not steps[0]
    noise = run.rounds[-1].margin * (2 if same_rows else 4)
    change = (
        f"the held-out {score_name(results)} went from {_score_text(results, before)} on "
        f"{before.rows:,} rows to {_score_text(results, last)} on {last.rows:,}"
    )
    if last.merit - before.merit > noise:
        return [f"More data would still help: {change}."]
    return [f"More data would help little: {change}, which is no clear gain."]
