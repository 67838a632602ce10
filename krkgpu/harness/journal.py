"""Finished work, saved as it completes, so that a run which dies can be resumed.

The file has one JSON value on each line: a Heading, then Entries. A line is appended in one
write, so at worst the last one is torn, and that one is dropped.
"""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from krkgpu.certificate import Certificate
from krkgpu.errors import InputError, describe
from krkgpu.files import naming, write_text
from krkgpu.harness.question import Question
from krkgpu.harness.settings import Execution
from krkgpu.plain import from_plain, require_known_format, to_plain
from krkgpu.tally import CellResult

FORMAT = 1
JOURNAL_FILE = "journal.jsonl"


@dataclass(frozen=True)
class Heading:
    format: int
    question: Question
    execution: Execution
    face_memory: int | None = None  # The budget that limits a face, for as long as the run lasts.


@dataclass(frozen=True)
class Place:
    backend: str
    seed: int
    train_size: int
    repeat: int
    stage: str


@dataclass(frozen=True)
class Entry:
    place: Place
    cells: list[CellResult]
    seconds: float
    certificates: list[list[Certificate]] = field(default_factory=list)  # By cell, by fold.


class Journal:
    def __init__(self, folder: Path, heading: Heading, entries: list[Entry]) -> None:
        self._path, self.heading = folder / JOURNAL_FILE, heading
        self._earlier: dict[Place, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._earlier[entry.place].append(entry)

    @classmethod
    def begin(
        cls, folder: Path, question: Question, execution: Execution, budget: int
    ) -> "Journal":
        heading = Heading(FORMAT, question, execution, budget)
        write_text(folder / JOURNAL_FILE, _line(heading))
        return cls(folder, heading, [])

    @classmethod
    def reopen(cls, folder: Path) -> "Journal":
        path = folder / JOURNAL_FILE
        whole_lines, _, torn = path.read_bytes().rpartition(b"\n")
        try:
            first, *rest = map(json.loads, whole_lines.split(b"\n"))
            require_known_format(path, first["format"], FORMAT)
            journal = cls(folder, from_plain(Heading, first), [from_plain(Entry, e) for e in rest])
        except InputError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{path} is damaged ({describe(error)}); start again with --force and no --resume"
            ) from error
        if torn:
            os.truncate(path, len(whole_lines) + 1)
        return journal

    def recall(self, place: Place) -> list[Entry]:
        """Return what earlier attempts at this run finished."""
        return self._earlier[place]

    def add(self, entry: Entry) -> None:
        with naming(self._path), self._path.open("ab") as stream:
            stream.write(_line(entry).encode())

    def discard(self) -> None:
        self._path.unlink()


def _line(value: Heading | Entry) -> str:
    return json.dumps(to_plain(value), separators=(",", ":")) + "\n"
