"""The figures that are reported for a set of test rows."""

from dataclasses import dataclass

from krkgpu.arrays import Array, to_host
from krkgpu.metrics import Roc, confusion, roc

_OUTLINE_PLACES = 250


@dataclass(frozen=True)
class Evaluation:
    """Rates lie in [0, 1], and are None where they are undefined."""

    tp: int
    fn: int
    fp: int
    tn: int
    accuracy: float
    majority_accuracy: float  # Of always guessing the commoner class of these rows.
    precision: float | None
    recall: float | None
    auc: float | None
    eer: float | None

    @property
    def rows(self) -> int:
        return self.tp + self.fn + self.fp + self.tn

    @property
    def rarer_rows(self) -> int:
        return min(self.tp + self.fn, self.fp + self.tn)


@dataclass(frozen=True)
class Curve:
    fpr: list[float]
    tpr: list[float]


@dataclass(frozen=True)
class Curves:
    binned: Curve
    outline: Curve  # Exact points, fine enough for a close view of the corner.


def evaluate(labels: Array, scores: Array) -> tuple[Evaluation, Curves | None]:
    tp, fn, fp, tn = confusion(labels, scores)
    curve = roc(labels, scores)
    figures = Evaluation(
        tp,
        fn,
        fp,
        tn,
        accuracy=(tp + tn) / len(labels),
        majority_accuracy=max(tp + fn, fp + tn) / len(labels),
        precision=tp / (tp + fp) if tp + fp else None,
        recall=tp / (tp + fn) if tp + fn else None,
        auc=curve.auc if curve else None,
        eer=curve.eer if curve else None,
    )
    if curve is None:
        return figures, None
    return figures, Curves(_stored(curve.binned()), _stored(curve.outline(_OUTLINE_PLACES)))


def _stored(curve: Roc) -> Curve:
    return Curve(to_host(curve.fpr).tolist(), to_host(curve.tpr).tolist())
