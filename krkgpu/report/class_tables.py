"""The tables that only a classifier has: each class's figures, and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import replace

from krkgpu.report.figures import area, percent, whole
from krkgpu.report.render import Table, fits_screen
from krkgpu.svm.metrics import Evaluation


def means_note(test: Evaluation) -> list[str]:
    weighted = ["These rates are weighted; the counts of rows are not."] * test.weighted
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
    if len(classes) == 2:
        called, marks = classes[::-1], (("TP", "FN"), ("FP", "TN"))
        rows = [
            [name, *(_marked(*each, sum(counts)) for each in zip(line, counts, strict=True))]
            for name, line, counts in zip(
                called, marks, test.matrix[::-1, ::-1].tolist(), strict=True
            )
        ]
        notes = []
        if test.eer_threshold is not None:
            notes.append(
                f"The threshold is 0; at {test.eer_threshold:.4g} the two error rates "
                "are equal (the EER)."
            )
        headers = ["True class", *(f"Called {name}" for name in called)]
        return Table("Confusion matrix", headers, rows, notes=notes)
    rows = [
        [name, *map(whole, counts)]
        for name, counts in zip(classes, test.matrix.tolist(), strict=True)
    ]
    table = Table("Confusion matrix", ["True \\ called", *classes], rows)
    return table if fits_screen(table) else replace(table, rows=[])


def _marked(mark: str, count: int, of: int) -> str:
    return f"{mark} {count:,}" + (f" ({percent(count / of, of)})" if of else "")
