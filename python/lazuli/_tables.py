"""Tables in Markdown, which read as well in a terminal as in a page."""

from collections.abc import Iterable, Sequence


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]], padded: bool = True) -> str:
    lines = [header, ["---"] * len(header)]
    lines += [[" ".join(str(cell).split()).replace("|", r"\|") for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 40) * padded for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
