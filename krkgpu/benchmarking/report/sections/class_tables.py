"""The tables that only a classifier has: each class's figures, and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import replace

from krkgpu.benchmarking.report.formats.render import Table, fits_screen
from krkgpu.benchmarking.report.sections.figures import amount, area, percent, whole
from krkgpu.svm.metrics.classification import Evaluation


def means_note(test: Evaluation) -> list[str]:
    """Say over which classes the overall figures are means, and whether they are weighted."""
    notes = []
    if test.by_class:
        present = sum(each.recall is not None for each in test.by_class)
        trained = sum(each.auc is not None for each in test.by_class)
        note = (
            f"Overall, precision, recall, AUC and EER are means over the {present} classes that "
            "the rows have, each against the rest."
        )
        if trained < present:
            note += " A class that did not train has no AUC or EER."
        notes.append(note)
    if test.weighted:
        notes.append("These rates are weighted; the counts of rows are not.")
    return notes


def class_table(test: Evaluation, classes: Sequence[str]) -> Table:
    """Return each class's figures against the rest. With two classes the table is empty."""
    counts = test.matrix.sum(axis=1).tolist()
    rows = [
        [
            name,
            whole(count),
            percent(figures.precision, count),
            percent(figures.recall, count),
            area(figures.auc, count),
            percent(figures.eer, count),
        ]
        for name, count, figures in zip(classes, counts, test.by_class or [], strict=False)
    ]
    return Table("Each class", ["Class", "Rows", "Precision", "Recall", "AUC", "EER"], rows)


def confusion_table(test: Evaluation, classes: Sequence[str]) -> Table:
    """Return the confusion matrix. The table is empty where it would not fit a screen."""
    matrix = test.weighted_confusion or test.matrix.tolist()
    notes = []
    if test.weighted_confusion:
        notes.append("Each entry is the sum of its rows' weights, from which the rates follow.")
    elif test.weighted:
        notes.append("Each entry counts rows, so the weighted rates do not follow from it.")
    if len(classes) == 2:
        return _two_class_table(test, matrix, classes, notes)
    rows = [[name, *map(amount, row)] for name, row in zip(classes, matrix, strict=True)]
    table = Table("Confusion matrix", ["True \\ called", *classes], rows, notes=notes)
    return table if fits_screen(table) else replace(table, rows=[])


def _two_class_table(
    test: Evaluation, matrix: list[list[float]], classes: Sequence[str], notes: list[str]
) -> Table:
    """Return the four counts, each with its share of the true class."""

    def entry(name: str, true: int, called: int) -> str:
        value = matrix[true][called]
        total = sum(matrix[true])
        text = f"{name} {amount(value)}"
        if total and test.rated_matrix is not None:
            text += f" ({percent(value / total, int(test.matrix[true].sum()))})"
        return text

    negative, positive = classes
    rows = [
        [positive, entry("TP", true=1, called=1), entry("FN", true=1, called=0)],
        [negative, entry("FP", true=0, called=1), entry("TN", true=0, called=0)],
    ]
    if test.eer_threshold is not None:
        threshold = f"{test.eer_threshold:.4g}"
        notes = [*notes, f"The two error rates are equal (the EER) at a score of {threshold}."]
    headers = ["True class", f"Called {positive}", f"Called {negative}"]
    return Table("Confusion matrix", headers, rows, notes=notes)
