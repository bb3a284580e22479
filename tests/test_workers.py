"""One seed gives one result, wherever the blocks are drawn."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from data.simulators import essence

import bellcert as bc


def ask(hook=lambda length: None, **options):
    def step(length, action, rng):  # a closure, over states that are discovered
        hook(length)
        return max(0, length + rng.integers(-1, 2 - action)), -min(length, 5) - action, False

    source = bc.Simulator(step, states=None, actions=2, reward_range=(-6, 0), start=0)
    return bc.optimize(source, gamma=0.7, epsilon=0.1, rng=0, **options)


def blackjack(policy=lambda hand: int(hand[0] < 17), **options):
    source = bc.from_gymnasium("Blackjack-v1")
    return bc.evaluate(source, policy, gamma=1, epsilon=0.2, rng=0, **options)


def test_local_workers_agree_even_if_one_is_killed(tmp_path):
    main, marker = os.getpid(), tmp_path / "alive"
    marker.touch()

    def die_once(length):
        if os.getpid() != main and marker.exists():
            marker.unlink(missing_ok=True)
            os._exit(1)

    alone = essence(ask())
    assert essence(ask(die_once, workers=2)) == alone
    assert not marker.exists()
    assert essence(blackjack(workers=2)) == essence(blackjack())


def test_an_error_in_a_worker_carries_the_result():
    main = os.getpid()
    with pytest.raises(ZeroDivisionError) as caught:
        ask(lambda length: 1 / (os.getpid() == main), workers=2)
    assert caught.value.result.stop_reason == "interrupted"


def test_threads_and_processes_agree():
    with ThreadPoolExecutor(3) as threads:
        assert essence(ask(executor=threads)) == essence(ask())
        assert essence(blackjack(executor=threads)) == essence(blackjack())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert essence(ask(executor=processes)) == essence(ask())


def test_a_dask_cluster_agrees():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        assert essence(ask(executor=client)) == essence(ask())


def test_what_cannot_be_shared_is_refused():
    lock, own = threading.Lock(), np.random.default_rng(0)
    with pytest.raises(bc.InputError, match="cannot be sent to workers"):
        ask(lambda length: lock.locked(), workers=2)
    with pytest.raises(bc.InputError, match="draws its action at random"):
        blackjack(lambda hand: own.integers(2), workers=2)
    with ThreadPoolExecutor(1) as threads, pytest.raises(bc.InputError, match="not both"):
        ask(workers=2, executor=threads)


KILLED = """
import os, signal
import bellcert as bc

def step(state, action, rng):
    return 0, rng.random(), False

bc.evaluate(bc.Simulator(step, states=1, reward_range=(0, 1)), gamma=0.5, epsilon=0.1, workers=2)
print("drawn", flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there a process keeps its parent's id")
def test_workers_do_not_outlive_a_killed_run():
    # The pipe stays open for as long as any worker lives.
    run = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True, timeout=55)
    assert (run.stdout, run.returncode) == ("drawn\n", -9)
