"""LIBSVM's sparse text format."""

import io
import logging
from typing import Any

import numpy as np

from krkgpu.data.schema import Schema
from krkgpu.data.table import Cells, Table, positions
from krkgpu.errors import InputError
from krkgpu.limits import MAX_FEATURES, check_data_size
from krkgpu.text import counted

log = logging.getLogger("krkgpu")


def read_libsvm(source: str, lines: list[str], like: Schema | None) -> Table:
    """Return the features and then the label. Indices start where the training file's do."""
    rows = {k: row for k, line in enumerate(lines, 1) if (row := line.partition("#")[0].strip())}
    labelled = not any(":" in row.split(maxsplit=1)[0] for row in rows.values()) or like is None
    numbers, texts = list(rows), [row if labelled else f"0 {row}" for row in rows.values()]
    if not rows:
        raise InputError(f"{source} has no rows")
    matrix, labels = _load(source, numbers, texts)
    uses_zero = bool((matrix.indices == 0).any())
    if like is None:
        first = 0 if uses_zero else 1
        end = matrix.shape[1]
    else:
        first = 1 if like.first_index is None else like.first_index
        end = first + like.width - 1
        if uses_zero and first == 1:
            raise InputError(f"{source} uses index 0, but the training file's indices start at 1")
        if beyond := np.count_nonzero(matrix.data[matrix.indices >= end]):
            log.warning(
                f"{source}: {counted(int(beyond), 'value')} past index {end - 1}, the training "
                "file's last, left out"
            )
    check_data_size(source, len(rows), end - first)
    matrix.resize(len(rows), end)
    columns: list[Cells] = [*matrix.toarray(order="F").T[first:], *[labels] * labelled]
    names = positions(end - first, first) + ["label"] * labelled
    return Table(
        source, f"LIBSVM text, from index {first}", columns, numbers, names, first_index=first
    )


def _load(source: str, numbers: list[int], rows: list[str]) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(rows) > 1:  # The loader does not say which line, so halve until one is left.
            half = len(rows) // 2
            _load(source, numbers[:half], rows[:half])
            _load(source, numbers[half:], rows[half:])
        cause = str(error).rstrip(".")
        if isinstance(error, OverflowError):
            cause = f"an index is past the limit of {MAX_FEATURES:,} features"
        raise InputError(
            f"{source}, line {numbers[0]} is not LIBSVM text such as `1 2:0.5 7:1` ({cause})"
        ) from None
