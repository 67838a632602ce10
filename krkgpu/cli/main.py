"""The entry point: every error becomes one line and an exit status."""

import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import typer

from krkgpu.cli.commands import app
from krkgpu.support.errors import BackendError, InputError, describe, log
from krkgpu.support.machine import collect_garbage_rarely
from krkgpu.support.text import printable, wrapped

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:  # Tracebacks, with their lines.
            print(record.getMessage(), file=sys.stderr)
            return
        text = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        print(
            wrapped(text) if sys.stderr.isatty() else printable(text), file=sys.stderr, flush=True
        )


def program() -> NoReturn:
    collect_garbage_rarely()
    status = main()
    gc.freeze()  # Spares a last walk through every module.
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # The console may not be able to show a label.
            stream.reconfigure(errors="backslashreplace")
    log.handlers = [_Notices()]
    log.setLevel(logging.DEBUG if os.environ.get("KRKGPU_DEBUG") else logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        status = app(arguments, prog_name="krkgpu", standalone_mode=False)
        sys.stdout.flush()
        return int(status or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except InputError as error:
        first, *more = getattr(error, "lines", [describe(error)])
        return _fail(first, BAD_INPUT, more)
    except (BackendError, MemoryError) as error:
        return _fail(describe(error), FAILED)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(message, FAILED if error.errno in _DISK_FAULTS else BAD_INPUT)
    except Exception as error:
        # Typer's usage errors have no public base class that all its versions share.
        if not hasattr(error, "format_message"):
            raise
        return _fail(" ".join(error.format_message().split()), BAD_INPUT)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _fail(message: str, status: int, more: Sequence[str] = ()) -> int:
    for line in (f"error: {message}", *more):
        _say(line)
    return status


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
