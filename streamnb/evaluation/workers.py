"""Spreading tasks over the cores. They run in processes, since planners spend much time in Python."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from streamnb.core.errors import StreamnbError

Answer = TypeVar("Answer")
# A task is given a function to call with the share of its work that is done.
Task = Callable[[Callable[[float], None]], Answer]

_REDRAW_SECONDS = 0.2
# Answers are handed on in order, so this bounds how many wait in memory behind a slow task.
_AHEAD_PER_WORKER = 8

_shares_done: MutableSequence[float] = []


def run_tasks(tasks: Sequence[Task[Answer]], show: Callable[[float], None]) -> Iterator[Answer]:
    """The answers in the order of the tasks. `show` hears the share of all the work that is done."""
    # A forked worker starts with the kernels loaded. Elsewhere than on Linux, forking is not safe.
    context = (
        multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context()
    )
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers, shares = min(cores, len(tasks)), context.RawArray("d", len(tasks))
    waiting, started = deque(enumerate(tasks)), deque[Future[Answer]]()
    earlier_children = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, context, _start_worker, (shares,)) as pool:
        try:
            while waiting or started:
                while waiting and len(started) < workers * _AHEAD_PER_WORKER:
                    number, task = waiting.popleft()
                    started.append(pool.submit(_run, number, task))
                wait(
                    [future for future in started if not future.done()] or started,
                    _REDRAW_SECONDS,
                    FIRST_COMPLETED,
                )
                show(sum(shares) / len(tasks))
                for future in started:
                    if future.done():
                        future.result()  # a failure need not wait its turn
                while started and started[0].done():
                    yield started.popleft().result()
        except BrokenProcessPool:
            raise StreamnbError("a worker process was killed, perhaps for lack of memory") from None
        finally:
            for child in set(multiprocessing.active_children()) - earlier_children if started else ():
                child.kill()


def _start_worker(shares: MutableSequence[float]) -> None:
    global _shares_done
    _shares_done = shares
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(number: int, task: Task[Answer]) -> Answer:
    def advance(share: float) -> None:
        _shares_done[number] = share

    answer = task(advance)
    advance(1.0)
    return answer
