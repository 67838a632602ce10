"""The data of an experiment, and what is said of it before the search."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from krkgpu.data.dataset import Dataset
from krkgpu.data.krk import USUAL_BOARD, krk_dataset
from krkgpu.data.loading import load_test, load_training
from krkgpu.data.options import ReadOptions
from krkgpu.errors import InputError
from krkgpu.harness.results import DataSummary


@dataclass(frozen=True)
class Inputs:
    data: Dataset
    test: Dataset | None
    reading: ReadOptions


def load_inputs(
    data: Path | None, test: Path | None, board: int | None, reading: ReadOptions
) -> Inputs:
    if data is not None and board is not None:
        raise InputError("--board generates the data, so a DATA file cannot be given too")
    if data is not None:
        rows = load_training(data, reading)
    else:
        if reading.label or reading.drop or reading.categorical:
            raise InputError("--label, --drop and --categorical need a DATA file")
        rows = krk_dataset(USUAL_BOARD if board is None else board, reading.positive)
    if test is None:
        return Inputs(rows, None, reading)
    return Inputs(rows, load_test(test, replace(reading, positive=None), rows.schema), reading)


def summarise(data: Dataset) -> DataSummary:
    digest = hashlib.sha256(np.ascontiguousarray(data.x + 0.0, "<f8").tobytes() + data.y.tobytes())
    rows, features = data.x.shape
    return DataSummary(
        data.name, digest.hexdigest(), rows, features, int(data.y.sum()), [*data.classes]
    )
