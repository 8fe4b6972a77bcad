"""Seeded random programs, as lines of Python.

Each line is tried in eager as it is written. A bound on the rounding error of each storage keeps
out what would make a difference of rounding look like a fault, such as `floor` after `exp`.
"""

import copy
import math
import random
import re

import torch
import torch.nn.functional as F

DTYPES = ["float32"] * 6 + [
    "float64",
    "float16",
    "bfloat16",
    "int64",
    "int64",
    "int32",
    "int8",
    "uint8",
    "bool",
]
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 17, 33, 67]
SCALARS = [2, -1, 0, 0.5, 1.25, -0.5, 3, 1.0]

# `a`, `b` and `c` are tensors, `d` and `e` dimensions of `a`, `k` a count, and `s` a number.
MOVES = """
    {a}.transpose({d}, {e}) | {a}.unsqueeze({d}) | {a}.flatten() | {a}.select({d}, -1)
    {a}.flip({d})
    {a}.narrow({d}, 1, {k}) | {a}[..., ::2] | {a}[1:] | {a}.diagonal(0, {d}, {e}) | {a}.clone()
    {a}.unfold({d}, {k}, 2) | {a}.expand({k}, *{a}.shape) | {a}.expand_as({b}) | {a}.contiguous()
    {a}.reshape(-1, {k}) | {a}.movedim({d}, {e}) | {a}.roll({k}, {d}) | {a}.tril() | {a}.abs()
    torch.cat([{a}, {b}], {d}) | torch.stack([{a}, {b}], {d}) | F.pad({a}, (1, {k})) | {a}.relu()
    {a}.index_select({d}, torch.arange({k}, device={a}.device)) | {a}.amax({d}) | -{a}
    {a}.amin(({d}, {e}), True) | torch.maximum({a}, {b}) | {a}.clamp(-1, {k}) | {a}.sort({d})[0]
    {a}.squeeze() | {a}.squeeze({d}) | {a}[..., :{k}] | {a}[..., -{k}:] | {a}[: {a}.size(-1) // 2]
    F.pad({a}, (0, -{a}.size(-1) % 4)) | F.max_pool1d({a}, 2, {k}, ceil_mode=True)
    F.interpolate({a}, scale_factor=0.7) | F.interpolate({a}, {b}.shape[-1]) | {a}.chunk(2, {d})[0]
    ({a} if {a}.size({d}) > {k} else -{a}) | {a}.clamp(min={s})
    {a}.cummax({d})[0] | F.max_pool1d({a}, {k}, 1) | {a}.repeat_interleave({k}, {d})
"""
SUMS = """
    {a} + {b} | {a} - {b} | {a} + {s} | {s} - {a} | {a}.add({b}, alpha=2) | {a}.sum({d}) | {a}.sum()
    {a}.sum(({d}, {e}), True) | {a} + {a}.sum({d}, True) | {a} - {a}.amax({d}, True)
    {a}.add_({b}) | {a}.copy_({b}) | {a}.sub_({s}) | {a}.fill_({s}) | {a}.neg_() | {a}.relu_()
    {a} + -{a}.size({d}) // 4 | {a}.add({b}, alpha={s})
    {a}.double() | {a}.float() | {a}.half() | {a}.bfloat16() | {a}.cumsum({d})
"""
# Eager lets dtypes that are invalid pass if a tensor is empty. Whether its convolution makes NaN of
# padding times an infinite weight depends on the kernel that it picks.
PRODUCTS = """
    {a} * {b} | {a} * {s} | {a}.mul_({b}) | {a}.mul_({s}) | {a} @ {a}.mT | {a}.square()
    torch.addcmul({a}, {b}, {c}) | {a} @ {b}.type_as({a}) | F.linear({a}, {b}.type_as({a})).relu()
    F.leaky_relu({a}, {s}) | torch.addcmul({a}, {b}, {c}, value={s})
    F.conv1d({a}, {b}.type_as({a}).nan_to_num(0, 9, -9), padding=1)
"""
SMOOTH = """
    {a}.tanh() | {a}.sigmoid() | {a}.mean({d}) | {a}.atan() | {a}.erf() | {a} / 3
    ({a} * 1.0).softmax({d})
"""
STEEP = """
    {a}.exp() | {a}.log() | {a}.sqrt() | {a} / {b} | {a}.sin() | {a}.var({d}) | {a}.logsumexp({d})
    {a} ** {s}
"""
JUMPS = """
    {a} < {b} | {a} == {b} | {a} >= {s} | {a}.floor() | {a}.round() | {a}.isnan() | {a}.argmax({d})
    torch.where({a} > 0, {b}, {c}) | {a}.masked_fill({b} != 0, {s}) | {a}.masked_fill_({b} < 0, {s})
    {a}.any({d}) | {a}.bool() | {a} & {b} | {a} ^ {b} | ~{a} | {a} // {k} | {a} % {k} | {a}[{a} > 0]
    {a}.nan_to_num(0, 9, -9).clamp(-99, 99).long() | {a}.argsort(dim={d}, stable=True)
"""
FORMS = [
    (kind, form)
    for kind in (MOVES, SUMS, PRODUCTS, SMOOTH, STEEP, JUMPS)
    for form in re.split(r" \| |\n *", kind.strip())
]
EAGER_ERRORS = RuntimeError, IndexError, ValueError, TypeError


def given(device, seed, shape, dtype, has_specials):
    """Quarters, whose sums and products are exact."""
    generator = torch.Generator().manual_seed(seed)
    dtype = getattr(torch, dtype)
    x = torch.randint(-8, 9, shape, generator=generator)
    if not dtype.is_floating_point:
        return (
            (x > 0 if dtype == torch.bool else x if dtype.is_signed else x.abs())
            .to(dtype)
            .to(device)
        )
    x = x / 4
    for special in (math.nan, math.inf, -math.inf) * has_specials:
        x[torch.rand(shape, generator=generator) < 0.04] = special
    return x.to(dtype).to(device)


def scope_for(device, end_step=lambda: None):
    return {"torch": torch, "F": F, "given": given, "device": device, "end_step": end_step}


def magnitude(x):
    return x.double().nan_to_num(0, 0, 0).abs().max().item() if x.numel() else 0


def is_tidy(x):
    eighths = x.double().nan_to_num(0, 0, 0) * 8
    return magnitude(x) < 32 and torch.equal(eighths, eighths.round())


def storage_of(x):
    return x.untyped_storage()._cdata


class Program:
    def __init__(self, seed):
        self.rng, self.has_specials = random.Random(seed), seed % 3 == 0
        self.inputs, self.steps = [], []
        self.start()
        rng = self.rng
        extents = [
            rng.choice([*EXTENTS, 0] if seed % 4 == 0 else EXTENTS)
            for _ in range(rng.randint(1, 4))
        ]
        while math.prod(extents) > 20_000:
            extents.pop()
        for _ in range(rng.randint(2, 3)):
            shape = [
                n if rng.random() < 0.85 else 1 for n in extents[rng.choice([0, 0, 0, 1, 2]) :]
            ]
            self.inputs.append((rng.randrange(99), shape, rng.choice(DTYPES)))
            self.add_input(*self.inputs[-1])
        length = len(self.lines) + rng.randint(3, 12)
        for _ in range(200):
            if len(self.lines) < length and self.try_a_line() and rng.random() < 0.05:
                self.lines.append("end_step()")
        # What is not kept can be fused away.
        self.kept = [name for name in self.names[:-1] if rng.random() < 0.25] + self.names[-1:]

    def start(self):
        self.lines, self.names, self.errors, self.scope = [], [], {}, scope_for("cpu")

    def variant(self, extents=None, scalars=None):
        """The same program with some sizes or numbers replaced.

        It is None if its results cannot be judged, and it raises what eager raises.
        """
        other = copy.copy(self)
        other.start()
        for number, shape, dtype in self.inputs:
            other.add_input(number, [(extents or {}).get(n, n) for n in shape], dtype)
        for kind, form, fields in self.steps:
            number = (scalars or {}).get(fields["s"], fields["s"])
            if not other.add_line(kind, form, fields | {"s": number}):
                return None
        return other

    def add_input(self, number, shape, dtype):
        self.add(f"given(device, {number}, {shape}, {dtype!r}, {self.has_specials})")

    def add(self, expression):
        name = f"v{len(self.names)}"
        self.scope[name] = eval(expression, self.scope)
        self.names.append(name)
        self.lines.append(f"{name} = {expression}")
        return self.scope[name]

    def error_of(self, x):
        return self.errors.get(storage_of(x), 0)

    def try_a_line(self):
        rng = self.rng
        kind, form = rng.choice(FORMS)
        fields = {
            key: rng.choice(self.names[-2:] if rng.random() < 0.6 else self.names) for key in "abc"
        }
        rank = max(self.scope[fields["a"]].dim(), 1)
        fields.update(d=rng.randrange(-rank, rank), e=rng.randrange(rank))
        fields.update(k=rng.randint(1, 3), s=rng.choice(SCALARS))
        try:
            is_added = self.add_line(kind, form, fields)
        except EAGER_ERRORS:
            return False
        self.steps += [(kind, form, fields)] * is_added
        return is_added

    def add_line(self, kind, form, fields):
        """Does nothing, and is false, if the line's result could not be judged."""
        names = [fields[key] for key in "abc" if f"{{{key}}}" in form]
        operands, expression = [self.scope[name] for name in names], form.format(**fields)
        writes = "_(" in form
        # Eager does not define a write to what is being read, or to one element twice.
        if writes and (
            overlaps(operands[0]) or storage_of(operands[0]) in map(storage_of, operands[1:])
        ):
            return False
        result = eval(
            expression, self.scope | {name: self.scope[name].clone() for name in names if writes}
        )
        error = self.bound(kind, form, operands, result)
        if error > 0.1 or result.numel() > 100_000 or result.dim() > 6:
            return False
        result = self.add(expression)
        self.errors[storage_of(result)] = max(self.error_of(result), error)
        return True

    def bound(self, kind, form, operands, result):
        """How far a right answer may be from `result`."""
        inherited = sum(map(self.error_of, operands))
        is_exact = not inherited and all(map(is_tidy, operands))
        is_finite = all(x.isfinite().all() for x in operands)
        if kind is MOVES and all(x.dtype == result.dtype for x in operands):
            return inherited
        if kind is JUMPS:
            return 0 if is_exact else math.inf
        if kind is STEEP and (
            not is_exact or ("/" in form and self.has_computed_zero(operands[1]))
        ):
            return math.inf
        if not result.is_floating_point():
            return math.inf if inherited else 0
        if (
            is_exact
            and kind in (MOVES, SUMS, PRODUCTS)
            and (result.element_size() > 2 or is_tidy(result))
        ):
            return 0
        if kind is PRODUCTS and inherited and not is_finite:
            return math.inf
        largest = max(1, *map(magnitude, (result, *operands)))
        terms = max(x.numel() for x in operands) if re.search("sum|@|linear|conv", form) else 2
        gain = terms * (largest if kind is PRODUCTS else 1)
        return inherited * gain + 4 * torch.finfo(result.dtype).eps * largest * math.sqrt(gain)

    def has_computed_zero(self, x):
        """Its sign may depend on the order of a sum or a maximum."""
        is_given = x is self.scope["v0"] and not x._version
        return not is_given and bool((x == 0).any())


def overlaps(x):
    places = torch.arange(x.untyped_storage().nbytes() // x.element_size())
    return places.as_strided(x.shape, x.stride(), x.storage_offset()).unique().numel() < x.numel()
