"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator

from krkgpu.data.table import Cells, Table
from krkgpu.errors import InputError
from krkgpu.limits import check_data_size


def read_arff(source: str, lines: list[str]) -> Table:
    import arff

    number = 0

    def counted_lines() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield _declaration(line) if line.lstrip().startswith("@") else line.strip()

    numbers, rows = list[int](), list[list[str]]()
    try:
        content = arff.load(counted_lines(), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        for row in content["data"]:
            check_data_size(source, len(rows), len(row) - 1)
            numbers.append(number)
            rows.append(["" if value is None else str(value) for value in row])
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = type(error).__name__
        raise InputError(
            f"{source}, line {number} is not valid ARFF ({cause}): {lines[number - 1].strip():.80}"
        ) from error
    if not rows:
        raise InputError(f"{source} has no rows")
    columns: list[Cells] = list(zip(*rows, strict=True))
    nominal = frozenset(k for k, (_, kind) in enumerate(attributes) if isinstance(kind, list))
    return Table(source, "ARFF", columns, numbers, [name for name, _ in attributes], True, nominal)


def _declaration(line: str) -> str:
    """Have every attribute but a nominal one read as text, like a cell of a CSV file.

    liac-arff would cut the fraction from an `integer`, refuse a `date`, and not say in which
    column a number is wrong. A value that a sparse row leaves out still comes as 0.
    """
    line = line.strip().replace("\t", " ")
    kind = r"""(?i)^(@attribute +('.*'|".*"|\S+)) +(numeric|real|integer|date)\b.*"""
    return re.sub(kind, r"\1 string", line)
