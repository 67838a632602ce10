"""A model and its test rows in LIBSVM's formats."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.sparse import Rows, compressed
from krkgpu.svm.kernel import LINEAR, POLY, RBF
from krkgpu.svm.model import Svm
from krkgpu.tables.values import number_of

LIBSVM_MODEL_FILE, LIBSVM_ROWS_FILE = "libsvm.model", "test_scaled.libsvm"
_KERNEL_TYPES = {RBF: "rbf", LINEAR: "linear", POLY: "polynomial"}


def libsvm_labels(classes: Sequence[str]) -> list[int]:
    """Return the label of each class, which for LIBSVM must be a whole number.

    Two classes get -1 and 1. More keep their own if all are whole numbers, or get their codes.
    """
    if len(classes) == 2:
        return [-1, 1]
    numbers = [number_of(name) for name in classes]
    whole = [int(n) for n in numbers if n is not None and n.is_integer() and abs(n) < 2**31]
    return whole if len(whole) == len(classes) else list(range(len(classes)))


def model_text(svm: Svm, labels: list[int]) -> str:
    """Return a classifier as a model file of LIBSVM.

    LIBSVM gives a score above 0 to the label that it lists first. So the signs are reversed, or for
    two classes the labels, which keeps the sign of the score.
    """
    if svm.classes == 2:
        labels = labels[::-1]
        codes = 1 - svm.codes
        coefficients = svm.coefficients
        rho = -svm.intercepts
    else:
        codes = svm.codes
        coefficients = -svm.coefficients
        rho = svm.intercepts
    order = np.argsort(codes, kind="stable")
    heading = _heading("c_svc", svm, rho)
    heading |= {"label": _words(labels), "nr_sv": _words(np.bincount(codes, minlength=svm.classes))}
    return _model_file(heading, coefficients.T[order], svm.vectors[order])


def regression_text(svm: Svm) -> str:
    """Return a regression as a model file, from which LIBSVM predicts this model's score."""
    return _model_file(
        _heading("epsilon_svr", svm, -svm.intercepts), svm.coefficients.T, svm.vectors
    )


def rows_text(x: Rows, y: NDArray[Any], labels: list[int] | None) -> str:
    """Return rows as a data file. `labels` stand for codes; without them, `y` is a target."""
    if labels is not None:
        y = np.take(labels, y)
    return _lines(y[:, None], x)


def _heading(svm_type: str, svm: Svm, rho: NDArray[Any]) -> dict[str, Any]:
    heading: dict[str, Any] = {"svm_type": svm_type, "kernel_type": _KERNEL_TYPES[svm.kernel.name]}
    heading |= {name: value for name, value in svm.kernel.parameters.items() if name != "kernel"}
    return heading | {"nr_class": svm.classes, "total_sv": len(svm.codes), "rho": _words(rho)}


def _model_file(heading: dict[str, Any], coefficients: NDArray[Any], vectors: Rows) -> str:
    lines = "".join(f"{name} {value}\n" for name, value in heading.items())
    return f"{lines}SV\n" + _lines(coefficients, vectors)


def _words(numbers: Any) -> str:
    return " ".join(map(repr, np.asarray(numbers).tolist()))


def _lines(firsts: NDArray[Any], rows: Rows) -> str:
    """Return a line for each row: its numbers in `firsts`, and then index:value for each entry."""
    rows = compressed(rows)
    pairs = [
        f"{k + 1}:{v!r}" for k, v in zip(rows.indices.tolist(), rows.data.tolist(), strict=True)
    ]
    spans = itertools.pairwise(rows.indptr.tolist())
    return "".join(
        " ".join([_words(first), *pairs[start:end]]) + "\n"
        for first, (start, end) in zip(firsts, spans, strict=True)
    )
