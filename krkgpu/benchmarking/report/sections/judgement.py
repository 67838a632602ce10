"""Whether an SVM is the right model, and which columns it goes by."""

from krkgpu.benchmarking.report.formats.render import WARNING, Table
from krkgpu.benchmarking.report.sections.figures import digits
from krkgpu.benchmarking.report.sections.learning import score_name, score_text
from krkgpu.benchmarking.results import Results
from krkgpu.support.text import counted
from krkgpu.tables.judging.importance import SHUFFLES
from krkgpu.tables.judging.references import Standing

MOST_SHOWN = 20  # Of the columns.


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _test_rows(results: Results) -> int:
    [run] = results.finished(results.main_split)
    assert run.test
    return run.test.rows


def _score(results: Results, model: Standing, scoring: str) -> str:
    return score_text(results, model.scores[scoring], _test_rows(results), scoring)


def references_table(results: Results) -> Table:
    models = results.references
    scorings = list(models[0].scores) if models else []
    rows = [
        [_capital(model.name), *(_score(results, model, name) for name in scorings)]
        for model in models
    ]
    notes = ["The others are scikit-learn's, untuned, with the same features, rows and weights."]
    notes += [f"{_capital(model.name)} had {model.caveat}." for model in models if model.caveat]
    headers = ["Model", *(_capital(score_name(results, name)) for name in scorings)]
    return Table("Other models, on the same test rows", headers, rows, notes=notes)


def best_model(results: Results) -> list[str]:
    """Return a sentence on which model is best, or that the test rows cannot tell."""
    if not results.references:
        return []
    svm, *others = results.references
    scoring = results.settings.scoring
    sign = 1 if results.data.is_regression else -1
    others.sort(key=lambda model: sign * model.scores[scoring])

    def against(one: Standing, other: Standing) -> str:
        first, second = (_score(results, model, scoring) for model in (one, other))
        return f"its {score_name(results)} is {first}, against {second}"

    if winners := [model for model in others if svm.name in model.clearly_beats]:
        return [
            f"The SVM loses here. {_capital(winners[0].name)} is better: "
            f"{against(winners[0], svm)}."
        ]
    equals = [model.name for model in others if model.name not in svm.clearly_beats]
    if not equals:
        return [
            f"The SVM is the best of the three models: {against(svm, others[0])} for "
            f"{others[0].name}."
        ]
    sentence = f"The test rows cannot tell the SVM apart from {' or '.join(equals)}"
    if svm.clearly_beats:
        sentence += f", but it beats {svm.clearly_beats[0]}"
    return [f"{sentence}."]


def leaks(results: Results) -> list[str]:
    columns = results.importance.columns if results.importance else []
    return [
        f"{WARNING}column {column.name!r} alone nearly gives the label away, so it may be a leak. "
        "If it will be unknown when you predict, leave it out with --drop."
        for column in columns
        if column.gives_the_label
    ]


def loss_name(results: Results) -> str:
    if results.data.is_regression:
        return f"Rise in {score_name(results)}"
    return f"Fall in {score_name(results)}"


def importance_table(results: Results, most: int = MOST_SHOWN) -> Table:
    if not (importance := results.importance):
        return Table("", [], [])
    places = 3
    if results.data.is_regression:  # As many as the largest needs.
        places = len(digits(abs(importance.columns[0].mean) or 1.0).partition(".")[2])
    rows = [
        [column.name, f"{column.mean:z,.{places}f}", f"{column.spread:,.{places}f}"]
        for column in importance.columns[:most]
    ]
    notes = [
        f"Each column was shuffled {SHUFFLES} times among {importance.rows:,} test rows. The "
        "spread is the standard deviation of those. Columns that say the same hide each other."
    ]
    if rest := importance.columns[most:]:
        notes.append(f"Not shown: {counted(len(rest), 'column')} of less importance.")
    return Table(
        "Which columns matter", ["Column", loss_name(results), "Spread"], rows, notes=notes
    )
