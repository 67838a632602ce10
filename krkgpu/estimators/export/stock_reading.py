"""Steps of stock classes that read a data frame's columns as krkgpu reads a file's.

A step is a `FunctionTransformer` of a function of pandas, NumPy or Python, so its pickle holds no
code of ours.
"""

import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from operator import attrgetter, itemgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.preprocessing import FunctionTransformer

from krkgpu.estimators.export.layout import positions_of, takes_a_matrix
from krkgpu.tables.columns import Column, Schema
from krkgpu.tables.dates import CLOCK, ISO, is_found_by_itself
from krkgpu.tables.values import MISSING, MISSING_NUMBERS

Steps = list[Any]


def step(function: Callable[..., Any], **arguments: Any) -> Any:
    return FunctionTransformer(function, kw_args=arguments or None)


def call(method: str, *arguments: Any, **options: Any) -> Any:
    return step(methodcaller(method, *arguments, **options))


def _on_texts(method: str, *arguments: Any, **options: Any) -> Steps:
    return [step(attrgetter("str")), call(method, *arguments, **options)]


def _any_of(words: Collection[str]) -> str:
    return rf"(?i)^\s*({'|'.join(map(re.escape, sorted(words)))})\s*$"


def is_named(schema: Schema) -> bool:
    """Every copy of the KRK table has other names, so its columns go by their positions."""
    return schema.named and not schema.is_krk


def frame_steps(schema: Schema) -> Steps:
    """Make a data frame of the input, with the names that the schema has."""
    if takes_a_matrix(schema):
        return [step(csr_matrix), call("toarray"), step(pd.DataFrame)]
    if not is_named(schema):
        return [step(pd.DataFrame)]
    renamings = (str, str.strip, names_by_pandas(schema))
    return [call("rename", columns=each) for each in renamings if each]


def names_by_pandas(schema: Schema) -> dict[str, str]:
    """Return our name for each column that has none or a repeated one, under pandas' name."""
    names = {}
    every_name = {schema.label, *schema.dropped_names, *(each.name for each in schema.columns)}
    for k, column in zip(positions_of(schema), schema.columns, strict=True):
        plain = column.name.removesuffix(f" ({k + 1})")
        if column.name == str(k + 1):
            names[f"Unnamed: {k}"] = column.name
        elif plain != column.name and plain in every_name:
            # To a repeated name we add its position, and pandas a count.
            repeats = sum(f"{plain} ({position})" in every_name for position in range(1, k + 2))
            names[f"{plain}.{repeats}"] = column.name
    return {theirs: ours for theirs, ours in names.items() if theirs not in every_name}


def selection(schema: Schema, columns: list[int]) -> Any:
    if is_named(schema):
        return step(itemgetter([schema.columns[k].name for k in columns]))
    return call("take", np.take(positions_of(schema), columns), axis=1)


def series(schema: Schema, k: int) -> Steps:
    """Give column k as text, in which a gap is an empty text."""
    return [
        selection(schema, [k]),
        call("squeeze", axis=1),
        call("astype", "string[python]"),
        call("fillna", ""),
        *_on_texts("strip"),
        *_on_texts("normalize", "NFC"),
    ]


def numbers(schema: Schema, columns: list[int]) -> Steps:
    """Give an array of these columns. pandas leaves one as text if it has a sign or a stray gap."""
    units = {re.escape(schema.columns[k].unit) for k in columns} - {""}
    grouping = "." if schema.decimal == "," else ","
    respellings = [
        (_any_of(MISSING_NUMBERS), "nan"),
        (
            "|".join([*sorted(units), r"[\s'\u2019]", rf"(?<=\d)[{grouping}](?=\d{{2,3}}(\D|$))"]),
            "",
        ),
        (r"^\((.*)\)$|^(.*\d)-$|^\u2212(.*)", r"-\1\2\3"),
    ]
    if schema.decimal == ",":
        respellings.append((",", "."))
    return [
        selection(schema, columns),
        *(call("replace", re.compile(pattern), text, regex=True) for pattern, text in respellings),
        call("astype", float),
        call("to_numpy"),
    ]


def spelling(column: Column, any_case: bool) -> Steps:
    """Give all spellings of a category one text.

    pandas may have made 1.0 of 01, or True of TRUE.
    """
    steps = _on_texts("replace", r"^'\s*(.*?)\s*'$", r"\1", regex=True)
    if any_case:
        steps += _on_texts("normalize", "NFKC") + _on_texts("casefold")
    respellings = [
        (r"(?i)^true$", "true"),
        (r"(?i)^false$", "false"),
        (r"^\+?(-?)0*(\d+(\.\d*)?)$", r"\1\2"),
        (r"^(-?\d+)(\.0*|(\.\d*?)0+)$", r"\1\3"),
    ]
    if column.any_spelling:
        respellings += [(r"\s+", " "), (r"(?<=\w)\.$", "")]
    for pattern, text in respellings:
        steps += _on_texts("replace", pattern, text, regex=True)
    return steps


def without_gap_words(kept: Collection[str] = ()) -> Steps:
    """Turn words such as NA into empty texts, unless they are among the categories."""
    words = MISSING - {text.casefold() for text in kept}
    return _on_texts("replace", _any_of(words), "", regex=True)


def days(schema: Schema, k: int) -> Steps:
    """Give one column of the days since 1970."""
    codes = schema.columns[k].date_format
    options: dict[str, Any] = {"format": codes}
    if codes == ISO:
        options = {"format": "ISO8601"}
    elif is_found_by_itself(codes):  # A time of day may follow any such date.
        options = {"format": "mixed", "dayfirst": codes[1] == "d", "yearfirst": codes[1] == "y"}
    steps = [
        *series(schema, k),
        *_on_texts("replace", _any_of(MISSING_NUMBERS) + "| UTC$", "", regex=True),
        step(pd.to_datetime, utc=True, **options),
        call("sub", datetime(1970, 1, 1, tzinfo=UTC)),
        call("div", np.timedelta64(1, "D")),
    ]
    if codes == CLOCK:
        steps.append(call("mod", 1.0))
    return [*steps, call("to_frame"), call("to_numpy", float)]
