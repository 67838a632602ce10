"""The results of a search in the layout of GridSearchCV.cv_results_."""

from typing import Any

import numpy as np

from krkgpu.search import TIE_DECIMALS
from krkgpu.tally import CellResult


def cv_results(results: list[CellResult], seconds: float) -> dict[str, Any]:
    """Fits share their work, so each is given an equal part of the time, scoring included."""
    scores = np.array([result.scores for result in results])
    means = np.array([result.mean_score for result in results])
    losses = -means.round(TIE_DECIMALS)
    return {
        "mean_fit_time": np.full(len(results), seconds / scores.size),
        "std_fit_time": np.zeros(len(results)),
        "mean_score_time": np.zeros(len(results)),
        "std_score_time": np.zeros(len(results)),
        "param_C": np.ma.array([result.c for result in results], mask=False),
        "param_gamma": np.ma.array([result.gamma for result in results], mask=False),
        "params": [{"C": result.c, "gamma": result.gamma} for result in results],
        **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32),
    }
