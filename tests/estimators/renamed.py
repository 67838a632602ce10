"""Use every feature with a scikit-learn in which one private name is renamed throughout.

Each argument is such a name, and is tried in a fork. A line of JSON then says whether our solver
made the fits, whether it ran the searches, and what was printed. A failure ends with status 1.
"""

import contextlib
import importlib.machinery
import io
import json
import os
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.stats

STORED = Path(__file__).parents[1] / "stored" / "format-3-classes"
X = np.random.RandomState(0).normal(size=(60, 2))
Y = (X[:, 0] > 0).astype(int)
GRID = {"C": [1, 30]}


def rename(name):
    usual = importlib.machinery.SourceFileLoader.get_code
    pattern = re.compile(rf"(?<!sklearn\.utils\.)\b{name}\b(?! import)")  # A module keeps its name.

    def get_code(loader, module):
        if module.startswith(("sklearn.", "joblib.")):
            source, count = pattern.subn(f"{name}_2", Path(loader.path).read_text("utf-8"))
            if count:
                return compile(source, loader.path, "exec")
        return usual(loader, module)

    importlib.machinery.SourceFileLoader.get_code = get_code


def answers(svm, model_selection):
    """Return what a script would find, and its first fit and its search."""
    svc = svm.SVC(C=30, tol=1e-8)
    found = [svc.fit(scipy.sparse.csr_matrix(X), Y).decision_function(X), svc.fit(X, Y).predict(X)]
    found.append(svm.SVR(tol=1e-8).fit(X, X[:, 1]).predict(X))
    if "probability" in svc.get_params():
        with_sigmoids = svm.SVC(C=30, tol=1e-8, probability=True, random_state=0)
        found.append(with_sigmoids.fit(X, Y).predict_proba(X)[:, 0])
    search = model_selection.GridSearchCV(svm.SVC(), GRID, cv=2).fit(X, Y)
    return np.concatenate([*found, [search.best_score_]]), svc, search


def use_everything():
    from sklearn import model_selection, svm

    import krkgpu

    expected, _, _ = answers(svm, model_selection)
    ours, svc, search = answers(krkgpu, krkgpu)
    assert krkgpu.SVCSearchCV([1, 30], [1], cv=2, refine=True, n_jobs=1).fit(X, Y).score(X, Y) > 0.9
    saved = krkgpu.load(STORED / "visits").predict_proba(pd.read_csv(STORED / "visits.csv")[:3])
    np.testing.assert_allclose(saved[:, 0], json.loads((STORED / "expected.json").read_bytes()))
    krkgpu.patch_sklearn()
    patched, _, _ = answers(svm, model_selection)
    np.testing.assert_allclose([ours, patched], [expected, expected], atol=1e-3)
    return svc.accelerated_, bool(search.accelerated_.all())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        if os.fork() == 0:
            rename(name)
            with contextlib.redirect_stderr(io.StringIO()) as printed:
                accelerated = use_everything()
            print(json.dumps([*accelerated, printed.getvalue().splitlines()]), flush=True)
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"It failed without {name}.")
