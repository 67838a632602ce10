"""scikit-learn's searches, with their SVMs solved in batches. `running.py` has their `fit`."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import model_selection
from sklearn.utils.metaestimators import available_if

from krkgpu.backends.registry import listing
from krkgpu.estimators import sklearn_private
from krkgpu.estimators.backend_choice import AUTO
from krkgpu.estimators.search.candidates import last_step, with_last_step
from krkgpu.estimators.search.running import RunningSearch
from krkgpu.estimators.svm import OURS_BY_STOCK, as_ours
from krkgpu.support.errors import log


def log_obstacles(obstacles: list[str | None]) -> None:
    """Say in one line why scikit-learn has fitted some candidates, if it has."""
    if reasons := Counter(filter(None, obstacles)):
        why = "; ".join(f"{count} for {reason}" for reason, count in reasons.items())
        log.warning(f"scikit-learn fitted {reasons.total()} of {len(obstacles)} candidates: {why}")


def _inherits(name: str) -> Callable[[Any], bool]:
    """Return a test that raises what scikit-learn's class would, if it lacks this method."""

    def check(search: Any) -> bool:
        try:
            return bool(getattr(super(_Accelerated, search), name))
        except AttributeError as error:
            raise error.__cause__ or error from None

    return check


class _Accelerated:
    """What the searches share. A subclass says only which candidates there are."""

    _stock: ClassVar[type[Any]]
    backend: str

    def __init__(self, *arguments: Any, backend: str = AUTO, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.backend = backend

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, as scikit-learn's class does."""
        if self.backend not in (AUTO, None):
            listing(self.backend)
        if not sklearn_private.can_run_searches():
            self._fit_as_stock(X, y, params)
        elif not sklearn_private.runs_like(self, self._stock):
            self._fit_as_stock(X, y, params)
            log_obstacles(["a search of its own" for _ in self.accelerated_])
        else:
            running = RunningSearch(self, X, y, params)
            running.evaluate(self._candidates(self))
            running.finish()
            log_obstacles([candidate.obstacle for candidate in running.candidates])
        return self

    def _fit_as_stock(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._stock.fit(self, X, y, **params)
        self.accelerated_ = np.zeros(len(vars(self)["cv_results_"]["params"]), bool)

    def _with_our_scoring(self) -> Any:
        """Return a twin of the search whose best estimator predicts with our code, if it can."""
        twin = copy.copy(self)
        best = vars(self).get("best_estimator_")
        _, last = last_step(best)
        if type(last) in OURS_BY_STOCK:
            vars(twin)["best_estimator_"] = with_last_step(best, as_ours(last))
        return twin

    @available_if(_inherits("predict"))
    def predict(self, X: Any) -> Any:
        """Predict with the best estimator."""
        return self._stock.predict(self._with_our_scoring(), X)

    @available_if(_inherits("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the best estimator's scores."""
        return self._stock.decision_function(self._with_our_scoring(), X)

    @available_if(_inherits("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the best estimator's probabilities."""
        return self._stock.predict_proba(self._with_our_scoring(), X)

    @available_if(_inherits("score_samples"))
    def score_samples(self, X: Any) -> Any:
        """Return the best estimator's scores, without their offset."""
        return self._stock.score_samples(self._with_our_scoring(), X)

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Return the search's score of the best estimator."""
        return self._stock.score(self._with_our_scoring(), X, y, **params)

    def __dir__(self) -> list[str]:
        """Leave out `accelerated_` if scikit-learn made all fits, since its own tests ask that."""
        hidden = [] if np.any(getattr(self, "accelerated_", True)) else ["accelerated_"]
        return [name for name in super().__dir__() if name not in hidden]


class GridSearchCV(_Accelerated, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, faster for anything that holds one of the five SVMs.

    The arguments and attributes are scikit-learn's, and these:

    - `backend` is the name of a backend that `krkgpu doctor` lists, or "auto". That means the
      estimator's own, or else the CPU, or a GPU if the search is large.
    - `accelerated_` says for each candidate whether the backend solved it. scikit-learn has fitted
      the others, and a line in the log `krkgpu` says why.

    A candidate whose intercept is free within a wide range ranks behind all others, since a stock
    SVC may make a constant model of it.
    """

    __module__ = "krkgpu"  # For pickles.
    _stock = model_selection.GridSearchCV

    @sklearn_private.with_backend_argument(_stock, default=AUTO)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(cv.param_grid)


class RandomizedSearchCV(_Accelerated, model_selection.RandomizedSearchCV):
    """`sklearn.model_selection.RandomizedSearchCV`, which draws the same candidates.

    It adds `backend` and `accelerated_`, as `krkgpu.GridSearchCV` does.
    """

    __module__ = "krkgpu"
    _stock = model_selection.RandomizedSearchCV

    @sklearn_private.with_backend_argument(_stock, default=AUTO)
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)

    @staticmethod
    def _candidates(cv: Any) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            cv.param_distributions, cv.n_iter, random_state=cv.random_state
        )


def fit_patched(cv: Any, class_name: str, stock_fit: Any, X: Any, y: Any, params: Any) -> Any:
    """Fit one of scikit-learn's own searches on our loop, without a word in the log."""
    stock = getattr(model_selection, class_name)
    if not (sklearn_private.can_run_searches() and sklearn_private.runs_like(cv, stock)):
        return stock_fit(cv, X, y, **params)
    running = RunningSearch(cv, X, y, params, is_patched=True)
    if class_name == "GridSearchCV":
        running.evaluate(GridSearchCV._candidates(cv))
    elif class_name == "RandomizedSearchCV":
        running.evaluate(RandomizedSearchCV._candidates(cv))
    else:
        sklearn_private.run_halving(cv, lambda: stock_fit(cv, X, y, **params), running.evaluate)
    running.finish()
    return cv
