"""What `predict` says of each row, and how a threshold decides it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from krkgpu.support.errors import InputError, require
from krkgpu.svm.calibration import NO_PROBABILITIES
from krkgpu.svm.votes import Decisions
from krkgpu.tables.model import Model


class PredictionOutput:
    """The columns of a prediction. The constructor refuses those that the model cannot give."""

    def __init__(
        self, model: Model, probability: bool = False, threshold: float | None = None
    ) -> None:
        self._model = model
        self._probability = probability
        self._threshold = threshold
        self.labels = () if model.regression else model.schema.class_names
        if not probability and threshold is None:
            return
        if model.regression:
            option = "--probability" if probability else "--threshold"
            raise InputError(f"{option} is for classes, and this model predicts a number")
        if threshold is not None:
            require(0 <= threshold <= 1, "--threshold", "a probability from 0 to 1", threshold)
            if len(self.labels) > 2:
                raise InputError(
                    f"--threshold needs two classes, and this model has {len(self.labels)}"
                )
        if not model.calibration:
            raise InputError(NO_PROBABILITIES)

    def decided(self, decisions: Decisions) -> Decisions:
        """Return the predictions as the threshold makes them, if there is one."""
        if self._threshold is None:
            return decisions
        assert self._model.calibration
        return self._model.calibration.at_threshold(decisions, self._threshold)

    def columns(self, decisions: Decisions, labels: Sequence[str]) -> list[Any]:
        """Return each column's values. `labels` are the classes' names as they are written."""
        if self._model.regression:
            return [decisions.predictions]
        predicted_labels = np.array(labels, object)[self.decided(decisions).predictions]
        columns = [predicted_labels, decisions.own_scores]
        if self._probability:
            assert self._model.calibration
            by_class = self._model.calibration.probabilities(decisions.scores)
            columns += list(by_class[1:] if len(labels) == 2 else by_class)
        return columns

    def names(self, kept: Collection[str]) -> list[str]:
        """Return the columns' names. One that a kept column already has gets a word in front."""
        schema = self._model.schema
        if schema.named:
            first = schema.label
        elif self._model.regression:
            first = "value"
        else:
            first = "label"
        others = [] if self._model.regression else ["score"]
        if self._probability and len(self.labels) == 2:
            others.append("probability")
        elif self._probability:
            others += [f"probability of {label}" for label in self.labels]
        taken = {name.casefold() for name in kept}

        def unused(name: str, prefix: str) -> str:
            while name.casefold() in taken:
                name = f"{prefix} {name}"
            taken.add(name.casefold())
            return name

        others = [unused(name, "model") for name in others]
        return [unused(first, "predicted"), *others]
