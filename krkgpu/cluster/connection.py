"""Reaching a cluster, or starting one here."""

import logging
from typing import Any

from krkgpu.errors import InputError, describe

LOCAL = "local"
_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS, _WORKER_SECONDS = 5, 60


def connect(scheduler: str, jobs: int) -> Any:
    """Return a client with at least one worker. A local cluster has a process for each job."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask; pip install ".[dask]" in the krkgpu checkout'
        ) from error
    try:
        if scheduler == LOCAL:
            return distributed.Client(
                n_workers=jobs,
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask cluster with a worker answers at {scheduler} ({describe(error)}); check the "
            "address, or use --scheduler local"
        ) from error
    return client
