"""Tables of the evidence: parity between backends, and the certificate of each."""

from krkgpu.backends.registry import is_ours
from krkgpu.certificate import INFEASIBILITY_LIMIT, TOLERANCE_MARGIN
from krkgpu.harness.results import OK, Check, Results, Run
from krkgpu.report.document import Table
from krkgpu.report.labels import run_table
from krkgpu.report.numbers import ABSENT, whole

_MEANINGS = {
    "every cell": "largest difference",
    "all cells": "mean difference",
    "winner": "shortfall in the baseline's table",
    "test rows": "predictions that differ",
    "AUC": "difference",
    "EER": "difference",
}


def check_cells(check: Check) -> list[str]:
    meaning = f": {_MEANINGS[check.name]}" if check.name in _MEANINGS else ""
    unit = f" ({check.unit})" if check.unit else ""
    result = "pass" if check.passed else "FAIL"
    return [check.name + meaning + unit, f"{check.value:.3g}", f"{check.limit:.3g}", result]


def parity(results: Results) -> Table:
    rows = (
        (c, [c.baseline, *check_cells(check)]) for c in results.comparisons for check in c.checks
    )
    headers = ["Against", "Check", "Figure", "Limit", "Result"]
    notes = ["Test rows, AUC and EER are compared with both refitted at the baseline's winner."]
    return run_table(results, "Parity", headers, rows, notes, text_columns=2)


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
    good, bad = ("pass", "FAIL") if is_ours(run.backend) else ("exact", "inexact")
    return [
        *(whole(found.fits), whole(found.inexact_fits)),
        *(f"{run.max_kkt_violation:.3g}", f"{found.max_infeasibility:.1e}"),
        bad if found.inexact_fits else good,
    ]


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
