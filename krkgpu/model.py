"""The saved model and test rows: NumPy archives of plain arrays, with no pickle in them."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.arrays import Floats, Mask
from krkgpu.data.features import Features
from krkgpu.data.scaling import Scaling
from krkgpu.data.schema import Schema
from krkgpu.errors import InputError, describe
from krkgpu.expansion import Expansion
from krkgpu.files import replacing
from krkgpu.plain import from_plain, require_known_format, to_plain
from krkgpu.text import counted

FORMAT = 1
MODEL_FILE, TEST_ROWS_FILE = "model.npz", "test_rows.npz"
_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class Model:
    schema: Schema
    features: Features
    scaling: Scaling
    expansion: Expansion
    c: float
    backend: str

    def inputs(self, x: Floats) -> Floats:
        """Encode and scale rows of the schema's columns."""
        return np.concatenate(list(self._blocks(x)))

    def scores(self, x: Floats) -> Floats:
        """Score rows of the schema's columns, a block at a time."""
        return np.concatenate([self.expansion.scores(block) for block in self._blocks(x)])

    def _blocks(self, x: Floats) -> Iterator[Floats]:
        if unseen := self.features.count_unseen(x):
            logging.getLogger("krkgpu").warning(
                f"{counted(unseen, 'cell')} with a category that no training row has, set to zeros"
            )
        for block in np.array_split(x, 1 + len(x) * self.features.count // _BLOCK_VALUES):
            yield self.scaling.apply(self.features.apply(block))


def save_model(folder: Path, model: Model) -> None:
    svm, features, scaling = model.expansion, model.features, model.scaling
    about = {
        "format": FORMAT,
        "backend": model.backend,
        "c": model.c,
        "gamma": svm.gamma,
        "offset": svm.offset,
        "distances": features.distances,
        "schema": to_plain(model.schema),
    }
    with replacing(folder / MODEL_FILE) as stream:
        np.savez(
            stream,
            about=json.dumps(about),
            source=features.source,
            code=features.code,
            means=features.means,
            origin=scaling.origin,
            centre=scaling.centre,
            spread=scaling.spread,
            vectors=svm.vectors,
            coefficients=svm.coefficients,
        )


def load_model(folder: Path) -> Model:
    with _archive(folder / MODEL_FILE) as arrays:
        about = json.loads(str(arrays["about"]))
        require_known_format(folder / MODEL_FILE, about["format"], FORMAT)
        schema = from_plain(Schema, about["schema"])
        source = np.arange(len(schema.columns))[arrays["source"]]
        code, means = (_numbers(arrays[name], len(source)) for name in ("code", "means"))
        features = Features(source, code.astype(np.int64), means, bool(about["distances"]))
        count, width = len(arrays["vectors"]), features.count
        return Model(
            schema,
            features,
            Scaling(*(_numbers(arrays[name], width) for name in ("origin", "centre", "spread"))),
            Expansion(
                _numbers(arrays["vectors"], count, width),
                _numbers(arrays["coefficients"], count),
                float(_numbers(about["offset"])),
                float(_numbers(about["gamma"])),
            ),
            float(about["c"]),
            about["backend"],
        )


def save_test_rows(folder: Path, x: Floats, y: Mask) -> None:
    """Save the rows as the schema's columns: neither encoded nor scaled."""
    with replacing(folder / TEST_ROWS_FILE) as stream:
        np.savez(stream, x=x, y=y)


def load_test_rows(folder: Path, model: Model) -> tuple[Floats, Mask]:
    with _archive(folder / TEST_ROWS_FILE) as arrays:
        y = arrays["y"].astype(bool)
        return arrays["x"].astype(np.float64).reshape(len(y), len(model.schema.columns)), y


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
