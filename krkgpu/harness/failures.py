"""What, in a set of results, makes a command exit with 1."""

import math

from krkgpu.backends.registry import REFEREE, entry
from krkgpu.certificate import TOLERANCE_MARGIN
from krkgpu.harness.results import FAILED, SKIPPED, Results, Run


def misses_certificate(run: Run) -> bool:
    """Other libraries' figures are reported but fail nothing: some cache the kernel in float32."""
    return entry(run.backend).ours and bool(run.certificate and run.certificate.inexact_fits)


def failures(results: Results) -> list[str]:
    """Return one line for each failure."""
    several = len({run.split for run in results.runs}) > 1

    def who(backend: str, seed: int, rows: int) -> str:
        return f"{backend} (seed {seed}, {rows:,} rows)" if several else backend

    lines, limit = [], TOLERANCE_MARGIN * results.settings.tol
    for run in results.runs:
        name = who(run.backend, *run.split)
        if run.status == FAILED:
            lines.append(f"{name} failed: {run.reason}")
        elif run.status == SKIPPED and run.backend in results.execution.backends:
            lines.append(f"{run.backend} was asked for but cannot run here: {run.reason}")
        elif run.cross_check and run.fails_cross_check:
            lines.append(
                f"{name} differs from {REFEREE} by {run.cross_check.value:g} rows in its winner's "
                f"cell, and the limit is {run.cross_check.limit:g}; do not trust it on this card, "
                f"but use `krkgpu run --backend {REFEREE}` with the same options"
            )
        elif misses_certificate(run):
            lines.append(
                f"{name} fails the certificate: its largest KKT violation is "
                f"{run.max_kkt_violation or math.nan:.2g} and the limit {limit:.2g}"
            )
    lines += [
        f"{who(c.backend, c.seed, c.train_size)} fails parity with {c.baseline}: "
        + ", ".join(c.failed_checks)
        for c in results.comparisons
        if c.failed_checks
    ]
    if not lines and not results.finished():
        lines.append("no backend finished in time")
    return list(dict.fromkeys(lines))
