"""Runs tasks in processes of their own, so that a crash or a hang costs one task."""

import gc
import logging
import multiprocessing
import time
from multiprocessing.connection import wait

import torch

PATIENCE = 900


class Crash(str):
    """In place of the answer of a process that died, with the cause."""


def _serve(pipe, function):
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    # Tracing makes so many objects that collecting them takes a sixth of its time.
    gc.freeze()
    gc.set_threshold(200_000)
    while True:
        pipe.send(function(*pipe.recv()))


class _Worker:
    def __init__(self, function):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(theirs, function), daemon=True
        )
        self.process.start()
        theirs.close()

    def begin(self, task):
        self.task, self.since = task, time.monotonic()
        self.pipe.send(task)

    def answer(self):
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
        return Crash(f"exit code {self.process.exitcode}")


def answers(function, tasks, jobs):
    """Yields each task, `function(*task)` and its seconds, as they finish."""
    tasks, idle, busy = list(tasks), [], {}
    while tasks or busy:
        while tasks and len(busy) < jobs:
            worker = idle.pop() if idle else _Worker(function)
            worker.begin(tasks.pop(0))
            busy[worker.pipe] = worker
        for worker in map(busy.pop, wait(busy, timeout=10)):
            yield worker.task, worker.answer(), time.monotonic() - worker.since
            idle += [worker] * worker.process.is_alive()
        for worker in busy.values():
            if time.monotonic() - worker.since > PATIENCE:
                worker.process.kill()
