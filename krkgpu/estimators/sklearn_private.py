"""All that we use of scikit-learn's private interface. It is tested on 1.6 and on the newest.

Our estimators replace only the methods that call LIBSVM. So the installed version still checks the
arguments and the rows, gives its warnings, and derives its public attributes.

Nothing private is fetched on import. The names are checked once, on first use, and a feature whose
names have changed is left to scikit-learn.
"""

import copy
import inspect
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator

from krkgpu.backends.libraries.stock import SVMS, stock_class, without_our_patch
from krkgpu.estimators import fit_log
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import by_density, dense, is_sparse, with_small_indices
from krkgpu.svm.kernel import PRECOMPUTED, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.sigmoid import Sigmoid

F = TypeVar("F", bound=Callable[..., Any])

# The methods that call LIBSVM. Our estimators and the patch replace those that exist.
_LIBSVM_CALLS = ("fit", "predict", "decision_function", "predict_proba")
LIBSVM_METHODS = [f"_{form}_{call}" for form in ("dense", "sparse") for call in _LIBSVM_CALLS]

# The patch reads the list above while these lines import sklearn.svm, so they must come after it.
STOCK: dict[str, Any] = {name: stock_class(name) for name in SVMS}
StockSVC: Any = STOCK["SVC"]
StockSVR: Any = STOCK["SVR"]
StockNuSVC: Any = STOCK["NuSVC"]
StockNuSVR: Any = STOCK["NuSVR"]
StockOneClassSVM: Any = STOCK["OneClassSVM"]
_ROWS_OF_A_CALLABLE = "_BaseLibSVM__Xfit"

# What our loop for searches calls, with the arguments that it passes by name. A method is looked up
# on a class that inherits it, and that no other library's patch replaces.
_VALIDATION = "sklearn.model_selection._validation"
_SEARCH = "sklearn.model_selection:GridSearchCV"
_FIT_AND_SCORE_ARGUMENTS = (
    *("scorer", "train", "test", "verbose", "parameters", "fit_params", "score_params"),
    *("return_train_score", "return_n_test_samples", "return_times", "error_score"),
    *("split_progress", "candidate_progress"),
)
SEARCH_NAMES: dict[str, tuple[str, ...]] = {
    "sklearn.utils.metaestimators:_safe_split": (),
    "sklearn.utils:_safe_indexing": (),
    "sklearn.utils.validation:_check_method_params": ("params", "indices"),
    "sklearn.utils.validation:_num_samples": (),
    f"{_VALIDATION}:_score": (),
    f"{_VALIDATION}:_fit_and_score": _FIT_AND_SCORE_ARGUMENTS,
    f"{_VALIDATION}:_warn_or_raise_about_fit_failures": (),
    f"{_VALIDATION}:_insert_error_scores": (),
    f"{_SEARCH}._validate_params": (),
    f"{_SEARCH}._get_scorers": (),
    f"{_SEARCH}._get_routed_params_for_fit": (),
    f"{_SEARCH}._run_search": (),
    f"{_SEARCH}._format_results": (),
    f"{_SEARCH}._select_best_index": (),
    f"{_SEARCH}._check_refit_for_multimetric": (),
    "sklearn.svm:OneClassSVM._validate_for_predict": (),
    "sklearn.svm:NuSVC._validate_targets": (),
}
_PATH_OF = {path.rpartition(":")[2]: path for path in SEARCH_NAMES}
# What our solver replaces in an estimator, and what it reads and writes there.
FIT_NAMES: dict[str, tuple[str, ...]] = {
    "sklearn.svm:OneClassSVM._dense_fit": ("random_seed",),
    "sklearn.svm:OneClassSVM._sparse_fit": ("random_seed",),
}
FITTED_NAMES = ("_gamma", "_n_support", "_num_iter", "_dual_coef_", "_intercept_")
SIGMOID_NAMES = ("_probA", "_probB")  # They may go together with the argument `probability`.


@cache
def _private(name: str) -> Any:
    """Return one of the functions in SEARCH_NAMES."""
    return pkgutil.resolve_name(_PATH_OF[name])


def _first_changed(names: dict[str, tuple[str, ...]]) -> str | None:
    """Return a name that is gone, or that no longer takes the arguments which we pass."""
    for path, arguments in names.items():
        try:
            inspect.signature(pkgutil.resolve_name(path)).bind_partial(**dict.fromkeys(arguments))
        except (ImportError, AttributeError, TypeError):
            return path.rpartition(":")[2]
    return None


def _first_changed_attribute() -> str | None:
    with without_our_patch():
        fitted = StockSVC(random_state=0).fit([[0.0], [0.0], [1.0], [1.0]], [0, 0, 1, 1])
    wanted = FITTED_NAMES + SIGMOID_NAMES if hasattr(fitted, "probability") else FITTED_NAMES
    return next((name for name in wanted if not hasattr(fitted, name)), None)


def _say_changed(name: str, feature: str) -> None:
    """Print it, since a patched script does not show our log."""
    print(
        f"krkgpu: scikit-learn {sklearn.__version__} has changed {name}, so its own code runs "
        f"{feature}; a newer krkgpu may know this version.",
        file=sys.stderr,
    )


@cache
def can_replace_libsvm() -> bool:
    """Return whether our solver can fit scikit-learn's estimators. If not, say so once."""
    changed = _first_changed(FIT_NAMES) or _first_changed_attribute()
    if changed:
        _say_changed(changed, "every fit")
    return not changed


@cache
def can_run_searches() -> bool:
    """Return whether our loop can run scikit-learn's searches. If not, say so once."""
    if not can_replace_libsvm():
        return False
    changed = _first_changed(SEARCH_NAMES)
    if changed:
        _say_changed(changed, "the searches")
    return not changed


# The estimators.


def kind_of(estimator: Any) -> str:
    """Return the name of the class of scikit-learn's that an SVM is, or is derived from."""
    kind: Any = type(estimator)
    return _kind_of_class(kind)


@cache
def _kind_of_class(kind: type) -> str:
    return next(name for name, stock in STOCK.items() if issubclass(kind, stock))


def has_classes(estimator: Any) -> bool:
    return isinstance(estimator, StockSVC | StockNuSVC)


@cache
def can_store_a_callable() -> bool:
    """Return whether we know where the rows go that a callable kernel needs for predicting."""
    with without_our_patch():
        fitted = StockSVC(kernel=np.inner, random_state=0).fit(
            [[0.0], [0.0], [1.0], [1.0]], [0, 0, 1, 1]
        )
    return _ROWS_OF_A_CALLABLE in vars(fitted)


class Validated(NamedTuple):
    """What `fit` hands to LIBSVM."""

    X: Any
    y: Floats  # For classes, their codes.
    weights: Floats  # Empty if there are none.
    seed: int


def libsvm_methods(
    fit: Callable[[Any, Validated], bool],
    **answers: Callable[[Any, Any], Any],
) -> dict[str, Callable[..., Any]]:
    """Return methods that try these functions, and call LIBSVM if they return False or None.

    The answers are `predict`, `predict_proba` and `decision_function`. That is rows by pairs, and
    positive for a pair's first class.
    """

    def fitting(stock: Callable[..., None]) -> Callable[..., None]:
        def method(self: Any, *given: Any, **named: Any) -> None:
            if can_replace_libsvm():
                X, y, weights = given[:3]
                if fit(self, Validated(X, y, weights, named["random_seed"])):
                    return
            else:
                fit_log.note(kind_of(self), "a version that krkgpu does not know")
            stock(self, *given, **named)

        return method

    def answering(stock: Callable[..., Any], ours: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        def method(self: Any, X: Any, *given: Any, **named: Any) -> Any:
            answer = None if given or named else ours(self, X)
            return stock(self, X, *given, **named) if answer is None else answer

        return method

    methods = {}
    for form in ("_dense_", "_sparse_"):
        if stock := _inherited(f"{form}fit"):
            methods[f"{form}fit"] = fitting(stock)
        for name, ours in answers.items():
            if stock := _inherited(form + name):
                methods[form + name] = answering(stock, ours)
    return methods


def _inherited(name: str) -> Any:
    """Return the method that SVC inherits, which no patch has touched, or None if it is gone."""
    return getattr(super(StockSVC, StockSVC), name, None)


def store_fit(estimator: Any, X: Any, model: Svm, rows: Ints, numbers: Ints, rounds: Ints) -> None:
    """Set what LIBSVM's fit sets. The model's vectors are these rows of X, with these numbers."""
    order = model.codes.argsort(kind="stable")
    is_given = model.kernel.name == PRECOMPUTED
    if callable(estimator.kernel):
        setattr(estimator, _ROWS_OF_A_CALLABLE, X)
    vectors: Any = np.empty((0, 0)) if is_given else X[rows[order]]
    sign = _sign_in(estimator)
    coefficients = np.multiply(sign, model.coefficients[:, order], dtype=np.float64, order="C")
    if is_sparse(vectors):
        vectors = _as_sparse(vectors.sorted_indices())
        coefficients = _every_value(coefficients)
    estimator.support_ = numbers[order].astype(np.int32)
    estimator.support_vectors_ = vectors
    estimator.dual_coef_ = coefficients
    estimator.intercept_ = sign * model.intercepts
    estimator.fit_status_ = 0
    estimator._n_support = np.bincount(model.codes, minlength=model.classes).astype(np.int32)
    if not has_classes(estimator) and not is_sparse(vectors):
        estimator._n_support[:] = len(rows)
    estimator._num_iter = rounds.astype(np.int32)
    store_sigmoids(estimator, [])


def store_model(estimator: Any, model: Svm) -> None:
    """Set all that scikit-learn's `fit` sets, but for `classes_`, with no rows to fit."""
    every = np.arange(len(model.codes))
    vectors = with_small_indices(model.vectors) if is_sparse(model.vectors) else model.vectors
    store_fit(estimator, vectors, model, every, every, np.zeros(len(model.intercepts), np.int64))
    estimator._intercept_ = estimator.intercept_.copy()
    estimator._dual_coef_ = estimator.dual_coef_
    if isinstance(estimator, StockSVC):
        estimator.class_weight_ = np.ones(model.classes)
        if model.classes == 2:  # scikit-learn then turns the public signs.
            estimator.intercept_ = -estimator.intercept_
            estimator.dual_coef_ = -estimator.dual_coef_
    estimator._gamma = model.kernel.gamma
    estimator._sparse = is_sparse(model.vectors)
    estimator._effective_probability = False
    estimator.shape_fit_ = model.vectors.shape
    estimator.n_features_in_ = model.vectors.shape[1]
    estimator.accelerated_ = True


def _sign_in(estimator: Any) -> float:
    """Return the sign between our scores and LIBSVM's, which favour the first class of a pair."""
    return -1.0 if has_classes(estimator) else 1.0


def _as_sparse(matrix: Any) -> Any:
    """Return a SciPy sparse matrix, or a sparse array where a newer version's setting asks."""
    return getattr(sys.modules.get("sklearn.svm._base"), "_align_api_if_sparse", sparse.csr_matrix)(
        matrix
    )


def _every_value(matrix: Floats) -> Any:
    """Return a sparse matrix that stores its zeros too, since LIBSVM reads it as a dense one."""
    rows, columns = matrix.shape
    indices = np.tile(np.arange(columns), rows)
    row_starts = np.arange(rows + 1) * columns
    return _as_sparse(sparse.csr_array((matrix.ravel(), indices, row_starts), matrix.shape))


def model_of(estimator: Any) -> Svm:
    """Return the model of a fitted estimator. This is the reverse of `store_fit`."""
    kernel = Kernel.of(estimator.kernel, estimator._gamma, estimator.degree, estimator.coef0)
    vectors = estimator.support_vectors_
    counts = estimator._n_support
    if is_sparse(vectors):
        vectors = by_density(vectors)
    if not has_classes(estimator):
        counts = counts[:1]
    codes = np.arange(len(counts)).repeat(counts)
    sign = _sign_in(estimator)
    return Svm(
        kernel, vectors, codes, sign * dense(estimator._dual_coef_), sign * estimator._intercept_
    )


def store_sigmoids(estimator: Any, sigmoids: Sequence[Sigmoid]) -> None:
    """Set A and B, with which LIBSVM gives the first class 1 / (1 + exp(A * its score + B))."""
    estimator._probA = np.array([-sigmoid.slope for sigmoid in sigmoids], np.float64)
    estimator._probB = np.array([sigmoid.intercept for sigmoid in sigmoids], np.float64)


def sigmoids_of(estimator: Any) -> tuple[Floats, Floats]:
    """Return the slopes and the intercepts."""
    return -estimator._probA, estimator._probB


class QuickChecks:
    """Spares an SVM the checks that plain arrays cannot fail. They outlast a small fit."""

    class_weight: Any

    def _validate_targets(self, y: Any) -> Any:
        is_plain = type(y) is np.ndarray and y.ndim == 1
        if not has_classes(self):
            if is_plain and y.dtype == np.float64 and y.flags.c_contiguous:
                return y
        elif is_plain and y.dtype.kind in "biu" and self.class_weight is None:
            classes = np.unique(y)
            if 2 <= len(classes) <= len(y) // 2:  # scikit-learn refuses fewer, and warns of more.
                self.classes_ = classes
                self.class_weight_ = np.ones(len(classes))
                return classes.searchsorted(y).astype(np.float64)
        return super()._validate_targets(y)  # type: ignore[misc]

    def _validate_for_predict(self: Any, X: Any) -> Any:
        fitted = vars(self)
        is_plain = (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.flags.c_contiguous
            and X.size > 0
            and X.shape[1:] == (fitted.get("n_features_in_"),)
            and fitted.get("accelerated_")
            and "feature_names_in_" not in fitted
            and self.kernel != "precomputed"
            and type(self.support_vectors_) is np.ndarray
            and self._n_support.sum() == len(self.support_vectors_)
            and np.isfinite(X).all()
        )
        return X if is_plain else super()._validate_for_predict(X)  # type: ignore[misc]


def has_valid_arguments(estimator: Any) -> bool:
    try:
        estimator._validate_params()
    except (ValueError, TypeError):
        return False
    return True


def copy_with_own_routing(estimator: Any) -> Any:
    """Return a deep copy. Its requests for metadata name it, not the estimator that made them."""
    twin = object.__new__(type(estimator))
    owner = getattr(getattr(estimator, "_metadata_request", None), "owner", None)
    replaced = {id(owner): twin} if isinstance(owner, BaseEstimator) else {}
    vars(twin).update(copy.deepcopy(vars(estimator), replaced))
    return twin


def gamma_of(estimator: Any) -> float:
    return float(estimator._gamma)


def entries_by(kernel: Callable[[Any, Any], Any], X: Any, trained: Any) -> Floats:
    return np.ascontiguousarray(dense(kernel(X, trained)), np.float64)


class _Probed(Exception):
    """Stops a fit once its rows have been validated."""


class Probe:
    """Takes an SVM's place at the end of a pipeline, to catch the rows that would reach LIBSVM.

    It fits nothing. `probe_of` mixes it into the SVM's class, whose checks and tags it then has.
    """

    def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        self.given = X, y, sample_weight
        self.random_state = 0  # It must draw no seed from the global generator.
        try:
            super().fit(X, y, sample_weight)  # type: ignore[misc]
        except _Probed:
            self.support_vectors_ = np.empty(0)  # `predict` looks at these two.
            self.shape_fit_ = (len(self.validated.y),)
        return self

    def predict(self: Any, X: Any) -> Any:
        """Return the rows, validated. With a callable kernel, return their entries."""
        X = self._validate_for_predict(X)
        return entries_by(self.kernel, X, self.validated.X) if callable(self.kernel) else X

    def _dense_fit(self, X: Any, y: Any, weights: Any, *rest: Any, random_seed: int) -> None:
        self.validated = Validated(X, y, weights, random_seed)
        raise _Probed

    _sparse_fit = _dense_fit

    def class_weights_of(self: Any, other: Any, rows: Any = slice(None)) -> Floats | None:
        """Return the `class_weight_` that another SVM would have on some of the same rows."""
        if getattr(other, "class_weight", None) is None:
            return None
        twin = copy.copy(other)
        twin._validate_targets(self.classes_[self.validated.y[rows].astype(np.int64)])
        return np.asarray(twin.class_weight_)


def probe_of(svm: Any) -> Any:
    probe = object.__new__(_probe_class(STOCK[kind_of(svm)]))
    vars(probe).update(vars(svm))
    return probe


@cache
def _probe_class(stock: type[Any]) -> type[Any]:
    return type(stock.__name__, (Probe, stock), {})


# The searches.

Outcome = dict[str, Any]  # Of one candidate on one split, as `_fit_and_score` returns it.


class Routed(NamedTuple):
    """The other arguments of a search's `fit`, by where they go."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any]


def routed(search: Any, X: Any, params: dict[str, Any]) -> Routed:
    found = search._get_routed_params_for_fit(_private("_check_method_params")(X, params=params))
    return Routed(dict(found.estimator.fit), dict(found.splitter.split), dict(found.scorer.score))


def split_rows(estimator: Any, X: Any, y: Any, rows: Any, train: Any) -> Any:
    return _private("_safe_split")(estimator, X, y, rows, train)


def score_with(*arguments: Any) -> Any:
    return _private("_score")(*arguments)


def params_for_rows(X: Any, params: dict[str, Any], rows: Any) -> dict[str, Any]:
    return dict(_private("_check_method_params")(X, params=params, indices=rows)) if params else {}


def row_count(X: Any) -> int:
    return int(_private("_num_samples")(X))


def copy_of_rows(X: Any) -> Any:
    return _private("_safe_indexing")(X, np.arange(row_count(X)))


def runs_like(search: Any, stock: type[Any]) -> bool:
    """Return whether a search tries the candidates that this class would, and has no callbacks."""
    hooks = ("_run_search", "_format_results")
    is_stock = all(getattr(type(search), name) is getattr(stock, name) for name in hooks)
    return is_stock and not getattr(search, "_skl_callbacks", None)


class _Searched(Exception):
    """Stops a search's own `fit` once its candidates have been evaluated."""


def run_halving(
    search: Any, fit: Callable[[], Any], evaluate: Callable[[Any, Any, Any], dict[str, Any]]
) -> None:
    """Have a halving search check its arguments and choose its candidates, as its `fit` does.

    `evaluate` is given the candidates of each iteration, its splitter, and more of `cv_results_`.
    """
    run_search = search._run_search

    def evaluate_candidates(candidates: Any, cv: Any, more_results: Any, **unused: Any) -> Any:
        return evaluate(candidates, cv, more_results)

    @wraps(run_search)
    def run_on_our_loop(stock_evaluate: Any, **named: Any) -> None:
        run_search(evaluate_candidates, **named)
        raise _Searched

    search._run_search = run_on_our_loop
    try:
        with suppress(_Searched):
            fit()
    finally:
        del search._run_search


def inconsistent_splits(expected: int, got: int) -> ValueError:
    """Return the error in the installed version's words."""
    is_old = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)
    verb = "returned" if is_old else "return"
    return ValueError(
        f"cv.split and cv.get_n_splits {verb} inconsistent results. "
        f"Expected {expected} splits, got {got}"
    )


def checked_scorer(search: Any) -> Any:
    """Check the search's arguments, and return one callable for all its metrics."""
    search._validate_params()
    return search._get_scorers()[0]


def shown_scorer(scorer: Any) -> Any:
    """Return a search's `scorer_`."""
    return getattr(scorer, "_scorers", scorer)


def best_index(search: Any, results: dict[str, Any], metric: str) -> Any:
    return search._select_best_index(search.refit, metric, results)


def check_refit(search: Any, scores: dict[str, float]) -> None:
    search._check_refit_for_multimetric(scores)


def fit_and_score(estimator: Any, X: Any, y: Any, **arguments: Any) -> Outcome:
    options = {"return_times": True, "return_n_test_samples": True}
    return dict(_private("_fit_and_score")(estimator, X, y, **arguments, **options))


def report_failures(outcomes: list[Outcome], error_score: Any) -> None:
    """Warn or raise as scikit-learn does, and give failed fits a score for every metric."""
    _private("_warn_or_raise_about_fit_failures")(outcomes, error_score)
    _private("_insert_error_scores")(outcomes, error_score)


def cv_results(
    search: Any, candidates: list[dict[str, Any]], outcomes: list[Outcome], more: dict[str, Any]
) -> dict[str, Any]:
    """Return a search's `cv_results_`. The outcomes go by candidate, and within each by split."""
    return dict(
        search._format_results(candidates, len(outcomes) // len(candidates), outcomes, more)
    )


def with_backend_argument(stock: type[Any], default: str | None) -> Callable[[F], F]:
    """Give an `__init__` the installed version's signature, with `backend` at its end.

    scikit-learn reads an estimator's parameters from that signature.
    """
    signature = inspect.signature(stock.__init__)
    backend = inspect.Parameter("backend", inspect.Parameter.KEYWORD_ONLY, default=default)

    def decorate(init: F) -> F:
        parameters = [*signature.parameters.values(), backend]
        init.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return init

    return decorate
