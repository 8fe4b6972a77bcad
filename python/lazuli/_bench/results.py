"""The rows of a run, and the file that keeps them."""

import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from .cases import in_bfloat16, peers_device
from .outputs import write_text
from .quantizing import chosen_scheme

OURS = "lazy", "capture", "compile"
_FORMAT = 1


@dataclass
class Row:
    model: str
    mode: str
    engine: str
    # "right", "wrong" or "failed". The note says why.
    status: str = "failed"
    note: str = ""
    # The median step of each round.
    rounds_ms: list[float] = field(default_factory=list)
    first_step_s: float | None = None
    peak_mb: int | None = None
    # How much longer than at best a fixed piece of arithmetic took between the rounds.
    host_slowdown: float | None = None
    # Tokens a second, in the mode `generate`.
    prompt_rate: float | None = None
    token_rate: float | None = None
    graphs_per_step: float | None = None
    compiles: int | None = None
    graph_breaks: int | None = None
    counters: dict[str, int] = field(default_factory=dict)
    # For a user's model, the digest of each file that it was made from.
    sources: dict[str, str] = field(default_factory=dict)

    @property
    def step_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    @property
    def fallbacks(self) -> dict[str, int]:
        return fallbacks_in(self.counters)


def fallbacks_in(counters: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counters.items() if not name.startswith("lazy::")}


def setting(build: Path, backend: str = "cpu") -> dict[str, Any]:
    """What must stay the same for the rows of two runs to stand in one table."""
    (processor, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        {
            "processor": processor,
            "threads": torch.get_num_threads(),
            "torch": torch.__version__,
            "lazuli_built": int(build.stat().st_mtime),
        }
        | _on_backend(backend)
        | ({"quantized": chosen_scheme()} if chosen_scheme() else {})
        | ({"dtype": "bfloat16"} if in_bfloat16() else {})
    )


def _on_backend(backend: str) -> dict[str, str]:
    card = f" ({torch.cuda.get_device_name()})" if peers_device() == "cuda" else ""
    return {} if backend == "cpu" else {"backend": backend + card}


def read(path: Path, current: dict[str, Any]) -> list[Row]:
    if not path.exists():
        return []
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] != _FORMAT:
            raise ValueError(f"its format is {saved['format']}, and this Lazuli reads {_FORMAT}")
        changed = [
            name
            for name in current | saved["setting"]
            if saved["setting"].get(name) != current.get(name)
        ]
        rows = [Row(**row) for row in saved["rows"]]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path} as a run's results: {error}") from None
    if changed:
        raise ValueError(
            f"{path} is from a run that differs in {' and '.join(changed)}; "
            "choose another --output, or replace it with --fresh"
        )
    return rows


def write(path: Path, current: dict[str, Any], rows: list[Row]) -> None:
    whole = {"format": _FORMAT, "setting": current, "rows": list(map(asdict, rows))}
    write_text(path, json.dumps(whole, indent=1))
