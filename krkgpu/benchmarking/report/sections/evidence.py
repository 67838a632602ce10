"""The tables of evidence: parity, and the certificate."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from krkgpu.backends.registry import REFEREE, listing
from krkgpu.benchmarking.report.formats.render import Table
from krkgpu.benchmarking.report.sections.figures import ABSENT, run_table, whole
from krkgpu.benchmarking.results import Check, Comparison, Results, Run
from krkgpu.support.text import counted
from krkgpu.svm.certificate import INFEASIBILITY_LIMIT, TOLERANCE_MARGIN, Sample

_MEANINGS = {
    "every cell": "the largest difference in the count of any cell, or in its score as if in rows",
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


def check_values(check: Check) -> list[str]:
    """Return a check as part of a table's row: its name, figure, limit and result."""
    name = f"{check.name} ({check.unit})" if check.unit else check.name
    result = "pass" if check.passed else "FAIL"
    return [name, f"{check.value:.3g}", f"{check.limit:.3g}", result]


def checks_note(results: Results, checks: Iterable[Check]) -> str:
    """Return a note that says what a cell is, and what the figure of each check means."""
    if results.data.classes:
        known = _MEANINGS
        cell = "A cell is one setting of C and gamma, and counts the held-out rows that are right."
    else:
        known = _REGRESSION_MEANINGS
        cell = (
            "A cell is one setting of C and gamma, and holds the error on the held-out rows. "
            "The unit sd is the target's standard deviation."
        )
    every_name = dict.fromkeys(check.name for check in checks)
    names = [name for name in every_name if name in known]
    meanings = "; ".join(f"{name}: {known[name]}" for name in names)
    if any(name.startswith("round ") for name in every_name):
        meanings += "; a round: as for every cell, among those of that round"
    return f"{cell} The figure for {meanings}."


def checks_line(results: Results) -> str:
    """Fold all that has passed into one sentence."""
    checks = [row[-1] == "pass" for row in parity_table(results).rows]
    ours = [run.certificate for run in results.finished() if listing(run.backend).ours]
    fits = sum(each.fits - each.inexact_fits for each in ours if each)
    parts = []
    if checks:
        parts.append(f"{sum(checks)} of {counted(len(checks), 'check')} that the answers agree")
    if fits:
        parts.append(f"the certificate of optimality, on {counted(fits, 'fit')} of ours")
        samples = [each.sampled for each in ours if each and each.sampled]
        if samples:
            parts[-1] += f" ({_sample_text(samples[0])} of a large fit; --certify checks all)"
    if not parts:
        return "One library ran, with none to check it."
    return f"Passed: {'; and '.join(parts)}."


def _sample_text(sample: Sample) -> str:
    return f"{whole(sample.checked)} of the {whole(sample.rows)} rows"


def failed_tables(results: Results) -> list[Table]:
    """Return the tables of parity and of the certificate, with only the rows that failed."""
    tables = []
    for table in (parity_table(results), certificate_table(results)):
        failed = [row for row in table.rows if row[-1] == "FAIL"]
        tables.append(replace(table, title=f"{table.title}: what failed", rows=failed))
    return tables


def parity_table(results: Results) -> Table:
    """Return every check against the baseline or the referee, and any failed check of scores."""
    checks: list[tuple[Run | Comparison, str, Check]] = []
    for comparison in results.comparisons:
        checks += [(comparison, comparison.baseline, check) for check in comparison.checks]
    checks += [(run, REFEREE, run.cross_check) for run in results.runs if run.cross_check]
    for run in results.runs:
        if run.score_check and not run.score_check.passed:
            checks.append((run, "itself", run.score_check))
    rows = ((run, [other, *check_values(check)]) for run, other, check in checks)
    rows_used = "the test rows" if any(r.test for r in results.runs) else "the training rows"
    notes = [checks_note(results, (check for _, _, check in checks))]
    if results.parity:
        what = "Predictions, AUC and EER" if results.data.classes else "Predictions"
        notes.append(f"{what} are of {rows_used}, with both refitted at the baseline's winner.")
    if any(comparison.explained for comparison in results.comparisons):
        notes.append("A cell whose answer is not unique counts as no difference.")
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
    for run in results.finished():
        if run.certificate and run.certificate.sampled:
            notes.append(
                f"The refit of {run.backend} is large, so {_sample_text(run.certificate.sampled)} "
                "were checked: those nearest the margin, and a sample of the rest. --certify "
                "checks them all."
            )
    headers = ["Fits checked", "Inexact", "Largest KKT violation", "Infeasibility", "Result"]
    rows = ((run, _certificate_values(run)) for run in results.finished())
    return run_table(results, "Certificate", headers, rows, notes)


def _certificate_values(run: Run) -> list[str]:
    found = run.certificate
    if found is None:
        return ["0", ABSENT, ABSENT, ABSENT, "not available"]
    if listing(run.backend).ours:
        result = "FAIL" if found.inexact_fits else "pass"
    else:
        result = "inexact" if found.inexact_fits else "exact"
    # A violation that is not finite is stored as null.
    violation = run.max_kkt_violation or (math.nan if found.inexact_fits else 0)
    return [
        whole(found.fits),
        whole(found.inexact_fits),
        f"{violation:.3g}",
        f"{found.max_infeasibility:.1e}",
        result,
    ]


def inexact_cells(results: Results) -> Table:
    """With --certify, say where in each stage a backend misses the tolerance."""
    limit = TOLERANCE_MARGIN * results.settings.tol
    rows = []
    for run in results.finished():
        by_stage = run.certificate.violations if run.certificate else {}
        for stage in run.searched:
            violations = np.array(by_stage.get(stage.name, [[0.0]]))
            inexact = [stage.points[k] for k in np.flatnonzero(~(violations <= limit))]
            if not inexact:
                continue
            values = [
                stage.name,
                f"{len(inexact)} of {len(stage.points)}",
                _span([log2_c for log2_c, _ in inexact]),
                _span([log2_gamma for _, log2_gamma in inexact]),
                f"{violations.max():.3g}",
            ]
            rows.append((run, values))
    headers = ["Stage", "Cells", "log2 C", "log2 gamma", "Largest KKT violation"]
    return run_table(results, "Where fits are inexact", headers, rows, text_columns=1)


def _span(exponents: list[float]) -> str:
    first, last = f"{min(exponents):g}", f"{max(exponents):g}"
    return first if first == last else f"{first} to {last}"
