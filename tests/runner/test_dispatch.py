import logging
import os
import signal
import time
import uuid
from contextlib import nullcontext

import pytest

from mstk.errors import InputError, MstkError
from mstk.runner import THREADS, Failure, Resident, open_runner
from mstk.writing import check_output, scratch_folders, sole_writer
from tests.runner.dask_processes import wait_until


@pytest.fixture
def runner(cluster):
    cluster.worker_pids()
    with open_runner(cluster=cluster.address) as opened:
        yield opened


def test_ten_thousand_quick_items_each_give_their_own_result(runner):
    def work(number):
        if number % 1000 == 7:
            raise InputError(f"no {number}")
        return number**2

    expected = {n: Failure(f"no {n}") if n % 1000 == 7 else n**2 for n in range(10_000)}
    for each in (runner, THREADS):
        outcomes = list(each.each(work, range(10_000), at_once=2))
        assert (len(outcomes), dict(outcomes)) == (10_000, expected)


def test_each_worker_opens_a_resident_once(runner, cluster):
    resident = Resident(lambda: nullcontext((os.getpid(), uuid.uuid4())))
    outcomes = runner.each(lambda _: time.sleep(0.02) or resident.get(), range(40), at_once=2)
    assert sorted(pid for pid, _ in {seen for _, seen in outcomes}) == cluster.worker_pids()


def test_messages_reach_the_user_and_other_errors_end_the_job(runner, cluster, caplog):
    list(runner.each(logging.getLogger("mstk.far").warning, ["100% sure"], at_once=1))
    assert caplog.record_tuples == [("mstk.far", logging.WARNING, "100% sure")]
    with pytest.raises(ZeroDivisionError):
        list(runner.each(lambda number: 1 / number, range(50), at_once=1))
    left = cluster.client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in left.values() for name in names if name.startswith("mstk")]


def test_a_worker_that_is_nearly_full_goes_on(runner, cluster):
    def limit(dask_worker, size):
        dask_worker.memory_manager.memory_limit = size

    def states():
        return set(cluster.client.run(lambda dask_worker: dask_worker.status.name).values())

    cluster.client.run(limit, size=10**6)  # Only its nanny would end it, and keeps the old limit.
    try:
        wait_until(lambda: states() == {"paused"})
        assert dict(runner.each(abs, [-1, -2], at_once=1)) == {0: 1, 1: 2}
    finally:
        cluster.client.run(limit, size=10**11)


def test_no_more_items_run_together_than_they_allow(runner):
    def span(_):
        return time.time(), time.sleep(0.1) or time.time()

    spans = sorted(dict(runner.each(span, range(4), at_once=1, in_all=lambda _: 1)).values())
    assert all(spans[n][1] <= spans[n + 1][0] for n in range(3))


def test_a_worker_that_cannot_see_the_output_folder_says_so(runner, tmp_path):
    with sole_writer():
        check_output(tmp_path / "out", [], ours=False)
        scratch_folders()[(tmp_path / "out").resolve()].rmdir()
        with pytest.raises(MstkError, match="file system that all nodes share"):
            runner.ask(lambda: 1)


def test_an_item_that_kills_its_worker_costs_only_itself():
    def work(number):
        if number == 30:
            os.kill(os.getpid(), signal.SIGKILL)
        return -number

    with open_runner(workers=2) as runner:
        outcomes = dict(runner.each(work, range(100), at_once=2))
    assert "3 workers died over it" in outcomes.pop(30).message
    assert outcomes == {n: -n for n in range(100) if n != 30}
