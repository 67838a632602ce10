"""The saved model and test rows: NumPy archives of plain arrays, with no pickle in them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.arrays import Floats, Mask
from krkgpu.data.scaling import Scaling
from krkgpu.errors import InputError, describe
from krkgpu.expansion import Expansion
from krkgpu.files import replacing

FORMAT = 1
MODEL_FILE, TEST_ROWS_FILE = "model.npz", "test_rows.npz"


@dataclass(frozen=True)
class Model:
    scaling: Scaling
    expansion: Expansion
    c: float
    classes: tuple[str, str]
    backend: str

    def scores(self, x: Floats) -> Floats:
        """Score unscaled rows."""
        return np.asarray(self.expansion.scores(self.scaling.apply(x)))


def save_model(folder: Path, model: Model) -> None:
    svm = model.expansion
    about = {
        "format": FORMAT,
        "backend": model.backend,
        "classes": model.classes,
        "c": model.c,
        "gamma": svm.gamma,
        "offset": svm.offset,
    }
    with replacing(folder / MODEL_FILE) as stream:
        np.savez(
            stream,
            about=json.dumps(about),
            centre=model.scaling.centre,
            spread=model.scaling.spread,
            vectors=svm.vectors,
            coefficients=svm.coefficients,
        )


def load_model(folder: Path) -> Model:
    with _archive(folder / MODEL_FILE) as arrays:
        about = json.loads(str(arrays["about"]))
        if about["format"] > FORMAT:
            raise InputError(
                f"{folder / MODEL_FILE} has format {about['format']}, and this krkgpu reads up to "
                f"{FORMAT}; upgrade krkgpu"
            )
        count, width = arrays["vectors"].shape
        negative, positive = about["classes"]
        return Model(
            Scaling(_numbers(arrays["centre"], width), _numbers(arrays["spread"], width)),
            Expansion(
                _numbers(arrays["vectors"], count, width),
                _numbers(arrays["coefficients"], count),
                float(_numbers(about["offset"])),
                float(_numbers(about["gamma"])),
            ),
            float(about["c"]),
            (negative, positive),
            about["backend"],
        )


def save_test_rows(folder: Path, x: Floats, y: Mask) -> None:
    """Save the rows unscaled."""
    with replacing(folder / TEST_ROWS_FILE) as stream:
        np.savez(stream, x=x, y=y)


def load_test_rows(folder: Path, model: Model) -> tuple[Floats, Mask]:
    with _archive(folder / TEST_ROWS_FILE) as arrays:
        y = arrays["y"].astype(bool)
        return _numbers(arrays["x"], len(y), len(model.scaling.centre)), y


def _numbers(values: Any, *shape: int) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder that `krkgpu run` has written")
    with path.open("rb") as stream:
        try:
            yield np.lib.npyio.NpzFile(stream, allow_pickle=False)
        except InputError:
            raise
        except Exception as error:  # Damage shows as almost any error of zipfile, NumPy or json.
            raise InputError(f"{path} is damaged ({describe(error)})") from error
