"""Puts a benchmark's Markdown into its marked section of docs/benchmarks.md."""

from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"


def publish(name: str, markdown: str) -> None:
    """Replace whatever lies between `<!-- name -->` and `<!-- /name -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = PAGE.read_text("utf-8").partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise LookupError(f"{PAGE} has no section from {opening} to {closing}.")
    PAGE.write_text(f"{before}{opening}\n\n{markdown.strip()}\n\n{closing}{after}", "utf-8")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
