"""Workers that are forked from a process which has already imported their libraries.

A new interpreter spends longer on imports than most tests on their search. Commands that a test
runs as programs of their own still start their workers as they do for a user.
"""

import functools
import multiprocessing
import os
import sys
import threading
from multiprocessing.connection import Connection
from unittest import mock

from krkgpu.support import worker

IMPORTED = [__name__, "krkgpu.benchmarking.timing.timed_backend", "sklearn.svm"]
ENVIRONMENT = {**worker._ONE_THREAD, **worker._NO_CUB}


class ForkedProcess:
    """As much of `subprocess.Popen` as a Worker uses."""

    def __init__(self, name, replies):
        context = multiprocessing.get_context("forkserver")
        requests, writing = os.pipe()
        self.stdin = os.fdopen(writing, "wb")
        files = [Connection(descriptor) for descriptor in (requests, replies, os.dup(2))]
        environment = {**os.environ, **ENVIRONMENT}
        self._process = context.Process(target=serve, args=(name, environment, *files), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        self._waiting = threading.Lock()
        for file in files:
            file.close()

    def wait(self):
        with self._waiting:  # The status can be read only once.
            self._process.join()
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stdin.close()
        self.wait()


def serve(name, environment, requests, replies, errors):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment, PYTHONPATH=os.pathsep.join(sys.path))
    os.dup2(requests.fileno(), 0)
    os.dup2(errors.fileno(), 1)
    os.dup2(errors.fileno(), 2)
    multiprocessing.current_process().daemon = False  # A local cluster has children.
    worker.serve(name, replies.fileno())


@functools.cache
def start_server():
    multiprocessing.set_forkserver_preload(IMPORTED)
    environment = {**ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)}
    with mock.patch.dict(os.environ, environment):
        multiprocessing.forkserver.ensure_running()


def launch(name):
    start_server()
    reading, writing = os.pipe()
    return worker._Launched(ForkedProcess(name, writing), os.fdopen(reading, "rb"))
