"""The target of a regression: a label that is a number."""

from dataclasses import replace

from krkgpu.data.amounts import read_amounts
from krkgpu.data.table import RawTable, holds_numbers, is_missing, texts_of
from krkgpu.support.arrays import Floats
from krkgpu.support.errors import InputError
from krkgpu.support.text import listed


def require_numeric_target(table: RawTable, k: int) -> None:
    if not holds_numbers(table.columns[k]):
        values = [
            text for text in dict.fromkeys(texts_of(table.columns[k])) if not is_missing(text)
        ]
        raise InputError(
            f"{table.where(k)} is text, such as {listed(values, most=5)}, and --regression needs "
            "numbers; name the target with --label or, if these are classes, leave out --regression"
        )


def read_target(table: RawTable, k: int, decimal: str, unit: str) -> Floats:
    """Return the column with NaN for what is missing. What is wrong goes to the table's remarks."""
    # The same remarks, but with no advice to drop the column or to read it as categories.
    remarks = replace(table.remarks, is_training=False)
    return read_amounts(replace(table, remarks=remarks), k, decimal, unit)
