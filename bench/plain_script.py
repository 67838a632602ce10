"""Ways in which scripts tune an SVM: python bench/plain_script.py CLASSES N_JOBS

It uses scikit-learn alone, and prints a line of JSON for each way, with its time and its score.
"""

import importlib
import importlib.util
import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR

ROWS = 2500
CLASSES, JOBS = int(sys.argv[1]), None if sys.argv[2] == "None" else int(sys.argv[2])
ALL_X, ALL_Y = make_classification(2 * ROWS, 20, n_informative=8, n_classes=CLASSES, random_state=0)
X, Y, TEST_X, TEST_Y = ALL_X[:ROWS], ALL_Y[:ROWS], ALL_X[ROWS:], ALL_Y[ROWS:]


def scaled(model: Any) -> Any:
    return make_pipeline(StandardScaler(), model)


def searched(model: Any, grid: dict[str, Any], y: Any = Y) -> float:
    return float(GridSearchCV(scaled(model), grid, n_jobs=JOBS).fit(X, y).best_score_)


def grid_search() -> float:
    return searched(SVC(), {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1]})


def randomized_search() -> float:
    space = {"svc__C": loguniform(0.1, 100), "svc__gamma": loguniform(0.001, 1)}
    search = RandomizedSearchCV(scaled(SVC()), space, random_state=0, n_jobs=JOBS)
    return float(search.fit(X, Y).best_score_)


def probability() -> float:
    models = [scaled(SVC(C=c, probability=True, random_state=0)).fit(X, Y) for c in (1, 10, 100)]
    return min(brier_score_loss(TEST_Y == 1, m.predict_proba(TEST_X)[:, 1]) for m in models)


def one_against_the_rest() -> float:
    return searched(OneVsRestClassifier(SVC()), {"onevsrestclassifier__estimator__C": [1, 10]})


def calibrated_search() -> float:
    model = CalibratedClassifierCV(SVC(), cv=3)
    return searched(model, {"calibratedclassifiercv__estimator__C": [1, 10]})


def validated(c: float, gamma: float) -> float:
    return float(cross_val_score(scaled(SVC(C=c, gamma=gamma)), X, Y, n_jobs=JOBS).mean())


def loop_of_cross_val_score() -> float:
    return max(validated(c, gamma) for c in (0.1, 1, 10) for gamma in (0.01, 0.1))


def optuna_study() -> float:
    optuna = importlib.import_module("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def objective(trial: Any) -> float:
        c = trial.suggest_float("C", 0.1, 100, log=True)
        return validated(c, trial.suggest_float("gamma", 0.001, 1, log=True))

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=10)
    return float(study.best_value)


def regression() -> float:
    x, y = make_friedman1(ROWS, 10, noise=1.0, random_state=0)
    grid = {"svr__C": [1, 10], "svr__gamma": [0.01, 0.1], "svr__epsilon": [0.1, 0.3]}
    return float(GridSearchCV(scaled(SVR()), grid, n_jobs=JOBS).fit(x, scale(y)).best_score_)


def bagging() -> float:
    model = BaggingClassifier(SVC(C=10), n_estimators=20, random_state=0, n_jobs=JOBS)
    return float(scaled(model).fit(X, Y).score(TEST_X, TEST_Y))


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    ways: list[Callable[[], float]] = [grid_search, randomized_search, one_against_the_rest]
    ways += [calibrated_search, loop_of_cross_val_score, regression, bagging]
    if "probability" in SVC().get_params():
        ways.append(probability)
    if importlib.util.find_spec("optuna"):
        importlib.import_module("optuna")
        ways.append(optuna_study)
    cross_val_score(SVC(), X[:200], Y[:200], n_jobs=JOBS)  # Starts the workers, if there are any.
    SVC().fit(X[:200], Y[:200])
    for way in ways:
        start = time.perf_counter()
        score = way()
        print(json.dumps([way.__name__.replace("_", " "), time.perf_counter() - start, score]))
