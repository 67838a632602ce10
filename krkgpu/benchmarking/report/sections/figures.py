"""How figures are written, and how a row of a table says which run it is about."""

import math
from collections.abc import Iterable, Sequence

from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.results import Comparison, Results, Run
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.metrics.classification import Evaluation
from krkgpu.svm.metrics.intervals import accuracy_interval, auc_interval
from krkgpu.svm.search import Best

ABSENT = "n/a"
_LEAST_PLAIN, _MOST_PLAIN = 1e-6, 1e9  # Beyond these an error is written with an exponent.


def digits(value: float, count: int = 3) -> str:
    """Round to significant digits, without an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{_places(abs(value), count)}f}"


def _places(size: float, count: int) -> int:
    """Return the decimals that give a number of this size so many significant digits."""
    return max(0, count - 1 - math.floor(math.log10(size)))


def decimals(rows: int) -> int:
    """Return the decimals of a percentage, so that no digit is much finer than one row."""
    if rows > 1000:
        return 2
    return 1 if rows > 100 else 0


def percent(rate: float | None, rows: int) -> str:
    """Write a share of so many rows as a percentage."""
    if rate is None:
        return "undefined"
    return _short_of_perfect(100 * rate, decimals(rows), perfect=100) + "%"


def area(value: float | None, rows: int) -> str:
    """Write a score of at most 1, such as the area under a curve, as finely as `percent` does."""
    if value is None:
        return "undefined"
    return _short_of_perfect(value, decimals(rows) + 2, perfect=1)


def _short_of_perfect(value: float, places: int, perfect: int) -> str:
    """Round to so many decimals, but never up to a perfect score."""
    if value < perfect * (1 - 1e-9):
        value = min(value, perfect - 10**-places)
    return f"{value:.{places}f}"


def error(value: float | None, rows: int, beside: float | None = None) -> str:
    """Write an amount in the target's units, of any size, with the decimals of `beside`."""
    if value is None:
        return "undefined"
    count = max(3, decimals(rows) + 2)
    size = beside or value
    if size == 0:
        return "0"
    if _LEAST_PLAIN <= size < _MOST_PLAIN:
        return f"{value:,.{_places(size, count)}f}"
    return f"{value:.{count - 1}e}"


def r_squared(value: float | None, rows: int) -> str:
    """Write R squared, which has no lower bound. One that rounds to 0 gets no minus sign."""
    if value is not None and value <= -100:
        return "-" + error(-value, rows)
    text = area(value, rows)
    return text.removeprefix("-") if value and float(text) == 0 else text


def accuracy_within(figures: Evaluation) -> str:
    """Write the accuracy, with its 95% interval in brackets."""
    low, high = (percent(end, figures.rows).removesuffix("%") for end in accuracy_interval(figures))
    return f"{percent(figures.accuracy, figures.rows)} ({low} to {high})"


def auc_within(figures: Evaluation) -> str:
    """Write the AUC, with its 95% interval in brackets if it has one."""
    text = area(figures.auc, figures.rows)
    if interval := auc_interval(figures):
        low, high = (area(end, figures.rows) for end in interval)
        text += f" ({low} to {high})"
    return text


def class_figures(run: Run) -> Evaluation:
    assert isinstance(run.figures, Evaluation)
    return run.figures


def is_grouped(results: Results) -> bool:
    """Return whether --group was given. Rows are then not independent, so no interval holds."""
    return results.reading.group is not None


def which_rows(run: Run) -> str:
    """Say which rows a run's figures are from."""
    return "test rows" if run.test else "held-out rows"


def whole(count: int | None) -> str:
    return ABSENT if count is None else f"{count:,}"


def amount(value: float) -> str:
    """Write a count of rows, or a sum of their weights."""
    return f"{value:,.0f}" if float(value).is_integer() else digits(value, 4)


def parameter(log2: float) -> str:
    """Write C or gamma as a plain number that Python reads."""
    return f"{2.0**log2:.6g}"


def gamma_values(kernel: str, best: Best) -> tuple[str, str]:
    """Return gamma and its exponent."""
    if kernel == LINEAR:
        return ABSENT, ABSENT
    return parameter(best.log2_gamma), f"{best.log2_gamma:g}"


def parameters_of(c: float, kernel: Kernel) -> str:
    if kernel.name == LINEAR:
        return f"C = {c:.6g}"
    return f"C = {c:.6g}, gamma = {kernel.gamma:.6g}"


def kernel_in_words(kernel: Kernel) -> str:
    """Return a clause that names the kernel, or nothing for the default, which is RBF."""
    if kernel.name == RBF:
        return ""
    words = f", {kernel.name} kernel"
    if kernel.name == POLY:
        words += f" of degree {kernel.degree} with coef0 = {kernel.coef0:g}"
    return words


def megabytes(size: int | None) -> str:
    return ABSENT if size is None else f"{size / 1e6:,.0f}"


def run_table(
    results: Results,
    title: str,
    headers: list[str],
    rows: Iterable[tuple[Run | Comparison, list[str]]],
    notes: Sequence[str] = (),
    text_columns: int = 0,
) -> Table:
    """Return a table whose rows begin by saying which run they are about."""
    first_headers = ["Backend"]
    if len(results.settings.train_sizes) > 1:
        first_headers.append("Rows")
    if len(results.settings.seeds) > 1:
        first_headers.append("Seed")
    full_rows = []
    for run, values in rows:
        which = {"Backend": run.backend, "Rows": f"{run.train_size:,}", "Seed": str(run.seed)}
        full_rows.append([which[header] for header in first_headers] + values)
    return Table(
        title,
        first_headers + headers,
        full_rows,
        text_columns=len(first_headers) + text_columns,
        notes=list(notes),
    )


def headed_table(
    results: Results,
    title: str,
    rows: Sequence[tuple[Run, dict[str, str]]],
    notes: Sequence[str] = (),
    text_columns: int = 0,
) -> Table:
    """Return a `run_table` of rows that have each value under its header."""
    headers = list(rows[0][1]) if rows else []
    plain_rows = [(run, list(by_header.values())) for run, by_header in rows]
    return run_table(results, title, headers, plain_rows, notes, text_columns)
