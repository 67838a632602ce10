"""How good a model is, in words and tables.

The report's words for classification and for regression differ only here. A method that returns a
dict gives one row of a table, with each value under its header.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.report.sections.class_tables import (
    class_table,
    confusion_table,
    means_note,
)
from krkgpu.benchmarking.report.sections.figures import (
    accuracy_within,
    area,
    auc_within,
    error,
    percent,
    r_squared,
    whole,
)
from krkgpu.benchmarking.results import Run
from krkgpu.support.text import counted
from krkgpu.svm.metrics.classification import AnyEvaluation, Evaluation
from krkgpu.svm.metrics.regression import Errors, RegressionEvaluation

OPTIMISTIC = "optimistic, since the same rows chose C and gamma"
_INTERVALS_NOTE = "In brackets are 95% intervals, over other draws of as many rows."
GROUPS_NOTE = "There are no intervals, since the rows of a group are not independent."
GUESS_NOTE = "The guess is always the training mean."
_UNITS_NOTE = "RMSE and MAE are in the target's units."


class Metric(NamedTuple):
    value: float | None
    write: Callable[[float | None, int], str]  # It is also given the number of rows.


class Quality(ABC):
    """The figures of one model, with the ways in which a report shows them."""

    figures: AnyEvaluation
    workloads_title: str  # Of the table that a suite has for workloads of this kind.
    workloads_note: str

    @abstractmethod
    def brief(self) -> str:
        """Return a few words for a line of progress."""

    @abstractmethod
    def sentences(self, has_test: bool) -> str:
        """Return the main figures in words, beside those of a guess."""

    @abstractmethod
    def metrics(self) -> dict[str, Metric]:
        """Return the figures whose spread over seeds is shown."""

    @abstractmethod
    def test_values(self) -> dict[str, str]:
        """Return every overall figure, for the table of the test rows."""

    @abstractmethod
    def notes(self) -> list[str]:
        """Return the notes that explain `test_values`."""

    @abstractmethod
    def compared_values(self) -> dict[str, str]:
        """Return the few figures that `krkgpu compare` shows."""

    @abstractmethod
    def winner_values(self, run: Run, scoring: str) -> dict[str, str]:
        """Return the cross-validated score with which the winning cell won."""

    @abstractmethod
    def workload_values(self, classes: int, fits: int, has_test: bool) -> dict[str, str]:
        """Return what a suite's table of workloads says of the model."""

    @abstractmethod
    def answer_tables(self, classes: Sequence[str]) -> list[Table]:
        """Return the tables that follow the sentences in a report."""

    @abstractmethod
    def evaluation_tables(self, classes: Sequence[str]) -> list[Table]:
        """Return the tables of `krkgpu evaluate`."""


def quality_of(figures: AnyEvaluation, grouped: bool = False) -> Quality:
    if isinstance(figures, RegressionEvaluation):
        return _RegressionQuality(figures)
    return _ClassQuality(figures, grouped)


def _kind_and_caveat(has_test: bool) -> tuple[str, str]:
    """Return the words that open and close a sentence of figures."""
    if has_test:
        return "Test", ""
    return "Cross-validated", f", and {OPTIMISTIC}"


@dataclass
class _ClassQuality(Quality):
    figures: Evaluation
    grouped: bool
    workloads_title = "The workloads"
    workloads_note = _INTERVALS_NOTE

    def _percent(self, rate: float | None) -> str:
        return percent(rate, self.figures.rows)

    def _accuracy(self) -> str:
        if self.grouped:
            return self._percent(self.figures.accuracy)
        return accuracy_within(self.figures)

    def _auc(self) -> str:
        if self.grouped:
            return area(self.figures.auc, self.figures.rows)
        return auc_within(self.figures)

    def brief(self) -> str:
        return f"{self._percent(self.figures.accuracy)} right"

    def sentences(self, has_test: bool) -> str:
        figures = self.figures
        mean = "mean " if figures.by_class else ""
        kind, caveat = _kind_and_caveat(has_test)
        rows = counted(figures.rows, "weighted row" if figures.weighted else "row")
        intervals = "" if self.grouped else ", with 95% intervals"
        text = (
            f"{kind} accuracy {self._accuracy()}, {mean}AUC {self._auc()}, "
            f"{mean}EER {self._percent(figures.eer)}: from {rows}{intervals}{caveat}. "
            f"Always guessing the commonest class gives {self._percent(figures.majority_accuracy)}."
        )
        return f"{text} {GROUPS_NOTE}" if self.grouped else text

    def metrics(self) -> dict[str, Metric]:
        return {
            "Accuracy": Metric(self.figures.accuracy, percent),
            "Majority guess": Metric(self.figures.majority_accuracy, percent),
            "AUC": Metric(self.figures.auc, area),
            "EER": Metric(self.figures.eer, percent),
        }

    def test_values(self) -> dict[str, str]:
        return {
            "Accuracy": self._accuracy(),
            "Majority guess": self._percent(self.figures.majority_accuracy),
            "Precision": self._percent(self.figures.precision),
            "Recall": self._percent(self.figures.recall),
            "AUC": self._auc(),
            "EER": self._percent(self.figures.eer),
        }

    def notes(self) -> list[str]:
        return [GROUPS_NOTE if self.grouped else _INTERVALS_NOTE, *means_note(self.figures)]

    def compared_values(self) -> dict[str, str]:
        return {
            "Accuracy": self._percent(self.figures.accuracy),
            "AUC": area(self.figures.auc, self.figures.rows),
            "EER": self._percent(self.figures.eer),
        }

    def winner_values(self, run: Run, scoring: str) -> dict[str, str]:
        best = run.winner
        rows = run.searched[-1].scored_rows
        assert best.correct is not None
        values = {
            "CV correct": whole(best.correct),
            "CV accuracy": percent(best.correct / rows, rows),
        }
        if self.figures.weighted or scoring != "accuracy":
            header = f"CV weighted {scoring}" if self.figures.weighted else f"CV {scoring}"
            values[header] = area(best.score, rows)
        return values

    def workload_values(self, classes: int, fits: int, has_test: bool) -> dict[str, str]:
        accuracy = self._accuracy() if has_test else "no test rows"
        return {"Classes": whole(classes), "Fits": whole(fits), "Test accuracy": accuracy}

    def answer_tables(self, classes: Sequence[str]) -> list[Table]:
        matrix = confusion_table(self.figures, classes)
        notes = means_note(self.figures)
        if not matrix.rows:
            notes.append("The confusion matrix is too wide for a table: see confusion.png.")
        return [replace(class_table(self.figures, classes), notes=notes), matrix]

    def evaluation_tables(self, classes: Sequence[str]) -> list[Table]:
        matrix = confusion_table(self.figures, classes)
        notes = self.notes()
        if not matrix.rows:
            notes.append("The confusion matrix is too wide to show.")
        row = {"Rows": whole(self.figures.rows), **self.test_values()}
        overall = Table("Test rows", list(row), [list(row.values())], text_columns=0, notes=notes)
        return [overall, class_table(self.figures, classes), matrix]


@dataclass
class _RegressionQuality(Quality):
    figures: RegressionEvaluation
    workloads_title = "The regression workloads"
    workloads_note = "RMSE is in the target's units."

    def _error(self, value: float) -> str:
        return error(value, self.figures.rows)

    def _values_of(self, errors: Errors | RegressionEvaluation) -> dict[str, str]:
        return {
            "RMSE": self._error(errors.rmse),
            "MAE": self._error(errors.mae),
            "R\u00b2": r_squared(errors.r2, self.figures.rows),
        }

    def brief(self) -> str:
        return f"test RMSE {self._error(self.figures.rmse)}"

    def sentences(self, has_test: bool) -> str:
        figures = self.figures
        kind, caveat = _kind_and_caveat(has_test)
        listed = ", ".join(f"{name} {value}" for name, value in self._values_of(figures).items())
        return (
            f"{kind} {listed}: from {counted(figures.rows, 'row')}{caveat}. Always guessing the "
            f"training mean gives an RMSE of {self._error(figures.mean_guess.rmse)}."
        )

    def metrics(self) -> dict[str, Metric]:
        write = partial(error, beside=self.figures.mae)
        return {
            "RMSE": Metric(self.figures.rmse, write),
            "Guess RMSE": Metric(self.figures.mean_guess.rmse, write),
            "MAE": Metric(self.figures.mae, write),
            "R\u00b2": Metric(self.figures.r2, r_squared),
        }

    def test_values(self) -> dict[str, str]:
        guess = self._values_of(self.figures.mean_guess)
        return self._values_of(self.figures) | {f"Guess {name}": guess[name] for name in guess}

    def notes(self) -> list[str]:
        return [GUESS_NOTE, *self._error_notes()]

    def _error_notes(self) -> list[str]:
        notes = [_UNITS_NOTE]
        if self.figures.weighted:
            notes.append("These figures are weighted.")
        if self.figures.r2 is None:
            notes.append("R\u00b2 is undefined, because these rows all have the same target.")
        return notes

    def compared_values(self) -> dict[str, str]:
        return self._values_of(self.figures)

    def winner_values(self, run: Run, scoring: str) -> dict[str, str]:
        return {f"CV {scoring.upper()}": error(run.winner.score, run.searched[-1].scored_rows)}

    def workload_values(self, classes: int, fits: int, has_test: bool) -> dict[str, str]:
        values = {
            "Test RMSE": self._error(self.figures.rmse),
            "Test R\u00b2": r_squared(self.figures.r2, self.figures.rows),
        }
        if not has_test:
            values = dict.fromkeys(values, "no test rows")
        return {"Fits": whole(fits), **values}

    def answer_tables(self, classes: Sequence[str]) -> list[Table]:
        model = self._values_of(self.figures)
        guess = self._values_of(self.figures.mean_guess)
        rows = [["The model", *model.values()], ["The training mean", *guess.values()]]
        return [Table("Errors", ["Predicted by", *model], rows, notes=self._error_notes())]

    def evaluation_tables(self, classes: Sequence[str]) -> list[Table]:
        title = f"Errors on {counted(self.figures.rows, 'test row')}"
        return [replace(table, title=title) for table in self.answer_tables(classes)]
