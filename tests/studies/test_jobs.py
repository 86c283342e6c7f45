import io
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

from forestall.base.errors import InputError
from forestall.studies.jobs import run_campaign, run_jobs


def test_results_are_the_same_to_the_bit_wherever_they_run():
    def long_sum(seed):
        x = np.random.default_rng(seed).normal(size=30_000)
        return float(x @ x), {pool["num_threads"] for pool in threadpool_info()}

    here = list(run_jobs(long_sum, range(6), workers=1))
    assert list(run_jobs(long_sum, range(6), workers=2)) == here
    assert all(threads <= {1} for _, threads in here)
    with ThreadPoolExecutor(3) as executor:
        assert list(run_jobs(lambda x: x * x, range(999), executor=executor)) == [
            x * x for x in range(999)
        ]
        assert executor.submit(abs, -1).result() == 1  # it is left open


def test_tiny_jobs_start_no_process():
    assert set(run_jobs(lambda _: os.getpid(), range(50))) == {os.getpid()}
    assert list(run_jobs(abs, [], workers=2)) == []


def test_a_campaign_uses_the_cores_that_it_repays(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert set(run_campaign(lambda _: os.getpid(), range(199), None, None)) == {os.getpid()}
    assert os.getpid() not in set(run_campaign(lambda _: os.getpid(), range(200), None, None))


def test_a_job_that_cannot_travel_says_what_to_do():
    lock = threading.Lock()
    with pytest.raises(InputError, match="workers=1"):
        list(run_jobs(lambda _: lock.locked(), range(6), workers=2))


def test_two_sets_of_jobs_run_at_once():
    program = """
from concurrent.futures import ThreadPoolExecutor
from forestall.studies.jobs import run_jobs
squares = lambda _=None: run_jobs(lambda x: x * x, range(40), workers=2)
assert list(zip(squares(), squares())) == [(x * x, x * x) for x in range(40)]
with ThreadPoolExecutor(2) as threads:
    assert list(threads.map(lambda _: sum(squares()), range(2))) == [20540, 20540]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_unordered_results_do_not_wait_for_earlier_jobs(tmp_path):
    def job(item):
        while item == "slow" and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return item

    with ThreadPoolExecutor(2) as executor:
        results = run_jobs(job, ["slow", "quick"], executor=executor, ordered=False)
        first = next(results)
        (tmp_path / "go").touch()
        assert [first, *results] == ["quick", "slow"]


def test_errors_and_dead_workers_are_raised():
    with pytest.raises(ZeroDivisionError):
        list(run_jobs(lambda x: 1 / x, range(50), workers=2))
    with pytest.raises(ChildProcessError, match="fewer workers"):
        list(run_jobs(os._exit, [1, 1], workers=2))


@pytest.mark.parametrize("workers", [0, -1, 1.5, True, 10**6])
def test_bad_workers_are_refused_before_any_job(workers):
    with pytest.raises(InputError, match="workers"):
        run_jobs(abs, [1], workers=workers)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    list(run_jobs(time.sleep, [0.55, 0], workers=1, label="napping"))
    assert ("napping" in screen.getvalue()) == terminal


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_script_with_no_main_guard_leaves_nothing_running(tmp_path, stop):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, signal, time\n"
        "from forestall.studies.jobs import run_campaign, run_jobs\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "job = lambda _: (os.write(1, b'%d\\n' % os.getpid()), time.sleep(60))\n"
        "list(run_jobs(job, range(9), workers=2))\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        parent.send_signal(stop)
        parent.communicate(timeout=30)  # the pipe closes once every worker has gone
    assert len(workers) == 2
    for pid in filter(psutil.pid_exists, workers):
        assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
