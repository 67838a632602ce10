"""ROC, AUC and EER, on NumPy or CuPy arrays.

Labels are booleans, True for the positive class. A row is called positive when its score is at
least the threshold, so tied scores move together. Only spellings that both libraries have are
used, and without weights only single numbers leave the device. CuPy's `cumsum` is used for whole
numbers alone: its order of addition varies from run to run, and with it the last bits of floats.
"""

from dataclasses import dataclass

import numpy as np

from krkgpu.support.arrays import Array, array_module, to_host

BIN_WIDTH = 0.001


def counts_by_threshold(
    labels: Array, scores: Array, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return the false positives, the true positives, and the distinct scores in falling order.

    The counts start with 0, for a threshold above all scores, and go on with one for each score.
    """
    xp = array_module(scores)
    order = xp.argsort(-scores)
    ranked = scores[order]
    labels = labels[order]
    differs_from_next = xp.concatenate([ranked[1:] != ranked[:-1], xp.ones(1, dtype=bool)])
    last_of_tie = xp.flatnonzero(differs_from_next)
    if weights is None:
        tp = xp.cumsum(labels, dtype=xp.int64)[last_of_tie]
        fp = last_of_tie + 1 - tp
    else:
        ranked_weights = to_host(weights[order])
        is_positive = to_host(labels)
        fp = xp.asarray(np.where(is_positive, 0.0, ranked_weights).cumsum())[last_of_tie]
        tp = xp.asarray(np.where(is_positive, ranked_weights, 0.0).cumsum())[last_of_tie]
    zero = xp.zeros(1, dtype=tp.dtype)
    return xp.concatenate([zero, fp]), xp.concatenate([zero, tp]), ranked[last_of_tie]


def _running_sums(values: Array) -> Array:
    """Return the cumulative sums. A GPU adds in a fixed order, over spans that double."""
    xp = array_module(values)
    if xp is np:
        return values.cumsum()
    sums = values
    span = 1
    while span < len(sums):
        sums = xp.concatenate([sums[:span], sums[span:] + sums[:-span]])
        span *= 2
    return sums


@dataclass(frozen=True)
class Roc:
    """A ROC curve from (0, 0) to (1, 1), with one point for each distinct score."""

    fpr: Array
    tpr: Array
    thresholds: Array = None  # Of the points after the first.

    @property
    def auc(self) -> float:
        """The area under the curve, by trapezoids."""
        return float(((self.fpr[1:] - self.fpr[:-1]) * (self.tpr[1:] + self.tpr[:-1])).sum() / 2)

    @property
    def eer(self) -> float:
        """The rate at which the curve crosses FPR = 1 - TPR, interpolated linearly."""
        gap = self.fpr + self.tpr - 1  # Rises from -1 to 1.
        after = int((gap < 0).sum())
        share = gap[after - 1] / (gap[after - 1] - gap[after])
        return float(self.fpr[after - 1] + share * (self.fpr[after] - self.fpr[after - 1]))

    @property
    def eer_threshold(self) -> float:
        """The score from which rows are called positive at the point nearest to that crossing."""
        nearness = -abs(self.fpr + self.tpr - 1)[1:]
        return float(self.thresholds[int(nearness.argmax())])

    def binned(self) -> "Roc":
        """Return at most about 1 / BIN_WIDTH points, for plots and export only.

        Walking down from FPR 1, a bin runs while FPR > its first FPR - BIN_WIDTH. It yields its
        first FPR and the mean TPR of its points and of the next, which starts the next bin.
        """
        xp = array_module(self.fpr)
        n = len(self.fpr)
        fpr, tpr = self.fpr[::-1], self.tpr[::-1]
        following = xp.searchsorted(-fpr, BIN_WIDTH - fpr)  # Where a bin begun here would end.
        # Follow that chain from the first point by doubling the stride, with n as its end.
        starts, stride = xp.zeros(1, dtype=xp.int64), xp.concatenate([following, xp.full(1, n)])
        while int(starts[-1]) < n:
            starts, stride = xp.concatenate([starts, stride[starts]]), stride[stride]
        starts = starts[starts < n]
        ends = xp.minimum(following[starts] + 1, n)
        total = xp.concatenate([xp.zeros(1), _running_sums(tpr)])
        means = xp.clip((total[ends] - total[starts]) / (ends - starts), 0.0, 1.0)
        return Roc(fpr[starts][::-1], means[::-1])

    def outline(self, places: int) -> "Roc":
        """Return points of the curve itself, near `places` that crowd toward the corner (0, 1)."""
        xp = array_module(self.fpr)
        travelled = self.fpr + self.tpr - 1
        targets = xp.asarray(np.linspace(-1.0, 1.0, places) ** 3)
        chosen = xp.minimum(xp.searchsorted(travelled, targets), len(travelled) - 1)
        # The point before each as well, so that a long straight piece keeps both its ends.
        chosen = xp.unique(xp.concatenate([xp.maximum(chosen - 1, 0), chosen]))
        return Roc(self.fpr[chosen], self.tpr[chosen])


def roc(labels: Array, scores: Array, weights: Array | None = None) -> Roc | None:
    """Return the ROC curve, or None where one class is absent and it is undefined."""
    fp, tp, thresholds = counts_by_threshold(labels, scores, weights)
    negatives, positives = float(fp[-1]), float(tp[-1])
    return Roc(fp / negatives, tp / positives, thresholds) if negatives and positives else None
