"""Tables in Markdown, which read as well in a terminal as in a page."""

import re
from collections.abc import Iterable, Sequence

# Underscores within a word make no emphasis, nor do those that have no partner.
_OPENS, _CLOSES = r"(?<!\w)_+", r"_+(?!\w)"


def escaped(text: object) -> str:
    """On one line, and such that Markdown shows it as it is."""
    line = re.sub(r"[\\|<*`\[&~]", r"\\\g<0>", " ".join(str(text).split()))
    if re.search(f"{_OPENS}[^_].*{_CLOSES}", line):
        line = re.sub(f"{_OPENS}|{_CLOSES}", lambda run: r"\_" * len(run[0]), line)
    return line


def list_item(text: str) -> str:
    # At its start, these would begin a heading, a quotation or another list.
    return "- " + re.sub(r"^(\d+(?=[.)] )|(?=[-+#>]))", r"\1\\", escaped(text))


def grid(header: Sequence[str], rows: Iterable[Sequence[str]], padded: bool = True) -> str:
    """Of cells that are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    widths = [min(max(map(len, column)), 40) * padded for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Of cells that are plain text."""
    return grid(header, (list(map(escaped, row)) for row in rows))
