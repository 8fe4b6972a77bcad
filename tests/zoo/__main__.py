"""Holds Lazuli against eager on many architectures. A second run resumes the first."""

import argparse
import functools
import json
import os
import re
import sys
from pathlib import Path

import workers

from zoo import summary
from zoo.judge import JUDGES, MAKERS, TARGETS, judge


def parse_options():
    parser = argparse.ArgumentParser(prog="zoo", description=__doc__)
    parser.add_argument("models", nargs="?", default=".*", help="a regular expression")
    parser.add_argument("--front-ends", nargs="+", choices=JUDGES, default=list(JUDGES))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--results", type=Path, default=summary.RESULTS, help="a file")
    parser.add_argument("--retry", action="store_true", help="repeat what did not compile")
    parser.add_argument("--resize", action="store_true", help="trace every model for any image")
    return parser.parse_args()


def is_settled(row):
    return all(way["verdict"] in ("compiled", "beyond PyTorch") for way in row["ways"].values())


def main():
    options = parse_options()
    done = {
        (row["model"], row["front_end"])
        for row in summary.read(options.results)
        if is_settled(row) or not options.retry
    }
    names = [name for name in MAKERS if re.fullmatch(options.models, name)]
    if not names:
        sys.exit(f"no model matches {options.models}; one is {next(iter(MAKERS))}")
    tasks = [(name, way) for way in options.front_ends for name in names if (name, way) not in done]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    with options.results.open("a") as file:
        chosen = functools.partial(judge, always_resizes=options.resize)
        answers = workers.answers(chosen, tasks, options.jobs)
        for count, ((name, front_end), ways, seconds) in enumerate(answers, 1):
            if isinstance(ways, workers.Crash):
                crash = {"verdict": "crashed", "reason": ways}
                ways = dict.fromkeys(TARGETS if front_end == "export" else [front_end], crash)
            row = {"model": name, "front_end": front_end, "seconds": seconds, "ways": ways}
            print("\n" + json.dumps(row), end="", file=file, flush=True)
            for way, found in ways.items():
                if found["verdict"] != "compiled":
                    remark = f"{found['verdict']}: {found['reason']}"
                    print(f"[{count}/{len(tasks)}]", name, way, remark, flush=True)
    rows = summary.read(options.results)
    print(summary.figures(rows), summary.exceptions(rows), sep="\n\n")
    found = {way["verdict"] for row in rows for way in row["ways"].values()}
    sys.exit(bool(found & {"wrong", "crashed"}))


main()
