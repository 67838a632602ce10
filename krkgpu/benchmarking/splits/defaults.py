"""The settings whose defaults depend on the data and on the command."""

from collections.abc import Sequence
from dataclasses import replace

from krkgpu.benchmarking.settings import SEARCH_SIZE, Settings
from krkgpu.benchmarking.splits.class_weights import resolved_class_weight
from krkgpu.tables.loading import Inputs
from krkgpu.tables.splitting import DEFAULT_TRAIN_SHARE, Size, count_training_rows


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
    return replace(
        settings,
        train_sizes=counts,
        search_size=search_size if has_rounds else None,
        open_axes=settings.open_axes if has_rounds and not data.schema.is_krk else [],
        class_weight=resolved_class_weight(settings.class_weight, data.classes),
    )
