"""A real Dask cluster of two worker processes, on the loopback address."""

import os
import signal
import socket
from pathlib import Path

import psutil
import pytest

from tests.cli.test_faults import assert_gone, lines_of, wait_for
from tests.support import SMALL, posix_only, start_command, stored

distributed = pytest.importorskip("distributed", reason="Dask is not installed")
pytestmark = posix_only
SEARCH = ["--backend", "batch-cpu", "--train-size", 2500]


@pytest.mark.slow
def test_counts_are_those_of_one_process_though_a_worker_is_killed(cli, no_plots):
    assert cli("run", *SEARCH, "--out", "alone").status == 0
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = client.run(os.getpid)
        process = start_command(
            "run", *SEARCH, "--scheduler", cluster.scheduler_address, "--out", "out"
        )
        wait_for(lambda: lines_of("out/journal.jsonl") >= 3, process)
        sent = [key for key in cluster.scheduler.tasks if str(key).startswith("loads")]
        os.kill(min(workers.values()), signal.SIGKILL)
        assert lines_of("out/journal.jsonl") < 20
        out, err = process.communicate(timeout=300)
    assert process.returncode == 0 and len(sent) == 1, err
    [run], [alone] = stored("out")["runs"], stored("alone")["runs"]
    assert (run["stages"], run["test"]) == (alone["stages"], alone["test"])
    assert run["environment"]["cluster"].startswith("2 workers") and "Dask cluster" in " ".join(
        out.split()
    )


@pytest.mark.slow
def test_a_local_cluster_gives_parity(cli, no_plots):
    backends = ["--backends", "batch-cpu,tests.plugins:Bare", "--certify"]
    outcome = cli("bench", *backends, *SMALL, "--scheduler", "local", "--jobs", 1, "--out", "out")
    assert outcome.status == 0 and stored("out")["parity"]["passed"], outcome
    assert stored("out")["runs"][0]["certificate"]["fits"] == 46


@pytest.mark.slow
def test_a_local_cluster_listens_on_loopback_and_dies_with_the_run():
    arguments = ["--backend", "tests.plugins:Endless", "--scheduler", "local", "--jobs", 2]
    process = start_command("run", *arguments, *SMALL, MARKER="fitting")
    wait_for(Path("fitting").exists, process)
    family = psutil.Process(process.pid).children(recursive=True)
    sockets = [each for member in family for each in member.net_connections()]
    process.kill()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert_gone(family)
    process.communicate()


@pytest.mark.slow
def test_an_address_with_no_cluster_is_one_error(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        outcome = cli("run", *SMALL, "--scheduler", address)
    assert address in outcome.refusal()


def test_more_classes_give_the_counts_of_one_process(cli, no_plots):
    search = ["run", "--multiclass", *SMALL, "--refine", "--folds", 2, "--backend", "batch-cpu"]
    assert cli(*search, "--out", "alone").status == 0
    assert cli(*search, "--scheduler", "local", "--jobs", 1, "--out", "out").status == 0
    [run], [alone] = stored("out")["runs"], stored("alone")["runs"]
    assert (run["stages"], run["test"]) == (alone["stages"], alone["test"])


@pytest.mark.slow
def test_a_librarys_scores_are_checked_on_a_cluster_too(cli, no_plots):
    outcome = cli(
        "run", "--backend", "tests.plugins:Tripled", *SMALL, "--scheduler", "local", "--jobs", 1
    )
    assert outcome.status == 1 and "do not follow from its coefficients" in outcome.err
