"""The tables of evidence: parity, and the certificate."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from krkgpu.backends.registry import REFEREE, listing
from krkgpu.harness.results import Check, Comparison, Results, Run
from krkgpu.report.figures import (
    ABSENT,
    run_table,
    whole,
)
from krkgpu.report.render import Table
from krkgpu.support.arrays import Ints
from krkgpu.support.text import counted
from krkgpu.svm.certificate import INFEASIBILITY_LIMIT, TOLERANCE_MARGIN

_MEANINGS = {
    "every cell": "the largest difference in the count of any cell",
    "all cells": "the mean difference",
    "winner": "how far its winner falls short in the baseline's table",
    "test rows": "predictions that differ",
    "test counts": "the change in the confusion matrix",
    "winner's cell": "the difference when that is solved again",
    "scores": "how far they are from those of its coefficients",
}
_REGRESSION_MEANINGS = _MEANINGS | {
    "every cell": "the largest difference in the error of any cell",
    "test rows": "the root mean square of the differences between the predictions",
    "RMSE": "the change in that of the test rows",
}


def check_cells(check: Check) -> list[str]:
    name, result = (
        check.name + f" ({check.unit})" * bool(check.unit),
        "pass" if check.passed else "FAIL",
    )
    return [name, f"{check.value:.3g}", f"{check.limit:.3g}", result]


def checks_note(results: Results, checks: Iterable[Check]) -> str:
    if results.data.classes:
        known = _MEANINGS
        cell = "A cell is one setting of C and gamma, and counts the held-out rows that are right."
    else:
        known = _REGRESSION_MEANINGS
        cell = (
            "A cell is one setting of C and gamma, and holds the error on the held-out rows. "
            "The unit sd is the target's standard deviation."
        )
    names = dict.fromkeys(check.name for check in checks if check.name in known)
    meanings = "; ".join(f"{name}: {known[name]}" for name in names)
    return f"{cell} The figure for {meanings}."


def checks_line(results: Results) -> str:
    """Fold all that has passed into one sentence."""
    checks = [row[-1] == "pass" for row in parity_table(results).rows]
    ours = [run.certificate for run in results.finished() if listing(run.backend).ours]
    fits = sum(each.fits - each.inexact_fits for each in ours if each)
    parts = [f"{sum(checks)} of {counted(len(checks), 'check')} that the answers agree"] * bool(
        checks
    )
    parts += [f"the certificate of optimality, on {counted(fits, 'fit')} of ours"] * bool(fits)
    return (
        f"Passed: {'; and '.join(parts)}." if parts else "One library ran, with none to check it."
    )


def failed_tables(results: Results) -> list[Table]:
    tables = parity_table(results), certificate_table(results)
    return [
        replace(t, title=f"{t.title}: what failed", rows=[r for r in t.rows if r[-1] == "FAIL"])
        for t in tables
    ]


def parity_table(results: Results) -> Table:
    checks: list[tuple[Run | Comparison, str, Check]] = [
        (c, c.baseline, check) for c in results.comparisons for check in c.checks
    ]
    checks += [(r, REFEREE, r.cross_check) for r in results.runs if r.cross_check]
    checks += [
        (r, "itself", r.score_check)
        for r in results.runs
        if r.score_check and not r.score_check.passed
    ]
    rows = ((run, [other, *check_cells(check)]) for run, other, check in checks)
    rows_used = "the test rows" if any(r.test for r in results.runs) else "the training rows"
    notes = [checks_note(results, (check for *_, check in checks))]
    if results.parity:
        what = "Predictions, AUC and EER" if results.data.classes else "Predictions"
        notes.append(f"{what} are of {rows_used}, with both refitted at the baseline's winner.")
    headers = ["Against", "Check", "Figure", "Limit", "Result"]
    return run_table(results, "Parity", headers, rows, notes, text_columns=2)


def certificate_table(results: Results) -> Table:
    tol = results.settings.tol
    notes = [
        f"A fit is exact when its violation, recomputed in float64, is at most "
        f"{TOLERANCE_MARGIN * tol:.3g} and its infeasibility at most {INFEASIBILITY_LIMIT:g}. "
        "An inexact one has stopped further from the optimum than it was asked to. Only our own "
        "backends are failed on this: other libraries round the kernel to float32."
    ]
    headers = ["Fits checked", "Inexact", "Largest KKT violation", "Infeasibility", "Result"]
    rows = ((run, _certificate_cells(run)) for run in results.finished())
    return run_table(results, "Certificate", headers, rows, notes)


def _certificate_cells(run: Run) -> list[str]:
    found = run.certificate
    if found is None:
        return ["0", ABSENT, ABSENT, ABSENT, "not available"]
    good, bad = ("pass", "FAIL") if listing(run.backend).ours else ("exact", "inexact")
    return [
        *(whole(found.fits), whole(found.inexact_fits)),
        *(
            f"{run.max_kkt_violation or (math.nan if found.inexact_fits else 0):.3g}",
            f"{found.max_infeasibility:.1e}",
        ),
        bad if found.inexact_fits else good,
    ]


def inexact_cells(results: Results) -> Table:
    """With --certify, say where in each stage a backend misses the tolerance."""
    limit, rows = TOLERANCE_MARGIN * results.settings.tol, []
    for run in results.finished():
        for stage in run.stages:
            table = (
                run.certificate.violations.get(stage.name, [[0.0]]) if run.certificate else [[0.0]]
            )
            i, j = np.nonzero(~(np.array(table) <= limit))
            if len(i):
                spans = _span(stage.log2_c, i), _span(stage.log2_gamma, j)
                counts = f"{len(i)} of {len(stage.points)}"
                rows.append((run, [stage.name, counts, *spans, f"{np.max(table):.3g}"]))
    headers = ["Stage", "Cells", "log2 C", "log2 gamma", "Largest KKT violation"]
    return run_table(results, "Where fits are inexact", headers, rows, text_columns=1)


def _span(axis: list[float], places: Ints) -> str:
    return " to ".join(dict.fromkeys(f"{axis[k]:g}" for k in (places.min(), places.max())))
