"""Runs blocks here or on an executor, and hands back their harvests in block order."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from bellcert._arguments import whole_number
from bellcert._errors import InputError
from bellcert._jobs import Harvest
from bellcert._run.blocks import Block, Drawer

_TASK_SECONDS = 0.5
_RETRIES = 3
_IDLE_SECONDS = 60


class Workers:
    """`workers` local processes, the user's `executor`, or else this process."""

    def __init__(self, workers: int | None, executor: Any) -> None:
        self._count = 1 if workers is None else whole_number(workers, "workers")
        if executor is not None and self._count > 1:
            raise InputError("Give workers or executor, not both.")
        if hasattr(executor, "get_executor"):  # a Dask client, which would merge identical calls
            self._count = sum(executor.nthreads().values())
            executor = executor.get_executor(pure=False)
        if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
            raise InputError(
                "executor must be a concurrent.futures.Executor or a Dask Client, "
                f"not {executor!r}."
            )
        self._given: Executor | None = executor
        self._seconds_per_step = float("inf")

    @property
    def parallel(self) -> bool:
        return self._given is not None or self._count > 1

    def harvests(self, drawer: Drawer, blocks: Sequence[Block]) -> Generator[Harvest, None, None]:
        if not self.parallel or drawer.source.trusted:
            yield from (drawer.draw(block) for block in blocks)
            return
        payload, tasks, losses = _pickled(drawer), deque(self._tasks(blocks)), 0
        while tasks:
            executor = self._given or _local_pool(self._count)
            futures: deque[Future[tuple[list[Harvest], float]]] = deque()
            try:
                futures.extend(executor.submit(_run_task, payload, task) for task in tasks)
                while futures:
                    harvests, seconds = futures[0].result()
                    self._seconds_per_step = seconds / sum(each.steps for each in harvests)
                    futures.popleft()
                    tasks.popleft()
                    losses = 0
                    yield from harvests
            except BrokenExecutor:  # a worker was lost: the same seeds give the same draws again
                losses += 1
                if losses > _RETRIES:
                    raise
            finally:
                self._abandon(executor, futures)

    def _tasks(self, blocks: Sequence[Block]) -> list[Sequence[Block]]:
        """Timing only groups blocks, so it cannot change a draw."""
        seconds = max(block.steps for block in blocks) * self._seconds_per_step
        size, most = 1, len(blocks) / max(self._count, 2)
        while 2 * size <= most and 2 * size * seconds < _TASK_SECONDS:
            size *= 2
        return [blocks[begin : begin + size] for begin in range(0, len(blocks), size)]

    def _abandon(self, executor: Any, futures: Sequence[Future[Any]]) -> None:
        if self._given is not None:
            for future in futures:
                future.cancel()
        elif futures:
            executor.shutdown(wait=True, kill_workers=True)


def _local_pool(count: int) -> Any:
    from loky import get_reusable_executor

    return get_reusable_executor(
        count, timeout=_IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),)
    )


def _serve(parent: int) -> None:
    """Leave Ctrl-C, which reaches the whole process group, to `parent`, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent:  # not so where a launcher stands between the two
        threading.Thread(target=watch, daemon=True).start()


def _pickled(drawer: Drawer) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(drawer))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The simulator or policy cannot be sent to workers ({error}). Open files, locks and "
            "connections inside `step`, or run without workers."
        ) from None


def _run_task(payload: bytes, blocks: Sequence[Block]) -> tuple[list[Harvest], float]:
    drawer: Drawer = pickle.loads(payload)  # a copy of its own, so threads share no environment
    began = time.perf_counter()
    return [drawer.draw(block) for block in blocks], time.perf_counter() - began
