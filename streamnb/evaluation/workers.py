"""Spreading tasks over the cores. They run in processes, since planners spend much time in Python.

The standard pools are of no use here: a signal that interrupts one of their calls can leave a lock held, and
a worker that is killed can leave their thread reading half an answer. Either way the command never ends.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeVar

from streamnb.core.errors import StreamnbError

Answer = TypeVar("Answer")
# A task is given a function to call with the share of its work that is done.
Task = Callable[[Callable[[float], None]], Answer]

_REDRAW_SECONDS = 0.2
# Answers are handed on in order, so this bounds how many wait in memory behind a slow task.
_AHEAD_PER_WORKER = 8


def run_tasks(tasks: Sequence[Task[Answer]], show: Callable[[float], None]) -> Iterator[Answer]:
    """The answers in the order of the tasks. `show` hears the share of all the work that is done."""
    # A forked worker starts with the kernels loaded. Elsewhere than on Linux, forking is not safe.
    context = (
        multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context()
    )
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    shares = context.RawArray("d", len(tasks))
    workers: list[BaseProcess] = []
    idle: list[Connection] = []
    busy: dict[Connection, int] = {}
    answers: dict[int, Answer] = {}
    started = handed_on = 0
    try:
        for _ in range(min(cores, len(tasks))):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(theirs, shares), daemon=True)
            worker.start()
            theirs.close()
            workers.append(worker)
            idle.append(ours)
        while handed_on < len(tasks):
            try:
                while idle and started < min(len(tasks), handed_on + len(workers) * _AHEAD_PER_WORKER):
                    pipe = idle.pop()
                    pipe.send((started, tasks[started]))
                    busy[pipe], started = started, started + 1
                ready = wait(busy, _REDRAW_SECONDS)
                replies = {pipe: pipe.recv() for pipe in busy if pipe in ready}
            except (EOFError, OSError):
                raise StreamnbError("a worker process was killed, perhaps for lack of memory") from None
            for pipe, reply in replies.items():
                if isinstance(reply, Exception):
                    raise reply
                answers[busy.pop(pipe)] = reply
                idle.append(pipe)
            show(sum(shares) / len(tasks))
            while handed_on in answers:
                yield answers.pop(handed_on)
                handed_on += 1
    finally:
        for process in workers:
            process.kill()
            process.join()


def _work(pipe: Connection, shares: MutableSequence[float]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    while True:
        number, task = pipe.recv()
        try:
            reply = task(partial(shares.__setitem__, number))
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = error
        shares[number] = 1.0
        pipe.send(reply)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
