"""Taking a backend's fits to the certificate. None of this is timed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from krkgpu.arrays import to_host
from krkgpu.backends.protocol import Cell, Fits, Problem, Refit
from krkgpu.certificate import Certificate, certify


def certify_fits(problem: Problem, fits: Sequence[Fits]) -> dict[Cell, list[Certificate]]:
    """Return the certificates of each cell's folds, for the fits that have coefficients."""
    by_gamma: dict[float, list[Fits]] = defaultdict(list)
    for part in fits:
        if part.coefficients is not None:
            by_gamma[part.gamma].append(part)
    weights = [problem.row_weights(fold) for fold in problem.folds]
    found = defaultdict(list)
    for gamma, parts in by_gamma.items():
        certificates = certify(
            problem.x,
            problem.y,
            gamma,
            np.array([c * weights[part.fold] for part in parts for c in part.c_values]),
            np.concatenate([to_host(part.coefficients) for part in parts]),
            np.concatenate([to_host(part.offsets) for part in parts]),
        )
        cells = [Cell(c, gamma) for part in parts for c in part.c_values]
        for cell, certificate in zip(cells, certificates, strict=True):
            found[cell].append(certificate)
    return dict(found)


def certify_refit(problem: Problem, cell: Cell, refit: Refit) -> Certificate | None:
    if refit.coefficients is None:
        return None
    limits = cell.c * problem.row_weights(problem.all_rows)
    beta, offsets = to_host(refit.coefficients), np.array([refit.offset])
    return certify(problem.x, problem.y, cell.gamma, limits[None], beta[None], offsets)[0]
