"""The saved model and test rows: NumPy archives of plain arrays, with no pickle in them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from krkgpu.data.columns import Schema
from krkgpu.data.prepare import Features, Scaling
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError, describe, log
from krkgpu.support.files import replacing
from krkgpu.support.stored import from_json, require_known_format, to_json
from krkgpu.support.text import counted
from krkgpu.svm.kernel import RBF, Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import pairs_of

FORMAT = 2  # The first, which has two classes and the RBF kernel, is written wherever it will do.
MODEL_FILE, TEST_ROWS_FILE = "model.npz", "test_rows.npz"
_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class Model:
    """An SVM, with the way from a file's columns to its inputs."""

    schema: Schema
    features: Features
    scaling: Scaling
    svm: Svm
    c: float
    backend: str

    def inputs(self, x: Floats) -> Floats:
        """Encode and scale rows of the schema's columns."""
        return np.concatenate(list(self._blocks(x)))

    def scores(self, x: Floats) -> Floats:
        """Score rows of the schema's columns, a block at a time. Return pairs by rows."""
        return np.hstack([self.svm.scores(block) for block in self._blocks(x)])

    def _blocks(self, x: Floats) -> Iterator[Floats]:
        if unseen := self.features.count_unseen(x):
            log.warning(
                f"{counted(unseen, 'cell')} with a category that no training row has, set to zeros"
            )
        for block in np.array_split(x, 1 + len(x) * self.features.count // _BLOCK_VALUES):
            yield self.scaling.apply(self.features.apply(block))


@dataclass(frozen=True)
class _About:
    format: int
    backend: str
    c: float
    gamma: float
    offset: float | list[float]  # From format 2, a list.
    distances: bool
    schema: Schema
    kernel: Literal["rbf", "linear", "poly"] = "rbf"
    degree: int = 1
    coef0: float = 0.0


def model_bytes(model: Model) -> bytes:
    svm, features, stream = model.svm, model.features, io.BytesIO()
    gamma, name, degree, coef0 = svm.kernel
    arrays: dict[str, Any] = {
        "vectors": svm.vectors,
        "coefficients": svm.coefficients.astype(np.float64),
    }
    if svm.classes == 2 and name == RBF:
        version, offset, arrays["coefficients"] = 1, svm.offsets.item(), arrays["coefficients"][0]
    else:
        version, offset, arrays["codes"] = FORMAT, svm.offsets.tolist(), svm.codes
    facts = (version, model.backend, model.c, gamma, offset, features.distances, model.schema)
    about = _About(*facts, name, degree, coef0)  # type: ignore[arg-type]
    arrays |= {"source": features.source, "code": features.code, "means": features.means}
    np.savez(stream, about=to_json(about).decode(), **vars(model.scaling), **arrays)
    return stream.getvalue()


def save_model(folder: Path, model: Model) -> None:
    with replacing(folder / MODEL_FILE) as stream:
        stream.write(model_bytes(model))


def load_model(folder: Path) -> Model:
    with _archive(folder / MODEL_FILE) as arrays:
        return model_from(arrays, folder / MODEL_FILE)


def model_from(arrays: Any, path: Path) -> Model:
    require_known_format(path, str(arrays["about"]), FORMAT)
    about = from_json(str(arrays["about"]), _About)
    source = np.arange(len(about.schema.columns))[arrays["source"]]
    code, means = (_numbers(arrays[name], len(source)) for name in ("code", "means"))
    features = Features(source, code.astype(np.int64), means, about.distances)
    count, width, classes = len(arrays["vectors"]), features.count, len(about.schema.classes.names)
    coefficients = _numbers(np.atleast_2d(arrays["coefficients"]), classes - 1, count)
    codes = coefficients[0] > 0 if about.format == 1 else _numbers(arrays["codes"], count)
    svm = Svm(
        Kernel(about.gamma, about.kernel, about.degree, about.coef0),
        _numbers(arrays["vectors"], count, width),
        np.arange(classes)[codes.astype(np.int64)],
        coefficients,
        _numbers(np.atleast_1d(about.offset), len(pairs_of(classes))),
    )
    scaling = Scaling(*(_numbers(arrays[name], width) for name in ("origin", "centre", "spread")))
    return Model(about.schema, features, scaling, svm, about.c, about.backend)


def save_test_rows(folder: Path, x: Floats, y: Ints, weights: Floats | None) -> None:
    """Save the rows as the schema's columns: neither encoded nor scaled."""
    with replacing(folder / TEST_ROWS_FILE) as stream:
        optional: Any = {} if weights is None else {"weights": weights}
        np.savez(stream, x=x, y=y.astype(bool) if y.max() <= 1 else y, **optional)


def load_test_rows(folder: Path, model: Model) -> tuple[Floats, Ints, Floats | None]:
    with _archive(folder / TEST_ROWS_FILE) as arrays:
        y = np.arange(model.svm.classes)[arrays["y"].astype(np.int64)]
        weights = _numbers(arrays["weights"], len(y)) if "weights" in arrays else None
        return arrays["x"].astype(np.float64).reshape(len(y), len(model.schema.columns)), y, weights


def _numbers(values: Any, *shape: int) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder in which a run has saved a model")
    with path.open("rb") as stream:
        try:
            yield np.lib.npyio.NpzFile(stream, allow_pickle=False)
        except InputError:
            raise
        except Exception as error:  # Damage shows as almost any error of zipfile, NumPy or json.
            raise InputError(f"{path} is damaged ({describe(error)})") from error
