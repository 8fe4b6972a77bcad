"""Holds Lazuli against PyTorch's OpInfo database. A second run goes on where the first stopped."""

import argparse
import json
import logging
import multiprocessing
import os
import re
import sys
import time
from multiprocessing.connection import wait
from pathlib import Path

import torch

from conformance import summary
from conformance.entries import DTYPE_NAMED, ENTRIES, dtypes_of
from conformance.judge import JUDGES, OWN_JUDGES, TARGETS, judge

PATIENCE = 900


def serve(pipe, limit):
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    while True:
        pipe.send(judge(*pipe.recv(), limit))


class Worker:
    """A process of its own, so that a crash or a hang costs one verdict."""

    def __init__(self, limit):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=serve, args=(theirs, limit), daemon=True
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
        crash = {
            "verdict": "crashed",
            "reason": f"exit code {self.process.exitcode}",
            "samples": 0,
            "ops": [],
        }
        return dict.fromkeys(TARGETS if self.task[1] == "export" else [self.task[1]], crash)


def run(tasks, jobs, limit):
    idle, busy = [], {}
    while tasks or busy:
        while tasks and len(busy) < jobs:
            worker = idle.pop() if idle else Worker(limit)
            worker.begin(tasks.pop(0))
            busy[worker.pipe] = worker
        for worker in map(busy.pop, wait(busy, timeout=10)):
            yield worker.task, worker.answer(), time.monotonic() - worker.since
            idle += [worker] * worker.process.is_alive()
        for worker in busy.values():
            if time.monotonic() - worker.since > PATIENCE:
                worker.process.kill()


def parse_options():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("entries", nargs="?", default=".*", help="a regular expression")
    parser.add_argument("--front-ends", nargs="+", choices=JUDGES, default=list(OWN_JUDGES))
    parser.add_argument("--dtypes", nargs="+", choices=DTYPE_NAMED, default=list(DTYPE_NAMED))
    parser.add_argument("--samples", type=int, help="at most this many of each entry")
    parser.add_argument("--shard", default="1/1", help="2/4 is the second of four parts")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--results", type=Path, default=summary.RESULTS, help="a folder")
    parser.add_argument("--retry", action="store_true", help="repeat what did not compile")
    return parser.parse_args()


def main():
    options = parse_options()
    part, parts = map(int, options.shard.split("/"))
    done = {
        (row["entry"], row["front_end"], row["dtype"])
        for row in summary.read(options.results)
        if row["limit"] in (None, options.samples)
        and not (
            options.retry and any(way["verdict"] != "compiled" for way in row["ways"].values())
        )
    }
    tasks = [
        (name, front_end, dtype)
        for front_end in options.front_ends
        for dtype in options.dtypes
        for name, op in list(ENTRIES.items())[part - 1 :: parts]
        if re.fullmatch(options.entries, name)
        and dtype in (dtypes_of(op) if front_end == "lazy" else [summary.main_dtype(op)])
        and (name, front_end, dtype) not in done
    ]
    options.results.mkdir(parents=True, exist_ok=True)
    with (options.results / f"shard-{part}-of-{parts}.jsonl").open("a") as file:
        for count, (task, ways, seconds) in enumerate(
            run(tasks.copy(), options.jobs, options.samples), 1
        ):
            row = dict(zip(("entry", "front_end", "dtype"), task, strict=True))
            row |= {"ways": ways, "limit": options.samples, "seconds": seconds, "at": time.time()}
            print(json.dumps(row), file=file, flush=True)
            for way, found in ways.items():
                if found["verdict"] != "compiled":
                    print(
                        f"[{count}/{len(tasks)}]",
                        task[0],
                        task[2],
                        way,
                        f"{found['verdict']}: {found['reason']}",
                        flush=True,
                    )
    rows = summary.read(options.results)
    print(summary.figures(rows))
    sys.exit(
        any(way["verdict"] in ("wrong", "crashed") for row in rows for way in row["ways"].values())
    )


main()
