"""The journal, from which a run that dies is resumed.

It has one JSON value on each line: a Heading, then Entries. A line is appended in one write, so at
worst the last one is torn, and that one is dropped.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from krkgpu.benchmarking.results import Experiment
from krkgpu.benchmarking.settings import Execution
from krkgpu.storage import upgrades
from krkgpu.storage.own_files import claim
from krkgpu.storage.records import DAMAGE, decoded, from_fields, to_json
from krkgpu.support.errors import InputError, describe
from krkgpu.support.files import naming, write_text
from krkgpu.svm.certificate import Certificate
from krkgpu.svm.search import CellResult

JOURNAL_FILE = "journal.jsonl"


@dataclass(frozen=True)
class Heading:
    """The first line of a journal, which says what run it belongs to."""

    format: int
    experiment: Experiment
    execution: Execution
    face_memory: int | None = None  # The budget that limits a face, for as long as the run lasts.


@dataclass(frozen=True)
class StageKey:
    """Names one stage of one repeat of one run."""

    backend: str
    seed: int
    train_size: int
    repeat: int
    stage: str


@dataclass(frozen=True)
class Entry:
    """Some finished cells of a stage, and the time that they took."""

    key: StageKey
    cells: list[CellResult]
    seconds: float
    certificates: list[list[Certificate]] = field(default_factory=list)  # By cell, by fold.
    handed_back: int = 0  # Fits that scikit-learn made in the backend's place.


class Journal:
    """The work that a run has finished, written down as it goes."""

    def __init__(self, folder: Path, heading: Heading, entries: list[Entry]) -> None:
        self._path = folder / JOURNAL_FILE
        self.heading = heading
        self._earlier: dict[StageKey, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._earlier[entry.key].append(entry)

    @classmethod
    def begin(
        cls, folder: Path, experiment: Experiment, execution: Execution, budget: int
    ) -> "Journal":
        heading = Heading(upgrades.FORMAT, experiment, execution, budget)
        claim(folder, [JOURNAL_FILE])
        write_text(folder / JOURNAL_FILE, _line(heading))
        return cls(folder, heading, [])

    @classmethod
    def reopen(cls, folder: Path) -> "Journal":
        """Write the journal anew, in today's format and without a torn line, to go on with it."""
        heading, entries = read_journal(folder)
        write_text(folder / JOURNAL_FILE, "".join([_line(heading), *map(_line, entries)]))
        return cls(folder, heading, entries)

    def recall(self, key: StageKey) -> list[Entry]:
        """Return what earlier attempts at this run finished."""
        return self._earlier[key]

    def add(self, entry: Entry) -> None:
        with naming(self._path), self._path.open("ab") as stream:
            stream.write(_line(entry).encode())

    def discard(self) -> None:
        self._path.unlink()


def read_journal(folder: Path) -> tuple[Heading, list[Entry]]:
    path = folder / JOURNAL_FILE
    whole_lines, _, _ = path.read_bytes().rpartition(b"\n")
    try:
        first, *rest = map(decoded, whole_lines.split(b"\n"))
        fields = upgrades.JOURNAL.apply(first | {"entries": rest}, path)
        return from_fields(fields, Heading), from_fields(fields["entries"], list[Entry])
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged ({describe(error)}); start again with --force and no --resume"
        ) from error


def _line(value: Heading | Entry) -> str:
    return to_json(value).decode() + "\n"
