"""The folder that a run writes into: which files are its own, and who may write there."""

import itertools
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from krkgpu.benchmarking.harness.journal import JOURNAL_FILE, read_journal
from krkgpu.benchmarking.results import RESULTS_FILE, Experiment, load_results
from krkgpu.storage.model_file import MODEL_FILE, TEST_ROWS_FILE
from krkgpu.storage.own_files import is_own, remove_own, write_own
from krkgpu.support.errors import InputError, log
from krkgpu.support.files import require_replaceable
from krkgpu.support.sparse import row_blocks
from krkgpu.svm.metrics.roc import Roc
from krkgpu.tables.export import LIBSVM_MODEL_FILE, LIBSVM_ROWS_FILE, ONNX_FILE, SKLEARN_FILE

EXACT_ROC_FILE = "roc-exact.csv"
SUITE_FILE = "suite.json"
# Every file that a finished run or `export` may leave, results first.
OUTPUTS = (
    RESULTS_FILE,
    MODEL_FILE,
    TEST_ROWS_FILE,
    "report.md",
    "report.html",
    "roc.png",
    "roc.csv",
    "heatmap-coarse.png",
    "heatmap-fine.png",
    "differences.png",
    "violations.png",
    "growth.png",
    "rounds.png",
    "importance.png",
    "predictions.png",
    "residuals.png",
    "calibration.png",
    "confusion.png",
    "times.png",
    EXACT_ROC_FILE,
    LIBSVM_MODEL_FILE,
    LIBSVM_ROWS_FILE,
    SKLEARN_FILE,
    ONNX_FILE,
    SUITE_FILE,
)
_NEEDED = (RESULTS_FILE, MODEL_FILE, TEST_ROWS_FILE, JOURNAL_FILE)  # No run can do without these.
_LOCK_FILE = ".lock"


@dataclass(frozen=True)
class Destination:
    """Where a run is to write, and what it may do to a run that is there."""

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
        for name in _NEEDED:
            if (self.force or self.resume) and self._has(name) and not is_own(folder / name):
                raise InputError(
                    f"krkgpu did not write {folder / name}, and so does not replace it; move it, "
                    "or use another --out"
                )
        if self.force:  # Better now than after the search.
            require_replaceable(folder / name for name in OUTPUTS)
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

    def begun(self) -> Experiment | None:
        """Return the experiment of the run that is to be resumed, if any is.

        That run reads its file by the rules with which it began, and keeps its defaults.
        """
        if self.resume and self.folder and self._has(JOURNAL_FILE):
            heading, _ = read_journal(self.folder)
            return heading.experiment
        if self.resume and self.folder and self._has(RESULTS_FILE):
            return load_results(self.folder).experiment
        return None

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


def save_exact_roc(folder: Path, curve: Roc) -> None:
    """Write the curve with a point for each distinct score, which is too many for results.json."""
    points = np.column_stack([np.append(np.inf, curve.thresholds), curve.fpr, curve.tpr])
    lines = [b"threshold,fpr,tpr\n"]
    for part in row_blocks(len(points), 32):
        pattern = b"%r,%.10g,%.10g\n" * len(points[part])
        lines.append(pattern % tuple(points[part].ravel().tolist()))
    write_missing(folder, {EXACT_ROC_FILE: b"".join(lines)})


def write_missing(folder: Path, files: dict[str, bytes]) -> None:
    """Write those of the files that the folder lacks. One of the user's stays, with a warning."""
    for name in files:
        if (folder / name).exists() and not is_own(folder / name):
            log.warning(f"{folder / name} is not as krkgpu wrote it, so it is left as it is")
    write_own(folder, {name: files[name] for name in files if not (folder / name).exists()})


def clear_outputs(folder: Path, keep: Collection[str] = ()) -> None:
    """Remove an earlier run's files, so that none can be taken for this run's."""
    remove_own(folder, [name for name in OUTPUTS if name not in keep])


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
