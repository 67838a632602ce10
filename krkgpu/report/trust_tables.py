"""Tables of the evidence: parity between backends, and the certificate of each."""

import math

import numpy as np

from krkgpu.arrays import Ints
from krkgpu.backends.registry import REFEREE, entry
from krkgpu.certificate import INFEASIBILITY_LIMIT, TOLERANCE_MARGIN
from krkgpu.harness.results import OK, Check, Comparison, Results, Run
from krkgpu.report.document import Table
from krkgpu.report.labels import run_table
from krkgpu.report.numbers import ABSENT, whole

_MEANINGS = {
    "every cell": "largest difference",
    "all cells": "mean difference",
    "winner": "shortfall in the baseline's table",
    "test rows": "predictions that differ",
    "test counts": "change in the confusion matrix",
    "winner's cell": "solved again",
    "AUC": "difference",
    "EER": "difference",
}


def check_cells(check: Check) -> list[str]:
    meaning = f": {_MEANINGS[check.name]}" if check.name in _MEANINGS else ""
    unit = f" ({check.unit})" if check.unit else ""
    result = "pass" if check.passed else "FAIL"
    return [check.name + meaning + unit, f"{check.value:.3g}", f"{check.limit:.3g}", result]


def parity(results: Results) -> Table:
    rows: list[tuple[Run | Comparison, list[str]]] = [
        (c, [c.baseline, *check_cells(check)]) for c in results.comparisons for check in c.checks
    ]
    rows += [(r, [REFEREE, *check_cells(r.cross_check)]) for r in results.runs if r.cross_check]
    headers = ["Against", "Check", "Figure", "Limit", "Result"]
    notes = ["Test rows, AUC and EER are compared with both refitted at the baseline's winner."]
    return run_table(results, "Parity", headers, rows, notes * bool(results.parity), text_columns=2)


def certificates(results: Results) -> Table:
    tol = results.settings.tol
    notes = [
        f"A fit is exact when its violation, recomputed in float64, is at most "
        f"{TOLERANCE_MARGIN * tol:.3g} and its infeasibility at most {INFEASIBILITY_LIMIT:g}. "
        "Only the batch backends are failed on this."
    ]
    headers = ["Fits checked", "Inexact", "Largest KKT violation", "Infeasibility", "Result"]
    rows = ((run, _certificate_cells(run)) for run in results.finished())
    return run_table(results, "Certificate", headers, rows, notes)


def _certificate_cells(run: Run) -> list[str]:
    found = run.certificate
    if found is None:
        return ["0", ABSENT, ABSENT, ABSENT, "not available"]
    good, bad = ("pass", "FAIL") if entry(run.backend).ours else ("exact", "inexact")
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
                counts = f"{len(i)} of {len(stage.cells)}"
                rows.append((run, [stage.name, counts, *spans, f"{np.max(table):.3g}"]))
    headers = ["Stage", "Cells", "log2 C", "log2 gamma", "Largest KKT violation"]
    return run_table(results, "Where fits are inexact", headers, rows, text_columns=1)


def _span(axis: list[float], places: Ints) -> str:
    return " to ".join(dict.fromkeys(f"{axis[k]:g}" for k in (places.min(), places.max())))


def absences(results: Results) -> list[str]:
    """Say why each backend without an answer has none."""
    several = len({run.split for run in results.runs}) > 1
    lines = (
        f"{run.backend} {run.status.replace('_', ' ')}"
        + (f" at {run.train_size:,} rows" if several and run.status != "skipped" else "")
        + f": {run.reason}"
        for run in results.runs
        if run.status != OK
    )
    return list(dict.fromkeys(lines))
