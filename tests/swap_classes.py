"""A plug-in for pytest that puts our classes in place of scikit-learn's, and counts our fits."""

import sklearn.model_selection
import sklearn.svm

import krkgpu
from krkgpu.backends.batch import BatchFitter

sklearn.model_selection.GridSearchCV, sklearn.svm.SVC = krkgpu.GridSearchCV, krkgpu.SVC
sklearn.svm.SVR = krkgpu.SVR
solve, batches = BatchFitter.cross_validate, []


def counting(*arguments, **options):
    batches.append(1)
    return solve(*arguments, **options)


BatchFitter.cross_validate = counting


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"krkgpu solved {len(batches)} batches")
