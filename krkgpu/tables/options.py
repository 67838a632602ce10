"""The options with which a user says how a file is to be read."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated

from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.options import Option

FORMATS = ("csv", "tsv", "libsvm", "arff")
ALL = "all"  # In place of a number of rows.
MISSING_RULES = ("mark", "mean", "drop", "refuse")


@dataclass(frozen=True)
class Rules:
    """How files are understood. A model keeps those of its training file, for all later files."""

    dates_and_units: bool = True  # Whether times, currencies and per cent signs are recognised.
    column_types: bool = True  # Whether the types of Parquet and of data frames are believed.
    gap_words: tuple[str, ...] | None = None  # If given, exactly these texts are gaps.
    names_differ_by_case: bool = True  # Whether `Age` and `age` are two names of columns.
    booleans_in_any_case: bool = True  # Whether the category True may be written as TRUE.
    checks_workbooks: bool = True  # Whether hidden sheets and unsaved formulas are noticed.
    # Whether IDs, groups, free text and a target are found, spellings are merged, rare categories
    # are pooled, and the scaling and the score suit the data.
    prepares_columns: bool = True


DEFAULT_RULES = Rules()


def for_classes(option: str) -> InputError:
    """Return the error for an option that was given with --regression, and has no meaning there."""
    return InputError(
        f"{option} is for classes, so it cannot be given with --regression, or for a label of "
        "fractions"
    )


def _require_date_format(codes: str) -> None:
    try:
        datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(codes), codes)
        is_usable = "%" in codes
    except (ValueError, re.error):
        is_usable = False
    require(is_usable, "--date-format", "made of strptime's codes, such as %d/%m/%Y", repr(codes))


@dataclass(frozen=True)
class FileForm:
    """How a file is turned into a table.

    An option that is None is judged from the file, or taken from the training file.
    """

    format: Annotated[
        str | None, Option("csv, tsv, libsvm or arff. Default: by the contents.", "NAME")
    ] = None
    header: Annotated[
        bool | None, Option("Whether the first row has names.", flag="--header/--no-header")
    ] = None
    delimiter: Annotated[str | None, Option("A character, tab or space.", "CHAR")] = None
    decimal: Annotated[str | None, Option("The decimal mark: . or , Default: judged.", "CHAR")] = (
        None
    )
    encoding: Annotated[str | None, Option("Such as cp1251. Default: judged.", "NAME")] = None
    sheet: Annotated[str | None, Option("Of a workbook. Default: the first visible.", "NAME")] = (
        None
    )
    skip_rows: Annotated[int, Option("Lines to pass over at the top.", "N")] = 0
    missing: Annotated[
        str | None, Option("Missing values: mark (default), mean, drop or refuse.", "RULE")
    ] = None
    date_format: Annotated[
        str | None, Option("How dates are written, such as %d/%m/%Y. Default: judged.", "CODES")
    ] = None


@dataclass(frozen=True)
class ReadOptions(FileForm):
    """How a file is turned into a table, and what its columns mean."""

    label: Annotated[
        str | None,
        Option("The label column: a name, or a position from 1. Default: last.", "COLUMN"),
    ] = None
    regression: Annotated[bool, Option("Predict the label as a number, not as a class.")] = False
    positive: Annotated[
        str | None, Option("One class to detect. Default: the greater of two.", "LABEL")
    ] = None
    multiclass: Annotated[
        bool, Option("Keep every class: KRK's depths, or numbers that are codes.")
    ] = False
    weight: Annotated[
        str | None, Option("A column of row weights, for the fit and the score.", "COLUMN")
    ] = None
    group: Annotated[
        str | None,
        Option(
            "Keep the rows of each value, such as a patient, on one side of every split.", "COLUMN"
        ),
    ] = None
    no_groups: Annotated[
        bool,
        Option("Find no groups: neither a repeating ID, nor copies of rows.", flag="--no-groups"),
    ] = False
    drop: Annotated[list[str], Option("Leave these columns out.", "A,B")] = field(
        default_factory=list
    )
    categorical: Annotated[list[str], Option("Read these columns as categories.", "A,B")] = field(
        default_factory=list
    )
    feature: Annotated[
        list[str], Option("Keep these columns, although they look like IDs.", "A,B")
    ] = field(default_factory=list)
    text: Annotated[list[str], Option("Read these columns as free text.", "A,B")] = field(
        default_factory=list
    )

    @property
    def names_columns(self) -> bool:
        lists = self.drop or self.categorical or self.feature or self.text
        return bool(lists or self.label or self.weight or self.group)

    def __post_init__(self) -> None:
        require_choice("--format", self.format or "csv", FORMATS)
        require_choice("--missing", self.missing or "refuse", MISSING_RULES)
        require(self.decimal in (None, ".", ","), "--decimal", "'.' or ','", repr(self.decimal))
        require(self.skip_rows >= 0, "--skip-rows", "0 or more", self.skip_rows)
        if self.regression and self.positive is not None:
            raise for_classes("--positive")
        if self.regression and self.multiclass:
            raise for_classes("--multiclass")
        if self.multiclass and self.positive is not None:
            raise InputError("--multiclass keeps every class, so --positive cannot be given too")
        if self.no_groups and self.group is not None:
            raise InputError("give --group or --no-groups, not both")
        if self.date_format is not None:
            _require_date_format(self.date_format)
        if self.delimiter is not None:
            usable = len(self.delimiter) == 1 and self.delimiter not in '"\r\n'
            require(usable, "--delimiter", "one character, tab or space", repr(self.delimiter))
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"there is no --encoding {self.encoding}; usual ones are cp1252 and utf-16"
            ) from None
