import sys

import pytest

from forestall.studies.jobs import run_jobs


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local


def test_jobs_run_on_a_dask_executor(cluster):
    with cluster.get_client() as client:
        items = [3, 1, 3, 3, 2]  # Dask gives equal calls one key
        for ordered, arrange in ((True, list), (False, sorted)):
            done = run_jobs(lambda x: 2 * x, items, executor=client.get_executor(), ordered=ordered)
            assert arrange(done) == arrange([6, 2, 6, 6, 4])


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
