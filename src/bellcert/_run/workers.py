"""Runs blocks here or on an executor, and hands back their harvests in block order."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from bellcert._arguments import whole_number
from bellcert._errors import InputError
from bellcert._jobs import Harvest
from bellcert._run.blocks import Block, Drawer

_TASK_SECONDS = 0.2
_RETRIES = 3


class Workers:
    """`workers` local processes, the user's `executor`, or else this process."""

    def __init__(self, workers: int | None, executor: Any) -> None:
        self._count = 1 if workers is None else whole_number(workers, "workers")
        if executor is not None and self._count > 1:
            raise InputError("Give workers or executor, not both.")
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        if executor is not None and not hasattr(executor, "submit"):
            raise InputError(
                f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
            )
        self._given: Executor | None = executor
        self._seconds_per_step = float("inf")

    @property
    def parallel(self) -> bool:
        return self._given is not None or self._count > 1

    def harvests(self, drawer: Drawer, blocks: Sequence[Block]) -> Generator[Harvest, None, None]:
        if not self.parallel or len(blocks) == 0 or getattr(drawer.source, "trusted", False):
            yield from map(drawer.draw, blocks)
            return
        payload, tasks, losses = _pickled(drawer), deque(self._tasks(blocks)), 0
        while tasks:
            futures: deque[Future[tuple[list[Harvest], float]]] = deque()
            try:
                submit = self._submitter()
                futures.extend(submit(_run_task, payload, task) for task in tasks)
                while futures:
                    harvests, seconds = futures[0].result()
                    self._seconds_per_step = seconds / max(1, sum(h.steps for h in harvests))
                    futures.popleft()
                    tasks.popleft()
                    losses = 0
                    yield from harvests
            except BrokenExecutor:  # a worker was lost: the same seeds give the same draws again
                losses += 1
                if losses > _RETRIES:
                    raise
            finally:
                self._abandon(futures)

    def _tasks(self, blocks: Sequence[Block]) -> list[Sequence[Block]]:
        """Timing only groups blocks, so it cannot change a draw."""
        size, steps = 1, max(block.steps for block in blocks)
        ways = max(self._count, 2)
        while (
            2 * size * ways <= len(blocks)
            and 2 * size * steps * self._seconds_per_step < _TASK_SECONDS
        ):
            size *= 2
        return [blocks[begin : begin + size] for begin in range(0, len(blocks), size)]

    def _submitter(self) -> Callable[..., Future[Any]]:
        return (self._given or self._pool()).submit

    def _pool(self) -> Any:
        from loky import get_reusable_executor

        return get_reusable_executor(self._count, timeout=60, initializer=_ignore_interrupts)

    def _abandon(self, futures: Sequence[Future[Any]]) -> None:
        if futures and self._given is None:
            self._pool().shutdown(wait=True, kill_workers=True)
            return
        for future in futures:
            future.cancel()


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


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the whole process group, but only the main process should act on it."""
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
