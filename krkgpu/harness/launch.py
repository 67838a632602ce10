"""Starting a backend's process. Nothing heavy is imported here, so that it can be done first."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A backend spends its jobs on fits, so each library beneath it gets one thread.
_ONE_THREAD = dict.fromkeys(
    (
        *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
        *("VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"),
    ),
    "1",
)
_waiting: list["subprocess.Popen[bytes]"] = []


def _launch() -> "subprocess.Popen[bytes]":
    # A new interpreter, which unlike multiprocessing does not import the caller's script again.
    # In a group of its own, Ctrl-C reaches the parent alone, which then stops it.
    import_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "krkgpu.harness.child"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **_ONE_THREAD, "PYTHONPATH": import_path},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def take_process() -> "subprocess.Popen[bytes]":
    return _waiting.pop() if _waiting else _launch()


@contextmanager
def launched_early() -> Iterator[None]:
    """Have the first backend's process load its libraries while the data is read."""
    _waiting.append(_launch())
    try:
        yield
    finally:
        while _waiting:
            with _waiting.pop() as process:
                process.kill()
