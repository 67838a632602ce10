"""python -m krkgpu.accel [-v] (SCRIPT | -m MODULE) [ARGS]

Run a script or a module as python would, with krkgpu's solver behind scikit-learn's SVMs and
their searches.

  -v, --verbose  End with a table of the fits that were ours, and why the others were not.
"""

import atexit
import builtins
import importlib.util
import os
import pkgutil
import runpy
import sys
import tempfile
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any, NoReturn

from krkgpu.estimators import fit_log
from krkgpu.estimators.accel.patching import patch_sklearn


def main(words: list[str], launcher: str) -> None:
    """Run the command line. `launcher` is the file that Python was started on."""
    verbose = words[:1] in (["-v"], ["--verbose"])
    if verbose:
        words = words[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    is_module = words[:1] == ["-m"]
    if is_module:
        words = words[1:]
    if not words:
        _refuse("name a script, or a module after -m; see --help")
    if words[0].startswith("-"):
        _refuse(f"there is no option {words[0]}; see --help")
    if not is_module and not os.path.exists(words[0]):
        _refuse(f"can't open file {os.path.abspath(words[0])!r}: no such file or directory")
    if verbose:
        _report_at_exit()
    patch_sklearn()
    sys.argv = words
    try:
        if is_module:
            _run_module(words[0])
        else:
            _run_script(words[0])
    except BaseException:
        _hide_frames_in({launcher, __file__, runpy.run_path.__code__.co_filename})
        raise


def _refuse(message: str, status: int = 2) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _run_module(name: str) -> None:
    package = name.partition(".")[0]
    if not package or importlib.util.find_spec(package) is None:
        _refuse(f"No module named {package}", status=1)
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(path: str) -> None:
    """Run a script as `python` would.

    It stays `__main__` to the end, so that what runs at exit can still pickle its classes.
    """
    if not sys.flags.safe_path:
        del sys.path[0]  # The current folder, which `python -m` has put there.
    if pkgutil.get_importer(path) is not None:  # A folder or an archive.
        runpy.run_path(path, run_name="__main__")
        return
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    path = os.path.abspath(path)
    script = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(script).update(__file__=path, __loader__=loader, __cached__=None, __builtins__=builtins)
    sys.modules["krkgpu.accel"] = sys.modules["__main__"]  # Keeps the launcher alive.
    sys.modules["__main__"] = script
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))


def _hide_frames_in(files: set[str]) -> None:
    """Leave our frames out of the traceback. Python still prints it, and sets the exit status."""
    hook = sys.excepthook

    def show(kind: Any, error: BaseException, frames: TracebackType | None) -> None:
        while frames and frames.tb_frame.f_code.co_filename in files:
            frames = frames.tb_next
        hook(kind, error.with_traceback(frames), frames)

    sys.excepthook = show


def _report_at_exit() -> None:
    descriptor, path = tempfile.mkstemp(prefix="krkgpu-fits-")
    os.close(descriptor)
    fit_log.write_to(path)
    process = os.getpid()

    def report() -> None:
        if os.getpid() == process:  # Not in a fork.
            sys.stdout.flush()
            print(fit_log.table(), file=sys.stderr)
            os.remove(path)

    atexit.register(report)
