"""Feeds damaged and senseless torch-dialect text to the parser and the lowerings, or damaged
bytecode of every target to `load` and to a call.

Any exception is a fine answer. A crash or a hang is not, and leaves its input in a file.
"""

import argparse
import contextlib
import faulthandler
import itertools
import random
import re
import sys
import time
from pathlib import Path

import lazuli
import torch
from lazuli import _C
from lazuli._modules.module import TARGETS, Module
from torch import nn

TESTS = Path(__file__).parents[1]
SIGNATURES = sorted(_C.signatures().items())
TOKEN = re.compile(r'"[^"\n]*"|[\w.%!#@^]+|\s+|.')
NUMBERS = [0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4, 6, -1, -1, -2, 7, 2**31, 2**62, -(2**63), 2**63 - 1]
WORDS = ["none", "tanh", "floor", "sum", "mean", "amax", "add", "left", "", "s0", "((s0/0))"]
PATIENCE = 30


def corpus():
    files = [*TESTS.glob("export/*.mlir"), *TESTS.glob("lit/*torch*.mlir")]
    parts = [part for path in sorted(files) for part in path.read_text().split("// -----")]
    texts = (re.sub(r"//.*\n", "", part) for part in parts)
    return [function for text in texts for function in re.findall(r"func\.func.*?\n}", text, re.S)]


def damaged(rng, text):
    for _ in range(rng.choice([1, 1, 2, 4])):
        lines, tokens = text.splitlines(keepends=True) or [""], TOKEN.findall(text) or [""]
        at, line = rng.randrange(len(tokens)), rng.randrange(len(lines))
        kind = rng.randrange(8)
        if kind == 0:
            lines.insert(rng.randrange(len(lines)), lines.pop(line) * rng.randrange(3))
            tokens = lines
        elif kind == 1:
            tokens[at] = chr(rng.randrange(256)) * rng.randrange(2)
        elif kind == 2:
            piece = "".join(tokens[at : at + rng.randint(1, 4)])[:200]  # it may be a repeat already
            tokens[at] = piece * rng.choice([2, 100, 50_000])
        elif kind == 3:
            tokens = tokens[:at] if rng.random() < 0.2 else tokens[:at] + tokens[at + 3 :]
        elif kind < 6:
            alike = [token for token in tokens if token[:1] == tokens[at][:1]]
            tokens[at] = rng.choice(alike if kind == 4 else tokens)
        elif numbers := [i for i, token in enumerate(tokens) if token.isdigit()]:
            tokens[rng.choice(numbers)] = str(rng.choice(NUMBERS))
        text = "".join(tokens)[: 1 << 20]
    return text


class RandomCall:
    """A function that calls one op with arguments of the right kinds, but seldom sizes."""

    def __init__(self, rng):
        self.rng, self.arguments, self.lines = rng, [], []
        self.shape = [rng.choice("1223346") for _ in range(rng.randrange(6))]
        self.dtype = rng.choice(["f32"] * 5 + ["f64", "bf16", "si64", "i1"])

    def define(self, text, kind):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", kind

    def tensor(self):
        rng = self.rng
        shape = (
            self.shape
            if rng.random() < 0.5
            else [rng.choice("01223346?") for _ in range(rng.randrange(6))]
        )
        kind = (
            f"!torch.vtensor<[{','.join(shape)}],{self.dtype if rng.random() < 0.75 else 'si64'}>"
        )
        self.arguments.append(f"%a{len(self.arguments)}: {kind}")
        return f"%a{len(self.arguments) - 1}", kind

    def operand(self, kind):
        rng = self.rng
        if kind.endswith("?"):
            kind = kind[:-1] if rng.random() < 0.5 else "Key"
        if kind == "Ignored":
            kind = rng.choice(["Key", "Key", "Tensor", "Int", "Int[]", "Bool"])
        if kind.endswith("[]"):
            items = [self.operand(kind[:-2]) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 4]))]
            names, kinds = (", ".join(item[i] for item in items) for i in (0, 1))
            element = {"Tensor[]": "vtensor", "Bool[]": "bool", "Float[]": "float"}.get(kind, "int")
            whole = f"!torch.list<{element}>"
            return self.define(f"torch.prim.ListConstruct {names} : ({kinds}) -> {whole}", whole)
        if kind in ("Scalar", "Number"):
            kind = rng.choice(["Int", "Float"])
        name, value = {
            "Key": ("none", ""),
            "Bool": ("bool", rng.choice(["true", "false"])),
            "Float": (
                "float",
                rng.choice(["0.0", "0.5", "2.0", "-1.0", "1.0e300", "0x7FF8000000000000"]),
            ),
            "String": ("str", f'"{rng.choice(WORDS)}"'),
        }.get(kind, ("int", rng.choice(NUMBERS)))
        return (
            self.tensor()
            if kind == "Tensor"
            else self.define(f"torch.constant.{name} {value}", f"!torch.{name}")
        )

    def text(self):
        op, parameters = self.rng.choice(SIGNATURES)
        operands = [self.operand(kind) for kind in parameters]
        names, kinds = (", ".join(item[i] for item in operands) for i in (0, 1))
        # The types of the results are not checked if they are not tensors.
        name = op.replace("::", ".")
        call = f'%r = torch.operator "torch.{name}"({names}) : ({kinds}) -> !torch.number'
        body = "\n  ".join([*self.lines, call, "return %r : !torch.number"])
        return f"func.func @f({', '.join(self.arguments)}) -> !torch.number {{\n  {body}\n}}"


def is_accepted(text, target):
    with contextlib.suppress(RuntimeError, ValueError, MemoryError):
        ir = _C.Ir(text.encode(), "")
        ir.lower(target, {})
        return bool(str(Module(ir, {})))
    return False


def fuzz(seeds, witness):
    """Yields, for each seed, whether its text was accepted."""
    texts = corpus()
    for seed in seeds:
        rng = random.Random(seed)
        text = rng.choice(texts) if seed % 4 == 0 else RandomCall(rng).text()
        text, target = damaged(rng, text) if seed % 4 < 2 else text, rng.choice(TARGETS)
        witness.write_text(f"// seed {seed}, to {target}\n{text}")
        faulthandler.dump_traceback_later(PATIENCE, file=sys.__stderr__, exit=True)
        yield is_accepted(text, target)
    faulthandler.cancel_dump_traceback_later()


def damaged_bytes(rng, whole):
    if rng.random() < 0.1:
        return whole[: rng.randrange(len(whole))]
    flipped = bytearray(whole)
    for _ in range(rng.choice([1, 1, 1, 2])):
        flipped[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
    return bytes(flipped)


def fuzz_bytecode(seeds, witness):
    """Yields, for each seed, whether its module could be loaded and called."""
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 2, 2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 2), nn.Softmax(1)
    x, witness, originals = torch.randn(2, 1, 3, 3), witness.with_suffix(".mlirbc"), []
    for target in TARGETS:
        lazuli.export(nn.Sequential(*layers), (x,), target=target).save(witness)
        originals.append(witness.read_bytes())
    for seed in seeds:
        witness.write_bytes(damaged_bytes(random.Random(seed), originals[seed % len(originals)]))
        faulthandler.dump_traceback_later(4 * PATIENCE, file=sys.__stderr__, exit=True)
        try:
            module = lazuli.load(witness)
            str(module), module(x)
        except (RuntimeError, ValueError, TypeError, IndexError, OSError):
            yield False
        else:
            yield True
    faulthandler.cancel_dump_traceback_later()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--bytecode", action="store_true", help="damage bytecode, not text")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--witness", type=Path, default=TESTS.parent / "build" / "fuzzed.mlir")
    options = parser.parse_args()
    end = time.monotonic() + 60 * options.minutes
    seeds = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(options.first))
    answers = list((fuzz_bytecode if options.bytecode else fuzz)(seeds, options.witness))
    print(f"{len(answers)} inputs, {sum(answers)} of them accepted, and no crash")


if __name__ == "__main__":
    main()
