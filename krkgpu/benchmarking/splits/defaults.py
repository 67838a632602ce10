"""The settings whose defaults depend on the data and on the command."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from krkgpu.benchmarking.settings import AUTO, SEARCH_SIZE, Settings
from krkgpu.benchmarking.splits.class_weights import resolved_class_weight
from krkgpu.svm.problem import BALANCED
from krkgpu.tables.loading import Dataset, Inputs
from krkgpu.tables.splitting import DEFAULT_TRAIN_SHARE, Size, count_training_rows

_UNEVEN = 2.0  # The largest class has so many times the rows of the smallest.
_DOMINANT = 0.8  # It has this share of all rows.


def completed(
    settings: Settings,
    inputs: Inputs,
    sizes: Sequence[Size],
    command: str,
    begun: Settings | None = None,
) -> Settings:
    """Return the settings with nothing left open. `begun` are those of a run that is resumed."""
    data = inputs.data

    def counts_of(asked: Sequence[Size]) -> list[int]:
        return sorted({count_training_rows(len(data.y), size, bool(inputs.test)) for size in asked})

    is_for_a_model = command == "run" and not data.schema.is_krk and list(sizes) == [None]
    if (
        begun
        and begun.train_sizes == counts_of(sizes)
        and not (begun.search_size or begun.open_axes)
    ):
        is_for_a_model = False  # It began with the rows of a benchmark, and goes on with them.
    search_size = settings.search_size
    if is_for_a_model:
        search_size = search_size or SEARCH_SIZE
        if not inputs.test:
            sizes = [DEFAULT_TRAIN_SHARE]
    counts = counts_of(sizes)
    has_rounds = isinstance(search_size, int) and search_size < counts[-1]
    follows_edges = has_rounds or (is_for_a_model and settings.scale == AUTO and settings.refine)
    if data.schema.is_krk or not data.schema.rules.prepares_columns:
        follows_edges = False
        settings = _with_fixed_defaults(settings)
    elif settings.scoring == AUTO:
        settings = _with_a_suitable_score(settings, data)
    return replace(
        settings,
        train_sizes=counts,
        search_size=search_size if has_rounds else None,
        open_axes=settings.open_axes if follows_edges else [],
        class_weight=resolved_class_weight(settings.class_weight, data.classes),
    )


def _with_fixed_defaults(settings: Settings) -> Settings:
    fixed = {name: getattr(Settings, name) for name in ("scale", "scoring")}
    return replace(
        settings, **{name: fixed[name] for name in fixed if getattr(settings, name) == AUTO}
    )


def _with_a_suitable_score(settings: Settings, data: Dataset) -> Settings:
    """Where classes are uneven, accuracy would pick a model that always gives the largest."""
    if resolved_class_weight(settings.class_weight, data.classes):
        return replace(settings, scoring="balanced_accuracy")
    sizes = np.bincount(data.y, data.weights)
    sizes = sizes[sizes > 0]
    if sizes.max() < _UNEVEN * sizes.min():
        return replace(settings, scoring="accuracy")
    if sizes.max() > _DOMINANT * sizes.sum() and settings.class_weight is None:
        # Of many classes, balanced accuracy would give up the largest for a few rows of a tiny one.
        scoring = "balanced_accuracy" if len(sizes) == 2 else "f1_macro"
        return replace(settings, scoring=scoring, class_weight=BALANCED)
    return replace(settings, scoring="f1_macro")
