"""Naming the rows of a table: by backend, and by size and seed where there are several."""

from collections.abc import Iterable, Sequence

from krkgpu.harness.results import Comparison, Results, Run
from krkgpu.report.document import Table


def run_table(
    results: Results,
    title: str,
    headers: list[str],
    rows: Iterable[tuple[Run | Comparison, list[str]]],
    notes: Sequence[str] = (),
    text_columns: int = 0,
) -> Table:
    """Return a table whose rows begin by saying which run they are about."""
    shown = [True, len(results.settings.train_sizes) > 1, len(results.settings.seeds) > 1]

    def chosen(*cells: str) -> list[str]:
        return [cell for cell, wanted in zip(cells, shown, strict=True) if wanted]

    return Table(
        title,
        chosen("Backend", "Rows", "Seed") + headers,
        [chosen(run.backend, f"{run.train_size:,}", str(run.seed)) + cells for run, cells in rows],
        sum(shown) + text_columns,
        list(notes),
    )
