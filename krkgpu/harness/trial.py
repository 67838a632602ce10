"""One split of the data, encoded, scaled and folded: what every backend is given."""

from dataclasses import dataclass

from krkgpu.arrays import Floats, Mask
from krkgpu.backends.protocol import Problem
from krkgpu.backends.weights import weighted_problem
from krkgpu.data.dataset import Dataset
from krkgpu.data.features import Features, fit_features
from krkgpu.data.scaling import Scaling, fit_scaling
from krkgpu.data.schema import Schema
from krkgpu.data.split import held_out_masks, split_rows
from krkgpu.harness.settings import Settings


@dataclass(frozen=True)
class Trial:
    seed: int
    problem: Problem
    schema: Schema
    features: Features
    scaling: Scaling
    test_x: Floats  # The schema's columns.
    test_y: Mask

    @property
    def train_size(self) -> int:
        return len(self.problem.y)

    @property
    def test_inputs(self) -> Floats:
        return self.scaling.apply(self.features.apply(self.test_x))


def make_trial(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Trial:
    train, rest = split_rows(len(data.y), train_size, seed, data.y if settings.stratify else None)
    x, y = data.x[train], data.y[train]
    splits = [(~held, held) for held in held_out_masks(y, settings.folds, data.classes)]
    features = fit_features(x, data.schema, settings.features)
    x = features.apply(x)
    scaling = fit_scaling(x, settings.scale)
    problem = weighted_problem(scaling.apply(x), y, splits, settings.tol, settings.class_weight)
    test_x, test_y = (test.x, test.y) if test else (data.x[rest], data.y[rest])
    return Trial(seed, problem, data.schema, features, scaling, test_x, test_y)
