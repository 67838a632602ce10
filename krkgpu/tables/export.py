"""A model and its test rows in LIBSVM's formats, and the check that every export must pass."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from krkgpu.support.arrays import Floats
from krkgpu.support.errors import BackendError
from krkgpu.support.sparse import Rows, compressed, is_sparse
from krkgpu.svm.kernel import LINEAR, POLY, RBF, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import vote
from krkgpu.tables.model import Model
from krkgpu.tables.values import number_of

LIBSVM_MODEL_FILE, LIBSVM_ROWS_FILE = "libsvm.model", "test_scaled.libsvm"
SKLEARN_FILE, ONNX_FILE = "model.joblib", "model.onnx"  # `estimators/export/` writes these.
_KERNEL_TYPES = {RBF: "rbf", LINEAR: "linear", POLY: "polynomial"}


_ROUNDING = 1e-5  # Of a score, against the target's spread or the margin.
_PROBABILITY_ROUNDING = 1e-4


def require_agreement(
    model: Model, x: Rows, expected: Any, found: Any, probability_errors: Any = 0.0
) -> None:
    """Refuse an export that predicts these rows otherwise than the model, but for rounding."""
    if model.regression:
        agrees = np.abs(found - expected) <= _ROUNDING * model.regression.spread
    else:
        agrees = (found == expected) & (probability_errors <= _PROBABILITY_ROUNDING)
        if not agrees.all():  # A row on a boundary may fall either way.
            doubtful = np.flatnonzero(~agrees)
            scores = np.abs(model.svm.scores(model.encoding.apply(x, doubtful)))
            agrees[doubtful] = scores.min(axis=0) <= _ROUNDING * min(
                1.0, np.abs(model.svm.coefficients).sum()
            )
    if not agrees.all():
        raise BackendError(
            f"the export differs from the model on {np.count_nonzero(~agrees):,} of "
            f"{len(agrees):,} rows, so it was not written; please report this"
        )


def libsvm_predictions(text: str, x: Rows) -> Floats:
    """Read a model file back, and predict scaled rows by LIBSVM's rules."""
    head, _, body = text.partition("\nSV\n")
    heading = {name: values for name, *values in map(str.split, head.splitlines())}
    classes = int(heading["nr_class"][0])
    lines = [line.split() for line in body.splitlines()]
    coefficients = np.array([line[: classes - 1] for line in lines], float).reshape(-1, classes - 1)
    pairs = np.array(
        [pair.split(":") for line in lines for pair in line[classes - 1 :]], float
    ).reshape(-1, 2)
    starts = np.cumsum([0, *(len(line) - classes + 1 for line in lines)])
    vectors = compressed(
        (pairs[:, 1], pairs[:, 0].astype(np.int64) - 1, starts), (len(lines), x.shape[1])
    )
    name = next(
        ours for ours, theirs in _KERNEL_TYPES.items() if [theirs] == heading["kernel_type"]
    )
    gamma, degree, coef0 = (float(heading.get(key, [1])[0]) for key in ("gamma", "degree", "coef0"))
    codes = np.repeat(np.arange(classes), np.array(heading.get("nr_sv", [len(lines), 0]), int))
    kernel = Kernel.of(name, gamma, int(degree), coef0)
    vectors = vectors if is_sparse(x) else vectors.toarray()
    scores = Svm(kernel, vectors, codes, coefficients.T, -np.array(heading["rho"], float)).scores(x)
    if "label" not in heading:
        return np.asarray(scores[0])
    return np.array(heading["label"], float)[vote(-scores)]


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
