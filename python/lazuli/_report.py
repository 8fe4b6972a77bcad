"""What the lazy device has done, from ``torch._lazy.metrics``."""

import torch._lazy.metrics

_COMPILE_CAUSES = {
    "CompiledForNewGraph": "for a new graph",
    "CompiledForNewNumbers": "for new sizes or scalars",
}
_CUT_CAUSES = {
    "CutAtStep": "at the end of a step",
    "CutAtHostRead": "to read a value",
    "CutAtFallback": "at a fallback",
    "CutAtReinterpretation": "to reinterpret or resize a storage",
    "CutAtLength": "because the graph grew too long",
}


class Report(str):
    """Text that shows itself as it is at the interactive prompt."""

    def __repr__(self) -> str:
        return str(self)


def report() -> Report:
    """Sums up graphs, compiles, cuts, fallbacks and times since ``torch._lazy.metrics.reset()``."""
    metrics = torch._lazy.metrics
    counts: dict[str, int] = {name: metrics.counter_value(name) for name in metrics.counter_names()}

    def count(name: str) -> int:
        return counts.get(name, 0)

    def causes(descriptions: dict[str, str]) -> str:
        found = [f"{count(name)} {text}" for name, text in descriptions.items() if count(name)]
        return f" ({', '.join(found)})" if found else ""

    ops = sorted((name for name in counts if "::" in name), key=count, reverse=True)
    compiled = [name for name in ops if name.startswith("lazy::")]
    fallbacks = [f"{name} x{count(name)}" for name in ops if name not in compiled]
    rows = {
        "graphs run": f"{count('UncachedCompile') + count('CachedCompile')}{causes(_CUT_CAUSES)}",
        "graphs compiled": f"{count('UncachedCompile')}{causes(_COMPILE_CAUSES)}",
        "kernels compiled": count("KernelCompile"),
        "ops traced": f"{sum(map(count, compiled))} of {len(compiled)} kinds",
        "fallbacks": ", ".join(fallbacks) or "none",
        "time compiling": f"{count('CompileMicroseconds') / 1e6:.2f} s",
        "time running": f"{count('RunMicroseconds') / 1e6:.2f} s",
    }
    return Report("\n".join(f"{label:17} {value}" for label, value in rows.items()))
