"""ARFF, dense or sparse. liac-arff parses it, once the forms that only Weka reads are rewritten."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from krkgpu.support.errors import InputError
from krkgpu.support.limits import check_data_size
from krkgpu.support.sparse import Rows, compressed
from krkgpu.tables.reading.lines import Lines, TextBlock
from krkgpu.tables.table import SparseColumns, Table
from krkgpu.tables.texts import Texts, Values, floats_of, numbers_if_clean
from krkgpu.tables.values import number_of

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_WEIGHT = re.compile(r"(.*[^\s,])[\s,]*\{\s*([^\s{},]+)\s*\}")
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_CAUSES = {
    "BadDataFormat": "the row does not have one value for each attribute",
    "BadNominalValue": "a value is not among those that its attribute declares",
    "BadAttributeName": "another attribute has this name",
    "BadAttributeType": "the type must be numeric, string, date or a list of values",
    "BadAttributeFormat": "an attribute needs a name and a type",
}
_OTHER_CAUSE = "expected @relation, then @attribute lines, then @data and rows of values"


class _Line(NamedTuple):
    number: int
    text: str


_Attribute: TypeAlias = tuple[str, Any]  # Its name, and its type or the list of its values.
_Row: TypeAlias = dict[int, Any]  # The values by their columns, with None for a gap.


def read_arff(lines: Lines, sample: TextBlock) -> Iterator[Table]:
    """Yield a table for each block of the lines that follow @data."""
    heading: list[_Line] = []
    has_rows = False
    for block in lines.blocks(sample):
        body = []
        in_data = bool(heading) and _is_data_mark(heading[-1].text)
        for number, line in enumerate(block.text.split("\n"), block.first_line):
            text = _without_comment(line)
            if text and in_data:
                body.append(_Line(number, text))
            elif text:
                heading.append(_Line(number, text))
                in_data = _is_data_mark(text)
        if body:
            table = _table(lines.source, heading, body)
            yield replace(table, is_whole=lines.ended and not has_rows)
            has_rows = True
    if not has_rows:
        raise InputError(f"{lines.source} has no rows after a line that says @data")


def _is_data_mark(text: str) -> bool:
    return text.lower().startswith("@data")


def _without_comment(line: str) -> str:
    """Cut off a comment, which starts at a % that begins the line or follows a space."""
    if "%" in line and (found := _BEFORE_COMMENT.match(line)) and not found[0][-1:].strip():
        line = found[0]
    return line.strip()


def _table(source: str, heading: list[_Line], body: list[_Line]) -> Table:
    types = [found[2].lower() for line in heading if (found := _ATTRIBUTE.match(line.text))]
    numeric = {k for k, kind in enumerate(types) if kind.startswith(("numeric", "real", "integer"))}
    plain_heading = [_Line(line.number, _declaration(line.text)) for line in heading]
    plain_body = []
    weights = []
    for line in body:
        text, weight = _row_and_weight(source, line, len(types))
        plain_body.append(_Line(line.number, text))
        weights.append(weight)
    attributes, rows = _parsed(source, plain_heading, plain_body)
    check_data_size(source, 1, len(attributes) - 1)
    line_numbers = [line.number for line in body]
    text_columns = {
        k: _text_column(rows, k, kind) for k, (_, kind) in enumerate(attributes) if k not in numeric
    }
    matrix = _matrix(source, line_numbers, attributes, rows, numeric)
    nominal = [k for k, (_, kind) in enumerate(attributes) if isinstance(kind, list)]
    return Table(
        source=source,
        form="ARFF",
        columns=SparseColumns(matrix, text_columns),
        lines=line_numbers,
        names=[name for name, _ in attributes],
        named=True,
        declared_text=frozenset(nominal),
        weights=np.array(weights) if any(weight != 1 for weight in weights) else None,
    )


def _declaration(line: str) -> str:
    """Have every attribute but a nominal one read as text, like a field of a CSV file.

    liac-arff would cut the fraction from an `integer`, refuse a `date`, and not say in which
    column a number is wrong.
    """
    if line.lower().startswith("@relation"):
        return "@relation data"
    if not (found := _ATTRIBUTE.match(line)):
        return line
    kind = re.sub(r"(?i)^(numeric|real|integer|date)\b.*", "string", found[2].replace("\t", " "))
    if kind.startswith("{") and "," not in kind:
        kind = "{" + ",".join(_VALUE.findall(kind.strip("{}"))) + "}"
    return f"@attribute {found[1]} {kind}"


def _row_and_weight(source: str, line: _Line, width: int) -> tuple[str, float]:
    """Return a row with commas between its values, and the weight that it ends in, or 1."""
    text = line.text
    weight: float | None = 1.0
    if text.endswith("}") and (found := _WEIGHT.fullmatch(text)):
        text = found[1]
        weight = number_of(found[2])
    if weight is None or not 0 <= weight < np.inf:
        raise InputError(f"{source}, line {line.number}: a row's weight must be a number from 0 up")
    lacks_commas = not text.startswith("{") and text.count(",") != width - 1
    if lacks_commas and len(values := _VALUE.findall(text)) == width:
        text = ",".join(values)
    return text, weight


def _parsed(
    source: str, heading: list[_Line], body: list[_Line]
) -> tuple[list[_Attribute], list[_Row]]:
    import arff

    current = heading[0]

    def texts() -> Iterator[str]:
        """Feed liac-arff, and remember the line that it has reached in case it fails."""
        nonlocal current
        for line in itertools.chain(heading, body):
            current = line
            yield line.text

    all_sparse = all(line.text.startswith("{") for line in body)
    try:
        content = arff.load(texts(), return_type=arff.LOD_GEN if all_sparse else arff.DENSE_GEN)
        rows = [row if all_sparse else dict(enumerate(row)) for row in content["data"]]
    except (arff.ArffException, ValueError, IndexError) as error:
        cause = _CAUSES.get(type(error).__name__, _OTHER_CAUSE)
        raise InputError(
            f"{source}, line {current.number} is not valid ARFF, for {cause}: {current.text:.80}"
        ) from error
    return content["attributes"], rows


def _text_column(rows: list[_Row], column: int, kind: Any) -> Values:
    # A value that a sparse row leaves out is the first of a nominal attribute, and else 0.
    absent = kind[0] if isinstance(kind, list) else "0"
    return Texts.of(_texts(row.get(column, absent) for row in rows))


def _texts(values: Iterable[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _matrix(
    source: str, lines: list[int], attributes: list[_Attribute], rows: list[_Row], numeric: set[int]
) -> Rows:
    """Return the numeric attributes as sparse rows."""
    entries = [(row, k) for row, values in enumerate(rows) for k in values if k in numeric]
    texts = _texts(rows[row][k] for row, k in entries)
    numbers = floats_of(texts)
    if numbers is None:  # There are gaps, or there is a word.
        numbers = numbers_if_clean(Texts.of(texts), ".")
    if numbers is None:
        stray = next(t for t in texts if numbers_if_clean(Texts.of([t]), ".") is None)
        row, k = entries[texts.index(stray)]
        raise InputError(
            f"{source}, line {lines[row]}, column {attributes[k][0]!r}: {stray!r:.60} "
            "stands in a numeric attribute; mend it, or declare the attribute as a string"
        )
    coordinates = np.array(entries, np.int32).reshape(-1, 2).T
    return compressed((numbers, tuple(coordinates)), (len(rows), len(attributes)))
