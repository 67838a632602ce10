"""How the answer varies from one split to another."""

import statistics
from collections.abc import Callable

from krkgpu.harness.results import Results, Run
from krkgpu.report.document import Table
from krkgpu.report.numbers import area, percent

_FIGURES: dict[str, tuple[Callable[[Run], float | None], Callable[[float], str]]] = {
    "log2 C": (lambda run: run.stages[-1].best.log2_c, "{:.3g}".format),
    "log2 gamma": (lambda run: run.stages[-1].best.log2_gamma, "{:.3g}".format),
    "Accuracy": (lambda run: run.test.accuracy if run.test else None, percent),
    "Majority guess": (lambda run: run.test.majority_accuracy if run.test else None, percent),
    "AUC": (lambda run: run.test.auc if run.test else None, area),
    "EER": (lambda run: run.test.eer if run.test else None, percent),
}


def spread(results: Results) -> Table:
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in results.finished():
        groups.setdefault((run.backend, run.train_size), []).append(run)
    rows = []
    for (backend, size), runs in groups.items():
        for name, (figure, write) in _FIGURES.items():
            values = [value for run in runs if (value := figure(run)) is not None]
            if len(values) > 1:
                summary = (
                    min(values),
                    statistics.median(values),
                    max(values),
                    statistics.stdev(values),
                )
                rows.append([backend, f"{size:,}", name, str(len(values)), *map(write, summary)])
    headers = ["Backend", "Rows", "Figure", "Seeds", "Least", "Median", "Greatest", "Std. dev."]
    return Table("Spread over seeds", headers, rows, 3)
