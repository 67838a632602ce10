"""A plug-in for pytest that puts our classes in place of scikit-learn's, and counts our fits.

With PATCH set, it uses the patch instead.
"""

import os

import sklearn.model_selection
import sklearn.svm

import krkgpu
from krkgpu.solver.solve import Solver

if os.environ.get("PATCH"):
    krkgpu.patch_sklearn()
else:
    sklearn.model_selection.GridSearchCV = krkgpu.GridSearchCV
    sklearn.model_selection.RandomizedSearchCV = krkgpu.RandomizedSearchCV
    for name in ("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"):
        setattr(sklearn.svm, name, getattr(krkgpu, name))
create, batches = Solver.__init__, []


def counting(*arguments):
    batches.append(1)
    create(*arguments)


Solver.__init__ = counting


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"krkgpu solved {len(batches)} batches")
