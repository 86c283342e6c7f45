import os
import subprocess
import sys

import pytest

from forestall.studies.jobs import run_jobs

LOCAL = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "scheduler_port": 0,
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOCAL) as local:
        yield local


def test_jobs_run_on_a_dask_executor(cluster):
    with cluster.get_client() as client:
        items = [3, 1, 3, 3, 2]  # Dask gives equal calls one key
        for ordered, arrange in ((True, list), (False, sorted)):
            done = run_jobs(lambda x: 2 * x, items, executor=client.get_executor(), ordered=ordered)
            assert arrange(done) == arrange([6, 2, 6, 6, 4])


def test_equal_jobs_each_run_on_dask(cluster):
    with cluster.get_client() as client:
        done = run_jobs(lambda _: os.urandom(8), [0] * 5, executor=client.get_executor())
        assert len(set(done)) == 5


def test_a_sweep_on_a_scheduler_is_the_local_one(cli, cluster):
    words = "sweep", "dropout", "--vary", "budget=0.01:0.05:0.01", "--json"
    assert cli(*words, "--scheduler", cluster.scheduler_address).json == cli(*words).json


def test_a_benchmark_runs_on_a_scheduler(cli, cluster, tmp_path):
    words = "bench", "horizon-12", "--solver", "dp", "--out", tmp_path / "runs.csv", "--json"
    (run,) = cli(*words, "--scheduler", cluster.scheduler_address).json["runs"]
    assert run["solved"]


def test_a_scheduler_without_dask_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = cli("sweep", "dropout", "--vary", "budget=0.1", "--scheduler", "unused")
    assert outcome.status == 2
    assert "dask[distributed]" in outcome.err


def test_a_lost_worker_and_then_a_lost_scheduler_each_get_one_line():
    distributed = pytest.importorskip("distributed")
    program = (
        "from forestall.cli import job_options, main\n"
        "job_options._CONNECT_SECONDS = 2\n"
        "raise SystemExit(main.main())"
    )
    with distributed.LocalCluster(n_workers=0, processes=False, **LOCAL) as empty:
        words = "sweep", "dropout", "--vary", "budget=0.1,0.2", "--scheduler"
        command = [sys.executable, "-c", program, *words, empty.scheduler_address]
        sweeping = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        waiting = sweeping.stderr.readline()
    rest = sweeping.communicate(timeout=60)[1].splitlines()
    assert "waiting for a Dask worker" in waiting
    assert (sweeping.returncode, len(rest)) == (2, 1), rest
    assert "scheduler is lost" in rest[0]
