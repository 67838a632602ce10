"""The saved model and test rows: NumPy archives of plain arrays, with no pickle in them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from krkgpu.storage import upgrades
from krkgpu.storage.own_files import claim
from krkgpu.storage.records import decoded, from_fields, to_json
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError, describe, log
from krkgpu.support.files import replacing
from krkgpu.support.sparse import Rows, compressed, is_sparse, stored_values
from krkgpu.svm.calibration import Calibration
from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.model import Svm
from krkgpu.svm.votes import pairs_of
from krkgpu.tables.columns import Schema
from krkgpu.tables.encoding.decisions import Decision
from krkgpu.tables.encoding.expansion import MEAN_BY_CATEGORY, MEAN_BY_DAY, Features
from krkgpu.tables.encoding.inputs import (
    EACH_COLUMN,
    TF_IDF,
    DenseEncoding,
    Encoding,
    SparseEncoding,
)
from krkgpu.tables.encoding.scaling import Compression, Scaling
from krkgpu.tables.model import Model

MODEL_FILE, TEST_ROWS_FILE = "model.npz", "test_rows.npz"
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class _About:
    """What the archive holds as JSON, beside its arrays. The field names are the format."""

    format: int
    backend: str
    c: float
    gamma: float
    offset: list[float]  # The intercepts.
    distances: bool
    schema: Schema
    kernel: Literal["rbf", "linear", "poly"] = "rbf"
    degree: int = 1
    coef0: float = 0.0
    regression: Regression | None = None
    calibration: Calibration | None = None
    interim_rows: int | None = None
    decisions: tuple[Decision, ...] = ()
    compressions: dict[int, Compression] = field(default_factory=dict)
    sparse_method: str = EACH_COLUMN


def model_bytes(model: Model) -> bytes:
    """Return the contents of a model's file."""
    svm = model.svm
    encoding = model.encoding
    stream = io.BytesIO()
    arrays = _stored("vectors", svm.vectors)
    arrays["coefficients"] = svm.coefficients.astype(np.float64)
    arrays |= _arrays_of(encoding)
    arrays["codes"] = svm.codes
    about = _About(
        format=upgrades.FORMAT,
        backend=model.backend,
        c=model.c,
        gamma=svm.kernel.gamma,
        offset=svm.intercepts.tolist(),
        distances=isinstance(encoding, DenseEncoding) and encoding.features.distances,
        schema=model.schema,
        kernel=svm.kernel.name,  # type: ignore[arg-type]
        degree=svm.kernel.degree,
        coef0=svm.kernel.coef0,
        regression=model.regression,
        calibration=model.calibration,
        interim_rows=model.interim_rows,
        decisions=model.columns,
        compressions=encoding.scaling.compressions if isinstance(encoding, DenseEncoding) else {},
        sparse_method=encoding.method if isinstance(encoding, SparseEncoding) else EACH_COLUMN,
    )
    np.savez(stream, about=to_json(about).decode(), **arrays)
    return stream.getvalue()


def _arrays_of(encoding: Encoding) -> dict[str, Any]:
    if isinstance(encoding, SparseEncoding):
        return {"columns": encoding.columns, "means": encoding.means, "spread": encoding.spread}
    features, scaling = encoding.features, encoding.scaling
    arrays = {"source": features.source, "code": features.code, "means": features.means}
    arrays |= {"origin": scaling.origin, "centre": scaling.centre, "spread": scaling.spread}
    arrays |= {f"lookup_{k}": lookup for k, lookup in features.lookups.items()}
    for k, text in enumerate(encoding.texts):
        arrays |= {f"words_{k}": text.columns, f"word_spread_{k}": text.spread}
    return arrays


def save_model(folder: Path, model: Model) -> None:
    claim(folder, [MODEL_FILE])
    with replacing(folder / MODEL_FILE) as stream:
        stream.write(model_bytes(model))


def load_model(folder: Path) -> Model:
    with _archive(folder / MODEL_FILE) as arrays:
        model = model_from(arrays, folder / MODEL_FILE)
    if model.interim_rows:
        log.warning(
            f"the run in {folder} has not ended, so its model has learnt from only "
            f"{model.interim_rows:,} rows; --resume finishes it"
        )
    return model


def interim_rows_in(folder: Path) -> int | None:
    """Return the rows of the folder's model, if it has one from a run that has not ended."""
    if not (folder / MODEL_FILE).exists():
        return None
    with _archive(folder / MODEL_FILE) as arrays:
        return decoded(str(arrays["about"])).get("interim_rows")


def model_from(archive: Any, path: Path) -> Model:
    """Return the model in an open archive, checking every shape. `path` is for messages."""
    fields = decoded(str(archive["about"])) | {"arrays": dict(archive)}
    return model_of_fields(upgrades.MODEL.apply(fields, path))


def model_of_fields(fields: dict[str, Any]) -> Model:
    """Return the model of today's format whose arrays are under "arrays"."""
    arrays = fields["arrays"]
    about = from_fields(fields, _About)
    if (about.regression is None) == (about.schema.classes is None):
        raise ValueError("it must have either classes or a target")
    encoding = _encoding(arrays, about)
    classes = about.regression.classes if about.regression else len(about.schema.class_names)
    count = arrays["coefficients"].shape[-1]
    coefficients = _numbers(arrays["coefficients"], (classes - 1, count))
    codes = _numbers(arrays["codes"], (count,))
    vectors = _loaded(arrays, "vectors", count, encoding.count)
    values = stored_values(vectors)
    _numbers(values, values.shape)
    svm = Svm(
        Kernel(about.gamma, about.kernel, about.degree, about.coef0),
        vectors,
        np.arange(classes)[codes.astype(np.int64)],
        coefficients,
        _numbers(about.offset, (len(pairs_of(classes)),)),
    )
    if calibration := about.calibration:
        sigmoids = 1 if classes == 2 else classes
        _numbers([calibration.slopes, calibration.intercepts], (2, sigmoids))
    return Model(
        about.schema,
        encoding,
        svm,
        about.c,
        about.backend,
        about.regression,
        calibration,
        about.interim_rows,
        about.decisions,
    )


def _encoding(arrays: Any, about: _About) -> Encoding:
    if "columns" in arrays:
        columns = arrays["columns"].astype(np.int64)
        means = _numbers(arrays["means"], (len(columns),))
        spread = _numbers(arrays["spread"], (len(columns),))
        return SparseEncoding(about.schema.features, columns, means, spread, about.sparse_method)
    source = np.arange(len(about.schema.columns))[arrays["source"]]
    code = _numbers(arrays["code"], (len(source),))
    means = _numbers(arrays["means"], (len(source),))
    lookups = {}
    for k in np.flatnonzero(np.isin(code, (MEAN_BY_CATEGORY, MEAN_BY_DAY))).tolist():
        lookups[k] = _numbers(arrays[f"lookup_{k}"], (2, arrays[f"lookup_{k}"].shape[1]))
    features = Features(source, code.astype(np.int64), means, about.distances, lookups)
    scaling = Scaling(
        origin=_numbers(arrays["origin"], (features.count,)),
        centre=_numbers(arrays["centre"], (features.count,)),
        spread=_numbers(arrays["spread"], (features.count,)),
        compressions=about.compressions,
    )
    texts = []
    for k, words in enumerate(column.words for column in about.schema.columns if column.words):
        used = np.arange(len(words))[arrays[f"words_{k}"]]
        spread = _numbers(arrays[f"word_spread_{k}"], used.shape)
        texts.append(SparseEncoding(len(words), used, np.zeros(len(used)), spread, TF_IDF))
    return DenseEncoding(features, scaling, tuple(texts))


def save_test_rows(folder: Path, x: Rows, y: Any, weights: Floats | None) -> None:
    """Save the rows as the schema's columns: neither encoded nor scaled."""
    claim(folder, [TEST_ROWS_FILE])
    with replacing(folder / TEST_ROWS_FILE) as stream:
        arrays = _stored("x", x)
        if weights is not None:
            arrays["weights"] = weights
        has_two_classes = y.dtype.kind != "f" and y.max() <= 1
        np.savez(stream, y=y.astype(bool) if has_two_classes else y, **arrays)


def load_test_rows(folder: Path, model: Model) -> tuple[Rows, Any, Floats | None]:
    with _archive(folder / TEST_ROWS_FILE) as arrays:
        y: Any = _numbers(arrays["y"], (len(arrays["y"]),))
        if not model.regression:
            y = np.arange(model.svm.classes)[y.astype(np.int64)]
        weights = _numbers(arrays["weights"], (len(y),)) if "weights" in arrays else None
        return _loaded(arrays, "x", len(y), model.schema.values), y, weights


def _stored(name: str, rows: Rows) -> dict[str, Any]:
    """Return the arrays that hold dense or sparse rows under this name."""
    if is_sparse(rows):
        return {f"{name}_{part}": getattr(rows, part) for part in _SPARSE_PARTS}
    return {name: rows}


def _loaded(arrays: Any, name: str, count: int, width: int) -> Rows:
    """Return the rows that `_stored` put under this name."""
    if name in arrays:
        return np.asarray(arrays[name], np.float64).reshape(count, width)
    from scipy.sparse import csr_array

    rows = csr_array(tuple(arrays[f"{name}_{part}"] for part in _SPARSE_PARTS), (count, width))
    rows.check_format()
    return compressed(rows)


def _numbers(values: Any, shape: tuple[int, ...]) -> Floats:
    """Return the values as floats, or raise unless they are finite and have this shape."""
    array = np.asarray(values, np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    """Open an archive, and turn any failure to read it into an error that names the file."""
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder in which a run has saved a model")
    with path.open("rb") as stream:
        try:
            yield np.lib.npyio.NpzFile(stream, allow_pickle=False)
        except InputError:
            raise
        except Exception as error:  # Damage shows as almost any error of zipfile, NumPy or json.
            raise InputError(f"{path} is damaged ({describe(error)})") from error
