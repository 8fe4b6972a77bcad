"""Holds Lazuli against PyTorch's OpInfo database. A second run goes on where the first stopped."""

import argparse
import functools
import json
import os
import re
import sys
import time
from pathlib import Path

import workers

from conformance import summary
from conformance.entries import DTYPE_NAMED, ENTRIES, dtypes_of
from conformance.judge import JUDGES, OWN_JUDGES, TARGETS, judge


def after_a_crash(front_end, cause):
    verdict = {"verdict": "crashed", "reason": cause, "samples": 0, "ops": []}
    return dict.fromkeys(TARGETS if front_end == "export" else [front_end], verdict)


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
        limited = functools.partial(judge, limit=options.samples)
        for count, (task, ways, seconds) in enumerate(
            workers.answers(limited, tasks, options.jobs), 1
        ):
            if isinstance(ways, workers.Crash):
                ways = after_a_crash(task[1], ways)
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
