"""The folder that a run writes into."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from krkgpu import export
from krkgpu.errors import InputError
from krkgpu.harness.journal import JOURNAL_FILE
from krkgpu.harness.storage import RESULTS_FILE
from krkgpu.model import MODEL_FILE, TEST_ROWS_FILE

# Every file that a finished run or `export` may leave, results first. No other is ever touched.
OUTPUTS = (
    *(RESULTS_FILE, MODEL_FILE, TEST_ROWS_FILE, "report.md", "report.html", "roc.png", "roc.csv"),
    *("heatmap-coarse.png", "heatmap-fine.png", "differences.png", "violations.png", "growth.png"),
    *(export.MODEL_FILE, export.ROWS_FILE),
)
_LOCK_FILE = ".lock"


@dataclass(frozen=True)
class Destination:
    folder: Path | None = None  # By default a new one under results/.
    force: bool = False
    resume: bool = False

    def check(self) -> None:
        """Refuse a folder in which a run would overwrite something."""
        folder = self.folder
        if folder is None:
            if self.resume:
                raise InputError("--resume needs --out, the folder of the run to resume")
            return
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, and --out needs a folder")
        if self.force or (self.resume and (self._has(JOURNAL_FILE) or self._has(RESULTS_FILE))):
            return
        if self._has(JOURNAL_FILE) and not self._has(RESULTS_FILE):
            raise InputError(
                f"{folder} has a run that is in progress or was stopped; finish it with --resume, "
                "start again with --force, or use another --out"
            )
        if taken := [name for name in OUTPUTS if self._has(name)]:
            raise InputError(
                f"{folder} already has {taken[0]}; use another --out, or --force to replace it"
            )

    def has_finished_run(self) -> bool:
        """Return whether the run to be resumed has nothing left to do."""
        return (
            self.resume
            and not self.force
            and self._has(RESULTS_FILE)
            and not self._has(JOURNAL_FILE)
        )

    def _has(self, name: str) -> bool:
        return self.folder is not None and (self.folder / name).exists()


@contextmanager
def claim_folder(destination: Destination) -> Iterator[Path]:
    """Hold the folder for this run alone. The lock ends with the process, however that ends."""
    import filelock

    folder = destination.folder or _new_folder(Path("results"))
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder}; wait for it, or use another --out"
        ) from None
    try:
        destination.check()
        yield folder
    finally:
        lock.release()


def clear_outputs(folder: Path) -> None:
    """Remove an earlier run's files, so that none can be taken for this run's."""
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder
