"""Checks and times Lazuli on a GPU, with no network. A second run goes on from the first."""

import argparse
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from gpu_check.sizes import REHEARSAL

ROOT = Path(__file__).parents[2]
BUNDLE, WORK = ROOT / "build" / "gpu-bundle", ROOT / "build" / "gpu-check"
LAZULI = "-c", "from _lazuli_launcher import main; main()"


def parts(backend, folder):
    """Python's arguments for each."""
    workers = min(8, len(os.sched_getaffinity(0)))
    pytest = "-m", "pytest", "-q", "--tb=short", "--show-capture=no", f"--backend={backend}"
    bench = *LAZULI, "bench", "--backend", backend, "--modes", "train", "--rounds", "3"
    return {
        "device": (*pytest, "tests/backends/test_pjrt.py"),
        "ops": (*pytest, f"-n{workers}", "tests/ops", "-k", "not export", "--one-in=11"),
        "bert": (*bench, "-o", folder / "bert", "tests/gpu_check/bert.py"),
        "resnet50": (*bench, "-o", folder / "resnet50", "tests/gpu_check/resnet50.py"),
        "mask_rcnn": ("-m", "gpu_check.mask_rcnn"),
        "threads": ("-m", "gpu_check.threads"),
    }


def unpack(backend):
    """Gives a folder for this wheel and backend, with the package in `site`."""
    wheel = next(BUNDLE.glob("*.whl"), None)
    if not wheel:
        sys.exit(f"There is no wheel in {BUNDLE}. Run `make gpu-bundle` where there is a network.")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()[:12]
    folder = WORK / f"{backend}-{digest}"
    if not (folder / "site").exists():
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "unpacking")
        (folder / "unpacking").rename(folder / "site")
    return folder


def run(arguments, variables, log, seconds):
    """Gives the exit status, or None if the time ran out."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)  # so that it ends its own workers
            process.wait()


def main():
    parser = argparse.ArgumentParser(prog="gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"to repeat; some of {', '.join(parts('', WORK))}")
    parser.add_argument("--backend", default="cuda", help="xla_cpu rehearses it, with small models")
    parser.add_argument("--seconds", type=int, default=540, help="it then stops (default: 540)")
    parser.add_argument("--logs", type=Path, help="a folder that gets a copy of each part's output")
    options = parser.parse_args()
    deadline, folder = time.monotonic() + options.seconds, unpack(options.backend)
    commands = parts(options.backend, folder)
    if unknown := set(options.parts) - commands.keys():
        parser.error(f"there is no part {min(unknown)}")
    variables = {
        "PYTHONPATH": os.pathsep.join(
            map(str, (folder / "site", ROOT / "tests", ROOT / "tests/models"))
        ),
        "LAZULI_CACHE_DIR": str(folder / "cache"),
        REHEARSAL: "1" * (options.backend == "xla_cpu"),
    }
    verdicts = {}
    for name in options.parts or commands:
        log, mark = folder / f"{name}.txt", folder / f"{name}.passed"
        if name in options.parts or not mark.exists():
            mark.unlink(missing_ok=True)
            if (left := deadline - time.monotonic()) <= 0:
                verdicts[name] = "not run"
                continue
            backend = options.backend if name == "mask_rcnn" else "cpu"
            status = run(commands[name], variables | {"LAZULI_BACKEND": backend}, log, left)
            if status == 0:
                mark.touch()
            else:
                verdicts[name] = "stopped" if status is None else "failed"
        verdicts.setdefault(name, "passed")
        tail = log.read_text(errors="replace").splitlines()[-14:]
        print(f"== {name}: {verdicts[name]}", *tail, sep="\n", flush=True)
        if options.logs:
            options.logs.mkdir(parents=True, exist_ok=True)
            shutil.copy(log, options.logs)
    print(", ".join(f"{name} {verdict}" for name, verdict in verdicts.items()))
    if {"stopped", "not run"} & set(verdicts.values()):
        print("The time ran out. Run it again to go on.")
    sys.exit(set(verdicts.values()) != {"passed"})


main()
