"""A model and its test rows in LIBSVM's formats, with +1 for the positive class."""

import numpy as np

from krkgpu.arrays import Floats, Mask
from krkgpu.expansion import Expansion

MODEL_FILE, ROWS_FILE = "libsvm.model", "test_scaled.libsvm"


def model_text(svm: Expansion) -> str:
    """LIBSVM gives its first label to a score above 0, and lists that class's vectors first."""
    order = np.argsort(svm.coefficients < 0, kind="stable")
    positives = int((svm.coefficients > 0).sum())
    return (
        f"svm_type c_svc\nkernel_type rbf\ngamma {svm.gamma!r}\nnr_class 2\ntotal_sv {len(order)}\n"
        f"rho {-svm.offset!r}\nlabel 1 -1\nnr_sv {positives} {len(order) - positives}\nSV\n"
    ) + _lines(svm.coefficients[order].tolist(), svm.vectors[order])


def rows_text(x: Floats, y: Mask) -> str:
    return _lines(np.where(y, 1, -1).tolist(), x)


def _lines(firsts: list[float], rows: Floats) -> str:
    return "".join(
        " ".join([repr(first), *(f"{k}:{v!r}" for k, v in enumerate(row.tolist(), 1) if v)]) + "\n"
        for first, row in zip(firsts, rows, strict=True)
    )
