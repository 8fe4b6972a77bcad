"""Runs one entry in one dtype through one front end, and gives a verdict for each way."""

import functools
import itertools
import random
import re
import warnings

import lazuli
import torch
import torch._lazy.metrics
from counters import count
from front_ends import is_beyond_tosa, tensors_in
from lazuli import _C
from lazuli._export import lowering, model_tracing
from lazuli._fx.nodes import op_name
from outside_runners import RUNNERS, running_on
from torch.utils._pytree import tree_leaves

from conformance.entries import DTYPE_NAMED, ENTRIES, family_of
from conformance.forms import other_forms
from conformance.sizes import growing_trials
from conformance.trials import Trial, is_inexact, on_host

# From the best to the worst. An entry gets the worst of its samples.
VERDICTS = ["compiled", "fallback", "refused", "wrong", "crashed"]
TARGETS = ["linalg", "stablehlo", "tosa"]
# Tracing has a fixed cost, so samples go through it together, and alone only if that fails.
BATCH = 24
FORM_SAMPLES = 4
# Of the ten sizes, so many may compile.
MOST_COMPILING_SIZES = 4


class Record:
    def __init__(self):
        self.verdict, self.reason, self.samples, self.ops = "compiled", "", 0, set()

    def note(self, verdict, reason):
        if VERDICTS.index(verdict) > VERDICTS.index(self.verdict):
            self.verdict, self.reason = verdict, reason[:900]

    def attempt(self, run, trials):
        torch._lazy.metrics.reset()
        try:
            for trial, found in zip(trials, run(trials), strict=True):
                try:
                    trial.require_right(found)
                except AssertionError as difference:
                    self.note("wrong", f"{difference}, for {trial}")
        except Exception as error:
            if len(trials) == 1:
                return self.note("refused", f"{describe(error)}, for {trials[0]}")
            for trial in trials if self.verdict != "refused" else ():
                self.attempt(run, [trial])
            return
        self.samples += len(trials)
        counters = torch._lazy.metrics.counter_names()
        if fallen := [name for name in counters if re.match(r"(?!lazy::)\w+::", name)]:
            self.note("fallback", ", ".join(sorted(fallen)))


def describe(error):
    lines = [
        line for line in str(error).splitlines() if not line.startswith("Lazuli cannot export")
    ]
    return f"{type(error).__name__}: {(lines or [''])[0][:300]}"


def trials_of(op, dtype, limit, with_gradients=False):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=with_gradients))
    if limit and len(samples) > limit:
        samples = random.Random(0).sample(samples, limit)
    for sample in samples:
        trial = Trial(op, sample, with_gradients)
        try:
            trial.run_eagerly()
        except Exception:
            continue  # eager is the authority, and has no answer
        yield trial


def run_lazily(trials):
    def moved(x):
        return "lazy" if isinstance(x, str | torch.device) and str(x) == "cpu" else x

    for trial in trials:
        inputs = trial.inputs("lazy")
        if trial.op.name == "tensor_split":  # PyTorch reads its indices on the host
            inputs[1:] = trial.inputs()[1:]
        yield trial.outcome(inputs, moved)


def raises(run):
    try:
        run()
        lazuli.mark_step()
    except Exception:
        return True
    return False


def judge_lazy(op, dtype, limit):
    record = Record()
    learns = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for trial in trials_of(op, dtype, limit, learns and is_inexact(dtype)):
        record.attempt(run_lazily, [trial])
    if dtype == torch.float32 and op.error_inputs_func:
        for error in itertools.islice(op.error_inputs("cpu"), limit):
            trial = Trial(op, error.sample_input)
            # Copies do not overlap, as some of these inputs do.
            if raises(trial.run_eagerly) and not raises(lambda t=trial: list(run_lazily([t]))):
                record.note("wrong", f"no error for {trial}")
    return {"lazy": record}


def judge_forms(op, dtype, limit):
    record = Record()
    for sample in trials_of(op, dtype, min(limit or FORM_SAMPLES, FORM_SAMPLES)):
        for trial in other_forms(sample):
            if not raises(trial.run_eagerly):
                record.attempt(run_lazily, [trial])
            elif not raises(lambda t=trial: list(run_lazily([t]))):
                record.note("wrong", f"no error for {trial}")
    return {"forms": record}


def judge_sizes(op, dtype, limit):
    record, compiles = Record(), []
    learns = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    _C.forget_graphs()
    if family_of(op.full_name):
        return {}
    for trial in growing_trials(trials_of(op, dtype, limit, learns and is_inexact(dtype))):
        record.attempt(run_lazily, [trial])
        compiles.append(count("UncachedCompile"))
    if sum(map(bool, compiles)) > MOST_COMPILING_SIZES:
        record.note("wrong", f"it keeps compiling: {compiles}, for {trial}")
    return {"sizes": record} if compiles else {}


def together(trials):
    """One function for all the trials, and its arguments."""

    def program(groups):
        return [
            tree_leaves(trial.call(tensors)) for trial, tensors in zip(trials, groups, strict=True)
        ]

    return program, [trial.inputs() for trial in trials]


def run_compiled(trials):
    torch.compiler.reset()
    program, groups = together(trials)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        results = torch.compile(program, backend="lazuli", dynamic=False)(groups)
    return [on_host({"results": y, "inputs": x}) for y, x in zip(results, groups, strict=True)]


def in_batches(trials):
    return [trials[start : start + BATCH] for start in range(0, len(trials), BATCH)]


def judge_compile(op, dtype, limit):
    record = Record()
    for batch in in_batches(list(trials_of(op, dtype, limit))):
        record.attempt(run_compiled, batch)
    return {"compile": record}


def run_exported(trials, target, programs, record, runner):
    program, groups = together(trials)
    key = tuple(trials)
    if key not in programs:
        programs[key] = lowering.functionalized(model_tracing.trace(program, (groups,), {}, None))
    module = lowering.lower(programs[key], target, embed=True)
    if runner:
        running_on(runner, module, target)
    record.ops |= {
        op_name(node) for node in programs[key].program.graph.nodes if node.op == "call_function"
    }
    groups = together(trials)[1]
    found = iter(tensors_in(module(*tree_leaves(groups))))
    for trial, inputs in zip(trials, groups, strict=True):
        wanted = trial.expected["results"]
        results = [
            y if y is None else next(found) if torch.is_tensor(y) else next(found).item()
            for y in wanted
        ]
        yield {"results": results, "inputs": inputs}


def suits_tosa(trial):
    return all(x.numel() and not is_beyond_tosa(x) for x in tensors_in(trial.expected))


def judge_export(op, dtype, limit, runner=None):
    records = {target: Record() for target in (RUNNERS[runner][1] if runner else TARGETS)}
    trials = list(trials_of(op, dtype, limit))
    for suits in (True, False):
        for batch in in_batches([trial for trial in trials if suits_tosa(trial) == suits]):
            programs = {}
            for target, record in records.items():
                if suits or target != "tosa":
                    record.attempt(
                        lambda some, t=target, p=programs, r=record: run_exported(
                            some, t, p, r, runner
                        ),
                        batch,
                    )
    return {f"{target} on {runner}" if runner else target: each for target, each in records.items()}


OWN_JUDGES = {"lazy": judge_lazy, "compile": judge_compile, "export": judge_export}
OWN_JUDGES |= {"forms": judge_forms, "sizes": judge_sizes}
JUDGES = OWN_JUDGES | {name: functools.partial(judge_export, runner=name) for name in RUNNERS}


def judge(name, front_end, dtype, limit=None):
    with warnings.catch_warnings(action="ignore"):
        records = JUDGES[front_end](ENTRIES[name], DTYPE_NAMED[dtype], limit)
    return {way: vars(record) | {"ops": sorted(record.ops)} for way, record in records.items()}
