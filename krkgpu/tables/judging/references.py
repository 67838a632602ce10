"""Two of scikit-learn's models, as references by which to judge whether an SVM is the right one."""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Narrowing, Rows, dense, is_sparse
from krkgpu.svm.problem import Problem
from krkgpu.svm.votes import Decisions
from krkgpu.tables.judging.scores import Marker, rows_of

SVM = "the SVM"
_MOST_SPARSE_FEATURES = 100  # Boosting takes only dense rows.
_USUAL_ROUNDS, _FEWEST_ROUNDS, _USUAL_RATE = 100, 10, 0.1
_MOST_WORK = 10**8  # Rows times features times trees in a round, for the usual rounds.
_PARTS = 20  # Of the jackknife.
_STANDARD_ERRORS = 2.09  # Student's t for 95%, with so many parts.


class Predicted(NamedTuple):
    """What one model says of the test rows."""

    name: str
    decisions: Decisions
    caveat: str = ""  # How it differs from scikit-learn's default, if it does.


@dataclass(frozen=True)
class Standing:
    """How good one model is on the test rows."""

    name: str
    scores: dict[str, float]  # By the scoring. The first is that which picked the winner.
    clearly_beats: list[str]  # The other models.
    caveat: str = ""


def predict_with_references(problem: Problem, test_x: Rows, threads: int) -> list[Predicted]:
    """Fit both models to the SVM's own features, with the same weights of rows and classes."""
    from sklearn import ensemble, linear_model

    x, y = problem.x, problem.formulation.truth(problem.y)
    weights = problem.weights(problem.whole)
    if is_sparse(x):
        narrowing = Narrowing(x)
        x, test_x = narrowing.apply(x), narrowing.apply(test_x)
    if problem.formulation.is_regression:
        classes, name, linear = 0, "ridge regression", linear_model.Ridge()
        boosting = ensemble.HistGradientBoostingRegressor(random_state=0)
    else:
        classes, name, linear = (
            problem.classes,
            "logistic regression",
            linear_model.LogisticRegression(),
        )
        boosting = ensemble.HistGradientBoostingClassifier(random_state=0)
        if (np.bincount(y) == 1).any():  # Stopping early needs two rows of each class.
            boosting.set_params(early_stopping=False)
    given = {} if (weights == 1).all() else {"sample_weight": weights / weights.mean()}
    with threadpool_limits(threads), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        first = Predicted(name, _decisions(linear.fit(x, y, **given), test_x, classes))
        x, test_x, narrowed = _as_dense(x, y, test_x, classes)
        shortened = _bound_the_work(boosting, x.size * (classes if classes > 2 else 1))
        decisions = _decisions(boosting.fit(x, y, **given), test_x, classes)
    caveat = ", and ".join(filter(None, [narrowed, shortened]))
    return [first, Predicted("gradient boosting", decisions, caveat)]


def _as_dense(x: Rows, y: Any, test_x: Rows, classes: int) -> tuple[Floats, Floats, str]:
    from sklearn.feature_selection import SelectKBest, f_classif, f_regression

    if not is_sparse(x) or x.shape[1] <= _MOST_SPARSE_FEATURES:
        return dense(x), dense(test_x), ""
    best = SelectKBest(f_classif if classes else f_regression, k=_MOST_SPARSE_FEATURES).fit(x, y)
    caveat = f"only the {_MOST_SPARSE_FEATURES} most telling of the sparse features"
    return dense(best.transform(x)), dense(best.transform(test_x)), caveat


def _bound_the_work(boosting: Any, work: int) -> str:
    """Give boosting fewer and longer steps on a table where it would outlast the search."""
    if work <= _MOST_WORK:
        return ""
    rounds = max(_USUAL_ROUNDS * _MOST_WORK // work, _FEWEST_ROUNDS)
    boosting.set_params(
        max_iter=rounds, learning_rate=_USUAL_RATE * (_USUAL_ROUNDS / rounds) ** 0.5
    )
    return f"only {rounds} of its usual {_USUAL_ROUNDS} rounds, to save time"


def _decisions(model: Any, x: Rows, classes: int) -> Decisions:
    if not classes:
        predictions = model.predict(x)
        return Decisions(predictions, predictions[None])
    probabilities = np.zeros((classes, x.shape[0]))
    probabilities[model.classes_] = model.predict_proba(x).T
    return Decisions(
        probabilities.argmax(axis=0), probabilities[1:] if classes == 2 else probabilities
    )


def standings_of(models: list[Predicted], marker: Marker, groups: Ints | None) -> list[Standing]:
    """Score the models. A lead is clear if it is beyond the noise of a paired jackknife.

    That leaves out a twentieth of the test rows at a time, in whole groups.
    """
    parts = (np.arange(len(marker.y)) if groups is None else groups) % _PARTS
    kept = [np.flatnonzero(parts != part) for part in np.unique(parts)]
    kept = [rows for rows in kept if len(rows)]
    merits = np.array([marker.merit(model.decisions) for model in models])
    partial = np.array(
        [
            [marker.of_rows(rows).merit(rows_of(model.decisions, rows)) for rows in kept]
            for model in models
        ]
    )
    beaten: list[list[str]] = [[] for _ in models]
    for one, other in itertools.permutations(range(len(models)), 2) if len(kept) > 2 else ():
        noise = np.sqrt((len(kept) - 1) * np.var(partial[one] - partial[other]))
        if merits[one] - merits[other] > _STANDARD_ERRORS * noise:
            beaten[one].append(models[other].name)
    scorings = [marker.scoring, *(("accuracy", "roc_auc") if marker.classes else ("rmse", "mae"))]
    return [
        Standing(
            model.name,
            {name: replace(marker, scoring=name).score(model.decisions) for name in scorings},
            own,
            model.caveat,
        )
        for model, own in zip(models, beaten, strict=True)
    ]
