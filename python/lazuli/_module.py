"""Graphs as MLIR."""

from lazuli import _C


class Module:
    """A graph in MLIR. ``str`` gives its text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return _C.without_locations(self._text)


def last_graph(target: str = "torch") -> Module:
    """The graph that ran last, in the torch dialect."""
    if target != "torch":
        raise ValueError(f"unknown target {target!r}; the only target is 'torch'")
    text = _C.last_graph()
    if text is None:
        raise RuntimeError("no graph has run yet; call lazuli.mark_step() first")
    return Module(text)
