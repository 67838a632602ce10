"""The tables that only a classifier has: each class's figures, and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import replace

from krkgpu.report.figures import amount, area, percent, whole
from krkgpu.report.render import Table, fits_screen
from krkgpu.svm.metrics import Evaluation


def means_note(test: Evaluation) -> list[str]:
    weighted = ["These rates are weighted; the counts of rows are not."] if test.weighted else []
    if not test.by_class:
        return weighted
    present = sum(each.recall is not None for each in test.by_class)
    untrained = present > sum(each.auc is not None for each in test.by_class)
    return [
        f"Overall, precision, recall, AUC and EER are means over the {present} classes that the "
        "rows have, each against the rest."
        + " A class that did not train has no AUC or EER."
        * untrained,
        *weighted,
    ]


def class_table(test: Evaluation, classes: Sequence[str]) -> Table:
    counts = test.matrix.sum(axis=1).tolist()
    rows = [
        [
            name,
            whole(n),
            percent(one.precision, n),
            percent(one.recall, n),
            area(one.auc, n),
            percent(one.eer, n),
        ]
        for name, n, one in zip(classes, counts, test.by_class or [], strict=False)
    ]
    return Table("Each class", ["Class", "Rows", "Precision", "Recall", "AUC", "EER"], rows)


def confusion_table(test: Evaluation, classes: Sequence[str]) -> Table:
    """Of two classes it has rates too. Of more it has no rows where it would not fit a screen."""
    matrix, notes = test.weighted_confusion or test.matrix.tolist(), []
    if test.weighted_confusion:
        notes.append("Each cell is the sum of its rows' weights, from which the rates follow.")
    elif test.weighted:
        notes.append("Each cell counts rows, so the weighted rates do not follow from it.")
    if len(classes) > 2:
        rows = [[name, *map(amount, line)] for name, line in zip(classes, matrix, strict=True)]
        table = Table("Confusion matrix", ["True \\ called", *classes], rows, notes=notes)
        return table if fits_screen(table) else replace(table, rows=[])

    def cell(mark: str, true: int, called: int) -> str:
        value, total = matrix[true][called], sum(matrix[true])
        if not total or test.rated_matrix is None:
            return f"{mark} {amount(value)}"
        return f"{mark} {amount(value)} ({percent(value / total, int(test.matrix[true].sum()))})"

    negative, positive = classes
    rows = [
        [positive, cell("TP", true=1, called=1), cell("FN", true=1, called=0)],
        [negative, cell("FP", true=0, called=1), cell("TN", true=0, called=0)],
    ]
    if test.eer_threshold is not None:
        notes.append(
            f"The two error rates are equal (the EER) at a score of {test.eer_threshold:.4g}."
        )
    headers = ["True class", f"Called {positive}", f"Called {negative}"]
    return Table("Confusion matrix", headers, rows, notes=notes)
