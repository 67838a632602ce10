"""Tables of what was found: the winners and how they do on the test rows."""

from collections.abc import Sequence

from krkgpu.evaluation import Evaluation
from krkgpu.harness.results import Results, Run
from krkgpu.report.document import Table
from krkgpu.report.labels import run_table
from krkgpu.report.numbers import area, parameter, percent, whole

TEST_HEADERS = ["Accuracy", "Majority guess", "Precision", "Recall", "AUC", "EER"]


def winners(results: Results) -> Table:
    scoring = results.settings.scoring
    headers = ["C", "gamma", "log2 C", "log2 gamma", "CV correct", "CV accuracy"]
    headers += [f"CV {scoring}"] * (scoring != "accuracy") + ["Support vectors"]
    return run_table(
        results, "Winner", headers, ((r, _winner_cells(r)) for r in results.finished())
    )


def _winner_cells(run: Run) -> list[str]:
    best = run.stages[-1].best
    return [
        *(parameter(best.log2_c), parameter(best.log2_gamma)),
        *(f"{best.log2_c:g}", f"{best.log2_gamma:g}"),
        *(whole(best.correct), percent(best.correct / run.train_size)),
        *([] if best.score is None else [area(best.score)]),
        whole(run.support_vectors),
    ]


def test_cells(test: Evaluation) -> list[str]:
    rates = (test.accuracy, test.majority_accuracy, test.precision, test.recall)
    return [*map(percent, rates), area(test.auc), percent(test.eer)]


def test_metrics(results: Results) -> Table:
    rows = ((run, test_cells(run.test)) for run in results.finished() if run.test)
    return run_table(results, "Test rows", TEST_HEADERS, rows)


def confusion_rows(test: Evaluation, classes: Sequence[str]) -> list[list[str]]:
    negative, positive = classes
    return [
        [
            name,
            *map(whole, counts),
            *(percent(n / sum(counts) if any(counts) else None) for n in counts),
        ]
        for name, counts in ((positive, (test.tp, test.fn)), (negative, (test.fp, test.tn)))
    ]


def confusion_headers(classes: Sequence[str]) -> list[str]:
    called = classes[::-1]
    return ["True class", *(f"Called {c}" for c in called), *(f"Rate {c}" for c in called)]


def confusion_matrices(results: Results) -> Table:
    classes = results.data.classes
    rows = (
        (run, row)
        for run in results.finished(results.main_split)
        if run.test
        for row in confusion_rows(run.test, classes)
    )
    return run_table(results, "Confusion matrix", confusion_headers(classes), rows, text_columns=1)
