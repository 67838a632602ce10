"""One split of the data, scaled and folded: what every backend is given."""

from dataclasses import dataclass

from krkgpu.arrays import Floats, Mask
from krkgpu.backends.protocol import Fold, Problem
from krkgpu.data.dataset import Dataset
from krkgpu.data.scaling import Scaling, fit_scaling
from krkgpu.data.split import held_out_masks, split_rows
from krkgpu.harness.settings import Settings


@dataclass(frozen=True)
class Trial:
    seed: int
    problem: Problem
    scaling: Scaling
    test_x: Floats  # Not scaled.
    test_y: Mask
    classes: tuple[str, str]

    @property
    def train_size(self) -> int:
        return len(self.problem.y)


def make_trial(
    data: Dataset, test: Dataset | None, settings: Settings, seed: int, train_size: int
) -> Trial:
    train, rest = split_rows(len(data.y), train_size, seed)
    x, y = data.x[train], data.y[train]
    folds = [Fold(~held, held) for held in held_out_masks(y, settings.folds, data.classes)]
    scaling = fit_scaling(x, settings.scale)
    test_x, test_y = (test.x, test.y) if test else (data.x[rest], data.y[rest])
    problem = Problem(scaling.apply(x), y, folds, settings.tol)
    return Trial(seed, problem, scaling, test_x, test_y, data.classes)
