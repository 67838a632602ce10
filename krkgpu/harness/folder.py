"""The folder that a run writes into."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from krkgpu.errors import InputError
from krkgpu.harness.storage import RESULTS_FILE
from krkgpu.model import MODEL_FILE, TEST_ROWS_FILE

# Every file that a finished run may leave, results first. No other is ever touched.
OUTPUTS = (
    *(RESULTS_FILE, MODEL_FILE, TEST_ROWS_FILE, "report.md", "roc.png", "roc.csv"),
    *("heatmap-coarse.png", "heatmap-fine.png"),
)
_LOCK_FILE = ".lock"


def check_folder(folder: Path, force: bool) -> None:
    """Refuse a folder in which a run would overwrite something."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, and --out needs a folder")
    taken = [name for name in OUTPUTS if (folder / name).exists()]
    if taken and not force:
        raise InputError(
            f"{folder} already has {taken[0]}; use another --out, or --force to replace it"
        )


@contextmanager
def claim_folder(folder: Path | None, force: bool) -> Iterator[Path]:
    """Hold the given folder, or a new one under results/, for this run alone."""
    import filelock

    folder = folder or _new_folder(Path("results"))
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another run is using {folder}; wait for it, or use another --out"
        ) from None
    try:
        check_folder(folder, force)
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
