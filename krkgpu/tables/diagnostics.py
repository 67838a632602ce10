"""What the user is told about a table: warnings, and one error that lists all its problems."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

from krkgpu.support.errors import InputError
from krkgpu.support.text import command_line, counted, listed
from krkgpu.tables.options import ReadOptions

T = TypeVar("T")
# The options that settle a problem, as fields of ReadOptions. A list adds to the one that is there.
Remedy: TypeAlias = dict[str, Any]
_MOST_LISTED = 30


class TableError(InputError):
    """Lists the problems, and ends with the options that settle those which options can."""

    def __init__(self, problems: dict[str, Remedy]) -> None:
        self.problems = problems
        self.remedy: Remedy = {}
        for remedy in problems.values():
            for name, value in remedy.items():
                if isinstance(value, list):
                    value = self.remedy.get(name, []) + value
                self.remedy[name] = value
        self.lines = self._lines()
        super().__init__("\n".join(self.lines))

    def __reduce__(self) -> Any:
        return TableError, (self.problems,)

    def remedied(self, options: ReadOptions) -> ReadOptions:
        """Return the options with those that this error advises."""
        changes: Remedy = {}
        for name, value in self.remedy.items():
            if isinstance(value, list):
                value = list(dict.fromkeys(getattr(options, name) + value))
            changes[name] = value
        return replace(options, **changes)

    def _lines(self) -> list[str]:
        texts = list(self.problems)
        if len(texts) == 1 and self.remedy:
            return [f"{texts[0]}. To settle it, add: {self._options()}"]
        if len(texts) == 1:
            return texts
        lines = [f"the table has {len(texts):,} problems:"]
        lines += [f"- {text}" for text in texts[:_MOST_LISTED]]
        if len(texts) > _MOST_LISTED:
            lines.append(f"- and {len(texts) - _MOST_LISTED:,} more")
        if self.remedy:
            which = "them" if all(self.problems.values()) else "those that options can"
            lines.append(f"To settle {which}, add: {self._options()}")
        return lines

    def _options(self) -> str:
        words = []
        for name, value in self.remedy.items():
            text = ",".join(dict.fromkeys(value)) if isinstance(value, list) else str(value)
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(text)
        return command_line(words)


@dataclass
class GapTally:
    """The missing values behind one warning, gathered over all the blocks of a file."""

    by_column: Counter[str] = field(default_factory=Counter)  # By the column's title.
    advice: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Return the end of the warning, which is empty if the columns are too many to list."""
        counts = [f"{count:,} in column {title}" for title, count in self.by_column.items()]
        if not counts:
            return ""
        return "; ".join([f" ({listed(counts, most=8)})", *dict.fromkeys(self.advice)])


@dataclass
class Diagnostics:
    """The problems and the warnings that are gathered over all the blocks of a file."""

    is_training: bool = False  # Only in a training file can options change what a column is.
    problems: dict[str, Remedy] = field(default_factory=dict)
    plain_warnings: dict[str, Remedy] = field(default_factory=dict)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By noun and sentence.
    gaps: dict[str, GapTally] = field(default_factory=dict)  # By the sentence that they end.
    # A warning for each column, from the first block in which it has any.
    new_categories: dict[int, str] = field(default_factory=dict)
    date_formats: dict[int, str] = field(default_factory=dict)  # As each column's first block has.
    rows_predicted: int = 0
    far_rows: Counter[str] = field(default_factory=Counter)  # Of those, by what is far in them.

    def refuse(self, text: str, **remedy: Any) -> None:
        """Note a problem. Reading goes on until `raise_if_refused`, to find the others."""
        self.problems[text] = remedy

    def warn(self, text: str, **remedy: Any) -> None:
        """Note a warning. One with a remedy is also listed in an error, which saves a run."""
        self.plain_warnings[text] = remedy

    def count(self, number: int, noun: str, sentence: str) -> None:
        """Warn of so many more things. Their total will stand at the last {} of the sentence."""
        self.counts[noun, sentence] += int(number)

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.plain_warnings, *self.new_categories.values()]
        for (noun, sentence), total in self.counts.items():
            if total:
                before, _, after = sentence.rpartition("{}")
                gaps = self.gaps.get(sentence, "")
                warnings.append(before + counted(total, noun) + after + str(gaps))
        for what, rows in self.far_rows.most_common(_MOST_LISTED):
            warnings.append(
                f"{what} in {rows:,} of {counted(self.rows_predicted, 'row')} "
                f"({100 * rows / self.rows_predicted:.3g}%); the model knows nothing of such "
                "values, so check the column and its units"
            )
        return warnings

    def raise_if_refused(self) -> None:
        if self.problems:
            advised = {text: remedy for text, remedy in self.plain_warnings.items() if remedy}
            raise TableError(self.problems | advised)


def with_all_problems(read: Callable[[ReadOptions], T], options: ReadOptions) -> T:
    """Return what `read` returns, or raise one error with all that is wrong.

    One problem can hide others. So a refused table is tried again with the options that the error
    advises, until no new problem appears. Those tries only serve to complete the message.
    """
    problems: dict[str, Remedy] = {}
    while True:
        try:
            found = read(options)
        except TableError as error:
            has_new_problem = not set(error.problems) <= set(problems)
            problems |= error.problems
            remedied = error.remedied(options)
            if has_new_problem and remedied != options:
                options = remedied
                continue
        except InputError as error:
            if not problems:
                raise
            problems[str(error)] = {}
        if problems:
            raise TableError(_without_contrary_advice(problems))
        return found


def _without_contrary_advice(problems: dict[str, Remedy]) -> dict[str, Remedy]:
    """Where columns ask for different decimal marks, say so in place of advising either."""
    marks = {remedy["decimal"] for remedy in problems.values() if "decimal" in remedy}
    if len(marks) <= 1:
        return problems
    problems = {text: {} if "decimal" in remedy else remedy for text, remedy in problems.items()}
    return problems | {"no --decimal suits all the columns; save them with one decimal mark": {}}
